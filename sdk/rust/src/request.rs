use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::json;

use crate::k8s::Time;
use crate::{Objects, Operation, Query, ReadError, host};

/// The request that a hook is serving. In a test, start from `Request::default()` and set what matters.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Request {
    /// The user's name.
    pub user: String,
    /// The user's uid.
    pub user_uid: String,
    /// The user's groups.
    pub groups: Vec<String>,
    /// What else the authenticator knows of the user.
    pub extra: BTreeMap<String, Vec<String>>,
    /// The verb that was authorized, such as `patch`.
    pub verb: String,
    /// What happens to the object.
    pub operation: Operation,
    /// The object's API group.
    pub group: String,
    /// The version that the hook's objects are in.
    pub version: String,
    /// The resource's plural name.
    pub plural: String,
    /// The object's kind.
    pub kind: String,
    /// Empty for the object itself.
    pub subresource: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// Nothing will be stored.
    pub dry_run: bool,
    /// When the request arrived, in RFC 3339.
    pub time: String,
    pub(crate) policy: usize,
    #[serde(skip)]
    warnings: RefCell<Vec<String>>,
}

impl Request {
    /// When the request arrived. In a test that has set no time, it is the start of 1970.
    pub fn now(&self) -> Time {
        self.time.parse().unwrap_or_default()
    }

    /// Makes a rule over several objects hold. Of two writes that name the same guard, one is stored, and then the
    /// other's hooks run again. A name is any text. [`Self::siblings`] and [`Self::is_taken`] name their own.
    pub fn guard(&self, name: &str) {
        host::guard(name);
    }

    /// The other objects of the request's resource in its namespace, under a guard. This is what a quota adds up.
    pub fn siblings<T: DeserializeOwned>(&self) -> Result<Vec<T>, ReadError> {
        self.others(&Query::all().namespace(&self.namespace))
    }

    /// Whether another object of the request's resource, in any namespace, has this value in a selectable field.
    /// It asks under a guard, so two writes cannot both be told that the value is free.
    pub fn is_taken(&self, field: &str, value: &str) -> Result<bool, ReadError> {
        Ok(!self.others::<serde::de::IgnoredAny>(&Query::all().field(field.trim_start_matches('.'), value))?.is_empty())
    }

    /// The other objects of the request's resource that match, under a guard that every write with this query shares.
    pub fn others<T: DeserializeOwned>(&self, query: &Query) -> Result<Vec<T>, ReadError> {
        self.guard(&json!([self.group, self.plural, query.namespace, query.labels, query.fields]).to_string());
        Objects::new(&self.group, &self.version, &self.plural).list_except(query, Some((&self.namespace, &self.name)))
    }

    /// Sends the client a warning, whether or not the request succeeds.
    pub fn warn(&self, message: impl std::fmt::Display) {
        self.warnings.borrow_mut().push(message.to_string());
    }

    /// The warnings so far.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings.borrow().clone()
    }
}
