//! Decodes the protobuf bodies that kubectl and client-go send for built-in kinds.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::encoding::{WireType, decode_key, decode_varint};
use serde_json::{Map, Value};

use super::{Field, Kind, SCHEMA, Type};
use crate::{Json, limits, time};

/// One field on the wire. Numbers of every width are in `number`.
#[derive(Clone, Copy, Default)]
struct Wire<'a> {
    number: u64,
    bytes: &'a [u8],
}

fn fields(mut rest: &[u8]) -> Result<Vec<(u32, Wire<'_>)>, String> {
    let mut found = Vec::new();
    while !rest.is_empty() {
        let (tag, wire_type) = decode_key(&mut rest).map_err(|error| error.to_string())?;
        let mut varint = || decode_varint(&mut rest).map_err(|error| error.to_string());
        let (number, length) = match wire_type {
            WireType::Varint => (varint()?, 0),
            WireType::LengthDelimited => (0, usize::try_from(varint()?).unwrap_or(usize::MAX)),
            WireType::SixtyFourBit => (rest.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes)), 8),
            WireType::ThirtyTwoBit => (0, 4),
            WireType::StartGroup | WireType::EndGroup => return Err("groups are not supported".into()),
        };
        let bytes;
        (bytes, rest) = rest.split_at_checked(length).ok_or("the message is cut short")?;
        found.push((tag, Wire { number, bytes }));
    }
    Ok(found)
}

/// Fields 1 and 2, which is all that the small wrapper messages have.
fn pair(bytes: &[u8]) -> Result<[Option<Wire<'_>>; 2], String> {
    let found = fields(bytes)?;
    Ok([1, 2].map(|wanted| found.iter().rfind(|(tag, _)| *tag == wanted).map(|(_, wire)| *wire)))
}

fn text(wire: Option<Wire<'_>>) -> String {
    String::from_utf8_lossy(wire.unwrap_or_default().bytes).into_owned()
}

/// The `runtime.Unknown` wrapper around every protobuf body.
pub struct Envelope<'a> {
    pub api_version: String,
    pub kind: String,
    raw: &'a [u8],
}

impl<'a> Envelope<'a> {
    pub fn open(body: &'a [u8]) -> Result<Self, String> {
        let [type_meta, raw] =
            pair(body.strip_prefix(b"k8s\0").ok_or("the body does not start with the k8s protobuf prefix")?)?;
        let [api_version, kind] = pair(type_meta.unwrap_or_default().bytes)?;
        Ok(Self { api_version: text(api_version), kind: text(kind), raw: raw.unwrap_or_default().bytes })
    }

    /// The object as JSON. It still holds the zero values that [`Type::normalize`] drops.
    pub fn decode(&self, described: &Type) -> Result<Value, String> {
        let mut object = described.decode(self.raw, 0)?;
        object.set("apiVersion", self.api_version.as_str());
        object.set("kind", self.kind.as_str());
        Ok(object)
    }
}

impl Type {
    fn decode(&self, bytes: &[u8], depth: usize) -> Result<Value, String> {
        // A message can be two levels of JSON: a list and its item.
        if 2 * depth > limits::NESTING {
            return Err(format!("nesting exceeds the limit of {} levels", limits::NESTING));
        }
        let mut object = Value::Object(Map::new());
        let mut flattened = Vec::new();
        self.flatten(&mut Vec::new(), bytes, &mut flattened)?;
        for (field, wire) in flattened {
            match (&field.kind, object.at(field.name)) {
                (Kind::List(inner), Value::Array(items)) => items.push(inner.decode(wire, depth)?),
                (Kind::List(inner), slot) => *slot = vec![inner.decode(wire, depth)?].into(),
                (Kind::Map(inner), slot) => {
                    let [key, value] = pair(wire.bytes)?;
                    *slot.at(&text(key)) = inner.decode(value.unwrap_or_default(), depth)?;
                }
                (kind, slot) => *slot = kind.decode(wire, depth)?,
            }
        }
        Ok(object)
    }

    /// Finds the known fields of a message, and of those within it that JSON writes inline. `number` leads to it.
    fn flatten<'a, 'w>(
        &'a self,
        number: &mut Vec<u32>,
        bytes: &'w [u8],
        found: &mut Vec<(&'a Field, Wire<'w>)>,
    ) -> Result<(), String> {
        for (tag, wire) in fields(bytes)? {
            number.push(tag);
            match self.fields.iter().find(|field| field.number.starts_with(number)) {
                Some(field) if field.number == *number => found.push((field, wire)),
                Some(_) => self.flatten(number, wire.bytes, found)?,
                None => {}
            }
            number.pop();
        }
        Ok(())
    }
}

impl Kind {
    fn decode(&self, wire: Wire<'_>, depth: usize) -> Result<Value, String> {
        Ok(match self {
            Self::String => text(Some(wire)).into(),
            Self::Int => wire.number.cast_signed().into(),
            Self::Double => crate::encoding::json::parse(f64::from_bits(wire.number).to_string().as_bytes())?.value,
            Self::Bool => (wire.number != 0).into(),
            Self::Bytes => BASE64_STANDARD.encode(wire.bytes).into(),
            Self::Time | Self::MicroTime | Self::Json if wire.bytes.is_empty() => Value::Null,
            Self::Time | Self::MicroTime => {
                let [seconds, nanos] = pair(wire.bytes)?.map(|wire| wire.unwrap_or_default().number);
                let instant = chrono::DateTime::from_timestamp(seconds.cast_signed(), nanos as u32);
                time::micros(instant.ok_or("a time is out of range")?).into()
            }
            Self::Json => match pair(wire.bytes)?[0].filter(|raw| !raw.bytes.is_empty()) {
                Some(raw) => crate::encoding::json::parse(raw.bytes)?.value,
                None => Value::Null,
            },
            Self::Strings => fields(wire.bytes)?.into_iter().map(|(_, item)| text(Some(item))).collect(),
            Self::SchemaOrList => match pair(wire.bytes)? {
                // A list of schemas is refused whatever it holds, so one of them will do.
                [_, Some(last)] => Value::Array(vec![SCHEMA.decode(last, depth)?]),
                [Some(schema), None] => SCHEMA.decode(schema, depth)?,
                [None, None] => Value::Array(Vec::new()),
            },
            Self::SchemaOrBool => match pair(wire.bytes)? {
                [_, Some(schema)] => SCHEMA.decode(schema, depth)?,
                [allows, None] => Self::Bool.decode(allows.unwrap_or_default(), depth)?,
            },
            Self::Named(name) => Type::named(name).decode(wire.bytes, depth + 1)?,
            Self::List(_) | Self::Map(_) => return Err("protobuf cannot nest collections".into()),
        })
    }
}
