use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Request, Result, edit};

/// What happens to an object.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, serde::Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Operation {
    #[default]
    Create,
    Update,
    Delete,
    /// A request to a custom subresource, before it has changed anything.
    #[serde(other)]
    Connect,
}

/// Writes that a [`Policy`] sees.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    operations: Vec<Operation>,
    api_groups: [String; 1],
    api_versions: [String; 1],
    resources: [String; 1],
}

impl Rule {
    /// `*` stands for every group or resource. A subresource is `plural/name`. The core group is `""`.
    pub fn new(operations: &[Operation], group: &str, resource: &str) -> Self {
        Self {
            operations: operations.into(),
            api_groups: [group.into()],
            api_versions: ["*".into()],
            resources: [resource.into()],
        }
    }

    /// Has the host convert objects to this version, whichever the client wrote in.
    pub fn in_version(self, version: &str) -> Self {
        Self { api_versions: [version.into()], ..self }
    }
}

/// Admission for any resource. Put [`#[hooks]`](crate::hooks) on the `impl` block.
#[diagnostic::on_unimplemented(note = "write `#[hooks] impl Policy for {Self} {{ … }}`")]
#[allow(unused_variables)]
pub trait Policy: 'static {
    /// The part of the objects that the hooks need. What it leaves out is never dropped.
    ///
    /// Only what a hook changes is written. So make a field that may be absent an `Option`: with `#[serde(default)]`,
    /// setting it to its default is no change.
    type Object: Serialize + DeserializeOwned;
    #[doc(hidden)]
    const ADD_THE_HOOKS_ATTRIBUTE: &[&str];

    /// The writes to see.
    fn rules(&self) -> Vec<Rule>;

    /// May change or refuse a create or an update. `old` is `None` on a create.
    fn mutate(&self, object: &mut Self::Object, old: Option<&Self::Object>, request: &Request) -> Result {
        Ok(())
    }

    /// May refuse a create or an update, which nothing will change afterwards.
    fn validate(&self, object: &Self::Object, old: Option<&Self::Object>, request: &Request) -> Result {
        Ok(())
    }

    /// May refuse a delete.
    fn validate_delete(&self, object: &Self::Object, request: &Request) -> Result {
        Ok(())
    }
}

/// A policy, on JSON.
pub(crate) trait Admission {
    fn manifest(&self) -> Vec<Value>;
    fn mutate(&self, request: &Request, object: &str, old: Option<&str>) -> Result<Option<String>>;
    fn validate(&self, request: &Request, object: Option<&str>, old: Option<&str>) -> Result;
}

impl<P: Policy> Admission for P {
    fn manifest(&self) -> Vec<Value> {
        let hooks =
            [("mutate", "mutate", false), ("validate", "validate", false), ("validate_delete", "validate", true)];
        let has_hook = |on_delete| {
            hooks.iter().any(|(hook, _, own)| *own == on_delete && P::ADD_THE_HOOKS_ATTRIBUTE.contains(hook))
        };
        for operation in self.rules().iter().flat_map(|rule| &rule.operations) {
            let (on_delete, needed) = if *operation == Operation::Delete {
                (true, "validate_delete")
            } else {
                (false, "mutate` or `fn validate")
            };
            assert!(has_hook(on_delete), "a rule names {operation:?}, and the policy has no `fn {needed}`");
        }
        let mut rules = Vec::new();
        for (_, phase, on_delete) in hooks.into_iter().filter(|(hook, ..)| P::ADD_THE_HOOKS_ATTRIBUTE.contains(hook)) {
            for mut rule in self.rules() {
                rule.operations.retain(|operation| (*operation == Operation::Delete) == on_delete);
                let is_used = !rule.operations.is_empty();
                let mut rule = json!(rule);
                rule["phase"] = phase.into();
                rules.extend(is_used.then_some(rule));
            }
        }
        rules
    }

    fn mutate(&self, request: &Request, object: &str, old: Option<&str>) -> Result<Option<String>> {
        let old = edit::optional(old)?;
        Ok(edit::change(object, |object| Policy::mutate(self, object, old.as_ref(), request))?.1)
    }

    fn validate(&self, request: &Request, object: Option<&str>, old: Option<&str>) -> Result {
        match (edit::optional(object)?, edit::optional(old)?) {
            (Some(object), old) => Policy::validate(self, &object, old.as_ref(), request),
            (None, old) => old.map_or(Ok(()), |old| self.validate_delete(&old, request)),
        }
    }
}
