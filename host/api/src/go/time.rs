//! Timestamps and durations.

use chrono::{DateTime, NaiveDate, NaiveDateTime, TimeDelta, Timelike, Utc};

use super::{is_digits, split_digits, split_sign};

pub const SECOND: i64 = 1_000_000_000;

/// A moment, and the zone that it was written in.
#[derive(Debug, Clone, Copy)]
pub struct Time {
    pub utc: DateTime<Utc>,
    /// Seconds east of UTC.
    pub offset: i32,
}

impl From<DateTime<Utc>> for Time {
    fn from(utc: DateTime<Utc>) -> Self {
        Self { utc, offset: 0 }
    }
}

fn two_digits(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| text.len() == 2 && is_digits(text))
}

/// Reads `2006-01-02`.
pub fn parse_date(text: &str) -> Option<NaiveDate> {
    let (year, rest) = text.split_once('-').filter(|(year, _)| year.len() == 4 && is_digits(year))?;
    let (month, day) = rest.split_once('-')?;
    NaiveDate::from_ymd_opt(year.parse().ok()?, two_digits(month)?, two_digits(day)?)
}

impl Time {
    /// Go's RFC 3339 has no lower-case letters and no leap seconds. It does take a comma, and an hour of one digit.
    pub fn parse(text: &str) -> Option<Self> {
        let (date, rest) = text.split_once('T')?;
        let (hour, rest) = rest.split_once(':').filter(|(hour, _)| hour.len() <= 2 && is_digits(hour))?;
        let (minute, rest) = rest.split_once(':')?;
        let (second, rest) = split_digits(rest);
        let (fraction, zone) = rest.strip_prefix(['.', ',']).map_or(("0", rest), split_digits);
        let nanos = format!("{:0<9.9}", Some(fraction).filter(|digits| !digits.is_empty())?).parse().ok()?;
        let local =
            parse_date(date)?.and_hms_nano_opt(hour.parse().ok()?, two_digits(minute)?, two_digits(second)?, nanos)?;
        let offset = if zone == "Z" { 0 } else { parse_offset(zone)? };
        Some(Self { utc: local.and_utc() - TimeDelta::seconds(offset.into()), offset })
    }

    /// What a clock shows that is `offset` seconds east of UTC.
    pub fn on_clock(self, offset: i64) -> Option<NaiveDateTime> {
        self.utc.naive_utc().checked_add_signed(TimeDelta::try_seconds(offset)?)
    }
}

fn parse_offset(zone: &str) -> Option<i32> {
    let (hours, minutes) = zone.strip_prefix(['+', '-'])?.split_once(':')?;
    let (hours, minutes) = (two_digits(hours).filter(|n| *n <= 24)?, two_digits(minutes).filter(|n| *n <= 60)?);
    let seconds = (hours * 3600 + minutes * 60).cast_signed();
    Some(if zone.starts_with('-') { -seconds } else { seconds })
}

impl std::fmt::Display for Time {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let local = self.on_clock(self.offset.into()).unwrap_or_default();
        let fraction = format!(".{:09}", local.nanosecond());
        write!(f, "{}{}", local.format("%Y-%m-%dT%H:%M:%S"), fraction.trim_end_matches('0').trim_end_matches('.'))?;
        let minutes = self.offset.abs() / 60;
        match self.offset {
            0 => f.write_str("Z"),
            east => write!(f, "{}{:02}:{:02}", if east > 0 { '+' } else { '-' }, minutes / 60, minutes % 60),
        }
    }
}

/// Nanoseconds in a duration such as `1h30m` or `-1.5s`.
pub fn parse_duration(text: &str) -> Option<i64> {
    let (is_negative, mut rest) = split_sign(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total: i128 = 0;
    loop {
        let (whole, tail) = split_digits(rest);
        let (fraction, tail) = tail.strip_prefix('.').map_or(("", tail), split_digits);
        let unit;
        (unit, rest) = tail.split_at(tail.find(|c: char| c == '.' || c.is_ascii_digit()).unwrap_or(tail.len()));
        let scale = match unit {
            _ if whole.is_empty() && fraction.is_empty() => return None,
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            _ => return None,
        };
        let value = |digits: &str| if digits.is_empty() { Some(0) } else { digits.parse::<u64>().ok() };
        let fraction = crate::shorten(fraction, 18);
        let part = value(fraction)? as f64 * (scale as f64 / 10_f64.powi(fraction.len() as i32));
        total = total.checked_add(i128::from(value(whole)?) * i128::from(scale) + part as i128)?;
        if rest.is_empty() {
            return i64::try_from(if is_negative { -total } else { total }).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_exact() {
        assert_eq!(parse_duration("1h30m"), Some(5_400 * SECOND));
        assert_eq!(parse_duration("-1.5s"), Some(-1_500_000_000));
        assert_eq!(parse_duration("9223372036854775807ns"), Some(i64::MAX));
        assert_eq!(["", "5", "1d", "s", ".s", "9223372036854775808ns"].map(parse_duration), [None; 6]);
    }

    #[test]
    fn a_time_keeps_its_zone() {
        assert_eq!(Time::parse("2024-02-29T1:02:03,50-01:30").unwrap().to_string(), "2024-02-29T01:02:03.5-01:30");
        for text in ["2023-02-29T01:02:03Z", "2024-01-01t00:00:00z", "2024-01-01T23:59:60Z", "2024-01-01T00:00:00"] {
            assert!(Time::parse(text).is_none(), "{text}");
        }
    }
}
