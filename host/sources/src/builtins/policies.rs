//! ValidatingAdmissionPolicies and their bindings.

mod authorization;
mod validate;

use std::sync::Arc;

use api::Json;
use model::{Authorizer, StrategyOptions};
use serde_json::{Value, json};

use self::authorization::ParamAccess;
use super::kind::{AGE, Kind, with_status};

pub fn kinds(authorizer: Arc<dyn Authorizer>) -> Vec<Kind> {
    let handler = Arc::new(ParamAccess(authorizer));
    let kind = |kind| Kind {
        options: StrategyOptions {
            tracks_generation: true,
            allow_unconditional_update: false,
            ..StrategyOptions::BUILTIN
        },
        categories: &["api-extensions"],
        handler: handler.clone(),
        ..Kind::cluster("admissionregistration.k8s.io/v1", kind)
    };
    let policy = Kind {
        plural: Some(admission::POLICIES),
        subresources: with_status(),
        columns: &[("Validations", "integer", ""), ("ParamKind", "string", ""), AGE],
        cells: |policy| json!({ "Validations": policy["spec"]["validations"].items().len(), "ParamKind": describe_kind(&policy["spec"]["paramKind"]) }),
        default: |policy| {
            policy.at("spec").set_missing("failurePolicy", "Fail");
            policy.pointer_mut("/spec/matchConstraints").into_iter().for_each(default_matching);
        },
        prepare: |_, policy| policy.set_default("status", json!({})),
        validate: validate::policy,
        ..kind("ValidatingAdmissionPolicy")
    };
    let binding = Kind {
        columns: &[("PolicyName", "string", ".spec.policyName"), ("ParamRef", "string", ""), AGE],
        cells: |binding| json!({ "ParamRef": describe_reference(&binding["spec"]["paramRef"]) }),
        default: |binding| binding.pointer_mut("/spec/matchResources").into_iter().for_each(default_matching),
        validate: validate::binding,
        ..kind("ValidatingAdmissionPolicyBinding")
    };
    vec![policy, binding]
}

fn default_matching(matching: &mut Value) {
    matching.set_missing("matchPolicy", "Equivalent");
    ["namespaceSelector", "objectSelector"].iter().for_each(|key| matching.set_missing(key, json!({})));
    for key in ["resourceRules", "excludeResourceRules"] {
        matching.items_at(key).iter_mut().for_each(|rule| rule.set_missing("scope", "*"));
    }
}

fn describe_kind(kind: &Value) -> String {
    if kind.is_null() { "<unset>".into() } else { format!("{}/{}", kind["apiVersion"].text(), kind["kind"].text()) }
}

fn describe_reference(reference: &Value) -> String {
    match (reference["namespace"].text(), reference["name"].text()) {
        _ if reference.is_null() => "<unset>".into(),
        (_, "") => reference["selector"].to_string(),
        ("", name) => format!("*/{name}"),
        (namespace, name) => format!("{namespace}/{name}"),
    }
}
