use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Request, Result, edit, read};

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
    /// None for all that the policy has hooks for.
    operations: Option<Vec<Operation>>,
    api_groups: [String; 1],
    api_versions: [String; 1],
    resources: [String; 1],
    #[serde(skip_serializing_if = "Option::is_none")]
    includes_scale: Option<bool>,
}

impl Rule {
    /// Every operation that the policy has a hook for. `*` stands for every group or resource. A subresource is
    /// `plural/name`. The core group is `""`.
    pub fn on(group: &str, resource: &str) -> Self {
        Self {
            operations: None,
            api_groups: [group.into()],
            api_versions: ["*".into()],
            resources: [resource.into()],
            includes_scale: None,
        }
    }

    /// As [`Self::on`], for only these operations.
    pub fn new(operations: &[Operation], group: &str, resource: &str) -> Self {
        Self::on(group, resource).operations(operations)
    }

    /// Only these operations.
    pub fn operations(self, operations: &[Operation]) -> Self {
        Self { operations: Some(operations.into()), ..self }
    }

    /// Does not count a write to `/scale` as an update of its object.
    pub fn without_scale(self) -> Self {
        Self { includes_scale: Some(false), ..self }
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
    fn manifest(&self, index: usize, includes_scale: Option<bool>) -> Vec<Value>;
    fn mutate(&self, request: &Request, object: &str, old: Option<&str>) -> Result<Option<String>>;
    fn validate(&self, request: &Request, object: Option<&str>, old: Option<&str>) -> Result;
}

impl<P: Policy> Admission for P {
    fn manifest(&self, index: usize, includes_scale: Option<bool>) -> Vec<Value> {
        let hooks =
            [("mutate", "mutate", false), ("validate", "validate", false), ("validate_delete", "validate", true)];
        let has_hook = |on_delete| {
            hooks.iter().any(|(hook, _, own)| *own == on_delete && P::ADD_THE_HOOKS_ATTRIBUTE.contains(hook))
        };
        for operation in self.rules().iter().flat_map(|rule| rule.operations.iter().flatten()) {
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
                let operations =
                    rule.operations.get_or_insert(vec![Operation::Create, Operation::Update, Operation::Delete]);
                operations.retain(|operation| (*operation == Operation::Delete) == on_delete);
                let is_used = !operations.is_empty();
                rule.includes_scale = rule.includes_scale.or(includes_scale);
                let mut rule = json!(rule);
                rule["phase"] = phase.into();
                rule["policy"] = index.into();
                rules.extend(is_used.then_some(rule));
            }
        }
        rules
    }

    fn mutate(&self, request: &Request, object: &str, old: Option<&str>) -> Result<Option<String>> {
        let old = read::optional(old)?;
        Ok(edit::change(object, |object| Policy::mutate(self, object, old.as_ref(), request))?.1)
    }

    fn validate(&self, request: &Request, object: Option<&str>, old: Option<&str>) -> Result {
        match (read::optional(object)?, read::optional(old)?) {
            (Some(object), old) => Policy::validate(self, &object, old.as_ref(), request),
            (None, old) => old.map_or(Ok(()), |old| self.validate_delete(&old, request)),
        }
    }
}
