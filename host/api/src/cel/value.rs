use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use serde_json::{Map, Value};

use super::library::Quantity;
use super::{Budget, Failure, no_overload};
use crate::shape::{ListKind, Shape};
use crate::time;

/// Text that is cheap to copy, wherever it came from.
#[derive(Debug, Clone)]
pub enum Text<'a> {
    Borrowed(&'a str),
    Shared(Rc<str>),
}

impl std::ops::Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Shared(text) => text,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Bool(bool),
    Int(i128),
    String(Rc<str>),
}

/// A CEL value. An object's lists and maps are read where they lie, never copied.
#[derive(Debug, Clone)]
pub enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Text<'a>),
    Bytes(Rc<[u8]>),
    List(Rc<[Val<'a>]>),
    JsonList(&'a [Value], Shape<'a>),
    Map(Rc<BTreeMap<Key, Val<'a>>>),
    JsonMap(&'a Map<String, Value>, Shape<'a>),
    Timestamp(DateTime<Utc>),
    /// Nanoseconds.
    Duration(i64),
    Optional(Option<Rc<Val<'a>>>),
    Type(&'a str),
    Pattern(&'a crate::pattern::Pattern),
    Quantity(Quantity),
    Url(Rc<url::Url>),
    Ip(IpAddr),
    Cidr(ipnet::IpNet),
    Semver(Rc<semver::Version>),
    Format(Text<'a>),
}

/// The property that a CEL name stands for: `a__dash__b` is `a-b`, and `__namespace__` is `namespace`.
pub fn unescape(name: &str) -> Cow<'_, str> {
    if !name.contains("__") {
        return name.into();
    }
    let plain = name.replace("__dot__", ".").replace("__dash__", "-").replace("__slash__", "/");
    match plain.strip_prefix("__").and_then(|rest| rest.strip_suffix("__")) {
        Some(keyword) if !keyword.contains('_') && keyword != "underscores" => keyword.to_owned().into(),
        _ => plain.replace("__underscores__", "__").into(),
    }
}

impl<'a> Val<'a> {
    pub fn from_json(value: &'a Value, shape: Shape<'a>) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Number(number) => match number.as_i64().filter(|_| shape.kind() != "number") {
                Some(int) => Self::Int(int),
                None => Self::Double(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => {
                let typed = match shape.format() {
                    "date-time" => time::parse(text).map(Self::Timestamp),
                    "date" => time::parse(&format!("{text}T00:00:00Z")).map(Self::Timestamp),
                    "duration" => time::parse_duration(text).map(Self::Duration),
                    "byte" => BASE64_STANDARD.decode(text).ok().map(|bytes| Self::Bytes(bytes.into())),
                    _ => None,
                };
                typed.unwrap_or(Self::String(Text::Borrowed(text)))
            }
            Value::Array(items) => Self::JsonList(items, shape),
            Value::Object(map) => Self::JsonMap(map, shape),
        }
    }

    pub fn optional(value: Option<Self>) -> Self {
        Self::Optional(value.map(Rc::new))
    }

    pub(super) fn string(text: impl AsRef<str>) -> Self {
        Self::String(Text::Shared(text.as_ref().into()))
    }

    pub(super) fn count(count: usize) -> Self {
        Self::Int(count as i64)
    }

    pub(super) fn list_len(&self) -> Option<usize> {
        match self {
            Self::List(items) => Some(items.len()),
            Self::JsonList(items, _) => Some(items.len()),
            _ => None,
        }
    }

    pub(super) fn map_len(&self) -> Option<usize> {
        match self {
            Self::Map(map) => Some(map.len()),
            Self::JsonMap(map, _) => Some(map.len()),
            _ => None,
        }
    }

    pub(super) fn item(&self, index: usize) -> Option<Self> {
        match self {
            Self::List(items) => items.get(index).cloned(),
            Self::JsonList(items, shape) => items.get(index).map(|item| Self::from_json(item, shape.items())),
            _ => None,
        }
    }

    /// A list's items, charged for.
    pub(super) fn items(&self, budget: &mut Budget) -> Result<Vec<Self>, Failure> {
        let Some(length) = self.list_len() else { return no_overload() };
        budget.charge(length)?;
        Ok((0..length).filter_map(|index| self.item(index)).collect())
    }

    /// A map's keys and values, or a list's indexes and items.
    pub(super) fn pairs(&self) -> Result<Box<dyn Iterator<Item = (Self, Self)> + '_>, Failure> {
        Ok(match self {
            Self::Map(map) => Box::new(map.iter().map(|(key, value)| (Self::from_key(key), value.clone()))),
            Self::JsonMap(map, shape) => Box::new(
                map.iter()
                    .map(|(key, value)| (Self::String(Text::Borrowed(key)), Self::from_json(value, shape.child(key)))),
            ),
            Self::List(_) | Self::JsonList(..) => {
                Box::new((0..).map_while(|index| Some((Self::count(index), self.item(index)?))))
            }
            _ => return no_overload(),
        })
    }

    pub(super) fn key(&self) -> Result<Key, Failure> {
        match self {
            Self::Bool(flag) => Ok(Key::Bool(*flag)),
            Self::Int(int) => Ok(Key::Int((*int).into())),
            Self::Uint(int) => Ok(Key::Int((*int).into())),
            Self::String(text) => Ok(Key::String((**text).into())),
            _ => no_overload(),
        }
    }

    fn from_key(key: &Key) -> Self {
        match key {
            Key::Bool(flag) => Self::Bool(*flag),
            Key::Int(int) => i64::try_from(*int).map_or(Self::Uint(*int as u64), Self::Int),
            Key::String(text) => Self::String(Text::Shared(text.clone())),
        }
    }

    /// A map's value at `key`.
    pub(super) fn get(&self, key: &Self) -> Result<Option<Self>, Failure> {
        match (self, key) {
            (Self::Map(map), _) => Ok(map.get(&key.key()?).cloned()),
            (Self::JsonMap(map, shape), Self::String(key)) => {
                Ok(map.get(&**key).map(|value| Self::from_json(value, shape.child(key))))
            }
            _ => no_overload(),
        }
    }

    pub(super) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::List(_) | Self::JsonList(..) => "list",
            Self::Map(_) | Self::JsonMap(..) => "map",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Optional(_) => "optional_type",
            Self::Type(_) => "type",
            _ => "opaque",
        }
    }

    /// None where the two have no order.
    pub(super) fn order(&self, other: &Self) -> Option<Ordering> {
        let exact = |value: &Self| if let Ok(Key::Int(int)) = value.key() { Some(int) } else { None };
        match (self, other) {
            (Self::String(a), Self::String(b)) => Some((**a).cmp(b)),
            (Self::Bytes(a), Self::Bytes(b)) => Some(a.cmp(b)),
            (Self::Bool(a), Self::Bool(b)) => Some(a.cmp(b)),
            (Self::Timestamp(a), Self::Timestamp(b)) => Some(a.cmp(b)),
            (Self::Duration(a), Self::Duration(b)) => Some(a.cmp(b)),
            (Self::Quantity(a), Self::Quantity(b)) => Some(a.cmp(b)),
            (Self::Semver(a), Self::Semver(b)) => Some(a.cmp_precedence(b)),
            (Self::Double(a), Self::Double(b)) => a.partial_cmp(b),
            (Self::Double(a), Self::Int(_) | Self::Uint(_)) => a.partial_cmp(&(exact(other)? as f64)),
            (Self::Int(_) | Self::Uint(_), Self::Double(b)) => (exact(self)? as f64).partial_cmp(b),
            (Self::Int(_) | Self::Uint(_), Self::Int(_) | Self::Uint(_)) => Some(exact(self)?.cmp(&exact(other)?)),
            _ => None,
        }
    }

    pub(super) fn equals(&self, other: &Self, budget: &mut Budget) -> Result<bool, Failure> {
        budget.charge(1)?;
        Ok(match (self, other) {
            (Self::Null, Self::Null) | (Self::Optional(None), Self::Optional(None)) => true,
            (Self::Optional(Some(a)), Self::Optional(Some(b))) => a.equals(b, budget)?,
            (Self::String(a), Self::String(b)) | (Self::Format(a), Self::Format(b)) => {
                budget.charge_text(a.len().min(b.len())).map(|()| **a == **b)?
            }
            (Self::Type(a), Self::Type(b)) => a == b,
            (Self::Url(a), Self::Url(b)) => a == b,
            (Self::Ip(a), Self::Ip(b)) => a == b,
            (Self::Cidr(a), Self::Cidr(b)) => a == b,
            _ if self.list_len().is_some() => self.list_len() == other.list_len() && self.same_items(other, budget)?,
            _ if self.map_len().is_some() => self.map_len() == other.map_len() && self.same_entries(other, budget)?,
            _ => self.order(other) == Some(Ordering::Equal),
        })
    }

    fn same_entries(&self, other: &Self, budget: &mut Budget) -> Result<bool, Failure> {
        for (key, value) in self.pairs()? {
            if !other.get(&key).unwrap_or_default().map_or(Ok(false), |theirs| value.equals(&theirs, budget))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Sets and keyed lists are equal in any order.
    fn same_items(&self, other: &Self, budget: &mut Budget) -> Result<bool, Failure> {
        let is_unordered = matches!(self, Self::JsonList(_, shape) if *shape.list_kind() != ListKind::Atomic);
        for ((_, item), (_, theirs)) in self.pairs()?.zip(other.pairs()?) {
            if !(item.equals(&theirs, budget)? || (is_unordered && other.position(&item, budget)?.is_some())) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Where `wanted` first stands in this list.
    pub(super) fn position(&self, wanted: &Self, budget: &mut Budget) -> Result<Option<usize>, Failure> {
        for (index, (_, item)) in self.pairs()?.enumerate() {
            if item.equals(wanted, budget)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}
