use serde::{Deserialize, Serialize};

/// A number or a name, such as a port's, or a count that may be a percentage.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "must be a string, or an integer of 32 bits")]
#[allow(missing_docs)]
pub enum IntOrString {
    Int(i32),
    String(String),
}

with_schema!(IntOrString, { "x-kubernetes-int-or-string": true, "anyOf": [{"type": "integer"}, {"type": "string"}] });

impl IntOrString {
    /// The number itself, or so many percent of `total`. None for a string that is not a percentage.
    pub fn scaled(&self, total: i32, round_up: bool) -> Option<i32> {
        match self {
            Self::Int(number) => Some(*number),
            Self::String(text) => {
                let hundredths = i64::from(text.strip_suffix('%')?.parse::<i32>().ok()?) * i64::from(total);
                (hundredths + if round_up { 99 } else { 0 }).div_euclid(100).try_into().ok()
            }
        }
    }
}
