//! Works on an encoded object without parsing its metadata, which is most of a small object.

use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Json;

const METADATA: &str = r#""metadata":"#;
const MANAGED_FIELDS: &str = r#""managedFields":"#;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

/// An object as this server has encoded it, and the place of its metadata.
pub struct Outline<'a> {
    pub text: &'a str,
    metadata: Range<usize>,
    /// The whole member, with the comma after it. It is empty if there is none.
    managed_fields: Range<usize>,
}

impl<'a> Outline<'a> {
    /// `metadata_at` is where the metadata's brace opens. None if it is not laid out as this server does it.
    pub fn of(json: &'a [u8], metadata_at: usize) -> Option<Self> {
        let text = str::from_utf8(json).ok()?;
        let mut values = serde_json::Deserializer::from_str(text.get(metadata_at..)?).into_iter();
        let Metadata { managed_fields } = values.next()?.ok()?;
        let metadata = metadata_at..metadata_at + values.byte_offset();
        let managed_fields = match managed_fields.map(RawValue::get) {
            Some(entries) => {
                let start = entries.as_ptr().addr() - text.as_ptr().addr();
                let end = start + entries.len();
                text[..start].strip_suffix(MANAGED_FIELDS).filter(|_| text[end..].starts_with(','))?.len()..end + 1
            }
            None => metadata.end..metadata.end,
        };
        Some(Self { text, metadata, managed_fields })
    }

    pub fn without_managed_fields(&self) -> String {
        [&self.text[..self.managed_fields.start], &self.text[self.managed_fields.end..]].concat()
    }

    /// All of `other` but its metadata, if that is exactly the metadata of [`Self::without_managed_fields`], and comes
    /// before any other nested object.
    pub fn body_of(&self, other: &str) -> Option<Value> {
        let (before, rest) = other.split_at(1 + other.get(1..)?.find('{')?);
        before.strip_suffix(METADATA)?.strip_suffix(['{', ','])?;
        let after = rest
            .strip_prefix(&self.text[self.metadata.start..self.managed_fields.start])?
            .strip_prefix(&self.text[self.managed_fields.end..self.metadata.end])?;
        let mut body = super::json::parse([before, "[]", after].concat().as_bytes()).ok()?;
        body.value.as_object_mut()?.remove("metadata")?;
        body.duplicates.is_empty().then_some(body.value)
    }

    /// As [`super::json::encode_object`], for a `body` that is to have this object's metadata.
    pub fn with_body(&self, body: &Value) -> Vec<u8> {
        let rest = body.entries().iter().map(|(key, value)| (key.as_str(), value));
        let rest = rest.filter(|(key, _)| !matches!(*key, "apiVersion" | "kind"));
        let mut bytes = Vec::with_capacity(self.text.len() + 64);
        bytes.push(b'{');
        let write = |bytes: &mut Vec<u8>, (key, value): (&str, &Value)| {
            super::json::append(bytes, key);
            bytes.push(b':');
            super::json::append(bytes, value);
            bytes.push(b',');
        };
        ["apiVersion", "kind"].into_iter().for_each(|key| write(&mut bytes, (key, &body[key])));
        rest.clone().filter(|(key, _)| *key < "metadata").for_each(|member| write(&mut bytes, member));
        [METADATA, &self.text[self.metadata.clone()], ","].iter().for_each(|part| bytes.extend(part.as_bytes()));
        rest.filter(|(key, _)| *key > "metadata").for_each(|member| write(&mut bytes, member));
        bytes.pop();
        bytes.push(b'}');
        bytes
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::encoding::json::encode_object;

    #[test]
    fn a_body_goes_out_and_comes_back_around_untouched_metadata() {
        let decoy = json!({ "metadata": { "managedFields": [1], "name": "inner" }, "text": "\"managedFields\":[]," });
        let metadata = json!({ "annotations": { "managedFields": "}" }, "name": "n" });
        let body = json!({ "apiVersion": "g/v1", "kind": "K", "data": decoy, "spec": decoy });
        for managed_fields in [json!([{ "manager": "é", "fieldsV1": { "f:metadata": {} } }]), Value::Null] {
            let mut object = body.clone();
            object.set("metadata", metadata.clone());
            let lean = encode_object(&object);
            object.set_meta("managedFields", managed_fields);
            let encoded = encode_object(&object);

            let at = str::from_utf8(&encoded).unwrap().find(r#"{"annotations"#).unwrap();
            let outline = Outline::of(&encoded, at).unwrap();
            assert_eq!(outline.without_managed_fields().as_bytes(), lean);
            let reply = format!(r#"{{"metadata":{metadata},{}"#, &body.to_string()[1..]);
            assert_eq!(outline.body_of(&reply).as_ref(), Some(&body));
            assert_eq!(outline.with_body(&body), encoded);
        }
    }

    #[test]
    fn any_other_metadata_is_left_for_a_full_parse() {
        let outline = Outline::of(br#"{"metadata":{"managedFields":[],"name":"n"}}"#, 12).unwrap();
        assert_eq!(outline.body_of(r#"{"a":1,"metadata":{"name":"n"}}"#), Some(json!({ "a": 1 })));
        let deep = format!(r#"{{"metadata":{{"name":"n"}},"a":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
        for other in [
            r#"{"metadata":{"name":"m"}}"#,
            r#"{"metadata":{"name":"n","uid":"u"}}"#,
            r#"{"metadata":{"managedFields":[],"name":"n"}}"#,
            r#"{"metadata":{"name":"n"},"metadata":{"name":"m"}}"#,
            r#"{"spec":{"metadata":{"name":"n"}},"metadata":[]}"#,
            r#"{"a\"metadata":{"name":"n"},"metadata":[]}"#,
            r#"[{"metadata":{"name":"n"}}]"#,
            r#"{"metadata":{"name":"n"}"#,
            "{}",
            "é{",
            "",
            &deep,
        ] {
            assert_eq!(outline.body_of(other), None, "{other}");
        }
        for unusual in
            [r#"{"metadata":{"name":"n","managedFields":[]}}"#, r#"{"metadata":{"managedFields": [],"a":1}}"#]
        {
            assert!(Outline::of(unusual.as_bytes(), 12).is_none(), "{unusual}");
        }
    }
}
