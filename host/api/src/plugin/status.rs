//! A `Plugin`'s `status`. Only the server writes it, and every replica runs what it says.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{PluginSpec, is_default};
use crate::manifest::AdmissionRule;
use crate::status::qualified;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PluginStatus {
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "is_default")]
    pub active: Option<PluginRevision>,
    /// With `--plugin-trust`, who signed the active component.
    #[serde(skip_serializing_if = "is_default")]
    pub signer: String,
    /// What a rollback goes back to.
    #[serde(skip_serializing_if = "is_default")]
    pub previous: Option<PluginRevision>,
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Vec<ServedResource>,
    /// None until a revision has been active.
    #[serde(skip_serializing_if = "is_default")]
    pub admission_rules: Option<Vec<AdmissionRule>>,
    #[serde(skip_serializing_if = "is_default")]
    pub migration: Option<Migration>,
    /// Stored objects that fail the check of a revision that was forced in, until they are repaired or deleted.
    #[serde(skip_serializing_if = "is_default")]
    pub data_problems: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub replicas: Vec<ReplicaStatus>,
    /// The user that its controllers act as.
    #[serde(skip_serializing_if = "is_default")]
    pub account: String,
    #[serde(skip_serializing_if = "is_default")]
    pub controllers: Vec<ControllerStatus>,
    /// Each is noted here before it is put on any object, and stays until it is on none.
    #[serde(skip_serializing_if = "is_default")]
    pub finalizers: Vec<PlacedFinalizer>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ControllerStatus {
    pub name: String,
    pub state: ControllerState,
    /// What it is waiting for.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    /// How many objects' last reconcile failed.
    #[serde(skip_serializing_if = "is_default")]
    pub failing: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub failures: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub would_write: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum ControllerState {
    Running,
    Monitoring,
    Paused,
    /// A state that a later release wrote reads as this too.
    #[default]
    #[serde(other)]
    Waiting,
}

/// A finalizer that may be on objects of a resource.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlacedFinalizer {
    pub name: String,
    pub group: String,
    pub resource: String,
    /// Empty for all.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
}

/// A component, and the settings that it runs with.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PluginRevision {
    #[serde(skip_serializing_if = "is_default")]
    pub digest: String,
    #[serde(skip_serializing_if = "is_default")]
    pub version: String,
    pub spec: PluginSpec,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServedResource {
    pub group: String,
    pub resource: String,
    pub kind: String,
    /// The versions that are served.
    #[serde(skip_serializing_if = "is_default")]
    pub versions: Vec<String>,
    /// The custom ones.
    #[serde(skip_serializing_if = "is_default")]
    pub subresources: Vec<String>,
    /// The version that objects are written in.
    #[serde(skip_serializing_if = "is_default")]
    pub storage_version: String,
    /// The version that `plugin migrate` moves to.
    #[serde(skip_serializing_if = "is_default")]
    pub declared_storage_version: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Migration {
    pub total: usize,
    pub remaining: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplicaStatus {
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub digest: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[serde(skip_serializing_if = "is_default")]
    pub last_transition_time: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ConditionType {
    /// The present spec is being served.
    Ready,
    /// Behind kube-apiserver: the cluster's users can reach the plugin.
    Available,
    /// It is false while there are data problems, and absent until there have been some.
    ObjectsValid,
    /// It is true while `Available` is false. Helm and Flux wait for it to go, and do not know `Available`.
    Reconciling,
    /// Behind kube-apiserver: it is false while the plugin hides a CRD, and absent until it has.
    CrdsVisible,
}

impl ConditionType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "Ready",
            Self::Available => "Available",
            Self::ObjectsValid => "ObjectsValid",
            Self::Reconciling => "Reconciling",
            Self::CrdsVisible => "CRDsVisible",
        }
    }
}

impl Condition {
    pub fn holds(&self) -> bool {
        self.status == "True"
    }
}

impl ServedResource {
    /// `plural.group`.
    pub fn full_name(&self) -> String {
        qualified(&self.resource, &self.group)
    }
}

impl PluginStatus {
    pub fn condition(&self, kind: ConditionType) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind.as_str())
    }

    /// Sets a condition, keeping its transition time if its status is the same.
    pub fn set_condition(&mut self, kind: ConditionType, holds: bool, reason: &str, message: &str) {
        let unchanged = self.condition(kind).filter(|old| old.holds() == holds);
        let condition = Condition {
            kind: kind.as_str().into(),
            status: if holds { "True" } else { "False" }.into(),
            last_transition_time: unchanged
                .map_or_else(|| Some(crate::time::now()), |old| old.last_transition_time.clone()),
            reason: reason.into(),
            message: message.into(),
        };
        match self.conditions.iter_mut().find(|old| old.kind == condition.kind) {
            Some(old) => *old = condition,
            None => self.conditions.push(condition),
        }
    }

    pub fn set_available(&mut self, holds: bool, reason: &str, message: &str) {
        self.set_condition(ConditionType::Available, holds, reason, message);
        if holds {
            self.conditions.retain(|condition| condition.kind != ConditionType::Reconciling.as_str());
        } else {
            self.set_condition(ConditionType::Reconciling, true, reason, message);
        }
    }

    pub fn set_serving(&mut self) {
        let message =
            if self.data_problems.is_empty() { "" } else { "some objects need repair: see status.dataProblems" };
        self.set_condition(ConditionType::Ready, true, super::reason::SERVING, message);
    }

    pub fn set_data_problems(&mut self, problems: Vec<String>) {
        if let Some(first) = problems.first() {
            let message = format!("repair or delete the objects in status.dataProblems, such as {first}");
            self.set_condition(ConditionType::ObjectsValid, false, super::reason::UPGRADE_WAS_FORCED, &message);
        } else if self.condition(ConditionType::ObjectsValid).is_some() {
            self.set_condition(ConditionType::ObjectsValid, true, super::reason::CHECK_PASSED, "");
        }
        self.data_problems = problems;
        if self.is_ready() {
            self.set_serving();
        }
    }

    pub fn is_ready(&self) -> bool {
        self.condition(ConditionType::Ready).is_some_and(Condition::holds)
    }

    pub fn ready_reason(&self) -> &str {
        self.condition(ConditionType::Ready).map_or("", |ready| &ready.reason)
    }

    /// Why the present spec was refused, or what is amiss although it is served.
    pub fn ready_message(&self) -> &str {
        self.condition(ConditionType::Ready).map_or("", |ready| &ready.message)
    }

    pub fn admission_rules(&self) -> &[AdmissionRule] {
        self.admission_rules.as_deref().unwrap_or_default()
    }

    /// The version that each resource is written in, by `plural.group`.
    pub fn storage_versions(&self) -> BTreeMap<String, String> {
        self.resources.iter().map(|resource| (resource.full_name(), resource.storage_version.clone())).collect()
    }
}
