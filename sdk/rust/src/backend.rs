use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::k8s::LabelSelector;
use crate::{Error, Request, Resource, Result, read};

/// Where a computed resource's objects come from. Put [`#[hooks]`](crate::hooks) on the `impl` block, write only the
/// hooks that you need, and serve it with [`Api::computed`](crate::Api::computed).
///
/// The hooks may use [`Objects`](crate::Objects), the [`client`](crate::client) and [`http`](crate::http). An object
/// that they return may leave out the name and the namespace that the request has.
#[diagnostic::on_unimplemented(note = "write `#[hooks] impl Backend for {Self} {{ … }}`")]
#[allow(unused_variables)]
pub trait Backend: Resource {
    #[doc(hidden)]
    const ADD_THE_HOOKS_ATTRIBUTE: &[&str];

    /// The object that the request names. Without this hook, the host looks for it in [`Self::list`].
    fn get(request: &Request) -> Result<Option<Self>> {
        missing("get")
    }

    /// The objects of `request.namespace`, or of all if that is empty. The host drops those that are not selected.
    fn list(request: &Request, selection: &Selection) -> Result<Vec<Self>> {
        missing("list")
    }

    /// Returns the object as a get would now give it. With no other hook, the resource is a review.
    fn create(self, request: &Request) -> Result<Self> {
        missing("create")
    }

    /// Returns the object as a get would now give it. It serves patches too.
    fn update(self, old: Self, request: &Request) -> Result<Self> {
        missing("update")
    }

    /// Deletes the object in its source.
    fn delete(self, request: &Request) -> Result {
        missing("delete")
    }
}

fn missing<T>(hook: &str) -> Result<T> {
    Err(Error::Broken(format!("there is no `{hook}` hook")))
}

/// The objects that a client wants, so that a list can ask its source for fewer.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Selection {
    /// Every requirement is among its `match_expressions`.
    pub labels: LabelSelector,
    /// The values that fields, such as `metadata.name`, must have.
    pub fields: BTreeMap<String, String>,
}

/// How a computed resource is served. By default it has no cache, and every verb that its hooks can serve.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Computed(Value);

impl Computed {
    fn with(mut self, key: &str, value: Value) -> Self {
        self.0[key] = value;
        self
    }

    /// Offers only these verbs.
    pub fn verbs(self, verbs: &[&str]) -> Self {
        self.with("verbs", json!(verbs))
    }

    /// Keeps each user's answers this long. With 0, only requests that are in progress together share one.
    pub fn cache_per_user(self, seconds: f64) -> Self {
        self.with("cache", json!({ "seconds": seconds }))
    }

    /// As [`Self::cache_per_user`], with one answer for all users. `get` and `list` are then not told who asks.
    pub fn cache_shared(self, seconds: f64) -> Self {
        self.with("cache", json!({ "seconds": seconds, "shared": true }))
    }

    /// How often a watch lists again, besides when something that the list read in the API has changed.
    pub fn watch_interval(self, seconds: f64) -> Self {
        self.with("watchIntervalSeconds", json!(seconds))
    }

    /// `list` applies the label selector in a way of its own, so the host is to drop nothing for its labels.
    pub fn selects_labels(self) -> Self {
        self.with("selectsLabels", json!(true))
    }

    pub(crate) fn of<B: Backend>(self) -> BackendHooks {
        let written = <B as Backend>::ADD_THE_HOOKS_ATTRIBUTE;
        BackendHooks {
            settings: self,
            written,
            get: |request| B::get(request)?.map(text).transpose(),
            list: |request, selection| {
                B::list(request, &serde_json::from_str(selection)?)?.into_iter().map(text).collect()
            },
            create: |request, object| text(read::object::<B>(object)?.create(request)?),
            update: |request, object, old| text(read::object::<B>(object)?.update(read::object(old)?, request)?),
            delete: |request, object| read::object::<B>(object)?.delete(request),
        }
    }
}

fn text(object: impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string(&object)?)
}

/// A [`Backend`], on JSON.
pub(crate) struct BackendHooks {
    settings: Computed,
    written: &'static [&'static str],
    pub get: fn(&Request) -> Result<Option<String>>,
    pub list: fn(&Request, &str) -> Result<Vec<String>>,
    pub create: fn(&Request, &str) -> Result<String>,
    pub update: fn(&Request, &str, &str) -> Result<String>,
    pub delete: fn(&Request, &str) -> Result,
}

impl BackendHooks {
    pub fn manifest(&self) -> Value {
        self.settings.clone().with("hooks", json!(self.written)).0
    }
}
