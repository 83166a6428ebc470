//! JSON as Kubernetes reads it: exact 64-bit integers, and the last of a repeated key wins.

use std::cell::{Cell, RefCell};
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::Parsed;
use crate::limits;

/// Managed fields and review envelopes nest a little deeper than the object that they describe.
const STORED_NESTING: usize = limits::NESTING + 16;
const REPORTED_DUPLICATES: usize = 100;

/// Parses what a client or a plugin sent.
pub fn parse(bytes: &[u8]) -> Result<Parsed, String> {
    parse_within(super::strip_bom(bytes), limits::NESTING)
}

/// Parses what this server encoded.
pub fn parse_stored(bytes: &[u8]) -> Result<Value, String> {
    parse_within(bytes, STORED_NESTING).map(|parsed| parsed.value)
}

pub fn encode(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1024);
    serde_json::to_writer(&mut bytes, value).expect("a JSON tree always encodes into memory");
    bytes
}

fn parse_within(bytes: &[u8], nesting: usize) -> Result<Parsed, String> {
    let mut deserializer = serde_json::Deserializer::from_slice(bytes);
    deserializer.disable_recursion_limit();
    let parsed = build(&mut deserializer, nesting, usize::MAX).map_err(|error| error.to_string())?;
    deserializer.end().map_err(|error| error.to_string())?;
    Ok(parsed)
}

/// Builds a tree from any format. `bytes` bounds its size as JSON, which stops YAML aliases from exploding.
pub(super) fn build<'de, D: Deserializer<'de>>(source: D, nesting: usize, bytes: usize) -> Result<Parsed, D::Error> {
    let shared = Shared { nesting, room: Cell::new(bytes), duplicates: RefCell::default() };
    let value = Builder { shared: &shared, parent: None, depth: 0 }.deserialize(source)?;
    Ok(Parsed { value, duplicates: shared.duplicates.into_inner() })
}

struct Shared {
    nesting: usize,
    room: Cell<usize>,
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

    fn spend<E: de::Error>(&self, bytes: usize) -> Result<(), E> {
        let room = self.shared.room.get().checked_sub(bytes);
        let refusal = || E::custom(format!("aliases expand past the limit of {} bytes", limits::BODY_BYTES));
        self.shared.room.set(room.ok_or_else(refusal)?);
        Ok(())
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
        self.spend(2)?;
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

    fn visit_none<E>(self) -> Result<Value, E> {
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
    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        if !value.is_finite() {
            return Err(E::custom(format!("unsupported value: {value}")));
        }
        Ok(if value.fract() == 0.0 && value.abs() < i64::MAX as f64 { (value as i64).into() } else { value.into() })
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        self.spend(value.len()).map(|()| value.into())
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
        // YAML keys may be numbers or booleans, which Kubernetes turns into their text.
        while let Some(key) = source.next_key_seed(Builder { depth: self.shared.nesting, ..self })? {
            let key = if let Value::String(key) = key { key } else { key.to_string() };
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
