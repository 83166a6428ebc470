use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ParseError;

/// Selects the objects whose labels meet every requirement. An empty one selects all.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct LabelSelector {
    /// Labels that must have just these values.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Other requirements.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<LabelSelectorRequirement>,
}

/// A requirement on one label.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LabelSelectorRequirement {
    /// The label's key.
    pub key: String,
    /// How the label is tested.
    pub operator: LabelSelectorOperator,
    /// For In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

/// How a label is tested.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub enum LabelSelectorOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

use LabelSelectorOperator::{DoesNotExist, Exists, In, NotIn};

impl LabelSelector {
    /// Whether it selects an object with these labels.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let is_met = |required: &LabelSelectorRequirement| {
            let value = labels.get(&required.key);
            match required.operator {
                In | NotIn => value.is_some_and(|value| required.values.contains(value)) == (required.operator == In),
                Exists | DoesNotExist => value.is_some() == (required.operator == Exists),
            }
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(is_met)
    }
}

/// Text that would be read as a selector's syntax is in no label. It becomes something that the host refuses.
fn word(text: &str) -> &str {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) { text } else { "(invalid)" }
}

/// As [`Query::labels`](crate::Query::labels) takes it, such as `tier=web,zone in (a,b)`.
impl Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equalities = self.match_labels.iter().map(|(key, value)| format!("{}={}", word(key), word(value)));
        let others = self.match_expressions.iter().map(|required| {
            let (key, values) =
                (word(&required.key), required.values.iter().map(|value| word(value)).collect::<Vec<_>>().join(","));
            match required.operator {
                In => format!("{key} in ({values})"),
                NotIn => format!("{key} notin ({values})"),
                Exists => key.into(),
                DoesNotExist => format!("!{key}"),
            }
        });
        f.write_str(&equalities.chain(others).collect::<Vec<_>>().join(","))
    }
}

impl FromStr for LabelSelector {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut is_in_list = false;
        let terms = text.split(|c| {
            is_in_list = c == '(' || (is_in_list && c != ')');
            c == ',' && !is_in_list
        });
        let all = terms.map(str::trim).filter(|term| !term.is_empty()).map(requirement).collect::<Option<_>>();
        let match_expressions = all.ok_or(ParseError("must be a label selector, such as tier=web"))?;
        Ok(Self { match_expressions, ..Self::default() })
    }
}

fn requirement(term: &str) -> Option<LabelSelectorRequirement> {
    let signs = [(" notin ", NotIn), (" in ", In), ("!=", NotIn), ("==", In), ("=", In)];
    let (key, operator, values) =
        match signs.iter().find_map(|(sign, operator)| Some((term.split_once(sign)?, *operator))) {
            Some(((key, values), operator)) => {
                (key, operator, values.trim_matches([' ', '(', ')']).split(',').map(str::trim).collect())
            }
            None => term.strip_prefix('!').map_or((term, Exists, Vec::new()), |key| (key, DoesNotExist, Vec::new())),
        };
    let is_sound = values.iter().chain([&key.trim()]).all(|text| word(text) == *text);
    is_sound.then(|| LabelSelectorRequirement {
        key: key.trim().into(),
        operator,
        values: values.into_iter().map(String::from).collect(),
    })
}
