//! Paths such as `.spec['a.b']`, as a rule's `fieldPath` and a selectable field are written.

use super::Shape;
use crate::field;

/// The field as an error names it, and its shape.
pub fn resolve<'a>(mut path: &str, mut shape: Shape<'a>, allows_brackets: bool) -> Result<(String, Shape<'a>), String> {
    let mut field = String::new();
    while !path.is_empty() {
        let name;
        (name, path) = match (path.strip_prefix('['), path.strip_prefix('.')) {
            (Some(_), _) if !allows_brackets => return Err("array notation is not allowed".into()),
            (Some(rest), _) => quoted(rest).ok_or("expected a single quoted string and ]")?,
            (_, Some("")) => return Err("unexpected end of JSON path".into()),
            (_, Some(rest)) => {
                let (name, rest) = rest.split_at(rest.find(['.', '[', ']']).unwrap_or(rest.len()));
                (name.into(), rest)
            }
            _ => return Err(format!("expected [ or . but got: {}", path.split(['.', '[']).next().unwrap_or_default())),
        };
        let is_map = shape.node.properties.is_empty();
        let any_key = shape.node.allows_any_key.map(|_| Shape::fieldless());
        let found = if is_map { shape.values().or(any_key) } else { shape.own_property(&name) };
        shape = found.filter(|_| !name.is_empty()).ok_or("does not refer to a valid field")?;
        field = if is_map { format!("{field}[{name}]") } else { field::child(&field, &name) };
    }
    Ok((field, shape))
}

/// The name in `'name']`, and the rest.
fn quoted(text: &str) -> Option<(String, &str)> {
    let mut rest = text.strip_prefix('\'')?.chars();
    let mut name = String::new();
    loop {
        name.push(match rest.next()? {
            '\'' => return Some((name, rest.as_str().strip_prefix(']')?)),
            '\\' => "\x07\x08\x0c\n\r\t\x0b'\\".chars().nth("abfnrtv'\\".find(rest.next()?)?)?,
            c => c,
        });
    }
}
