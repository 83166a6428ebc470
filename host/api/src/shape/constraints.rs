//! What a schema asks of a value, beyond its type.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::Choices;
use crate::pattern::{self, Pattern};
use crate::{Json, formats};

#[derive(Debug, Clone, Default)]
pub struct Constraints {
    pub length: Counts,
    pub items: Counts,
    pub properties: Counts,
    pub minimum: Option<Bound>,
    pub maximum: Option<Bound>,
    pub multiple_of: Option<f64>,
    pub pattern: Option<LazyPattern>,
    pub format: Option<formats::Check>,
    pub choices: Choices,
    pub required: Vec<String>,
    /// These four are nodes of the same schema.
    pub all_of: Vec<usize>,
    pub any_of: Vec<usize>,
    pub one_of: Vec<usize>,
    pub not: Option<usize>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    pub least: Option<i64>,
    pub most: Option<i64>,
}

#[derive(Debug, Clone, Copy)]
pub struct Bound {
    pub value: f64,
    pub is_exclusive: bool,
}

/// A cluster writes to few of its resources, so a pattern is compiled when it is first needed.
#[derive(Debug, Clone)]
pub struct LazyPattern {
    pub source: String,
    compiled: Arc<OnceLock<Result<Pattern, String>>>,
}

impl LazyPattern {
    pub fn compiled(&self) -> &Result<Pattern, String> {
        self.compiled.get_or_init(|| pattern::compile_leniently(&self.source))
    }
}

impl Constraints {
    /// None if there are none. `add` makes a node of a schema.
    pub fn read<'a>(source: &'a Value, mut add: impl FnMut(&'a Value) -> usize) -> Option<Box<Self>> {
        let is_constraint = |key: &String| {
            ["min", "max"].iter().any(|prefix| key.starts_with(prefix))
                || ["multipleOf", "pattern", "enum", "required", "allOf", "anyOf", "oneOf", "not"].contains(&&**key)
        };
        let format = source["format"].as_str().and_then(formats::find);
        if format.is_none() && !source.entries().keys().any(is_constraint) {
            return None;
        }
        let counts = |least: &str, most: &str| Counts { least: source[least].as_i64(), most: source[most].as_i64() };
        let bound =
            |key: &str, flag: &str| Some(Bound { value: source[key].as_f64()?, is_exclusive: source[flag].is_true() });
        let pattern = source["pattern"].as_str().filter(|pattern| !pattern.is_empty());
        let [all_of, any_of, one_of] =
            ["allOf", "anyOf", "oneOf"].map(|key| source[key].items().iter().map(&mut add).collect());
        Some(Box::new(Self {
            length: counts("minLength", "maxLength"),
            items: counts("minItems", "maxItems"),
            properties: counts("minProperties", "maxProperties"),
            minimum: bound("minimum", "exclusiveMinimum"),
            maximum: bound("maximum", "exclusiveMaximum"),
            multiple_of: source["multipleOf"].as_f64(),
            pattern: pattern.map(|source| LazyPattern { source: source.into(), compiled: Arc::default() }),
            format,
            choices: Choices::new(source["enum"].items()),
            required: source["required"].texts().map(String::from).collect(),
            all_of,
            any_of,
            one_of,
            not: source.get("not").filter(|not| not.is_object()).map(add),
        }))
    }
}
