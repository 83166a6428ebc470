//! JSON as Kubernetes reads it: exact 64-bit integers, and the last of a repeated key wins.

use std::cell::RefCell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::{Parsed, REPORTED_DUPLICATES};
use crate::limits;

/// Managed fields and review envelopes nest a little deeper than the object that they describe.
const STORED_NESTING: usize = limits::NESTING + 16;

/// Parses what a client or a plugin sent.
pub fn parse(bytes: &[u8]) -> Result<Parsed, String> {
    let bytes = super::strip_bom(bytes);
    parse_within(bytes, limits::NESTING).or_else(|problem| match with_replacement_characters(bytes) {
        mended if mended.as_bytes() == bytes => Err(problem),
        mended => parse_within(mended.as_bytes(), limits::NESTING),
    })
}

/// Go reads bytes that are not UTF-8, and half of a surrogate pair, as U+FFFD.
fn with_replacement_characters(bytes: &[u8]) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut text = String::from_utf8_lossy(bytes).into_owned();
    let mut at = 0;
    while let Some(found) = text.as_bytes().get(at..).and_then(|rest| rest.iter().position(|byte| *byte == b'\\')) {
        at += found;
        at += match (unit(&text[at..]), text.get(at + 6..).and_then(unit)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 12,
            (Some(0xD800..0xE000), _) => {
                text.replace_range(at + 2..at + 6, "fffd");
                6
            }
            _ => 2,
        };
    }
    text
}

/// Parses what this server encoded.
pub fn parse_stored(bytes: &[u8]) -> Result<Value, String> {
    parse_within(bytes, STORED_NESTING).map(|parsed| parsed.value)
}

pub fn encode(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1024);
    append(&mut bytes, value);
    bytes
}

pub(super) fn append(bytes: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
    serde_json::to_writer(bytes, value).expect("a JSON tree always encodes into memory");
}

fn parse_within(bytes: &[u8], nesting: usize) -> Result<Parsed, String> {
    let mut deserializer = serde_json::Deserializer::from_slice(bytes);
    deserializer.disable_recursion_limit();
    let shared = Shared { nesting, duplicates: RefCell::default() };
    let value = Builder { shared: &shared, parent: None, depth: 0 }.deserialize(&mut deserializer);
    let value = value.and_then(|value| deserializer.end().map(|()| value)).map_err(|error| error.to_string())?;
    Ok(Parsed { value, duplicates: shared.duplicates.into_inner() })
}

struct Shared {
    nesting: usize,
    duplicates: RefCell<Vec<String>>,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

#[derive(Clone, Copy)]
struct Builder<'a> {
    shared: &'a Shared,
    parent: Option<(&'a Builder<'a>, Step<'a>)>,
    depth: usize,
}

impl Builder<'_> {
    fn enter<'b>(&'b self, step: Step<'b>) -> Builder<'b> {
        Builder { shared: self.shared, parent: Some((self, step)), depth: self.depth + 1 }
    }

    fn path(&self) -> String {
        match self.parent {
            None => String::new(),
            Some((parent, Step::Key(key))) => crate::field::child(&parent.path(), key),
            Some((parent, Step::Index(index))) => format!("{}[{index}]", parent.path()),
        }
    }

    fn check_depth<E: de::Error>(&self) -> Result<(), E> {
        if self.depth >= self.shared.nesting {
            return Err(E::custom(format!("nesting exceeds the limit of {} levels", limits::NESTING)));
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Value, D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(i64::try_from(value).map_or((value as f64).into(), Value::from))
    }

    /// Kubernetes writes `1.0` back as `1`, so the two must compare equal here.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(if crate::go::number::is_exactly_whole(value) { (value as i64).into() } else { value.into() })
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        self.check_depth()?;
        let mut items = Vec::new();
        while let Some(item) = source.next_element_seed(self.enter(Step::Index(items.len())))? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        self.check_depth()?;
        let mut map = Map::new();
        while let Some(key) = source.next_key::<String>()? {
            let child = self.enter(Step::Key(&key));
            let value = source.next_value_seed(child)?;
            if map.contains_key(&key) && self.shared.duplicates.borrow().len() < REPORTED_DUPLICATES {
                self.shared.duplicates.borrow_mut().push(child.path());
            }
            map.insert(key, value);
        }
        Ok(map.into())
    }
}

/// JSON with `apiVersion` and `kind` first, so that a list can leave them out without parsing.
pub fn encode_object(object: &Value) -> Vec<u8> {
    use serde::Serializer;

    use crate::Json;
    let is_type = |key: &str| key == "apiVersion" || key == "kind";
    let entries = object.entries();
    let ordered = entries.iter().filter(|(key, _)| is_type(key)).chain(entries.iter().filter(|(key, _)| !is_type(key)));
    let mut bytes = Vec::with_capacity(1024);
    serde_json::Serializer::new(&mut bytes).collect_map(ordered).expect("a JSON tree always encodes into memory");
    bytes
}
