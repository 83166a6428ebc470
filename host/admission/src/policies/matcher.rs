//! A policy's `matchConstraints`, or a binding's `matchResources`.

use std::sync::Arc;

use api::Json;
use api::manifest::AdmissionRule;
use model::{Attributes, Served};
use serde_json::Value;
use store::cache::Collection;

use crate::matching::{self, Selectors};

pub struct Matcher {
    selectors: Selectors,
    included: Rules,
    excluded: Rules,
    takes_equivalents: bool,
}

/// Each with the names of the objects that it is limited to, if it is.
struct Rules(Vec<(AdmissionRule, Vec<String>)>);

impl Matcher {
    pub fn new(source: &Value, namespaces: &Arc<Collection>) -> Self {
        Self {
            selectors: Selectors::new(&source["namespaceSelector"], &source["objectSelector"], namespaces.clone()),
            included: Rules::new(&source["resourceRules"]),
            excluded: Rules::new(&source["excludeResourceRules"]),
            takes_equivalents: source["matchPolicy"] != "Exact",
        }
    }

    /// The version in which the write matches, if it does.
    pub fn version(&self, write: &Attributes<'_>, object: &Value) -> Option<Served> {
        let named_by = |rules: &Rules| {
            let covering = rules.0.iter().filter(|(_, names)| names.is_empty() || names.contains(&write.target.name));
            matching::version(write, covering.map(|(rule, _)| rule), self.takes_equivalents)
        };
        let served = if self.included.0.is_empty() { write.target.served.clone() } else { named_by(&self.included)? };
        (named_by(&self.excluded).is_none() && self.selectors.select(write, object)).then_some(served)
    }
}

impl Rules {
    fn new(source: &Value) -> Self {
        let read = |rule: &Value| {
            (api::encoding::typed(rule).unwrap_or_default(), rule["resourceNames"].texts().map(String::from).collect())
        };
        Self(source.items().iter().map(read).collect())
    }
}
