use std::fmt::{self, Display};
use std::ops::{Add, Sub};
use std::str::FromStr;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};

use super::ParseError;

const SECOND: i64 = 1_000_000_000;
const UNITS: [(&str, i64); 8] = [
    ("h", 3600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1_000_000),
    ("us", 1000),
    ("µs", 1000),
    ("μs", 1000),
    ("ns", 1),
];

/// An instant, in RFC 3339. [`Request::now`](crate::Request::now) gives the present one.
#[derive(Clone, Default)]
pub struct Time {
    instant: DateTime<Utc>,
    spelling: Option<String>,
}

ordered_by!(Time, instant);
as_text!(Time, { "type": "string", "format": "date-time" });

impl Time {
    /// The seconds since the start of 1970.
    pub fn unix_seconds(&self) -> i64 {
        self.instant.timestamp()
    }
}

impl FromStr for Time {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let instant = DateTime::parse_from_rfc3339(text)
            .map_err(|_| ParseError("must be a time, such as 2024-02-29T12:30:00Z"))?;
        Ok(Self { instant: instant.into(), spelling: Some(text.into()) })
    }
}

impl Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.spelling {
            Some(text) => f.write_str(text),
            None => f.write_str(&self.instant.to_rfc3339_opts(SecondsFormat::Secs, true)),
        }
    }
}

impl Add<&Duration> for &Time {
    type Output = Time;

    fn add(self, duration: &Duration) -> Time {
        Time { instant: self.instant + TimeDelta::nanoseconds(duration.nanos), spelling: None }
    }
}

impl Sub for &Time {
    type Output = Duration;

    /// It saturates at 292 years.
    fn sub(self, earlier: Self) -> Duration {
        let nanos = (self.instant - earlier.instant).num_nanoseconds();
        Duration { nanos: nanos.unwrap_or(if self < earlier { i64::MIN } else { i64::MAX }), spelling: None }
    }
}

/// A length of time as Go writes it, such as `1h30m`.
#[derive(Clone, Default)]
pub struct Duration {
    nanos: i64,
    spelling: Option<String>,
}

ordered_by!(Duration, nanos);
as_text!(Duration, {
    "type": "string",
    "format": "duration",
    "pattern": r"^[+-]?(0|(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$",
});

impl Duration {
    /// So many seconds.
    pub fn from_seconds(seconds: i64) -> Self {
        Self { nanos: seconds.saturating_mul(SECOND), spelling: None }
    }

    /// How many seconds it lasts.
    pub fn seconds(&self) -> f64 {
        self.nanos as f64 / SECOND as f64
    }
}

impl FromStr for Duration {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let size = if unsigned == "0" { Some(0) } else { nanoseconds(unsigned) };
        let size = size.ok_or(ParseError("must be a duration of under 292 years, such as 1h30m"))?;
        Ok(Self { nanos: if text.starts_with('-') { -size } else { size }, spelling: Some(text.into()) })
    }
}

fn nanoseconds(text: &str) -> Option<i64> {
    let (mut total, mut rest) = term(text)?;
    while !rest.is_empty() {
        let (more, after) = term(rest)?;
        (total, rest) = (total.checked_add(more)?, after);
    }
    Some(total)
}

/// The first number and unit, and what follows them.
fn term(text: &str) -> Option<(i64, &str)> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let (number, rest) = text.split_at(text.find(|c| !is_numeric(c))?);
    let (unit, rest) = rest.split_at(rest.find(is_numeric).unwrap_or(rest.len()));
    let (_, unit) = UNITS.into_iter().find(|(name, _)| *name == unit)?;
    number.parse::<f64>().ok()?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let fraction = (format!("0.{fraction}").parse::<f64>().ok()? * unit as f64).round() as i64;
    let own = format!("0{whole}").parse::<i64>().ok()?.checked_mul(unit)?.checked_add(fraction)?;
    Some((own, rest))
}

impl Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(text) = &self.spelling {
            return f.write_str(text);
        }
        let (minutes, nanos) = (self.nanos.unsigned_abs() / 60_000_000_000, self.nanos.unsigned_abs() % 60_000_000_000);
        f.write_str(if self.nanos < 0 { "-" } else { "" })?;
        match minutes {
            0 => {}
            1..60 => write!(f, "{minutes}m")?,
            _ => write!(f, "{}h{}m", minutes / 60, minutes % 60)?,
        }
        write!(f, "{}s", nanos as f64 / SECOND as f64)
    }
}
