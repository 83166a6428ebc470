//! Conversions between types.

use chrono::DateTime;

use super::operators::{signed, unsigned};
use super::times::timestamp;
use crate::cel::Val::{self, Bool, Bytes, Cidr, Double, Duration, Int, Ip, String, Timestamp, Uint};
use crate::cel::{Failure, fail};
use crate::go::number::parse_float;
use crate::go::time::{Time, parse_duration};

const TWO_TO_THE_63: f64 = 9_223_372_036_854_775_808.0;

definitions! { budget;
    "dyn" "(A) dyn" Identity { [same] => same.clone(), }
    "type" "(A) type<A>" Unit { [value] => Val::Type(value.type_name()), }
    "bool" "T=bool|string: (T) bool" Unit {
        [same @ Bool(_)] => same.clone(),
        [String(text)] => Bool(parsed(parse_bool(text), "bool")?),
    }
    "int" "T=int|double|duration|string|timestamp|uint: (T) int" Unit {
        [Int(value) | Duration(value)] => Int(*value),
        [Uint(value)] => Int(signed(i64::try_from(*value).ok())?),
        [Double(value)] => Int(signed((value.abs() < TWO_TO_THE_63).then_some(*value as i64))?),
        [Timestamp(time)] => Int(time.utc.timestamp()),
        [String(text)] => Int(parsed(text.parse().ok(), "int")?),
    }
    "uint" "T=uint|double|int|string: (T) uint" Unit {
        [Uint(value)] => Uint(*value),
        [Int(value)] => Uint(unsigned(u64::try_from(*value).ok())?),
        [Double(value)] => Uint(unsigned((0.0..2.0 * TWO_TO_THE_63).contains(value).then_some(*value as u64))?),
        [String(text)] => Uint(parsed(text.parse().ok().filter(|_| !text.starts_with('+')), "uint")?),
    }
    "double" "T=double|int|string|uint: (T) double" Unit {
        [Double(value)] => Double(*value),
        [Int(value)] => Double(*value as f64),
        [Uint(value)] => Double(*value as f64),
        [String(text)] => Double(parsed(parse_float(text), "double")?),
    }
    "bytes" "(bytes) bytes" Unit { [same @ Bytes(_)] => same.clone(), }
    "bytes" "(string) bytes" ToBytes {
        [String(text)] => budget.allocate(text.len()).map(|()| Bytes(text.as_bytes().into()))?,
    }
    "string" "T=string|bool|double|duration|int|timestamp|uint|ip|cidr: (T) string" Unit {
        [same @ String(_)] => same.clone(),
        [value @ (Bool(_) | Double(_) | Duration(_) | Int(_) | Timestamp(_) | Uint(_) | Ip(_) | Cidr(_))] => {
            Val::string(value.to_text()?, budget)?
        }
    }
    "string" "(bytes) string" FromBytes { [bytes @ Bytes(_)] => Val::string(bytes.to_text()?, budget)?, }
    "duration" "T=duration|int|string: (T) duration" Unit {
        [same @ Duration(_)] => same.clone(),
        [Int(_)] => fail("type conversion error from 'int' to 'google.protobuf.Duration'")?,
        [String(text)] => Duration(parsed(parse_duration(text), "google.protobuf.Duration")?),
    }
    "timestamp" "T=timestamp|int|string: (T) timestamp" Unit {
        [same @ Timestamp(_)] => same.clone(),
        [Int(seconds)] => timestamp(DateTime::from_timestamp(*seconds, 0).map(Time::from))?,
        [String(text)] => timestamp(Some(parsed(Time::parse(text), "google.protobuf.Timestamp")?))?,
    }
}

fn parsed<T>(value: Option<T>, wanted: &str) -> Result<T, Failure> {
    value.map_or_else(|| fail(format!("type conversion error from 'string' to '{wanted}'")), Ok)
}

fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}
