//! Nobody may hand out a permission that they do not hold, unless they have the verb `escalate` or `bind`.

use std::sync::Arc;

use access::Rbac;
use api::rbac::{ANY_NAME, GROUP, Rule, covers};
use api::request::Action;
use api::status::Subject;
use api::{FieldErrors, Json, Result};
use async_trait::async_trait;
use model::Attributes;
use serde_json::{Value, json};

use super::kind::Handler;

/// A rule stands for the product of its lists. Past this many single permissions, `escalate` is needed.
const MAX_CHECKED: usize = 100_000;
/// So it is past this many steps, of which each compares a string or copies a byte.
const MAX_STEPS: usize = 200_000_000;

pub struct RoleEscalation(pub Arc<Rbac>);

#[async_trait]
impl Handler for RoleEscalation {
    async fn authorize(&self, write: &Attributes<'_>, role: &Value, _: &FieldErrors) -> Result<()> {
        let target = write.target;
        let escalate = Action::on("escalate".into(), GROUP, target.served.plural(), &target.namespace, &target.name);
        if only_collects_garbage(write, role) || self.0.decide(&write.context.user, &escalate).is_allowed {
            return Ok(());
        }
        // An aggregated role can come to hold anything, and whoever may do anything may escalate.
        if role["aggregationRule"].is_object() || write.old.is_some_and(|old| old["aggregationRule"].is_object()) {
            return Err(target.subject().forbidden("must have cluster-admin privileges to use the aggregationRule"));
        }
        require_held(&self.0, write, &rules_of(role)).await
    }
}

pub struct BindingEscalation(pub Arc<Rbac>);

#[async_trait]
impl Handler for BindingEscalation {
    async fn authorize(&self, write: &Attributes<'_>, binding: &Value, errors: &FieldErrors) -> Result<()> {
        let reference = &binding["roleRef"];
        let namespace = &write.target.namespace;
        let resource = format!("{}s", reference["kind"].text().to_lowercase());
        let name = reference["name"].text();
        let bind = Action::on("bind".into(), GROUP, &resource, namespace, name);
        if !errors.is_empty()
            || only_collects_garbage(write, binding)
            || self.0.decide(&write.context.user, &bind).is_allowed
        {
            return Ok(());
        }
        let rules = self
            .0
            .role(reference, namespace)
            .ok_or_else(|| Subject { group: GROUP, kind: &resource, name }.not_found())?;
        require_held(&self.0, write, &rules).await
    }
}

/// A role's rules, valid or not.
pub fn rules_of(role: &Value) -> Vec<Rule> {
    let read = |rule: &Value| {
        let mut rule = rule.clone();
        rule.set_default("verbs", json!([]));
        api::encoding::typed(&rule).unwrap_or_default()
    };
    role["rules"].items().iter().map(read).collect()
}

/// Whether an update changes only owners and finalizers.
fn only_collects_garbage(write: &Attributes<'_>, object: &Value) -> bool {
    let rest = |object: &Value| {
        let mut rest = object.clone();
        ["ownerReferences", "finalizers", "managedFields"].iter().for_each(|key| rest.set_meta(key, Value::Null));
        rest
    };
    write.old.is_some_and(|old| rest(old) == rest(object))
}

async fn require_held(rbac: &Rbac, write: &Attributes<'_>, wanted: &[Rule]) -> Result<()> {
    let user = &write.context.user;
    let held = rbac.rules(user, &write.target.namespace);
    let find_lacking = || lacking(&held, wanted);
    let lacking = fairness::offload(write.context.tenant, find_lacking).await.map_err(api::Status::internal)?;
    let describe = |action: Action| match action.name.as_str() {
        _ if !action.is_resource() => {
            format!("{{NonResourceURLs:[{:?}], Verbs:[{:?}]}}", action.path, action.verb.as_str())
        }
        ANY_NAME => format!(
            "{{APIGroups:[{:?}], Resources:[{:?}], Verbs:[{:?}]}}",
            action.group,
            action.full_resource(),
            action.verb.as_str()
        ),
        name => format!(
            "{{APIGroups:[{:?}], Resources:[{:?}], ResourceNames:[{name:?}], Verbs:[{:?}]}}",
            action.group,
            action.full_resource(),
            action.verb.as_str()
        ),
    };
    match lacking.into_iter().map(describe).collect::<Vec<_>>().join("\n") {
        lacking if lacking.is_empty() => Ok(()),
        lacking => Err(write.target.subject().forbidden(format!(
            "user {:?} (groups={:?}) is attempting to grant RBAC permissions not currently held:\n{lacking}",
            user.name, user.groups
        ))),
    }
}

/// The first few of the wanted permissions that are not held, or that are past the limits.
fn lacking(held: &[Rule], wanted: &[Rule]) -> Vec<Action> {
    let held_size: usize = held.iter().map(|rule| 1 + rule.size()).sum();
    let mut steps = 0;
    let is_lacking = |(index, action): &(usize, Action)| {
        let texts = [action.verb.as_str(), &action.path, &action.group, &action.resource, &action.name];
        steps += held_size + texts.iter().map(|text| text.len()).sum::<usize>();
        *index >= MAX_CHECKED || steps > MAX_STEPS || !covers(held, action)
    };
    wanted.iter().flat_map(Rule::actions).enumerate().filter(is_lacking).map(|(_, action)| action).take(20).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule([verbs, groups, resources]: [usize; 3]) -> Rule {
        let all = |count| vec!["*".to_owned(); count];
        Rule { verbs: all(verbs), api_groups: all(groups), resources: all(resources), ..Rule::default() }
    }

    #[test]
    fn a_check_that_would_take_too_long_is_refused() {
        let everything = [rule([1, 1, 1])];
        assert!(lacking(&everything, &[rule([40, 40, 40]), rule([400_000, 400_000, 0])]).is_empty());
        assert!(!lacking(&everything, &[rule([50, 50, 50])]).is_empty());
        assert!(!lacking(&vec![rule([1, 1, 1]); 20_000], &[rule([40, 40, 40])]).is_empty());
    }
}
