//! Timestamps and durations as Kubernetes writes them.

use chrono::{DateTime, SecondsFormat, Utc};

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

/// Nanoseconds in a Go duration such as `1h30m` or `-1.5s`.
pub fn parse_duration(text: &str) -> Option<i64> {
    let (sign, mut rest) =
        text.strip_prefix('-').map_or((1.0, text.strip_prefix('+').unwrap_or(text)), |rest| (-1.0, rest));
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return None,
        };
        total += number.parse::<f64>().ok()? * scale;
        rest = tail;
        if rest.is_empty() {
            return (total < i64::MAX as f64).then_some((sign * total).round() as i64);
        }
    }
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

    #[test]
    fn go_durations_parse() {
        assert_eq!(parse_duration("1h30m"), Some(5_400_000_000_000));
        assert_eq!(parse_duration("-1.5s"), Some(-1_500_000_000));
        assert_eq!(["", "5", "1d", "s"].map(parse_duration), [None; 4]);
    }
}
