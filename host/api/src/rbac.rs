//! Whether a policy rule allows an action, and whether some rules cover another.

use serde::{Deserialize, Serialize};

use crate::request::Action;

pub const GROUP: &str = "rbac.authorization.k8s.io";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    pub verbs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub api_groups: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "Vec::is_empty")]
    pub non_resource_urls: Vec<String>,
}

/// Whether `patterns` holds `value` or `*`.
pub fn includes(patterns: &[String], value: &str) -> bool {
    patterns.iter().any(|pattern| pattern == "*" || pattern == value)
}

/// Whether `path` is `pattern`, or starts with it less its final `*`.
pub fn path_matches(pattern: &str, path: &str) -> bool {
    pattern == path || (pattern.ends_with('*') && path.starts_with(pattern.trim_end_matches('*')))
}

impl Rule {
    pub fn allows(&self, action: &Action) -> bool {
        if !includes(&self.verbs, action.verb.as_str()) {
            return false;
        }
        if !action.is_resource() {
            return self.non_resource_urls.iter().any(|pattern| path_matches(pattern, &action.path));
        }
        let names_resource = |pattern: &String| match pattern.split_once('/') {
            None => pattern == "*" || (*pattern == action.resource && action.subresource.is_none()),
            Some((resource, subresource)) => {
                (resource == "*" || resource == action.resource)
                    && subresource == action.subresource.as_str()
                    && !subresource.is_empty()
            }
        };
        includes(&self.api_groups, &action.group)
            && self.resources.iter().any(names_resource)
            && (self.resource_names.is_empty() || self.resource_names.contains(&action.name))
    }

    /// How many strings it has, which is what [`Self::allows`] costs at most.
    pub fn size(&self) -> usize {
        [&self.verbs, &self.api_groups, &self.resources, &self.resource_names, &self.non_resource_urls]
            .map(Vec::len)
            .iter()
            .sum()
    }

    /// Each single thing that the rule allows. A wildcard stays a wildcard, so only another one covers it.
    pub fn actions(&self) -> impl Iterator<Item = Action> {
        self.verbs.iter().flat_map(move |verb| {
            let paths = self.non_resource_urls.iter().map(|path| Action {
                verb: verb.as_str().into(),
                path: path.clone(),
                ..Action::default()
            });
            let resources = self.api_groups.iter().take_while(|_| !self.resources.is_empty()).flat_map(move |group| {
                self.resources.iter().flat_map(move |resource| {
                    // No object is named `/`, so only a rule without names covers it.
                    let names = self
                        .resource_names
                        .iter()
                        .map(String::as_str)
                        .chain(self.resource_names.is_empty().then_some(ANY_NAME));
                    names.map(move |name| Action::on(verb.as_str().into(), group, resource, "", name))
                })
            });
            paths.chain(resources)
        })
    }
}

/// Stands for every name in [`Rule::actions`].
pub const ANY_NAME: &str = "/";

/// Whether `held` allows an action from [`Rule::actions`].
pub fn covers(held: &[Rule], action: &Action) -> bool {
    held.iter().any(|rule| rule.allows(action) && (action.name != ANY_NAME || rule.resource_names.is_empty()))
}
