//! What a request does, and to which part of an object.

use std::fmt;

/// What authorization calls a request.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Verb {
    #[default]
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
    /// RBAC takes any word: `impersonate`, `*`, or the HTTP method of a path that is not a resource.
    Other(String),
}

impl Verb {
    /// Those of a stored resource, in the order that discovery lists them.
    pub const ALL: &[Self] = &[
        Self::Create,
        Self::Delete,
        Self::DeleteCollection,
        Self::Get,
        Self::List,
        Self::Patch,
        Self::Update,
        Self::Watch,
    ];

    pub fn as_str(&self) -> &str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::DeleteCollection => "deletecollection",
            Self::Other(word) => word,
        }
    }

    pub fn is_read(&self) -> bool {
        matches!(self, Self::Get | Self::List | Self::Watch) || self.as_str() == "head"
    }
}

impl From<&str> for Verb {
    fn from(word: &str) -> Self {
        Self::ALL.iter().find(|verb| verb.as_str() == word).cloned().unwrap_or_else(|| Self::Other(word.into()))
    }
}

/// What admission calls a write. A patch is an `Update`, or a `Create` if the object is new.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Operation {
    #[default]
    Create,
    Update,
    Delete,
    /// A call of a custom subresource.
    Connect,
}

impl Operation {
    pub fn parse(name: &str) -> Option<Self> {
        [Self::Create, Self::Update, Self::Delete, Self::Connect].into_iter().find(|own| own.as_str() == name)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}

/// The step of a path that follows an object's name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Subresource {
    /// The object itself.
    #[default]
    None,
    Status,
    Scale,
    Custom(String),
}

impl Subresource {
    /// Empty for [`Self::None`].
    pub fn as_str(&self) -> &str {
        match self {
            Self::None => "",
            Self::Status => "status",
            Self::Scale => "scale",
            Self::Custom(name) => name,
        }
    }

    pub fn is_none(&self) -> bool {
        *self == Self::None
    }

    pub fn is_custom(&self) -> bool {
        matches!(self, Self::Custom(_))
    }
}

impl From<&str> for Subresource {
    fn from(name: &str) -> Self {
        match name {
            "" => Self::None,
            "status" => Self::Status,
            "scale" => Self::Scale,
            name => Self::Custom(name.into()),
        }
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Display for Subresource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl serde::Serialize for Verb {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}
