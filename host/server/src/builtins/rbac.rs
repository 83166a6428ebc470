//! Roles and bindings. Nobody may hand out a permission that they do not hold.

use api::rbac::{ANY_NAME, Rule, covers};
use api::request::Action;
use api::selector::LabelSelector;
use api::{FieldErrors, Json, Result, names};
use serde_json::{Value, json};

use super::native::{AGE, Kind};
use crate::authz::GROUP;
use crate::strategy::{Habits, Write};

const API_VERSION: &str = "rbac.authorization.k8s.io/v1";
/// A rule stands for the product of its lists. Past this many single permissions, `escalate` is needed.
const MOST_CHECKED: usize = 100_000;

pub fn kinds() -> Vec<Kind> {
    let habits = Habits { name: names::path_segment, creates_on_update: true, ..Habits::BUILTIN };
    let role =
        |kind, namespaced| Kind { namespaced, habits, validate: validate_role, ..Kind::cluster(API_VERSION, kind) };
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

fn validate_role(write: &Write<'_>, role: &Value, errors: &mut FieldErrors) -> Result<()> {
    let rules: Vec<Rule> = role["rules"]
        .items()
        .iter()
        .map(|rule| {
            let mut rule = rule.clone();
            rule.set_default("verbs", json!([]));
            api::encoding::typed(&rule).unwrap_or_default()
        })
        .collect();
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
    let target = write.target;
    if only_collects_garbage(write, role)
        || may(write, &Action::on("escalate", GROUP, target.served.plural(), &target.namespace, &target.name))
    {
        return Ok(());
    }
    // An aggregated role can come to hold anything, and whoever may do anything may escalate.
    if aggregation.is_object() || write.old.is_some_and(|old| old["aggregationRule"].is_object()) {
        return Err(target.subject().forbidden("must have cluster-admin privileges to use the aggregationRule"));
    }
    require_held(write, &rules)
}

fn may(write: &Write<'_>, action: &Action) -> bool {
    write.call.server.authorize_here(&write.call.user, action).is_allowed
}

/// Whether an update changes only owners and finalizers.
fn only_collects_garbage(write: &Write<'_>, object: &Value) -> bool {
    let rest = |object: &Value| {
        let mut rest = object.clone();
        ["ownerReferences", "finalizers", "managedFields"].iter().for_each(|key| rest.set_meta(key, Value::Null));
        rest
    };
    write.old.is_some_and(|old| rest(old) == rest(object))
}

fn require_held(write: &Write<'_>, wanted: &[Rule]) -> Result<()> {
    let user = &write.call.user;
    let held = write.call.server.rbac.policy().rules(user, &write.target.namespace);
    let lacking = wanted
        .iter()
        .flat_map(Rule::actions)
        .enumerate()
        .filter(|(index, action)| *index >= MOST_CHECKED || !covers(&held, action))
        .take(20);
    let describe = |(_, action): (usize, Action)| match action.name.as_str() {
        _ if !action.is_resource() => format!("{{NonResourceURLs:[{:?}], Verbs:[{:?}]}}", action.path, action.verb),
        ANY_NAME => format!(
            "{{APIGroups:[{:?}], Resources:[{:?}], Verbs:[{:?}]}}",
            action.group,
            action.full_resource(),
            action.verb
        ),
        name => format!(
            "{{APIGroups:[{:?}], Resources:[{:?}], ResourceNames:[{name:?}], Verbs:[{:?}]}}",
            action.group,
            action.full_resource(),
            action.verb
        ),
    };
    match lacking.map(describe).collect::<Vec<_>>().join("\n") {
        lacking if lacking.is_empty() => Ok(()),
        lacking => Err(write.target.subject().forbidden(format!(
            "user {:?} (groups={:?}) is attempting to grant RBAC permissions not currently held:\n{lacking}",
            user.name, user.groups
        ))),
    }
}

fn validate_binding(write: &Write<'_>, binding: &Value, errors: &mut FieldErrors) -> Result<()> {
    let (reference, namespace) = (&binding["roleRef"], write.target.namespace.as_str());
    errors.one_of("roleRef.apiGroup", reference["apiGroup"].text(), &[GROUP]);
    errors.one_of(
        "roleRef.kind",
        reference["kind"].text(),
        if namespace.is_empty() { &["ClusterRole"] } else { &["Role", "ClusterRole"] },
    );
    errors.check_required("roleRef.name", reference["name"].text(), names::path_segment);
    for (index, subject) in binding["subjects"].items().iter().enumerate() {
        let (field, is_account) = (|key: &str| format!("subjects[{index}].{key}"), subject["kind"] == "ServiceAccount");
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
    let (resource, name) = (format!("{}s", reference["kind"].text().to_lowercase()), reference["name"].text());
    if !errors.is_empty()
        || only_collects_garbage(write, binding)
        || may(write, &Action::on("bind", GROUP, &resource, namespace, name))
    {
        return Ok(());
    }
    let rules = write.call.server.rbac.role(reference, namespace);
    require_held(write, &rules.ok_or_else(|| api::status::Subject { group: GROUP, kind: &resource, name }.not_found())?)
}
