use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Errors, Request, Result};

/// One version of a kind. Put [`#[hooks]`](crate::hooks) on the `impl` block, and write only the hooks that you need.
///
/// The kind's names and scope are those of its hub. The other versions' are ignored.
///
/// A hook that changes `self` never drops a field that the struct does not have.
#[diagnostic::on_unimplemented(note = "write `#[hooks] impl Resource for {Self} {{ … }}`")]
#[allow(unused_variables)]
pub trait Resource: Serialize + DeserializeOwned + JsonSchema + 'static {
    /// Such as `Widget`.
    const KIND: &str;
    /// Such as `widgets`.
    const PLURAL: &str;
    /// Such as `v1beta1`.
    const VERSION: &str;
    /// False for a cluster-scoped kind.
    const NAMESPACED: bool = true;
    /// Other names that kubectl accepts.
    const SHORT_NAMES: &[&str] = &[];
    /// By default, the kind in lower case.
    const SINGULAR: &str = "";
    /// Groups of kinds that kubectl can get at once, such as `all`.
    const CATEGORIES: &[&str] = &[];
    /// False for a version that only stored objects still have.
    const SERVED: bool = true;
    /// False for a [spoke](crate::Api::spoke) whose writes are not to pass the hub's schema and hooks.
    const HUB_RULES: bool = true;
    /// Whether `status` is written through `/status`, and only there.
    const STATUS_SUBRESOURCE: bool = false;
    /// The paths of the desired and the observed replica count, to serve `/scale`.
    const SCALE: Option<(&str, &str)> = None;
    /// The path of the label selector that `/scale` shows.
    const SCALE_SELECTOR: Option<&str> = None;
    /// The warning to send with every request, if this version is deprecated.
    const DEPRECATED: Option<&str> = None;
    /// What `kubectl get` prints after the name.
    const COLUMNS: &[Column] = &[];
    /// What field selectors may name.
    const SELECTABLE: &[Selectable] = &[];
    /// Served by [`Self::subresource`].
    const SUBRESOURCES: &[Subresource] = &[];
    #[doc(hidden)]
    const ADD_THE_HOOKS_ATTRIBUTE: &[&str];

    /// Fills in defaults, in requests and in stored objects as they are read. It cannot read other objects.
    fn defaults(&mut self) {}

    /// Sets what the server, not the client, decides. `old` is `None` on a create.
    fn prepare(&mut self, old: Option<&Self>, request: &Request) -> Result {
        Ok(())
    }

    /// Checks a create or an update. Everything added to `errors` goes to the client together.
    fn validate(&self, old: Option<&Self>, request: &Request, errors: &mut Errors) -> Result {
        Ok(())
    }

    /// May refuse a delete.
    fn validate_delete(&self, request: &Request) -> Result {
        Ok(())
    }

    /// Serves `request.subresource`. A change to `self` is validated and stored. With no reply, the client gets the
    /// object.
    fn subresource(&mut self, request: &Request, body: Option<Value>) -> Result<Option<Value>> {
        Err(Error::Broken(format!("{} declares subresources, and has no `subresource` hook", Self::KIND)))
    }

    /// The cell of a column that has no path.
    fn cell(&self, column: &str) -> Value {
        Value::Null
    }

    /// The values of a [`Selectable::Computed`] field.
    fn field(&self, name: &str) -> Vec<String> {
        Vec::new()
    }
}

/// A column of `kubectl get`. Unless it is given a path, [`Resource::cell`] computes it.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Column {
    pub(crate) name: &'static str,
    #[serde(rename = "type")]
    kind: &'static str,
    pub(crate) json_path: &'static str,
    priority: u8,
    description: &'static str,
}

impl Column {
    /// The time since the object was created.
    pub const AGE: Self = Self::date("Age").at(".metadata.creationTimestamp");

    /// A column of text.
    pub const fn string(name: &'static str) -> Self {
        Self { name, kind: "string", json_path: "", priority: 0, description: "" }
    }

    /// A column of any numbers.
    pub const fn number(name: &'static str) -> Self {
        Self { kind: "number", ..Self::string(name) }
    }

    /// A column of `true` and `false`.
    pub const fn boolean(name: &'static str) -> Self {
        Self { kind: "boolean", ..Self::string(name) }
    }

    /// A column of whole numbers.
    pub const fn integer(name: &'static str) -> Self {
        Self { kind: "integer", ..Self::string(name) }
    }

    /// A column of RFC 3339 times, shown as ages.
    pub const fn date(name: &'static str) -> Self {
        Self { kind: "date", ..Self::string(name) }
    }

    /// Takes its cells from a JSONPath, such as `.spec.size`.
    pub const fn at(self, json_path: &'static str) -> Self {
        Self { json_path, ..self }
    }

    /// Says what it holds.
    pub const fn described(self, description: &'static str) -> Self {
        Self { description, ..self }
    }

    /// Shows only with `-o wide`.
    pub const fn wide(self) -> Self {
        Self { priority: 1, ..self }
    }
}

/// A field that selectors may name. The host indexes it.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub enum Selectable {
    /// The value at a path, such as `.spec.color`.
    #[serde(rename = "jsonPath")]
    At(&'static str),
    /// Whatever [`Resource::field`] gives for this name.
    #[serde(rename = "name")]
    Computed(&'static str),
}

/// A custom subresource. RBAC knows it as `plural/name`.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Subresource {
    name: &'static str,
    verbs: &'static [&'static str],
    description: &'static str,
}

impl Subresource {
    /// `verbs` are some of `get`, `create` and `update`.
    pub const fn new(name: &'static str, verbs: &'static [&'static str], description: &'static str) -> Self {
        Self { name, verbs, description }
    }
}
