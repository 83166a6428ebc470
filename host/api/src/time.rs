//! Timestamps and durations as Kubernetes writes them.

use chrono::{DateTime, SecondsFormat, Utc};

pub use crate::go::time::parse_duration;

pub type Instant = DateTime<Utc>;

pub fn now() -> String {
    seconds(Utc::now())
}

pub fn seconds(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

pub fn micros(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Micros, true)
}

pub fn parse(text: &str) -> Option<DateTime<Utc>> {
    DateTime::parse_from_rfc3339(text).ok().map(|time| time.to_utc())
}

/// The time since `timestamp`, in the two or three figures that kubectl shows.
pub fn age(timestamp: &str) -> String {
    parse(timestamp).map_or("<unknown>".into(), |time| brief((Utc::now() - time).num_seconds()))
}

fn brief(seconds: i64) -> String {
    const MINUTE: (i64, char) = (60, 'm');
    const HOUR: (i64, char) = (3600, 'h');
    const DAY: (i64, char) = (86_400, 'd');
    const YEAR: (i64, char) = (365 * DAY.0, 'y');
    let (major, minor) = match seconds {
        ..-1 => return "<invalid>".into(),
        -1..120 => return format!("{}s", seconds.max(0)),
        120..600 => (MINUTE, Some((1, 's'))),
        _ if seconds < 3 * HOUR.0 => (MINUTE, None),
        _ if seconds < 8 * HOUR.0 => (HOUR, Some(MINUTE)),
        _ if seconds < 2 * DAY.0 => (HOUR, None),
        _ if seconds < 8 * DAY.0 => (DAY, Some(HOUR)),
        _ if seconds < 2 * YEAR.0 => (DAY, None),
        _ if seconds < 8 * YEAR.0 => (YEAR, Some(DAY)),
        _ => (YEAR, None),
    };
    let rest = minor.map(|(size, unit)| (seconds % major.0 / size, unit)).filter(|(count, _)| *count > 0);
    format!(
        "{}{}{}",
        seconds / major.0,
        major.1,
        rest.map(|(count, unit)| format!("{count}{unit}")).unwrap_or_default()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_keep_two_or_three_figures() {
        let shown = [0, 119, 125, 600, 11_000, 200_000, 70_000_000].map(brief);
        assert_eq!(shown, ["0s", "119s", "2m5s", "10m", "3h3m", "2d7h", "2y80d"]);
    }
}
