//! A schema as CEL sees it: which fields exist, how they are spelled, and how large they can be.

use std::borrow::Cow;
use std::sync::LazyLock;

use serde_json::json;

use super::syntax::RESERVED;
use crate::limits;
use crate::shape::{Shape, Shapes};

const ESCAPES: [(&str, &str); 4] = [("__", "__underscores__"), (".", "__dot__"), ("-", "__dash__"), ("/", "__slash__")];

/// All that a rule sees of a resource, beside what its schema declares.
static RESOURCE: LazyLock<Shapes> = LazyLock::new(|| {
    let text = json!({ "type": "string" });
    let metadata = json!({ "type": "object", "properties": { "name": text, "generateName": text } });
    Shapes::of(&json!({ "type": "object", "properties": { "apiVersion": text, "kind": text, "metadata": metadata } }))
});

/// The property that a name stands for: `a__dash__b` is `a-b`, and `__namespace__` is `namespace`.
pub fn unescape(name: &str) -> Cow<'_, str> {
    let inner = name.strip_prefix("__").and_then(|rest| rest.strip_suffix("__"));
    if let Some(word) = inner.filter(|word| RESERVED.contains(word)) {
        return word.into();
    }
    let Some((before, mut rest)) = name.find("__").map(|at| name.split_at(at)) else { return name.into() };
    let mut plain = before.to_owned();
    while let Some(first) = rest.chars().next().map(|c| &rest[..c.len_utf8()]) {
        let (meant, spelled) =
            ESCAPES.into_iter().find(|(_, spelled)| rest.starts_with(spelled)).unwrap_or((first, first));
        plain += meant;
        rest = &rest[spelled.len()..];
    }
    plain.into()
}

/// The name that stands for a property.
pub fn escape(property: &str) -> String {
    if RESERVED.contains(&property) {
        return format!("__{property}__");
    }
    ESCAPES.iter().fold(property.into(), |name: String, (meant, spelled)| name.replace(meant, spelled))
}

/// The shape of a map's values. An object that takes any key with any value is not a map.
pub fn map_values(shape: Shape<'_>) -> Option<Shape<'_>> {
    shape.values().filter(|_| shape.node.allows_any_key.is_none())
}

/// Whether its keys are field names, which are escaped, and of which a null one is absent.
pub fn is_object(shape: Shape<'_>) -> bool {
    shape.node.is_resource || !shape.node.properties.is_empty()
}

pub fn property<'a>(shape: Shape<'a>, name: &str) -> Option<Shape<'a>> {
    let standard = shape.node.is_resource.then(|| RESOURCE.root().own_property(name)).flatten();
    standard.filter(|_| !declares_all(shape, RESOURCE.root())).or_else(|| shape.own_property(name))
}

fn declares_all(shape: Shape<'_>, wanted: Shape<'_>) -> bool {
    let is_declared = |name: &String| {
        shape.own_property(name).zip(wanted.own_property(name)).is_some_and(|(own, wanted)| declares_all(own, wanted))
    };
    shape.kind() == wanted.kind() && wanted.node.properties.keys().all(is_declared)
}

/// The field whose escaped name this is, if it has a type.
pub fn typed_field<'a>(shape: Shape<'a>, name: &str) -> Option<Shape<'a>> {
    let plain = unescape(name);
    property(shape, &plain).filter(|field| escape(&plain) == name && field.node.smallest_json.is_some())
}

/// The most items, entries or bytes that a value can have. Without a bound in the schema, a request must hold it.
pub fn largest_size(shape: Shape<'_>) -> u64 {
    let room = limits::BODY_BYTES as u64 - 2;
    let constraints = shape.constraints();
    let stated = |most: Option<i64>| most.map(|most| most.max(0).cast_unsigned());
    let fitting = |part: Shape<'_>, punctuation: u64| room / (part.node.smallest_json.unwrap_or(1) + punctuation);
    let utf8_bytes = stated(constraints.length.most).map(|characters| characters.saturating_mul(4));
    match (shape.kind(), shape.format()) {
        _ if shape.node.is_int_or_string => utf8_bytes.unwrap_or(room),
        ("array", _) => stated(constraints.items.most).unwrap_or_else(|| fitting(shape.items(), 1)),
        ("object", _) => {
            map_values(shape).map_or(0, |values| stated(constraints.properties.most).unwrap_or(fitting(values, 6)))
        }
        ("string", "byte") => stated(constraints.length.most).unwrap_or(room),
        ("string", "duration" | "date-time") => 32,
        ("string", "date") => 12,
        ("string", _) => {
            let longest_choice = constraints.choices.all.iter().map(|choice| choice.as_str().map_or(0, str::len)).max();
            utf8_bytes.or(longest_choice.map(|bytes| bytes as u64)).unwrap_or(room)
        }
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn escaping_can_be_undone() {
        for property in ["plain", "a-b.c/d", "namespace", "a__b", "__dot__", "a_-b", "___"] {
            assert_eq!(super::unescape(&super::escape(property)), property);
        }
    }
}
