use crate::{ReadError, Request, host};

/// Something that a user may or may not do, in RBAC's words.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
#[must_use]
#[allow(missing_docs)]
pub struct Action {
    pub verb: String,
    /// The core group is empty.
    pub group: String,
    /// A plural name, or `plural/subresource`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

impl Action {
    /// On every object, in every namespace.
    pub fn new(verb: &str, group: &str, resource: &str) -> Self {
        Self { verb: verb.into(), group: group.into(), resource: resource.into(), ..Self::default() }
    }

    /// Only in this namespace. For RBAC, a Namespace lies in itself.
    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// Only on the object of this name.
    pub fn name(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }
}

impl Request {
    /// Whether the request's user may do this. An error is not a refusal: there is no answer.
    pub fn can(&self, action: Action) -> Result<bool, ReadError> {
        Ok(self.can_each([action])? == [true])
    }

    /// As [`Self::can`], for many actions at once, which is far quicker behind a cluster.
    pub fn can_each(&self, actions: impl IntoIterator<Item = Action>) -> Result<Vec<bool>, ReadError> {
        host::check_access(actions.into_iter().collect()).map_err(ReadError::Unavailable)
    }
}
