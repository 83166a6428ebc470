//! The objects that configure admission webhooks.

use std::collections::HashSet;

use super::expressions::{Accepted, validate_conditions};
use super::kind::{AGE, Kind};
use admission::expressions::Compiler;
use api::manifest::AdmissionRule;
use api::selector::LabelSelector;
use api::{FieldErrors, Json, Result, names};
use model::{Attributes, StrategyOptions};
use serde_json::{Value, json};

pub fn kinds() -> Vec<Kind> {
    let kind = |kind| Kind {
        options: StrategyOptions {
            tracks_generation: true,
            allow_unconditional_update: false,
            ..StrategyOptions::BUILTIN
        },
        categories: &["api-extensions"],
        columns: &[("Webhooks", "integer", ""), AGE],
        cells: |configuration| json!({ "Webhooks": configuration["webhooks"].items().len() }),
        default,
        validate,
        ..Kind::cluster("admissionregistration.k8s.io/v1", kind)
    };
    vec![kind("MutatingWebhookConfiguration"), kind("ValidatingWebhookConfiguration")]
}

fn default(configuration: &mut Value) {
    let reinvocation = (configuration["kind"] == "MutatingWebhookConfiguration").then_some("Never");
    let defaults = json!({ "failurePolicy": "Fail", "matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}, "timeoutSeconds": 10, "reinvocationPolicy": reinvocation });
    for hook in configuration.items_at("webhooks") {
        defaults.entries().iter().for_each(|(key, value)| hook.set_missing(key, value.clone()));
        hook.items_at("rules").iter_mut().for_each(|rule| rule.set_missing("scope", "*"));
        hook.at("clientConfig").get_mut("service").into_iter().for_each(|service| service.set_missing("port", 443));
    }
}

/// Checks a webhook's or a policy's rule. Unlike a plugin's, it may not have an empty scope.
pub(super) fn validate_rule(path: &str, rule: &Value, errors: &mut FieldErrors) {
    api::encoding::typed::<AdmissionRule>(rule).unwrap_or_default().validate(path, errors);
    if rule["scope"] == "" {
        errors.one_of(format!("{path}.scope"), "", &AdmissionRule::SCOPES);
    }
}

fn validate(write: &Attributes<'_>, configuration: &Value, errors: &mut FieldErrors) -> Result<()> {
    let mut seen = HashSet::new();
    let accepted = Accepted::of(write.old);
    for (index, hook) in configuration["webhooks"].items().iter().enumerate() {
        let field = |key: &str| format!("webhooks[{index}].{key}");
        let name = hook["name"].text();
        errors.check_required(field("name"), name, names::dns_subdomain);
        if !name.is_empty() && name.split('.').count() < 3 {
            errors.invalid(field("name"), name, "should be a domain with at least three segments separated by dots");
        }
        if !seen.insert(name) {
            errors.duplicate(field("name"), name);
        }
        for (at, rule) in hook["rules"].items().iter().enumerate() {
            validate_rule(&field(&format!("rules[{at}]")), rule, errors);
        }
        let choices = [
            ("failurePolicy", ["Fail", "Ignore"]),
            ("matchPolicy", ["Equivalent", "Exact"]),
            ("sideEffects", ["None", "NoneOnDryRun"]),
            ("reinvocationPolicy", ["IfNeeded", "Never"]),
        ];
        for (key, supported) in choices {
            match hook[key].as_str() {
                Some(value) => errors.one_of(field(key), value, &supported),
                None if key == "sideEffects" => errors.required(field(key), "must specify one of None, NoneOnDryRun"),
                None => {}
            }
        }
        if !hook["timeoutSeconds"].as_i64().is_some_and(|seconds| (1..=30).contains(&seconds)) {
            errors.invalid(
                field("timeoutSeconds"),
                hook["timeoutSeconds"].clone(),
                "the timeout value must be between 1 and 30 seconds",
            );
        }
        if !hook["admissionReviewVersions"].texts().any(|version| version == "v1" || version == "v1beta1") {
            errors.required(field("admissionReviewVersions"), "must specify one of v1, v1beta1");
        }
        ["namespaceSelector", "objectSelector"]
            .iter()
            .for_each(|key| LabelSelector::validate_object(&field(key), &hook[key], errors));
        api::definition::validate_client_config(&field("clientConfig"), &hook["clientConfig"], errors);
        // Conditions that an earlier release accepted do not stand in the way of other changes.
        let is_kept = |old: &Value| old["name"] == name && old["matchConditions"] == hook["matchConditions"];
        if write.old.is_none_or(|old| !old["webhooks"].items().iter().any(is_kept)) {
            validate_conditions(
                &field("matchConditions"),
                &hook["matchConditions"],
                &Compiler::default(),
                &accepted,
                errors,
            );
        }
    }
    Ok(())
}
