//! YAML 1.1, as Kubernetes reads it: `yes` is a boolean and `010` is eight.

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Options};

use super::{Parsed, json};
use crate::limits;

struct Document(Parsed);

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        json::build(source, limits::NESTING, limits::BODY_BYTES).map(Self)
    }
}

/// The tree builder enforces our own limits, so the parser's are lifted out of their way.
fn options() -> Options {
    let mut budget = serde_saphyr::Budget::default();
    budget.max_depth = limits::NESTING + 8;
    budget.flow_nesting_limit = limits::NESTING + 8;
    budget.max_nodes = limits::BODY_BYTES;
    budget.max_events = 2 * limits::BODY_BYTES;
    budget.enforce_alias_anchor_ratio = false;
    let mut options = Options::default();
    options.budget = Some(budget);
    options.duplicate_keys = DuplicateKeyPolicy::PassThrough;
    options.legacy_octal_numbers = true;
    options.with_snippet = false;
    options
}

fn describe(error: serde_saphyr::Error) -> String {
    let text = error.to_string();
    if error.budget_breach().is_none() {
        return text;
    }
    format!(
        "it exceeds the limit of {} levels, or of {} bytes with its aliases expanded ({text})",
        limits::NESTING,
        limits::BODY_BYTES
    )
}

/// Every document in a stream, less the empty ones.
pub fn parse_all(bytes: &[u8]) -> Result<Vec<Parsed>, String> {
    let bytes = super::strip_bom(bytes);
    // Clients send JSON as YAML all the time, and the JSON parser is far quicker.
    if bytes.trim_ascii_start().starts_with(b"{")
        && let Ok(parsed) = json::parse(bytes)
    {
        return Ok(vec![parsed]);
    }
    let text = std::str::from_utf8(bytes).map_err(|error| format!("the text is not UTF-8: {error}"))?;
    let documents: Vec<Document> = serde_saphyr::from_str_multiple_with_options(text, options()).map_err(describe)?;
    Ok(documents.into_iter().map(|document| document.0).filter(|parsed| !parsed.value.is_null()).collect())
}

/// The first document, or null if there is none.
pub fn parse(bytes: &[u8]) -> Result<Parsed, String> {
    Ok(parse_all(bytes)?.into_iter().next().unwrap_or(Parsed { value: Value::Null, duplicates: Vec::new() }))
}

pub fn encode(value: &Value) -> Result<String, String> {
    serde_saphyr::to_string(value).map_err(|error| error.to_string())
}

/// Reads a configuration file into a type. An error names its line.
pub fn parse_config<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let mut options = Options::default();
    options.with_snippet = false;
    serde_saphyr::from_slice_with_options(super::strip_bom(bytes), options).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn yaml_reads_as_kubernetes_reads_it() {
        let parsed =
            parse(b"\xEF\xBB\xBFa: yes\r\nb: \"yes\"\r\nc: 010\r\n1: 9007199254740993\r\nd: {x: 1, x: 2}\r\n").unwrap();
        assert_eq!(parsed.value, json!({"a": true, "b": "yes", "c": 8, "1": 9007199254740993_i64, "d": {"x": 2}}));
        assert_eq!(parsed.duplicates, ["d.x"]);
    }

    #[test]
    fn strings_that_look_like_other_types_survive_a_round_trip() {
        let value =
            json!({"y": ["yes", "010", "1e3", "null", "~", "", " a", "a: b", "1_000", "0x1F", "off", "a\n b\n\n"]});
        assert_eq!(parse(encode(&value).unwrap().as_bytes()).unwrap().value, value);
    }
}
