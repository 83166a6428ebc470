//! Timestamps and durations.

use chrono::{Datelike, NaiveDateTime, Offset, TimeZone, Timelike};

use crate::cel::Val::{self, Duration, Int, Timestamp};
use crate::cel::{Failure, Outcome, fail, no_overload};
use crate::go::time::{SECOND, Time};

definitions! { budget;
    "getFullYear" "timestamp.() int; timestamp.(string) int" Unit {
        [Timestamp(time), zone @ ..] => Int(clock(time, zone)?.year().into()),
    }
    "getMonth" "timestamp.() int; timestamp.(string) int" Unit {
        [Timestamp(time), zone @ ..] => Int(clock(time, zone)?.month0().into()),
    }
    "getDayOfYear" "timestamp.() int; timestamp.(string) int" Unit {
        [Timestamp(time), zone @ ..] => Int(clock(time, zone)?.ordinal0().into()),
    }
    "getDayOfMonth" "timestamp.() int; timestamp.(string) int" Unit {
        [Timestamp(time), zone @ ..] => Int(clock(time, zone)?.day0().into()),
    }
    "getDate" "timestamp.() int; timestamp.(string) int" Unit {
        [Timestamp(time), zone @ ..] => Int(clock(time, zone)?.day().into()),
    }
    "getDayOfWeek" "timestamp.() int; timestamp.(string) int" Unit {
        [Timestamp(time), zone @ ..] => Int(clock(time, zone)?.weekday().num_days_from_sunday().into()),
    }
    "getHours" "timestamp.() int; timestamp.(string) int; duration.() int" Unit {
        [Timestamp(time), zone @ ..] => Int(clock(time, zone)?.hour().into()),
        [Duration(nanos)] => Int(nanos / (3600 * SECOND)),
    }
    "getMinutes" "timestamp.() int; timestamp.(string) int; duration.() int" Unit {
        [Timestamp(time), zone @ ..] => Int(clock(time, zone)?.minute().into()),
        [Duration(nanos)] => Int(nanos / (60 * SECOND)),
    }
    "getSeconds" "timestamp.() int; timestamp.(string) int; duration.() int" Unit {
        [Timestamp(time), zone @ ..] => Int(clock(time, zone)?.second().into()),
        [Duration(nanos)] => Int(nanos / SECOND),
    }
    "getMilliseconds" "timestamp.() int; timestamp.(string) int; duration.() int" Unit {
        [Timestamp(time), zone @ ..] => Int((clock(time, zone)?.nanosecond() / 1_000_000).into()),
        [Duration(nanos)] => Int(nanos / 1_000_000),
    }
}

/// A timestamp lies in the years 1 to 9999.
pub fn timestamp<'a>(time: Option<Time>) -> Outcome<'a> {
    let time = time.filter(|time| (1..=9999).contains(&time.utc.year()));
    time.map_or_else(|| fail("timestamp overflow"), |time| Ok(Timestamp(time)))
}

/// What a clock shows in a zone such as `Europe/Oslo` or `-03:30`, or else in UTC.
fn clock(time: &Time, zone: &[Val<'_>]) -> Result<NaiveDateTime, Failure> {
    let zone = match zone {
        [] => "",
        [Val::String(zone)] => zone,
        _ => return no_overload(),
    };
    let offset = match (zone, zone.split_once(':')) {
        ("" | "Local", _) => Some(0),
        (_, Some((hours, minutes))) => {
            hours.parse::<i32>().ok().zip(minutes.parse::<i32>().ok()).map(|(hours, minutes)| {
                i64::from(hours) * 3600 + i64::from(minutes) * if zone.starts_with('-') { -60 } else { 60 }
            })
        }
        (_, None) => zone.parse::<chrono_tz::Tz>().ok().map(|named| {
            named.offset_from_utc_datetime(&within_tables(time.utc.naive_utc())).fix().local_minus_utc().into()
        }),
    };
    let shown = offset.and_then(|offset| time.on_clock(offset));
    shown.map_or_else(|| fail(format!("unknown time zone {}", crate::shorten(zone, 64))), Ok)
}

/// The tables of summer time end in 2099, so a later year stands for one before then that has the same calendar.
fn within_tables(time: NaiveDateTime) -> NaiveDateTime {
    let is_alike = |other: &NaiveDateTime| {
        other.weekday() == time.weekday() && other.date().leap_year() == time.date().leap_year()
    };
    (2060..2099).filter(|_| time.year() >= 2099).filter_map(|year| time.with_year(year)).find(is_alike).unwrap_or(time)
}
