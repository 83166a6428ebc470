//! Who asks, and for what: the facts that authorization, audit and admission go by.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::options::Query;
use crate::selector::FieldSelector;
use crate::status::Subject;
use crate::{Subresource, Verb};

pub const MASTERS: &str = "system:masters";
pub const AUTHENTICATED: &str = "system:authenticated";
pub const UNAUTHENTICATED: &str = "system:unauthenticated";
pub const ANONYMOUS: &str = "system:anonymous";
const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    #[serde(rename = "username", skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub extra: BTreeMap<String, Vec<String>>,
}

impl User {
    pub fn new(name: &str, groups: &[&str]) -> Self {
        Self { name: name.into(), groups: groups.iter().map(|group| (*group).into()).collect(), ..Self::default() }
    }

    pub fn service_account(namespace: &str, name: &str) -> Self {
        let groups = ["system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
        Self::new(&format!("{SERVICE_ACCOUNT_PREFIX}{namespace}:{name}"), &groups)
    }

    /// The namespace and name, if this user is a service account.
    pub fn as_service_account(&self) -> Option<(&str, &str)> {
        let (namespace, name) = self.name.strip_prefix(SERVICE_ACCOUNT_PREFIX)?.split_once(':')?;
        (crate::names::dns_label(namespace).is_empty() && crate::names::dns_subdomain(name).is_empty())
            .then_some((namespace, name))
    }

    /// Adds the group that says whether the user has authenticated.
    pub fn authenticated(mut self) -> Self {
        if !self.is_in(AUTHENTICATED) && !self.is_in(UNAUTHENTICATED) {
            self.groups.push(if self.name == ANONYMOUS { UNAUTHENTICATED } else { AUTHENTICATED }.into());
        }
        self
    }

    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }
}

/// What a request does. `resource` is empty for a path such as `/healthz`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Action {
    pub verb: Verb,
    pub path: String,
    pub group: String,
    pub version: String,
    pub resource: String,
    pub subresource: Subresource,
    pub namespace: String,
    pub name: String,
    /// The path goes on after the subresource.
    pub has_tail: bool,
}

impl Action {
    /// `resource` may be `resource/subresource`.
    pub fn on(verb: Verb, group: &str, resource: &str, namespace: &str, name: &str) -> Self {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        Self {
            verb,
            group: group.into(),
            resource: resource.into(),
            subresource: subresource.into(),
            namespace: namespace.into(),
            name: name.into(),
            ..Self::default()
        }
    }

    pub fn parse(method: &str, path: &str, query: &Query) -> Self {
        let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
        let steps: Vec<&str> = path.trim_matches('/').split('/').collect();
        let (group, version, rest) = match steps.as_slice() {
            ["api", version, rest @ ..] => ("", *version, rest),
            ["apis", group, version, rest @ ..] if !group.is_empty() => (*group, *version, rest),
            _ => ("", "", &[][..]),
        };
        let (watch_path, rest) = match rest {
            ["watch", rest @ ..] => (true, rest),
            rest => (false, rest),
        };
        if rest.is_empty() || rest.contains(&"") {
            return Self {
                verb: method.to_ascii_lowercase().as_str().into(),
                path: path.into_owned(),
                ..Self::default()
            };
        }
        let (namespace, rest) = match rest {
            ["namespaces", namespace] | ["namespaces", namespace, "status" | "finalize", ..] => (*namespace, rest),
            ["namespaces", namespace, inner @ ..] => (*namespace, inner),
            rest => ("", rest),
        };
        let step = |index: usize| rest.get(index).copied().unwrap_or_default();
        let verb = match (method, step(1).is_empty()) {
            ("GET", _) if watch_path => Verb::Watch,
            _ if watch_path => Verb::Other(String::new()),
            ("GET" | "HEAD", true) if query.flag("watch") => Verb::Watch,
            ("GET" | "HEAD", true) => Verb::List,
            ("GET" | "HEAD", false) => Verb::Get,
            ("POST", _) => Verb::Create,
            ("PUT", _) => Verb::Update,
            ("PATCH", _) => Verb::Patch,
            ("DELETE", true) => Verb::DeleteCollection,
            ("DELETE", false) => Verb::Delete,
            _ => Verb::Other(String::new()),
        };
        let mut action = Self::on(verb, group, step(0), namespace, step(1));
        action.version = version.into();
        action.subresource = step(2).into();
        action.has_tail = rest.len() > 3;
        // A list of one name is authorized as that name, so that `resourceNames` can allow it.
        if action.name.is_empty() && matches!(action.verb, Verb::List | Verb::Watch) {
            let selector = FieldSelector::parse(query.text("fieldSelector")).unwrap_or_default();
            let name = selector.exact("metadata.name").filter(|name| crate::names::path_segment(name).is_empty());
            action.name = name.unwrap_or_default().into();
        }
        action.path = path.to_string();
        action
    }

    pub fn is_resource(&self) -> bool {
        !self.resource.is_empty()
    }

    pub fn is_read(&self) -> bool {
        self.verb.is_read()
    }

    /// `resource`, or `resource/subresource`.
    pub fn full_resource(&self) -> String {
        if self.subresource.is_none() {
            self.resource.clone()
        } else {
            format!("{}/{}", self.resource, self.subresource)
        }
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject { group: &self.group, kind: &self.resource, name: &self.name }
    }

    /// The 403 for a user who may not do this.
    pub fn refusal(&self, user: &User, reason: &str) -> crate::Status {
        let what = if !self.is_resource() {
            format!("path {:?}", self.path)
        } else if self.namespace.is_empty() {
            format!("resource {:?} in API group {:?} at the cluster scope", self.full_resource(), self.group)
        } else {
            format!(
                "resource {:?} in API group {:?} in the namespace {:?}",
                self.full_resource(),
                self.group,
                self.namespace
            )
        };
        let separator = if reason.is_empty() { "" } else { ": " };
        self.subject().forbidden(format!("User {:?} cannot {} {what}{separator}{reason}", user.name, self.verb))
    }
}
