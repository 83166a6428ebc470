use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::api::Kind;
use crate::policy::Admission;
use crate::{Api, Policy, Resource, Result, schema};

/// The config of a plugin that has none.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
pub struct NoConfig {}

/// Everything that a plugin offers and asks for. Start with [`plugin!`](crate::plugin!).
pub struct Plugin {
    name: &'static str,
    version: &'static str,
    pub(crate) kinds: Vec<Box<dyn Kind>>,
    pub(crate) policy: Option<Box<dyn Admission>>,
    grants: Vec<(String, String)>,
    config_schema: fn() -> Value,
}

impl Plugin {
    /// A plugin that does nothing yet.
    pub fn new(name: &'static str, version: &'static str) -> Self {
        Self { name, version, kinds: Vec::new(), policy: None, grants: Vec::new(), config_schema: || Value::Null }
    }

    /// Serves a kind.
    pub fn serve<Hub: Resource>(mut self, api: Api<Hub>) -> Self {
        self.kinds.push(Box::new(api));
        self
    }

    /// Judges writes with `policy`.
    ///
    /// # Panics
    /// If the plugin has one already. Operators order and monitor policies plugin by plugin.
    pub fn admit(mut self, policy: impl Policy) -> Self {
        assert!(self.policy.replace(Box::new(policy)).is_none(), "a plugin has at most one policy");
        self
    }

    /// Asks the operator for leave to read a resource. `*` stands for all. A plugin can always read its own.
    pub fn reads(mut self, group: &str, resource: &str) -> Self {
        self.grants.push((group.into(), resource.into()));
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
            "admission": self.policy.iter().flat_map(|policy| policy.manifest()).collect::<Value>(),
            "grants": self.grants.iter().map(|(group, resource)| json!({ "group": group, "resource": resource })).collect::<Value>(),
        })
    }
}
