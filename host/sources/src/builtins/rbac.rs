//! Roles and bindings.

use api::rbac::GROUP;

use super::escalation::{BindingEscalation, RoleEscalation, rules_of};
use super::kind::{AGE, Kind};
use access::Rbac;
use api::selector::LabelSelector;
use api::{FieldErrors, Json, Result, names};
use model::{Attributes, StrategyOptions};
use serde_json::{Value, json};
use std::sync::Arc;

const API_VERSION: &str = "rbac.authorization.k8s.io/v1";

pub fn kinds(rbac: &Arc<Rbac>) -> Vec<Kind> {
    let options = StrategyOptions {
        validate_name: names::path_segment,
        allow_create_on_update: true,
        ..StrategyOptions::BUILTIN
    };
    let role = |kind, namespaced| Kind {
        namespaced,
        options,
        validate: validate_role,
        handler: Arc::new(RoleEscalation(rbac.clone())),
        ..Kind::cluster(API_VERSION, kind)
    };
    let binding = |kind, namespaced| Kind {
        type_name: "Binding",
        columns: &[
            ("Role", "string", ""),
            AGE,
            ("+Users", "string", ""),
            ("+Groups", "string", ""),
            ("+ServiceAccounts", "string", ""),
        ],
        cells,
        default: default_binding,
        validate: validate_binding,
        handler: Arc::new(BindingEscalation(rbac.clone())),
        ..role(kind, namespaced)
    };
    vec![
        role("Role", true),
        role("ClusterRole", false),
        binding("RoleBinding", true),
        binding("ClusterRoleBinding", false),
    ]
}

fn cells(binding: &Value) -> Value {
    let named = |kind: &str| {
        let subjects = binding["subjects"].items().iter().filter(|subject| subject["kind"] == kind);
        let name = |subject: &Value| {
            if kind == "ServiceAccount" {
                format!("{}/{}", subject["namespace"].text(), subject["name"].text())
            } else {
                subject["name"].text().into()
            }
        };
        subjects.map(name).collect::<Vec<_>>().join(", ")
    };
    let role = format!("{}/{}", binding["roleRef"]["kind"].text(), binding["roleRef"]["name"].text());
    json!({ "Role": role, "Users": named("User"), "Groups": named("Group"), "ServiceAccounts": named("ServiceAccount") })
}

fn default_binding(binding: &mut Value) {
    binding.at("roleRef").set_default("apiGroup", GROUP);
    binding
        .items_at("subjects")
        .iter_mut()
        .filter(|subject| subject["kind"] == "User" || subject["kind"] == "Group")
        .for_each(|subject| subject.set_default("apiGroup", GROUP));
}

fn validate_role(write: &Attributes<'_>, role: &Value, errors: &mut FieldErrors) -> Result<()> {
    let rules = rules_of(role);
    for (index, rule) in rules.iter().enumerate() {
        let field = |key: &str| format!("rules[{index}].{key}");
        let is_paths = !rule.non_resource_urls.is_empty();
        for (key, _) in [("verbs", &rule.verbs), ("apiGroups", &rule.api_groups), ("resources", &rule.resources)]
            .into_iter()
            .take(if is_paths { 1 } else { 3 })
            .filter(|(_, list)| list.is_empty())
        {
            errors.required(field(key), "must have at least one value");
        }
        if is_paths && write.target.served.is_namespaced() {
            errors.invalid(
                field("nonResourceURLs"),
                rule.non_resource_urls.clone(),
                "namespaced rules cannot apply to non-resource URLs",
            );
        }
        if is_paths && rule.api_groups.len() + rule.resources.len() + rule.resource_names.len() > 0 {
            errors.invalid(
                field("nonResourceURLs"),
                rule.non_resource_urls.clone(),
                "rules cannot apply to both regular resources and non-resource URLs",
            );
        }
    }
    let aggregation = &role["aggregationRule"];
    if aggregation.is_object() && aggregation["clusterRoleSelectors"].items().is_empty() {
        errors.required(
            "aggregationRule.clusterRoleSelectors",
            "at least one clusterRoleSelector required if aggregationRule is non-nil",
        );
    }
    for (index, selector) in aggregation["clusterRoleSelectors"].items().iter().enumerate() {
        LabelSelector::validate_object(&format!("aggregationRule.clusterRoleSelectors[{index}]"), selector, errors);
    }
    Ok(())
}

fn validate_binding(write: &Attributes<'_>, binding: &Value, errors: &mut FieldErrors) -> Result<()> {
    let reference = &binding["roleRef"];
    let namespace = write.target.namespace.as_str();
    errors.one_of("roleRef.apiGroup", reference["apiGroup"].text(), &[GROUP]);
    errors.one_of(
        "roleRef.kind",
        reference["kind"].text(),
        if namespace.is_empty() { &["ClusterRole"] } else { &["Role", "ClusterRole"] },
    );
    errors.check_required("roleRef.name", reference["name"].text(), names::path_segment);
    for (index, subject) in binding["subjects"].items().iter().enumerate() {
        let field = |key: &str| format!("subjects[{index}].{key}");
        let is_account = subject["kind"] == "ServiceAccount";
        errors.check_required(
            field("name"),
            subject["name"].text(),
            if is_account { names::dns_subdomain } else { |_| Vec::new() },
        );
        match subject["kind"].text() {
            "ServiceAccount" | "User" | "Group" => {
                errors.one_of(field("apiGroup"), subject["apiGroup"].text(), &[if is_account { "" } else { GROUP }])
            }
            other => errors.unsupported(field("kind"), other, &["ServiceAccount", "User", "Group"]),
        }
        if is_account && namespace.is_empty() && subject["namespace"].is_null() {
            errors.required(field("namespace"), "");
        }
    }
    if write.old.is_some_and(|old| old["roleRef"] != *reference) {
        errors.invalid("roleRef", reference.clone(), "cannot change roleRef");
    }
    Ok(())
}
