//! Structural schemas: compiled once, then used to prune, default, validate and merge.

mod coerce;
pub mod generate;
mod lists;
mod ratchet;
mod rules;
mod source;
pub mod structural;
mod validate;

use std::sync::OnceLock;

use serde_json::Value;

use self::rules::Rule;
pub use self::source::SchemaSource;
use crate::builtin::Type;
use crate::shape::Shapes;

pub use crate::shape::{
    EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, ListKind, MAP_TYPE, PRESERVE_UNKNOWN, REF_PREFIX, Shape, VALIDATIONS,
};

#[derive(Debug)]
pub struct Schema {
    shapes: Shapes,
    /// None stands for a rule that does not parse, which the structural check reports.
    rules: Vec<Option<Rule>>,
    /// What the validator is yet to be built from.
    source: Option<SchemaSource>,
    validator: OnceLock<Result<jsonschema::Validator, String>>,
    has_defaults: bool,
}

impl Schema {
    /// Compiles a resource's schema, which must have passed [`structural::check`].
    pub fn compile(source: &Value) -> Result<Self, String> {
        Ok(Self { validator: Ok(validate::build(source)?).into(), ..Self::of_resource(source) })
    }

    /// For a schema that [`Self::compile`] has accepted. The validator is most of its memory, and a cluster writes to
    /// few of its resources, so that is built when it is first needed.
    pub fn compile_lazily(source: &SchemaSource) -> Self {
        Self { source: Some(source.clone()), ..Self::of_resource(&source.parse()) }
    }

    /// Whether the next validation has to build the validator first.
    pub fn is_cold(&self) -> bool {
        self.source.is_some() && self.validator.get().is_none()
    }

    fn validator(&self) -> Option<&Result<jsonschema::Validator, String>> {
        match &self.source {
            Some(source) => Some(self.validator.get_or_init(|| validate::build(&source.parse()))),
            None => self.validator.get(),
        }
    }

    fn of_resource(source: &Value) -> Self {
        let mut schema = Self::without_validator(source, &source["definitions"], true);
        schema.shapes.merge_keyed_lists_in_patches();
        schema
    }

    /// A built-in type is checked as it is decoded, so its schema serves only for merging.
    pub fn compile_builtin(described: &Type) -> Self {
        let source = described.schema();
        Self::without_validator(&source, &source["definitions"], true)
    }

    fn without_validator(source: &Value, definitions: &Value, is_resource: bool) -> Self {
        let (shapes, rules) = Shapes::build(source, definitions, is_resource);
        let rules = rules.into_iter().map(Rule::compile).collect();
        Self { has_defaults: shapes.has_defaults(), shapes, rules, source: None, validator: OnceLock::new() }
    }

    pub fn root(&self) -> Shape<'_> {
        self.shapes.root()
    }
}

/// The way from an object's root to a value, kept on the stack and written out only for an error.
#[derive(Clone, Copy)]
pub(crate) enum Trail<'a> {
    Root,
    Field(&'a Trail<'a>, &'a str),
    Key(&'a Trail<'a>, &'a str),
    Index(&'a Trail<'a>, usize),
}

impl<'a> Trail<'a> {
    fn enter(&'a self, shape: Shape<'_>, key: &'a str) -> Self {
        if shape.values().is_some() { Self::Key(self, key) } else { Self::Field(self, key) }
    }
}

impl std::fmt::Display for Trail<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Field(Self::Root, name) => f.write_str(name),
            Self::Field(parent, name) => write!(f, "{parent}.{name}"),
            Self::Key(parent, key) => write!(f, "{parent}[{key}]"),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}
