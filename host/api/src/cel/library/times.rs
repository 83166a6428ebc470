//! Timestamps and durations.

use chrono::{DateTime, Datelike, FixedOffset, Timelike};

use super::Answer;
use crate::cel::{Budget, Val, fail};
use crate::time;

pub fn call<'a>(name: &str, arguments: &[Val<'a>], _: &mut Budget) -> Answer<'a> {
    let or_fail = |parsed: Option<Val<'a>>| {
        parsed.map_or_else(|| fail(format!("type conversion error to '{name}'")), |value| Ok(Some(value)))
    };
    match (name, arguments) {
        ("timestamp", [same @ Val::Timestamp(_)]) | ("duration", [same @ Val::Duration(_)]) => Ok(Some(same.clone())),
        ("timestamp", [Val::String(text)]) => or_fail(time::parse(text).map(Val::Timestamp)),
        ("timestamp", [Val::Int(seconds)]) => or_fail(DateTime::from_timestamp(*seconds, 0).map(Val::Timestamp)),
        ("duration", [Val::String(text)]) => or_fail(time::parse_duration(text).map(Val::Duration)),
        ("getHours", [Val::Duration(nanos)]) => Ok(Some(Val::Int(nanos / 3_600_000_000_000))),
        ("getMinutes", [Val::Duration(nanos)]) => Ok(Some(Val::Int(nanos / 60_000_000_000))),
        ("getSeconds", [Val::Duration(nanos)]) => Ok(Some(Val::Int(nanos / 1_000_000_000))),
        ("getMilliseconds", [Val::Duration(nanos)]) => Ok(Some(Val::Int(nanos / 1_000_000))),
        (_, [Val::Timestamp(time)]) => Ok(part(name, time.fixed_offset())),
        (_, [Val::Timestamp(time), Val::String(zone)]) => {
            match (if &**zone == "UTC" { "+00:00" } else { zone }).parse::<FixedOffset>() {
                Ok(offset) => Ok(part(name, time.with_timezone(&offset))),
                Err(_) => fail("a time zone must be UTC or an offset such as +01:00"),
            }
        }
        _ => Ok(None),
    }
}

fn part<'a>(name: &str, time: DateTime<FixedOffset>) -> Option<Val<'a>> {
    let part = match name {
        "getFullYear" => return Some(Val::Int(time.year().into())),
        "getMonth" => time.month0(),
        "getDayOfYear" => time.ordinal0(),
        "getDayOfMonth" => time.day0(),
        "getDate" => time.day(),
        "getDayOfWeek" => time.weekday().num_days_from_sunday(),
        "getHours" => time.hour(),
        "getMinutes" => time.minute(),
        "getSeconds" => time.second(),
        "getMilliseconds" => time.timestamp_subsec_millis(),
        _ => return None,
    };
    Some(Val::Int(part.into()))
}
