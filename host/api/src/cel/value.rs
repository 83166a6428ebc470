use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use serde_json::{Map, Value};

use super::library::authorizer::{self, AccessCheck, Decision};
use super::library::{NamedFormat, Quantity};
use super::{Budget, Failure, Outcome, described, fail, no_overload};
use crate::go::time::{Time, parse_date};
use crate::go::url::Url;
use crate::pattern::Pattern;
use crate::shape::Shape;
use crate::{formats, object};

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

impl PartialEq for Text<'_> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Text<'_> {}

impl PartialOrd for Text<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Text<'_> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        (**self).cmp(other)
    }
}

/// A scalar, in a form that is the same for all values that are equal.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key<'a> {
    Null,
    Bool(bool),
    Whole(i128),
    Fraction(u64),
    String(Text<'a>),
    Bytes(Rc<[u8]>),
    Duration(i64),
    Timestamp(crate::time::Instant),
}

/// Each key as it was written, and its value.
pub type Entries<'a> = BTreeMap<Key<'a>, (Val<'a>, Val<'a>)>;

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
    /// The sum of a set or a keyed list and another list, which is of the same kind.
    MergedList(Rc<[Val<'a>]>, Shape<'a>),
    Map(Rc<Entries<'a>>),
    JsonMap(&'a Map<String, Value>, Shape<'a>),
    Timestamp(Time),
    /// Nanoseconds.
    Duration(i64),
    Optional(Option<Rc<Val<'a>>>),
    Type(&'a str),
    /// A literal string that has been compiled.
    Pattern(&'a Pattern, &'a str),
    Quantity(Rc<Quantity>),
    Url(Rc<Url>),
    Ip(IpAddr),
    Cidr(ipnet::IpNet),
    Semver(Rc<semver::Version>),
    Format(&'static NamedFormat),
    /// A check that is being put together, and the type that it has so far.
    Authorizer(&'static str, Rc<AccessCheck>),
    Decision(&'a Decision),
    /// A policy's `variables`, each of which is evaluated when it is first used.
    Variables,
    /// JSON that does not fit its schema. Using it is an error.
    Invalid(Rc<str>),
}

fn decode_bytes(text: &str) -> Option<Rc<[u8]>> {
    let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let bytes = GeneralPurpose::new(&base64::alphabet::STANDARD, config).decode(text);
    bytes.ok().map(Rc::from)
}

/// Why a value cannot be read as its schema says. kube-apiserver names Go's types.
fn misfit(value: &Value, shape: Shape<'_>) -> String {
    let found = match object::type_name(value) {
        "boolean" => "bool",
        "integer" => "int64",
        "number" => "float64",
        "array" => "[]interface {}",
        "object" => "map[string]interface {}",
        other => other,
    };
    let problem = match (value, shape.kind()) {
        (Value::Null, _) => "got null for schema with nullable=false".into(),
        _ if shape.node.is_int_or_string => "expected XIntOrString value to be either a string or integer".into(),
        (Value::String(text), "" | "string") => {
            return format!("Invalid {} formatted string {}", shape.format(), crate::shorten(text, 256));
        }
        (_, "object") => "expected a map for the provided schema with type=object".into(),
        (_, "array") => "expected an array for the provided schema with type=array".into(),
        (_, "integer") => format!("expected int, got {found}"),
        (_, "number") => format!("expected float, got {found}"),
        (_, "boolean") => format!("expected bool, got {found}"),
        (_, wanted) => format!("expected {wanted}, got {found}"),
    };
    format!("invalid data, {problem}")
}

impl<'a> Val<'a> {
    pub fn from_json(value: &'a Value, shape: Shape<'a>) -> Self {
        let read = match (value, shape.kind()) {
            (Value::Null, kind) => (kind.is_empty() || shape.node.nullable).then_some(Self::Null),
            (Value::String(text), _) if shape.node.is_int_or_string => Some(Self::text(text)),
            (_, _) if shape.node.is_int_or_string => value.as_i64().map(Self::Int),
            (Value::Bool(flag), "" | "boolean") => Some(Self::Bool(*flag)),
            (Value::Number(number), "") => number.as_i64().map(Self::Int).or_else(|| number.as_f64().map(Self::Double)),
            (Value::Number(number), "integer") => number.as_i64().map(Self::Int),
            (Value::Number(number), "number") => number.as_f64().map(Self::Double),
            (Value::String(text), "" | "string") => Self::from_formatted(text, shape.format()),
            (Value::Array(items), "" | "array") => Some(Self::JsonList(items, shape)),
            (Value::Object(map), "" | "object") => Some(Self::JsonMap(map, shape)),
            _ => None,
        };
        read.unwrap_or_else(|| Self::Invalid(misfit(value, shape).into()))
    }

    fn from_formatted(text: &'a str, format: &str) -> Option<Self> {
        match format {
            "date-time" => Time::parse(text).or_else(|| Time::parse(&format!("{text}Z"))).map(Self::Timestamp),
            "date" => Some(Self::Timestamp(parse_date(text)?.and_hms_opt(0, 0, 0)?.and_utc().into())),
            "duration" => formats::duration(text).map(Self::Duration),
            "byte" => decode_bytes(text).map(Self::Bytes),
            _ => Some(Self::text(text)),
        }
    }

    pub fn optional(value: Option<Self>) -> Self {
        Self::Optional(value.map(Rc::new))
    }

    pub fn authorizer() -> Self {
        Self::Authorizer(authorizer::AUTHORIZER, Rc::default())
    }

    /// As `authorizer.requestResource` is.
    pub fn resource_check(check: AccessCheck) -> Self {
        Self::Authorizer(authorizer::RESOURCE_CHECK, check.into())
    }

    pub(super) fn text(text: &'a str) -> Self {
        Self::String(Text::Borrowed(text))
    }

    pub(super) fn string(text: impl AsRef<str>, budget: &mut Budget) -> Outcome<'a> {
        budget.allocate(text.as_ref().len()).map(|()| Self::String(Text::Shared(text.as_ref().into())))
    }

    pub(super) fn list(items: Vec<Self>, budget: &mut Budget) -> Outcome<'a> {
        budget.allocate_values(items.len()).map(|()| Self::List(items.into()))
    }

    pub(super) fn strings(texts: impl IntoIterator<Item = impl AsRef<str>>, budget: &mut Budget) -> Outcome<'a> {
        let made = |text| budget.allocate_values(1).and_then(|()| Self::string(text, budget));
        texts.into_iter().map(made).collect::<Result<_, _>>().map(Self::List)
    }

    pub(super) fn count(count: usize) -> Self {
        Self::Int(count as i64)
    }

    pub(super) fn valid(self) -> Outcome<'a> {
        if let Self::Invalid(problem) = &self { fail(&**problem) } else { Ok(self) }
    }

    /// Values nest further than one expression does only through variables, so it is they that are checked.
    pub(super) fn check_nesting(&self, levels: usize, budget: &mut Budget) -> Result<(), Failure> {
        let mut check = |part: &Self| match levels.checked_sub(1) {
            Some(levels) => budget.work(1).and_then(|()| part.check_nesting(levels, budget)),
            None => fail(format!("a value exceeds the limit of {} levels", crate::limits::CEL_VALUE_NESTING)),
        };
        match self {
            Self::List(items) | Self::MergedList(items, _) => items.iter().try_for_each(check),
            Self::Map(map) => map.values().try_for_each(|(_, value)| check(value)),
            Self::Optional(Some(inner)) => check(inner),
            _ => Ok(()),
        }
    }

    pub(super) fn check_index(&self) -> Result<(), Failure> {
        let is_index = matches!(self, Self::String(_) | Self::Int(_) | Self::Uint(_) | Self::Double(_) | Self::Bool(_));
        if is_index { Ok(()) } else { fail(format!("invalid qualifier type: {}", self.type_name())) }
    }

    pub(super) fn list_len(&self) -> Option<usize> {
        match self {
            Self::List(items) | Self::MergedList(items, _) => Some(items.len()),
            Self::JsonList(items, _) => Some(items.len()),
            _ => None,
        }
    }

    pub(super) fn is_list(&self) -> bool {
        self.list_len().is_some()
    }

    pub(super) fn map_len(&self) -> Option<usize> {
        match self {
            Self::Map(map) => Some(map.len()),
            Self::JsonMap(map, _) => Some(map.len()),
            _ => None,
        }
    }

    /// What `size` gives.
    pub(super) fn len(&self) -> Option<usize> {
        match self {
            Self::String(text) => Some(text.chars().count()),
            Self::Pattern(_, source) => Some(source.chars().count()),
            Self::Bytes(bytes) => Some(bytes.len()),
            _ => self.list_len().or_else(|| self.map_len()),
        }
    }

    /// How long it takes to read through, if it is text.
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
    }

    pub(super) fn item(&self, index: usize) -> Option<Self> {
        match self {
            Self::List(items) | Self::MergedList(items, _) => items.get(index).cloned(),
            Self::JsonList(items, shape) => items.get(index).map(|item| Self::from_json(item, shape.items())),
            _ => None,
        }
    }

    /// Nothing, unless this is a list.
    pub fn items(&self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        (0..self.list_len().unwrap_or(0)).map(|index| self.item(index).unwrap_or(Self::Null))
    }

    /// A map's keys and values, or a list's indexes and items.
    pub fn pairs(&self) -> Result<Box<dyn Iterator<Item = (Self, Self)> + '_>, Failure> {
        Ok(match self {
            Self::Map(map) => Box::new(map.values().cloned()),
            Self::JsonMap(map, shape) => Box::new(map.iter().map(|(key, value)| {
                let name = if described::is_object(*shape) {
                    Self::String(Text::Shared(described::escape(key).into()))
                } else {
                    Self::text(key)
                };
                (name, Self::from_json(value, shape.child(key)))
            })),
            _ if self.is_list() => Box::new((0..).map(Self::Int).zip(self.items())),
            _ => return no_overload(),
        })
    }

    pub(super) fn key(&self) -> Option<Key<'a>> {
        Some(match self {
            Self::Null => Key::Null,
            Self::Bool(flag) => Key::Bool(*flag),
            Self::Int(int) => Key::Whole((*int).into()),
            Self::Uint(int) => Key::Whole((*int).into()),
            Self::Double(number) if number.fract() == 0.0 && number.abs() < 1e30 => Key::Whole(*number as i128),
            Self::Double(number) => Key::Fraction(number.to_bits()),
            Self::String(text) => Key::String(text.clone()),
            Self::Bytes(bytes) => Key::Bytes(bytes.clone()),
            Self::Duration(nanos) => Key::Duration(*nanos),
            Self::Timestamp(time) => Key::Timestamp(time.utc),
            _ => return None,
        })
    }

    /// A map's value at `key`. Only a lenient look finds a field that the schema does not declare.
    pub(super) fn get(&self, key: &Self, is_lenient: bool) -> Result<Option<Self>, Failure> {
        match (self, key) {
            (Self::Map(map), _) => Ok(key.key().and_then(|key| map.get(&key)).map(|(_, value)| value.clone())),
            (Self::JsonMap(map, shape), Self::String(key)) if described::is_object(*shape) => {
                Self::member(map, *shape, &described::unescape(key), is_lenient)
            }
            (Self::JsonMap(map, shape), Self::String(key)) => Self::member(map, *shape, key, is_lenient),
            (Self::JsonMap(_, shape), _) if shape.kind().is_empty() => Ok(None),
            _ => no_overload(),
        }
    }

    pub(super) fn member(
        map: &'a Map<String, Value>,
        shape: Shape<'a>,
        key: &str,
        is_lenient: bool,
    ) -> Result<Option<Self>, Failure> {
        let Some(value) = map.get(key).filter(|value| !(value.is_null() && described::is_object(shape))) else {
            return Ok(None);
        };
        let declared = if is_lenient || shape.kind().is_empty() {
            Some(shape.child(key))
        } else {
            described::property(shape, key).or_else(|| described::map_values(shape))
        };
        declared.map(|shape| Self::from_json(value, shape).valid()).transpose()
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::String(_) | Self::Pattern(..) => "string",
            Self::Bytes(_) => "bytes",
            Self::List(_) | Self::JsonList(..) | Self::MergedList(..) => "list",
            Self::Map(_) | Self::JsonMap(..) | Self::Variables => "map",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Optional(_) => super::types::OPTIONAL,
            Self::Type(_) => "type",
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Url(_) => "kubernetes.URL",
            Self::Ip(_) => "net.IP",
            Self::Cidr(_) => "net.CIDR",
            Self::Semver(_) => "kubernetes.Semver",
            Self::Format(_) => "kubernetes.NamedFormat",
            Self::Authorizer(name, _) => name,
            Self::Decision(_) => authorizer::DECISION,
            Self::Invalid(_) => "error",
        }
    }

    /// What `string` gives.
    pub fn to_text(&self) -> Result<String, Failure> {
        Ok(match self {
            Self::String(text) => (**text).into(),
            Self::Bool(value) => value.to_string(),
            Self::Int(value) => value.to_string(),
            Self::Uint(value) => value.to_string(),
            Self::Double(value) => crate::go::number::general(*value),
            Self::Bytes(bytes) => String::from_utf8(bytes.to_vec())
                .or_else(|_| fail("invalid UTF-8 in bytes, cannot convert to string"))?,
            Self::Timestamp(time) => time.to_string(),
            Self::Duration(nanos) => {
                format!("{}s", (nanos / 1_000_000_000) as f64 + (nanos % 1_000_000_000) as f64 / 1e9)
            }
            Self::Ip(ip) => ip.to_string(),
            Self::Cidr(network) => network.to_string(),
            _ => return no_overload(),
        })
    }
}

/// Adds an entry, and says whether its key is new.
pub fn insert<'a>(map: &mut Entries<'a>, key: Val<'a>, value: Val<'a>, budget: &mut Budget) -> Result<bool, Failure> {
    budget.allocate_values(4)?;
    budget.read(key.bytes())?;
    let Some(plain) = key.key() else { return fail(format!("unsupported key type: {}", key.type_name())) };
    Ok(map.insert(plain, (key, value)).is_none())
}
