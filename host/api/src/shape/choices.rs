//! A schema's `enum`.

use std::collections::HashSet;
use std::sync::OnceLock;

use serde_json::Value;

use crate::{field, go, limits};

/// Up to this many, looking at each is quicker than hashing.
const FEW: usize = 32;

#[derive(Debug, Clone, Default)]
pub struct Choices {
    pub all: Vec<Value>,
    /// Empty if there are few.
    index: HashSet<Value>,
    description: OnceLock<String>,
}

impl Choices {
    pub fn new(all: &[Value]) -> Self {
        let index = all.iter().filter(|_| all.len() > FEW).cloned().collect();
        Self { all: all.to_vec(), index, description: OnceLock::new() }
    }

    pub fn has(&self, value: &Value) -> bool {
        if self.index.is_empty() { self.all.contains(value) } else { self.index.contains(value) }
    }

    /// As an error lists them.
    pub fn description(&self) -> &str {
        let spelled = |choice: &Value| match choice {
            Value::String(text) => text.clone(),
            other => go::json::to_string(other).replace("e-0", "e-"),
        };
        self.description.get_or_init(|| {
            let whole = field::supported_values(&self.all.iter().map(spelled).collect::<Vec<_>>());
            crate::shorten(&whole, limits::FIELD_ERROR_TEXT_BYTES).into()
        })
    }
}
