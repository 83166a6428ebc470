use serde_json::{Value, json};
use wasm_apiserver_api::FieldErrors;
use wasm_apiserver_api::cel::Budget;
use wasm_apiserver_api::schema::check::{Findings, check};
use wasm_apiserver_api::schema::{Dialect, Nulls};

use crate::{COLLECTIONS, with_spec, yaml};

fn object(spec: &str) -> Value {
    json!({ "metadata": { "name": "x" }, "spec": yaml(spec) })
}

/// Each error's field and reason.
fn problems(schema: &str, spec: &str, old: Option<&str>) -> String {
    let schema = with_spec(schema);
    let old = old.map(object);
    let mut errors = FieldErrors::default();
    schema.validate(&object(spec), old.as_ref(), &mut errors);
    errors.extend(schema.validate_rules(&object(spec), old.as_ref(), &errors, &mut Budget::default()).errors);
    errors.0.iter().map(|error| format!("{} {:?}", error.field, error.reason)).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_keyword_accepts_a_good_value_and_names_the_field_of_a_bad_one() {
    for (schema, good, bad, expected) in [
        ("{type: integer}", "1", "text", "spec TypeInvalid"),
        ("{type: integer, minimum: 1}", "1", "0", "spec Invalid"),
        ("{type: integer, maximum: 5, exclusiveMaximum: true}", "4", "5", "spec Invalid"),
        ("{type: integer, multipleOf: 3}", "6", "7", "spec Invalid"),
        ("{type: string, maxLength: 2}", "éé", "abc", "spec TooLong"),
        ("{type: string, pattern: '^a+$'}", "aa", "ab", "spec Invalid"),
        ("{type: string, enum: [p, q]}", "q", "r", "spec NotSupported"),
        ("{type: string, format: ipv4}", "10.0.0.1", "10.0.0", "spec TypeInvalid"),
        ("{type: array, items: {type: integer}, maxItems: 1}", "[1]", "[1, 2]", "spec TooMany"),
        ("{type: array, items: {type: integer}}", "[1]", "[1, p]", "spec[1] TypeInvalid"),
        ("{type: object, required: [a], properties: {a: {type: integer}}}", "{a: 1}", "{}", "spec.a Required"),
        (COLLECTIONS, "{set: [p, q]}", "{set: [p, p]}", "spec.set[1] Duplicate"),
        (COLLECTIONS, "{ports: [{name: p}]}", "{ports: [{name: p}, {name: p, port: 1}]}", "spec.ports[1] Duplicate"),
        ("{type: integer, x-kubernetes-validations: [{rule: self % 2 == 0}]}", "2", "3", "spec Invalid"),
    ] {
        assert_eq!(problems(schema, good, None), "", "{schema} with {good}");
        assert_eq!(problems(schema, bad, None), expected, "{schema} with {bad}");
    }
}

#[test]
fn an_update_may_keep_an_old_mistake_and_must_obey_transition_rules() {
    let bounded = "{type: object, properties: {a: {type: integer, maximum: 5}, b: {type: integer}}}";
    let growing = "{type: integer, x-kubernetes-validations: [{rule: self >= oldSelf}]}";
    for (schema, old, new, expected) in [
        (bounded, Some("{a: 9}"), "{a: 9, b: 1}", ""),
        (bounded, Some("{a: 9}"), "{a: 8}", "spec.a Invalid"),
        (growing, None, "1", ""),
        (growing, Some("1"), "2", ""),
        (growing, Some("2"), "1", "spec Invalid"),
    ] {
        assert_eq!(problems(schema, new, old), expected, "{old:?} to {new}");
    }
}

#[test]
fn pruning_drops_and_names_what_the_schema_does_not_have() {
    let open = "{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {closed: {type: object}}}";
    for (schema, before, after, unknown) in [
        (COLLECTIONS, "{a: 1, other: 2}", "{a: 1}", &["spec.other"][..]),
        (COLLECTIONS, "{ports: [{name: p, other: 1}]}", "{ports: [{name: p}]}", &["spec.ports[0].other"]),
        (COLLECTIONS, "{map: {any: v}}", "{map: {any: v}}", &[]),
        (open, "{any: {deep: 1}, closed: {other: 1}}", "{any: {deep: 1}, closed: {}}", &["spec.closed.other"]),
    ] {
        let mut pruned = object(before);
        assert_eq!(with_spec(schema).prune(&mut pruned, Nulls::Drop).unwrap(), unknown, "{before}");
        assert_eq!(pruned, object(after));
    }
}

#[test]
fn defaults_fill_what_is_missing_in_objects_that_exist() {
    let schema = with_spec(
        "
type: object
properties:
  a: {type: integer, default: 1}
  inner: {type: object, properties: {b: {type: integer, default: 2}}}
  list: {type: array, items: {type: object, properties: {c: {type: integer, default: 3}}}}
",
    );
    for (before, after) in [
        ("{}", "{a: 1}"),
        ("{a: 0}", "{a: 0}"),
        ("{a: null}", "{a: 1}"),
        ("{a: 0, inner: {}}", "{a: 0, inner: {b: 2}}"),
        ("{a: 0, list: [{}, {c: 0}]}", "{a: 0, list: [{c: 3}, {c: 0}]}"),
    ] {
        let mut defaulted = object(before);
        assert_eq!(schema.apply_defaults(&mut defaulted), before != after, "{before}");
        assert_eq!(defaulted, object(after));
    }
}

#[test]
fn a_schema_that_is_not_structural_is_refused() {
    for (spec, is_structural) in [
        (COLLECTIONS, true),
        ("{x-kubernetes-int-or-string: true}", true),
        ("{}", false),
        ("{type: array}", false),
        ("{type: integer, default: text}", false),
        ("{type: array, items: {type: object}, x-kubernetes-list-type: map}", false),
        ("{type: integer, x-kubernetes-validations: [{rule: self.missing}]}", false),
    ] {
        let mut findings = Findings::default();
        check(
            "schema",
            &json!({ "type": "object", "properties": { "spec": yaml(spec) } }),
            Dialect::Crd,
            &mut findings,
        );
        let errors = findings.all();
        assert_eq!(errors.is_empty(), is_structural, "{spec}: {errors}");
    }
}

#[test]
fn rules_that_kube_apiserver_never_judged_keep_their_meaning_and_limits() {
    let fails = |dialect, spec: Value, new: Value, old: Option<Value>| {
        let schema = wasm_apiserver_api::schema::Schema::compile(
            &json!({"type": "object", "properties": {"spec": spec}}),
            dialect,
        );
        let [new, old] = [Some(new), old].map(|spec| spec.map(|spec| json!({ "spec": spec })));
        let verdict = schema.validate_rules(&new.unwrap(), old.as_ref(), &Default::default(), &mut Default::default());
        !verdict.errors.is_empty()
    };
    let with = |kind: &str, rule: &str| {
        json!({"type": kind, "maxLength": if rule.ends_with("(self)") { 20 } else { 1_000_000 }, "items": {"type": "integer"}, "x-kubernetes-preserve-unknown-fields": true,
            "x-kubernetes-validations": [{"rule": rule}]})
    };
    let long = Value::from("a".repeat(800_000));
    let pattern = format!("self.matches('^(a|{})*$')", "b".repeat(50));
    let changed = [json!({"a": 1}), json!({"b": 2})];
    for (dialect, is_kubes) in [(Dialect::Crd, true), (Dialect::Plugin, false)] {
        assert!(!fails(dialect, with("array", "self.sort() == self"), (0..2000).collect(), None));
        assert_eq!(fails(dialect, with("string", &pattern), long.clone(), None), is_kubes);
        assert_eq!(fails(dialect, with("string", "'a'.matches(self)"), "^a{1,2000}$".into(), None), is_kubes);
        let [new, old] = changed.clone();
        assert_eq!(fails(dialect, with("object", "self == oldSelf"), new, Some(old)), !is_kubes);
    }
}
