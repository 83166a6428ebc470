//! Graceful deletion: an object stays, marked, until whoever runs it deletes it again with no grace period.

use chrono::TimeDelta;
use serde_json::Value;

use crate::Json;
use crate::time::{self, Instant};

const FIELD: &str = "deletionGracePeriodSeconds";

/// The grace period that the object is in, or 0.
pub fn of(object: &Value) -> i64 {
    object.meta(FIELD).as_i64().filter(|_| object.is_deleting()).unwrap_or_default()
}

/// Marks an object whose deletion has just been asked for.
pub fn begin(object: &mut Value, now: Instant, seconds: Option<u32>) {
    object.set_meta("deletionTimestamp", time::seconds(now + TimeDelta::seconds(seconds.unwrap_or_default().into())));
    object.set_meta(FIELD, seconds);
    object.set_meta("generation", object.meta("generation").as_i64().map(|generation| generation.saturating_add(1)));
}

/// Applies another delete to an object that is in its grace period. False if it asks for no shorter one.
pub fn shorten(object: &mut Value, now: Instant, asked: Option<i64>) -> bool {
    let Some(asked) = asked.filter(|asked| *asked < of(object)) else { return false };
    let deadline = time::parse(object.meta("deletionTimestamp").text()).unwrap_or(now);
    let cut = TimeDelta::try_seconds(of(object) - asked);
    let earlier = cut.and_then(|cut| deadline.checked_sub_signed(cut)).filter(|earlier| *earlier >= now);
    object.set_meta("deletionTimestamp", time::seconds(earlier.unwrap_or(now)));
    // Only a period of 0 lets the object go, so one that has already passed is left at a second.
    object.set_meta(FIELD, if earlier.is_some() { asked } else { asked.min(1) });
    true
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_grace_period_can_only_get_shorter() {
        let at = |second: u32| time::parse(&format!("2026-01-01T00:00:{second:02}Z")).unwrap();
        let mut marked = json!({ "metadata": { "generation": 4 } });
        begin(&mut marked, at(0), Some(30));
        assert_eq!(marked.meta("generation"), 5);
        for (asked, expected) in [
            (None, (false, 30, 30)),
            (Some(30), (false, 30, 30)),
            (Some(20), (true, 20, 20)),
            (Some(5), (true, 1, 10)),
            (Some(0), (true, 0, 10)),
        ] {
            let mut object = marked.clone();
            let is_changed = shorten(&mut object, at(10), asked);
            let deadline = time::parse(object.meta("deletionTimestamp").text()).unwrap();
            assert_eq!((is_changed, of(&object), deadline), (expected.0, expected.1, at(expected.2)), "{asked:?}");
        }
    }
}
