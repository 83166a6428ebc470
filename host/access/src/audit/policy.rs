//! An `audit.k8s.io/v1` Policy: the first rule that matches a request sets how much of it is recorded.

use api::rbac::path_matches;
use api::request::{Action, User};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Level {
    None,
    Metadata,
    Request,
    RequestResponse,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    RequestReceived,
    ResponseStarted,
    ResponseComplete,
    Panic,
}

#[derive(Deserialize)]
enum Version {
    #[serde(rename = "audit.k8s.io/v1")]
    V1,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Policy {
    #[serde(rename = "apiVersion")]
    _version: Version,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    #[serde(rename = "metadata", default)]
    _metadata: IgnoredAny,
    rules: Vec<Rule>,
    #[serde(default)]
    omit_stages: Vec<Stage>,
    #[serde(default)]
    omit_managed_fields: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Rule {
    level: Level,
    users: Option<Vec<String>>,
    user_groups: Option<Vec<String>>,
    verbs: Option<Vec<String>>,
    resources: Option<Vec<Resources>>,
    namespaces: Option<Vec<String>>,
    #[serde(rename = "nonResourceURLs")]
    non_resource_urls: Option<Vec<String>>,
    omit_stages: Option<Vec<Stage>>,
    omit_managed_fields: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Resources {
    #[serde(default)]
    group: String,
    resources: Option<Vec<String>>,
    resource_names: Option<Vec<String>>,
}

pub struct Decision {
    pub level: Level,
    pub omitted_stages: Vec<Stage>,
    pub omits_managed_fields: bool,
}

/// A list that is missing or empty matches everything.
fn any<T>(list: &Option<Vec<T>>, test: impl Fn(&T) -> bool) -> bool {
    list.as_ref().is_none_or(|list| list.is_empty() || list.iter().any(test))
}

impl Rule {
    fn matches(&self, user: &User, action: &Action) -> bool {
        let names_resource = |pattern: &String| match pattern.split_once('/') {
            Some(("*", subresource)) => subresource == action.subresource.as_str(),
            Some((resource, "*")) => resource == action.resource,
            _ => pattern == "*" || *pattern == action.full_resource(),
        };
        let names_object = |own: &Resources| {
            (own.group == "*" || own.group == action.group)
                && any(&own.resources, names_resource)
                && any(&own.resource_names, |name| *name == action.name)
        };
        any(&self.users, |name| *name == user.name)
            && any(&self.user_groups, |group| user.is_in(group))
            && any(&self.verbs, |verb| verb == action.verb.as_str())
            && any(&self.namespaces, |namespace| action.is_resource() && *namespace == action.namespace)
            && any(&self.resources, |own| action.is_resource() && names_object(own))
            && any(&self.non_resource_urls, |pattern| !action.is_resource() && path_matches(pattern, &action.path))
    }
}

impl Policy {
    /// None if the request is not to be recorded.
    pub fn decide(&self, user: &User, action: &Action) -> Option<Decision> {
        let rule =
            self.rules.iter().find(|rule| rule.matches(user, action)).filter(|rule| rule.level != Level::None)?;
        // Whatever the policy says, no body that can hold a token or a key is written.
        let is_secret = matches!(
            (action.resource.as_str(), action.subresource.as_str()),
            ("secrets" | "tokenreviews" | "pluginchunks", _) | ("serviceaccounts", "token")
        );
        Some(Decision {
            level: if is_secret || !action.is_resource() { Level::Metadata } else { rule.level },
            omitted_stages: self.omit_stages.iter().chain(rule.omit_stages.iter().flatten()).copied().collect(),
            omits_managed_fields: rule.omit_managed_fields.unwrap_or(self.omit_managed_fields),
        })
    }
}
