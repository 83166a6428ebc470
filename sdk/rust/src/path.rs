use std::fmt::{self, Display};

/// A field's path, for errors about what is nested. Anything else that can be displayed will do too.
///
/// ```
/// # use wasm_apiserver_sdk::FieldPath;
/// assert_eq!(FieldPath::new("spec").child("ports").at(0).child("name").to_string(), "spec.ports[0].name");
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct FieldPath(String);

impl FieldPath {
    /// A field of the object itself.
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    /// A field of this one.
    pub fn child(&self, name: &str) -> Self {
        Self(format!("{self}.{name}"))
    }

    /// An item of this list, or the value at a key of this map.
    pub fn at(&self, index: impl Display) -> Self {
        Self(format!("{self}[{index}]"))
    }
}

impl Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
