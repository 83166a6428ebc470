//! Ways round a plugin's rules that its author may not have meant to leave.

use super::{AdmissionRule, Manifest};
use crate::definition::Definition;
use crate::{Operation, Subresource};

impl Manifest {
    /// `others` are the resources beside the plugin's own that its policies may see.
    pub fn loopholes<'a>(&'a self, others: impl Iterator<Item = &'a Definition>) -> Vec<String> {
        let others = others.filter(|other| !self.serves(&other.group, &other.names.plural));
        let through_scale = self.resources.iter().chain(others).filter_map(|resource| self.through_scale(resource));
        self.resources.iter().flat_map(through_versions).chain(through_scale).collect()
    }

    fn through_scale(&self, resource: &Definition) -> Option<String> {
        let names = |rule: &AdmissionRule, subresource| {
            let target = (resource.names.plural.as_str(), &subresource);
            rule.matches(Operation::Update, &resource.group, target, resource.is_namespaced())
        };
        let is_open = |rule: &AdmissionRule| {
            let handles_scale = |other: &AdmissionRule| other.policy == rule.policy && names(other, Subresource::Scale);
            rule.includes_scale.is_none() && names(rule, Subresource::None) && !self.admission.iter().any(handles_scale)
        };
        let is_scalable =
            resource.versions.iter().any(|version| version.served && version.subresources.scale.is_some());
        (is_scalable && self.admission.iter().any(is_open)).then(|| {
            format!(
                "its policy judges updates of {}, and `kubectl scale` goes round it: add the policy with `enforce`, not `admit`",
                resource.full_name()
            )
        })
    }
}

fn through_versions(resource: &Definition) -> impl Iterator<Item = String> {
    let is_hub = |name: &String| resource.versions.iter().any(|version| version.hooks_from.as_ref() == Some(name));
    let unsaid =
        resource.versions.iter().filter(move |own| own.served && own.hooks_from.is_none() && !is_hub(&own.name));
    unsaid.filter_map(|own| {
        let lacking = resource.versions.iter().flat_map(|other| other.hooks.iter().map(move |hook| (other, hook)));
        let mut lacking = lacking.filter(|(_, hook)| !own.hooks.contains(hook) && **hook != crate::definition::Hook::Defaults);
        lacking.next().map(|(other, hook)| {
            format!(
                "{} has a `{}` hook in {}, and a write through {} goes round it: add versions with `spoke`, not `version`",
                resource.full_name(),
                hook.as_str(),
                other.name,
                own.name
            )
        })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn loopholes(hooks_from: Value, rule: Value) -> Vec<String> {
        let scale = json!({"specReplicasPath": ".spec.n", "statusReplicasPath": ".status.n"});
        let mut all =
            json!({"operations": ["UPDATE"], "apiGroups": ["g"], "apiVersions": ["*"], "resources": ["things"]});
        crate::patch::merge(&mut all, &rule);
        let source = json!({"admission": [all], "resources": [{"group": "g", "names": {"plural": "things"}, "versions": [
            {"name": "v1", "served": true, "hooks": ["validate"], "subresources": {"scale": scale}},
            {"name": "v2", "served": true, "hooksFrom": hooks_from},
        ]}]});
        Manifest::parse(source).unwrap().loopholes(std::iter::empty())
    }

    #[test]
    fn a_way_round_is_reported_unless_the_author_has_closed_it_or_chosen_it() {
        let found = loopholes(Value::Null, json!({}));
        assert!(found[0].contains("`validate` hook in v1, and a write through v2 goes round it"), "{found:?}");
        assert!(found[1].contains("`kubectl scale` goes round it"), "{found:?}");
        assert_eq!(loopholes("v1".into(), json!({"includesScale": true})), [""; 0]);
        assert_eq!(loopholes("v2".into(), json!({"includesScale": false})), [""; 0]);
        assert_eq!(loopholes("v1".into(), json!({"resources": ["things", "things/scale"]})), [""; 0]);
    }
}
