use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;

/// Whether a condition holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// One aspect of an object's state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What it is about, such as Ready.
    #[serde(rename = "type")]
    #[schemars(
        length(max = 316),
        regex(pattern = r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$")
    )]
    pub kind: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// Why, in one CamelCase word.
    #[schemars(length(min = 1, max = 1024), regex(pattern = r"^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"))]
    pub reason: String,
    /// Why, for people. It may be empty.
    #[schemars(length(max = 32768))]
    pub message: String,
    /// When the status last changed.
    pub last_transition_time: Time,
    /// The generation of the object that it describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub observed_generation: Option<i64>,
}

impl Condition {
    /// `status` is a [`ConditionStatus`] or a `bool`. [`Conditions::set`] fills in the time.
    pub fn new(kind: &str, status: impl Into<ConditionStatus>, reason: &str, message: impl std::fmt::Display) -> Self {
        Self {
            kind: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.to_string(),
            last_transition_time: Time::default(),
            observed_generation: None,
        }
    }

    /// Says which generation it describes.
    pub fn observed(self, generation: i64) -> Self {
        Self { observed_generation: Some(generation), ..self }
    }
}

/// The aspects of an object's state, one of each type.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    /// The one of this type.
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|own| own.kind == kind)
    }

    /// Whether there is one of this type, and it holds.
    pub fn is_true(&self, kind: &str) -> bool {
        self.get(kind).is_some_and(|own| own.status == ConditionStatus::True)
    }

    /// Adds or replaces a condition. Its transition time is `now`, unless its status is what it was.
    pub fn set(&mut self, mut condition: Condition, now: Time) {
        let unchanged = self.get(&condition.kind).filter(|old| old.status == condition.status);
        condition.last_transition_time = unchanged.map_or(now, |old| old.last_transition_time.clone());
        match self.0.iter_mut().find(|own| own.kind == condition.kind) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    /// Removes the one of this type.
    pub fn remove(&mut self, kind: &str) {
        self.0.retain(|own| own.kind != kind);
    }
}
