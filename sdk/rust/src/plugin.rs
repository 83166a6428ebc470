use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::api::Kind;
use crate::policy::Admission;
use crate::{Api, Controller, Error, Policy, Request, Resource, Result, schema};

/// The config of a plugin that has none.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
pub struct NoConfig {}

/// Everything that a plugin offers and asks for. Start with [`plugin!`](crate::plugin!).
pub struct Plugin {
    name: &'static str,
    version: &'static str,
    pub(crate) kinds: Vec<Box<dyn Kind>>,
    /// Each with whether its rules include `/scale`, if that has been said.
    policies: Vec<(Box<dyn Admission>, Option<bool>)>,
    pub(crate) controllers: Vec<Controller>,
    grants: Vec<Value>,
    roles: Vec<Value>,
    config_schema: fn() -> Value,
}

impl Plugin {
    /// A plugin that does nothing yet.
    pub fn new(name: &'static str, version: &'static str) -> Self {
        Self {
            name,
            version,
            kinds: Vec::new(),
            policies: Vec::new(),
            controllers: Vec::new(),
            grants: Vec::new(),
            roles: Vec::new(),
            config_schema: || Value::Null,
        }
    }

    /// Serves a kind.
    pub fn serve<Hub: Resource>(mut self, api: Api<Hub>) -> Self {
        self.kinds.push(Box::new(api));
        self
    }

    /// Judges writes with `policy`. A write to `/scale` counts as an update, and the policy sees the object that it
    /// yields. A plugin may have several policies, which run in the order in which they were added.
    pub fn enforce(mut self, policy: impl Policy) -> Self {
        self.policies.push((Box::new(policy), Some(true)));
        self
    }

    /// As [`Self::enforce`], but a write to `/scale` is seen only by a rule on `plural/scale`, and as a Scale.
    pub fn admit(mut self, policy: impl Policy) -> Self {
        self.policies.push((Box::new(policy), None));
        self
    }

    pub(crate) fn policy(&self, request: &Request) -> Result<&dyn Admission> {
        let found = self.policies.get(request.policy).map(|(policy, _)| &**policy);
        found.ok_or_else(|| Error::Broken(format!("the plugin has no policy {}", request.policy)))
    }

    /// Asks for permission to read a resource. `*` stands for all. A plugin can always read its own.
    pub fn reads(mut self, group: &str, resource: &str) -> Self {
        self.grants.push(json!({ "group": group, "resource": resource }));
        self
    }

    /// Asks for permission to use RBAC's `verbs` on a resource, or on `plural/subresource`. It is needed
    /// only for what a controller or a backend writes with the client.
    pub fn may(self, verbs: &[&str], group: &str, resource: &str) -> Self {
        self.may_in(&[], verbs, group, resource)
    }

    /// As [`Self::may`], in only these namespaces.
    pub fn may_in(mut self, namespaces: &[&str], verbs: &[&str], group: &str, resource: &str) -> Self {
        self.grants.push(json!({ "group": group, "resource": resource, "verbs": verbs, "namespaces": namespaces }));
        self
    }

    /// As [`Self::may`], for only the objects of these names. The verbs may not read.
    pub fn may_on(mut self, names: &[&str], verbs: &[&str], group: &str, resource: &str) -> Self {
        self.grants.push(json!({ "group": group, "resource": resource, "verbs": verbs, "resourceNames": names }));
        self
    }

    /// Offers to let the users of a role (`admin`, `edit` or `view`) use RBAC's `verbs` on one of the plugin's own
    /// resources, or on `plural/subresource`. `edit` includes `view`, and `admin` includes both.
    pub fn lets(mut self, role: &str, verbs: &[&str], group: &str, resource: &str) -> Self {
        self.roles.push(json!({ "role": role, "group": group, "resource": resource, "verbs": verbs }));
        self
    }

    /// Has the host run a controller.
    pub fn run(mut self, controller: Controller) -> Self {
        self.controllers.push(controller);
        self
    }

    #[doc(hidden)]
    pub fn configured<C: DeserializeOwned + JsonSchema>(define: impl FnOnce(C) -> Self) -> Result<Self> {
        Ok(Self { config_schema: schema::of::<C>, ..define(crate::config()?) })
    }

    /// What the host is told.
    pub fn manifest(&self) -> Value {
        json!({
            "name": self.name.replace('_', "-"), "version": self.version, "configSchema": (self.config_schema)(),
            "resources": self.kinds.iter().map(|kind| kind.manifest()).collect::<Value>(),
            "admission": self.policies.iter().enumerate().flat_map(|(index, (policy, scale))| policy.manifest(index, *scale)).collect::<Value>(),
            "controllers": self.controllers.iter().map(Controller::manifest).collect::<Value>(),
            "grants": self.grants, "roles": self.roles,
        })
    }
}
