use serde::Deserialize;
use serde_json::Value;

/// A version's schema. It is kept as JSON text, which takes a tenth of the memory that a `Value` does.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(from = "DeclaredSchema")]
pub struct SchemaSource(std::sync::Arc<str>);

#[derive(Deserialize)]
struct DeclaredSchema {
    #[serde(default, rename = "openAPIV3Schema")]
    source: Value,
}

impl From<DeclaredSchema> for SchemaSource {
    fn from(declared: DeclaredSchema) -> Self {
        Self::of(&declared.source)
    }
}

impl SchemaSource {
    pub fn of(source: &Value) -> Self {
        Self(source.to_string().into())
    }

    /// Null if the version has no schema.
    pub fn parse(&self) -> Value {
        crate::encoding::json::parse_stored(self.0.as_bytes()).unwrap_or_default()
    }
}
