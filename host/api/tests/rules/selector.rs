use wasm_apiserver_api::selector::{FieldSelector, LabelSelector};

use crate::yaml;

const LABELLED: &str = "metadata: {labels: {app: web, tier: '3', example.com/empty: ''}}";

#[test]
fn a_label_selector_matches_when_all_its_requirements_hold() {
    let matching = [
        "",
        "app=web",
        "app==web",
        " app = web ",
        "app!=db",
        "other!=db",
        "app",
        "!other",
        "app in (db, web)",
        "app notin (db)",
        "other notin (db)",
        "tier>2",
        "tier<4",
        "example.com/empty=",
        "app=web,tier=3",
    ];
    let others = [
        "app=db",
        "app!=web",
        "other",
        "!app",
        "other=",
        "app in (db)",
        "app notin (web)",
        "tier>3",
        "app>1",
        "app=web,tier=4",
    ];
    for (selectors, expected) in [(&matching[..], true), (&others[..], false)] {
        for text in selectors {
            assert_eq!(LabelSelector::parse(text).unwrap().matches_object(&yaml(LABELLED)), expected, "{text}");
        }
    }
}

#[test]
fn a_malformed_label_selector_is_a_bad_request() {
    for text in [
        "app=web,",
        "=web",
        "app in web",
        "app in (web",
        "app web",
        "tier>x",
        "-app=web",
        "app=a b",
        "!app=web",
        "a/b/c",
    ] {
        assert_eq!(LabelSelector::parse(text).map_err(|status| status.code), Err(400), "{text}");
    }
}

#[test]
fn the_object_form_of_a_label_selector_means_the_same_as_the_query_form() {
    for (object, text) in [
        ("{}", ""),
        ("{matchLabels: {app: web}}", "app=web"),
        ("{matchExpressions: [{key: app, operator: In, values: [web, db]}]}", "app in (db,web)"),
        ("{matchExpressions: [{key: app, operator: NotIn, values: [web]}]}", "app!=web"),
        ("{matchLabels: {app: web}, matchExpressions: [{key: tier, operator: Exists}]}", "app=web,tier"),
        ("{matchExpressions: [{key: app, operator: DoesNotExist}]}", "!app"),
    ] {
        assert_eq!(Ok(LabelSelector::from_object(&yaml(object))), LabelSelector::parse(text), "{object}");
    }
}

#[test]
fn a_field_selector_splits_at_commas_that_are_not_escaped() {
    type Terms = &'static [(&'static str, bool, &'static str)];
    let cases: &[(&str, Option<Terms>)] = &[
        ("", Some(&[])),
        ("a=1", Some(&[("a", true, "1")])),
        ("a==1,b.c!=2", Some(&[("a", true, "1"), ("b.c", false, "2")])),
        ("a=", Some(&[("a", true, "")])),
        (r"a=1\,2\=3\\", Some(&[("a", true, r"1,2=3\")])),
        ("a", None),
        ("a=1=2", None),
        (r"a=\x", None),
    ];
    for (text, expected) in cases {
        let selector = FieldSelector::parse(text).ok();
        let terms = selector
            .as_ref()
            .map(|selector| selector.0.iter().map(|term| (&*term.field, term.equal, &*term.value)).collect::<Vec<_>>());
        assert_eq!(terms.as_deref(), *expected, "{text}");
    }
}
