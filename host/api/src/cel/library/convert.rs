//! Conversions between types, and optionals.

use chrono::SecondsFormat;

use super::Answer;
use super::operators::fitted;
use crate::cel::{Budget, Failure, Val, fail, no_overload};

fn parsed<T: std::str::FromStr>(text: &str, wanted: &str) -> Result<T, Failure> {
    text.parse().or_else(|_| fail(format!("type conversion error from 'string' to '{wanted}'")))
}

pub fn text(value: &Val<'_>) -> Result<String, Failure> {
    Ok(match value {
        Val::String(text) => (**text).to_owned(),
        Val::Bool(value) => value.to_string(),
        Val::Int(value) => value.to_string(),
        Val::Uint(value) => value.to_string(),
        Val::Double(value) => value.to_string(),
        Val::Bytes(bytes) => String::from_utf8(bytes.to_vec()).or_else(|_| fail("invalid UTF-8 in bytes"))?,
        Val::Timestamp(time) => time.to_rfc3339_opts(SecondsFormat::AutoSi, true),
        Val::Duration(nanos) => format!("{}s", *nanos as f64 / 1e9),
        Val::Ip(ip) => ip.to_string(),
        Val::Cidr(network) => network.to_string(),
        _ => return no_overload(),
    })
}

fn is_zero(value: &Val<'_>) -> bool {
    match value {
        Val::Null | Val::Bool(false) | Val::Int(0) | Val::Uint(0) | Val::Duration(0) | Val::Double(0.0) => true,
        Val::String(text) => text.is_empty(),
        Val::Bytes(bytes) => bytes.is_empty(),
        other => other.list_len().or(other.map_len()) == Some(0),
    }
}

pub fn call<'a>(name: &str, arguments: &[Val<'a>], _: &mut Budget) -> Answer<'a> {
    Ok(Some(match (name, arguments) {
        ("dyn", [same])
        | ("int", [same @ Val::Int(_)])
        | ("uint", [same @ Val::Uint(_)])
        | ("double", [same @ Val::Double(_)]) => same.clone(),
        ("bool", [same @ Val::Bool(_)]) | ("bytes", [same @ Val::Bytes(_)]) => same.clone(),
        ("int", [Val::Uint(value)]) => Val::Int(fitted((*value).into())?),
        ("int", [Val::Double(value)]) => Val::Int(fitted(*value as i128)?),
        ("int", [Val::Timestamp(time)]) => Val::Int(time.timestamp()),
        ("int", [Val::String(text)]) => Val::Int(parsed(text, name)?),
        ("uint", [Val::Int(value)]) => Val::Uint(fitted((*value).into())?),
        ("uint", [Val::Double(value)]) => Val::Uint(fitted(*value as i128)?),
        ("uint", [Val::String(text)]) => Val::Uint(parsed(text, name)?),
        ("double", [Val::Int(value)]) => Val::Double(*value as f64),
        ("double", [Val::Uint(value)]) => Val::Double(*value as f64),
        ("double", [Val::String(text)]) => Val::Double(parsed(text, name)?),
        ("bool", [Val::String(text)]) => Val::Bool(parsed(&text.to_lowercase(), name)?),
        ("bytes", [Val::String(text)]) => Val::Bytes(text.as_bytes().into()),
        ("string", [value]) => Val::string(text(value)?),
        ("type", [value]) => Val::Type(value.type_name()),
        ("optional.none", []) => Val::Optional(None),
        ("optional.of", [value]) => Val::optional(Some(value.clone())),
        ("optional.ofNonZeroValue", [value]) => Val::optional((!is_zero(value)).then(|| value.clone())),
        ("hasValue", [Val::Optional(inner)]) => Val::Bool(inner.is_some()),
        ("value", [Val::Optional(Some(inner))]) => (**inner).clone(),
        ("value", [Val::Optional(None)]) => return fail("optional.none() dereference"),
        _ => return Ok(None),
    }))
}
