//! Reads JSON into a type, and says which field is at fault if that fails.

use std::fmt::{self, Display};

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::error::FieldError;
use crate::{Error, Errors, Result};

/// How many fields are left out in turn, in search of the one at fault.
const MAX_ATTEMPTS: usize = 40;

/// A field that the type cannot hold.
pub struct Misfit(FieldError);

impl Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub fn typed<T: DeserializeOwned>(text: &str) -> Result<T, Misfit> {
    // Keeping track of the path is slow, so it is done only to explain a failure.
    serde_json::from_str(text).or_else(|_| {
        let whole: Value = serde_json::from_str(text).unwrap_or_default();
        read(&whole)
            .map_err(|error| misfit(&whole, &error, |other| read::<T>(other).err().map(|error| error.to_string())))
    })
}

type PathError = serde_path_to_error::Error<serde_json::Error>;

fn read<T: DeserializeOwned>(whole: &Value) -> Result<T, PathError> {
    serde_path_to_error::deserialize(whole)
}

/// `complaint` is what reading another value gives.
fn misfit(whole: &Value, error: &PathError, complaint: fn(&Value) -> Option<String>) -> Misfit {
    let mut place = Place { field: String::new(), pointer: String::new(), value: whole };
    for step in error.path() {
        place = match step {
            Segment::Seq { index } => place.item(*index),
            Segment::Map { key } | Segment::Enum { variant: key } if place.value.get(key).is_some() => place.field(key),
            _ => break,
        };
    }
    // serde loses the path in a flattened struct or a tagged enum. A field there is to blame if the error goes with it.
    let said = error.to_string();
    let mut attempts = 0..MAX_ATTEMPTS;
    loop {
        let is_to_blame = |key: &&String| {
            let mut without = whole.clone();
            without.pointer_mut(&place.pointer).and_then(Value::as_object_mut).map(|fields| fields.remove(*key));
            complaint(&without).is_none_or(|now| now != said)
        };
        let keys = place.value.as_object().into_iter().flat_map(|fields| fields.keys());
        let mut suspects: Vec<&String> = keys.take_while(|_| attempts.next().is_some()).filter(is_to_blame).collect();
        if suspects.len() > 1 {
            // The others are a tag, or required fields. An error quotes the text that it is about.
            suspects.retain(|key| place.value[*key].as_str().is_none_or(|text| said.contains(text)));
        }
        let ([key], false) = (&suspects[..], said.contains("missing field") || attempts.is_empty()) else { break };
        place = place.field(key);
    }
    let detail = error.inner().to_string();
    if let Some(name) = detail.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`')) {
        place = place.field(name);
    }
    let value = (!place.field.is_empty() && !place.value.is_null()).then(|| place.value.to_string());
    let detail = detail.strip_prefix(&format!("{} ", place.value)).unwrap_or(&detail).into();
    Misfit(FieldError { field: place.field, reason: "Unreadable", detail, value })
}

struct Place<'a> {
    /// As Kubernetes spells it.
    field: String,
    pointer: String,
    value: &'a Value,
}

impl Place<'_> {
    fn item(&self, index: usize) -> Self {
        Self {
            field: format!("{}[{index}]", self.field),
            pointer: format!("{}/{index}", self.pointer),
            value: &self.value[index],
        }
    }

    fn field(&self, key: &str) -> Self {
        Self {
            field: if self.field.is_empty() { key.into() } else { format!("{}.{key}", self.field) },
            pointer: format!("{}/{}", self.pointer, key.replace('~', "~0").replace('/', "~1")),
            value: &self.value[key],
        }
    }
}

/// One of a hook's own objects.
pub fn object<T: DeserializeOwned>(text: &str) -> Result<T> {
    typed(text).map_err(|Misfit(error)| Error::Invalid(Errors(vec![error])))
}

pub fn optional<T: DeserializeOwned>(text: Option<&str>) -> Result<Option<T>> {
    text.map(object).transpose()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    #[derive(Debug, serde::Deserialize)]
    enum Source {
        None,
        Git { depth: u8 },
        Other(Tagged),
    }

    #[derive(Debug, serde::Deserialize)]
    #[serde(tag = "type")]
    enum Tagged {
        Chart { name: String, size: u8 },
    }

    #[test]
    fn a_misfit_names_its_field_and_its_value() {
        let complaint = |text| {
            super::typed::<BTreeMap<String, Vec<Source>>>(text).map_err(|misfit| misfit.to_string()).unwrap_err()
        };
        assert!(complaint(r#"{"a": ["None", "Svn"]}"#).starts_with(r#"a[1]: "Svn": unknown variant"#));
        assert_eq!(complaint(r#"{"a": [{"Git": {}}]}"#), "a[0].Git.depth: missing field `depth`");
        let tagged = complaint(r#"{"a": [{"Other": {"type": "Chart", "name": "n", "size": -1}}]}"#);
        assert!(tagged.starts_with("a[0].Other.size: -1: invalid value"), "{tagged}");
        assert!(complaint(r#"{"a": [{"Git": {"depth": 256}}]}"#).starts_with("a[0].Git.depth: 256: invalid value"));
    }
}
