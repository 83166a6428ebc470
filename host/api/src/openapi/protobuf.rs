//! An OpenAPI v2 document in gnostic's protobuf, which is the only form in which kubectl reads it.
//! It carries what clients use: types, required fields, descriptions, operations and Kubernetes' extensions.

use prost::encoding::{WireType, encode_key, encode_varint};
use serde_json::Value;

use crate::Json;

#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn bytes(mut self, number: u32, bytes: &[u8]) -> Self {
        encode_key(number, WireType::LengthDelimited, &mut self.0);
        encode_varint(bytes.len() as u64, &mut self.0);
        self.0.extend(bytes);
        self
    }

    fn message(self, number: u32, inner: Self) -> Self {
        self.bytes(number, &inner.0)
    }

    fn each(self, number: u32, inner: impl IntoIterator<Item = Self>) -> Self {
        inner.into_iter().fold(self, |outer, inner| outer.message(number, inner))
    }

    /// A string, or each of a list of strings.
    fn text(self, number: u32, value: &Value) -> Self {
        value.as_str().into_iter().chain(value.texts()).fold(self, |outer, text| outer.bytes(number, text.as_bytes()))
    }

    fn flag(mut self, number: u32, value: &Value) -> Self {
        prost::encoding::bool::encode(number, &value.is_true(), &mut self.0);
        self
    }

    fn named<'a>(
        self,
        number: u32,
        entries: impl IntoIterator<Item = (&'a String, &'a Value)>,
        encode: fn(&Value) -> Self,
    ) -> Self {
        self.each(
            number,
            entries.into_iter().map(|(name, value)| new().bytes(1, name.as_bytes()).message(2, encode(value))),
        )
    }

    /// An extension's value is YAML text. JSON will do for a scalar, and is quicker to write.
    fn extensions(self, number: u32, holder: &Value) -> Self {
        self.named(number, holder.entries().iter().filter(|(key, _)| key.starts_with("x-")), |value| {
            let block =
                (value.is_array() || value.is_object()).then(|| crate::encoding::yaml::encode(value).ok()).flatten();
            new().bytes(2, block.unwrap_or_else(|| value.to_string()).as_bytes())
        })
    }
}

fn new() -> Message {
    Message::default()
}

pub fn encode(document: &Value) -> Vec<u8> {
    new()
        .text(1, &document["swagger"])
        .message(2, new().text(1, &document["info"]["title"]).text(2, &document["info"]["version"]))
        .message(8, new().named(2, document["paths"].entries(), path_item))
        .message(9, new().named(1, document["definitions"].entries(), schema))
        .0
}

fn schema(source: &Value) -> Message {
    let additional = |more: &Value| if more.is_object() { new().message(1, schema(more)) } else { new().flag(2, more) };
    new()
        .text(1, &source["$ref"])
        .text(2, &source["format"])
        .text(4, &source["description"])
        .text(19, &source["required"])
        .each(21, source.get("additionalProperties").map(additional))
        .each(22, source.get("type").map(|kind| new().text(1, kind)))
        .each(23, source.get("items").map(|items| new().message(1, schema(items))))
        .each(25, source.get("properties").map(|properties| new().named(1, properties.entries(), schema)))
        .extensions(31, source)
}

fn path_item(source: &Value) -> Message {
    let methods = [("get", 2), ("put", 3), ("post", 4), ("delete", 5), ("patch", 8)];
    let item =
        methods.into_iter().fold(new(), |item, (method, number)| item.each(number, source.get(method).map(operation)));
    item.each(9, source["parameters"].items().iter().map(parameter))
}

fn operation(source: &Value) -> Message {
    let response = |reply: &Value| {
        new().message(1, new().text(1, &reply["description"]).message(2, new().message(1, schema(&reply["schema"]))))
    };
    new()
        .text(3, &source["description"])
        .text(5, &source["operationId"])
        .text(6, &source["produces"])
        .text(7, &source["consumes"])
        .each(8, source["parameters"].items().iter().map(parameter))
        .message(9, new().named(1, source["responses"].entries(), response))
        .extensions(13, source)
}

fn parameter(source: &Value) -> Message {
    let simple = |type_number| {
        new()
            .flag(1, &source["required"])
            .text(2, &source["in"])
            .text(4, &source["name"])
            .text(type_number, &source["type"])
    };
    let parameter = match source["in"].text() {
        "body" => new().message(
            1,
            new()
                .text(2, &source["name"])
                .text(3, &source["in"])
                .flag(4, &source["required"])
                .message(5, schema(&source["schema"])),
        ),
        "path" => new().message(2, new().message(4, simple(5))),
        _ => new().message(2, new().message(3, simple(6))),
    };
    new().message(1, parameter)
}
