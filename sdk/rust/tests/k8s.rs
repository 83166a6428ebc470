//! Kubernetes' types, on the cases that every SDK must agree on.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use serde::de::DeserializeOwned;
use wasm_apiserver_sdk::k8s::{Condition, Conditions, Duration, IntOrString, LabelSelector, Quantity, Time};
use wasm_apiserver_sdk::{Value, json};

fn cases<T: DeserializeOwned>(name: &str) -> T {
    let mut all: Value = serde_json::from_str(include_str!("../../k8s-cases.json")).unwrap();
    serde_json::from_value(all[name].take()).unwrap()
}

#[test]
fn a_quantity_keeps_its_spelling_until_it_is_changed() {
    for (text, canonical, value) in cases::<Vec<(String, String, i64)>>("quantities") {
        let quantity: Quantity = text.parse().unwrap();
        assert_eq!((json!(quantity), (quantity * 1).to_string(), quantity.value()), (json!(text), canonical, value));
    }
    assert_eq!(json!(serde_json::from_str::<Quantity>("1000").unwrap()), 1000);
    for text in cases::<Vec<String>>("notQuantities") {
        assert!(text.parse::<Quantity>().is_err(), "{text}");
    }
}

#[test]
fn a_sum_of_quantities_never_wraps() {
    let huge = Quantity::new("1e29");
    assert!([huge * u32::MAX, huge].into_iter().sum::<Quantity>() > huge);
    assert_eq!(Quantity::new("1Gi") - Quantity::new("1023Mi"), Quantity::new("1048576"));
}

#[test]
fn durations_and_times_are_read_as_go_reads_them() {
    let start: Time = "2024-02-29T13:30:00+01:00".parse().unwrap();
    for (text, seconds, canonical) in cases::<Vec<(String, f64, String)>>("durations") {
        let duration: Duration = text.parse().unwrap();
        assert_eq!((duration.seconds(), (&(&start + &duration) - &start).to_string()), (seconds, canonical));
    }
    assert_eq!((&start + &Duration::from_seconds(60)).to_string(), "2024-02-29T12:31:00Z");
    for text in cases::<Vec<String>>("notDurations") {
        assert!(text.parse::<Duration>().is_err(), "{text}");
    }
}

#[test]
fn a_selector_matches_as_its_text_does() {
    for (selector, text, matches) in cases::<Vec<(LabelSelector, String, bool)>>("selectors") {
        assert_eq!((selector.to_string(), selector.matches(&cases("labels"))), (text.clone(), matches));
        assert_eq!(text.parse::<LabelSelector>().unwrap().matches(&cases("labels")), matches);
    }
    let smuggled = LabelSelector { match_labels: [("a".into(), "b,c".into())].into(), ..Default::default() };
    assert_eq!(smuggled.to_string(), "a=(invalid)");
}

#[test]
fn a_percentage_is_scaled() {
    for (amount, total, round_up, scaled) in cases::<Vec<(IntOrString, i32, bool, Option<i32>)>>("scaled") {
        assert_eq!(amount.scaled(total, round_up), scaled);
    }
}

#[test]
fn a_condition_keeps_its_time_until_its_status_changes() {
    let mut conditions = Conditions::default();
    let times = [(true, 1), (true, 2), (false, 3)].map(|(holds, seconds)| {
        conditions
            .set(Condition::new("Ready", holds, "Checked", ""), &Time::default() + &Duration::from_seconds(seconds));
        conditions.get("Ready").unwrap().last_transition_time.unix_seconds()
    });
    assert_eq!((times, conditions.0.len(), conditions.is_true("Ready")), ([1, 1, 3], 1, false));
}
