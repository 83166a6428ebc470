//! YAML 1.1, as Kubernetes reads it: `yes` is a boolean and `010` is eight.

mod read;
mod scalar;

use serde_json::Value;
use serde_saphyr::Options;

use self::read::Precedence;
use super::{Parsed, json};

/// Every document in a file, less the empty ones.
pub fn parse_all(bytes: &[u8]) -> Result<Vec<Parsed>, String> {
    documents(bytes, Precedence::Written, usize::MAX)
}

fn documents(bytes: &[u8], precedence: Precedence, most: usize) -> Result<Vec<Parsed>, String> {
    let bytes = super::strip_bom(bytes);
    // Clients send JSON as YAML all the time, and the JSON parser is far quicker.
    if bytes.trim_ascii_start().starts_with(b"{")
        && let Ok(parsed) = json::parse(bytes)
    {
        return Ok(vec![parsed]);
    }
    let text = std::str::from_utf8(bytes).map_err(|error| format!("the text is not UTF-8: {error}"))?;
    read::documents(text, precedence, most)
}

/// The one document of a file, or null if there is none.
pub fn parse(bytes: &[u8]) -> Result<Parsed, String> {
    match parse_all(bytes)? {
        several if several.len() > 1 => Err(format!("it has {} YAML documents, and must have one", several.len())),
        documents => Ok(first(documents)),
    }
}

/// As on kube-apiserver, only the first document counts, and `<<` replaces the keys before it.
pub fn parse_body(bytes: &[u8]) -> Result<Parsed, String> {
    documents(bytes, Precedence::Later, 1).map(first)
}

fn first(documents: Vec<Parsed>) -> Parsed {
    documents.into_iter().next().unwrap_or(Parsed { value: Value::Null, duplicates: Vec::new() })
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
    fn a_key_that_overrides_a_merged_one_is_no_duplicate() {
        let text = b"base: &base {a: 1, b: 1}\nown: {a: 2, <<: *base, b: 2}";
        let (file, body) = (parse(text).unwrap(), parse_body(text).unwrap());
        assert_eq!([&file.value["own"], &body.value["own"]], [&json!({"a": 2, "b": 2}), &json!({"a": 1, "b": 2})]);
        assert!(file.duplicates.is_empty() && body.duplicates.is_empty());
    }

    #[test]
    fn aliases_are_limited_in_the_whole_text_and_a_body_is_read_no_further_than_its_first_document() {
        let text = format!("a: &a [{}]\nb: [{}]\n---\n", "{a: 1}, ".repeat(1000), "*a, ".repeat(40)).repeat(2);
        assert!(parse_all(text.as_bytes()).err().unwrap().contains("aliases expand past the limit"));
        assert!(parse_body(text.as_bytes()).is_ok());
    }

    #[test]
    fn strings_that_look_like_other_types_survive_a_round_trip() {
        let value =
            json!({"y": ["yes", "010", "1e3", "null", "~", "", " a", "a: b", "1_000", "0x1F", "off", "a\n b\n\n"]});
        assert_eq!(parse(encode(&value).unwrap().as_bytes()).unwrap().value, value);
    }
}
