//! What an unquoted scalar means to Go's YAML 1.1: `yes` is a boolean, `010` is eight, and `09` is nine.

use serde_json::Value;

use crate::go::number::{general, parse_float};
use crate::go::split_sign;

#[derive(Clone)]
pub enum Scalar {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    String(String),
}

impl Scalar {
    pub fn resolve(text: &str) -> Self {
        let (is_negative, unsigned) = split_sign(text);
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Self::Bool(false),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            _ if [".inf", ".Inf", ".INF"].contains(&unsigned) => {
                Self::Float(if is_negative { f64::NEG_INFINITY } else { f64::INFINITY })
            }
            _ => number(text).unwrap_or_else(|| Self::String(text.into())),
        }
    }

    /// `tag` is the name of one of YAML's own, as in `!!int`.
    pub fn tagged(text: &str, tag: &str) -> Result<Self, String> {
        use base64::prelude::{BASE64_STANDARD, Engine};
        match (tag, Self::resolve(text)) {
            ("binary", _) => BASE64_STANDARD
                .decode(text.replace(['\n', '\r'], ""))
                .map(|bytes| Self::String(String::from_utf8_lossy(&bytes).into()))
                .map_err(|_| "!!binary value contains invalid base64 data".into()),
            ("float", Self::Int(whole)) if i64::try_from(whole).is_ok() => Ok(Self::Float(whole as f64)),
            ("null", same @ Self::Null)
            | ("bool", same @ Self::Bool(_))
            | ("int", same @ Self::Int(_))
            | ("float", same @ Self::Float(_)) => Ok(same),
            ("null" | "bool" | "int" | "float", _) => {
                Err(format!("cannot decode `{}` as a !!{tag}", crate::shorten(text, 64)))
            }
            _ => Ok(Self::String(text.into())),
        }
    }

    pub fn into_value(self) -> Result<Value, String> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => flag.into(),
            Self::Int(whole) => i64::try_from(whole).map_or((whole as f64).into(), Value::from),
            Self::Float(number) if !number.is_finite() => {
                return Err(format!("unsupported value: {}", general(number)));
            }
            // Kubernetes writes it out as JSON, with the fewest digits, and reads that.
            Self::Float(number) => number.to_string().parse::<i64>().map_or(number.into(), Value::from),
            Self::String(text) => text.into(),
        })
    }

    /// JSON has only strings for keys.
    pub fn into_key(self) -> Result<String, String> {
        Ok(match self {
            Self::String(text) => text,
            Self::Bool(flag) => flag.to_string(),
            Self::Int(whole) if i64::try_from(whole).is_ok() => whole.to_string(),
            Self::Float(number) => match general((number as f32).to_string().parse().unwrap_or(f64::NAN)) {
                text if text.ends_with("Inf") => text.replace('+', "").replace("Inf", ".inf"),
                text => text.replace("NaN", ".nan"),
            },
            Self::Null | Self::Int(_) => return Err("unsupported map key: it is null, or too large a number".into()),
        })
    }
}

fn number(text: &str) -> Option<Scalar> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    // After a leading dot, an underscore must stand between digits.
    let is_between_digits =
        |(at, _): (usize, &str)| text[..at].ends_with(char::is_numeric) && text[at + 1..].starts_with(char::is_numeric);
    let drops_underscores = !text.starts_with('.') || text.match_indices('_').all(is_between_digits);
    let plain = if drops_underscores { text.replace('_', "") } else { text.into() };
    let is_decimal = plain.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    whole(&plain).map(Scalar::Int).or_else(|| parse_float(&plain).filter(|_| is_decimal).map(Scalar::Float))
}

fn whole(text: &str) -> Option<i128> {
    let (is_negative, unsigned) = split_sign(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let size = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Some(if is_negative { -size } else { size }).filter(|value| unsigned == text || i64::try_from(*value).is_ok())
}
