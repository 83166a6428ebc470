use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::Operation;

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
    #[serde(skip)]
    warnings: RefCell<Vec<String>>,
}

impl Request {
    /// Sends the client a warning, whether or not the request succeeds.
    pub fn warn(&self, message: impl std::fmt::Display) {
        self.warnings.borrow_mut().push(message.to_string());
    }

    /// The warnings so far.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings.borrow().clone()
    }
}
