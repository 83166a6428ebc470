//! A controller, as a manifest declares it.

use std::time::Duration;

use serde::Deserialize;

use super::{Grant, HOST_GROUP};
use crate::{FieldErrors, names};

pub(super) const MAX_CONTROLLERS: usize = 64;
const MAX_OWNED: usize = 64;
const MAX_WATCHES: usize = 64;
/// As in controller-runtime.
const DEFAULT_RESYNC: Duration = Duration::from_secs(10 * 3600);

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ControllerDefinition {
    pub name: String,
    /// The resource whose objects it reconciles.
    #[serde(rename = "for")]
    pub subject: ResourceReference,
    /// The resources that its children may be of.
    pub owns: Vec<ResourceReference>,
    /// With these, the plugin says what to reconcile when one of them changes, and nothing else brings a reconcile.
    pub watches: Option<Vec<ResourceReference>>,
    /// The most objects that are reconciled at once.
    pub max_concurrent: Option<u32>,
    pub finalizes: bool,
    /// False spares it the grant for another's `/status`.
    pub writes_status: Option<bool>,
    pub resync_seconds: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ResourceReference {
    pub group: String,
    /// Empty for the preferred one.
    pub version: String,
    pub resource: String,
}

impl std::fmt::Display for ResourceReference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&crate::status::qualified(&self.resource, &self.group))
    }
}

impl ResourceReference {
    pub(super) fn validate(&self, path: &str, errors: &mut FieldErrors) {
        errors.check_required(format!("{path}.resource"), &self.resource, names::dns_1035_label);
        if self.group == HOST_GROUP {
            errors.forbidden(format!("{path}.group"), "a controller cannot act on the server's own group");
        } else if !self.group.is_empty() {
            errors.check(format!("{path}.group"), &self.group, names::dns_subdomain);
        }
        if !self.version.is_empty() {
            errors.check(format!("{path}.version"), &self.version, names::dns_1035_label);
        }
    }
}

impl ControllerDefinition {
    pub fn resync(&self) -> Duration {
        self.resync_seconds.map_or(DEFAULT_RESYNC, |seconds| Duration::from_secs(seconds.into()))
    }

    pub fn watched(&self) -> &[ResourceReference] {
        self.watches.as_deref().unwrap_or_default()
    }

    /// The finalizer that the host keeps on its objects, if it finalizes.
    pub fn finalizer(&self, plugin: &str) -> Option<String> {
        self.finalizes.then(|| format!("{plugin}.plugins.{HOST_GROUP}/{}", self.name))
    }

    /// What the host does on its behalf.
    pub(super) fn grants(&self) -> Vec<Grant> {
        let keep = |owned: &ResourceReference| {
            Grant::new(&owned.group, &owned.resource, &["get", "list", "watch", "create", "patch", "delete"])
        };
        let ResourceReference { group, resource, .. } = &self.subject;
        let mut grants: Vec<Grant> = self.owns.iter().map(keep).collect();
        grants.push(Grant::new(group, resource, if self.finalizes { &["get", "list", "watch", "patch"] } else { &[] }));
        grants.extend(self.watched().iter().map(|watched| Grant::new(&watched.group, &watched.resource, &[])));
        if self.writes_status != Some(false) {
            grants.push(Grant::new(group, &format!("{resource}/status"), &["patch"]));
        }
        grants
    }

    pub(super) fn validate(&self, path: &str, errors: &mut FieldErrors) {
        errors.check_required(format!("{path}.name"), &self.name, names::dns_label);
        self.subject.validate(&format!("{path}.for"), errors);
        if self.owns.len() > MAX_OWNED {
            return errors.too_many(format!("{path}.owns"), self.owns.len(), MAX_OWNED);
        }
        for (index, owned) in self.owns.iter().enumerate() {
            owned.validate(&format!("{path}.owns[{index}]"), errors);
            if self.owns[..index].iter().any(|other| other.group == owned.group && other.resource == owned.resource) {
                errors.duplicate(format!("{path}.owns[{index}]"), owned.to_string());
            }
        }
        if self.watched().len() > MAX_WATCHES {
            return errors.too_many(format!("{path}.watches"), self.watched().len(), MAX_WATCHES);
        }
        for (index, watched) in self.watched().iter().enumerate() {
            watched.validate(&format!("{path}.watches[{index}]"), errors);
        }
        if self.watches.is_some() && (self.finalizes || !self.owns.is_empty()) {
            errors.forbidden(format!("{path}.watches"), "may not be set together with `owns` or `finalizes`");
        }
        for (key, value) in [("resyncSeconds", self.resync_seconds), ("maxConcurrent", self.max_concurrent)] {
            if value == Some(0) {
                errors.invalid(format!("{path}.{key}"), 0, "must be at least 1");
            }
        }
    }
}

/// What it does, in words that follow the plugin's name.
impl std::fmt::Display for ControllerDefinition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.watches.as_ref().is_some_and(Vec::is_empty) {
            return f.write_str("runs when the controllers start");
        }
        write!(f, "reconciles {}", self.subject)?;
        let others: Vec<_> =
            self.watched().iter().filter(|own| **own != self.subject).map(ToString::to_string).collect();
        if !others.is_empty() {
            write!(f, ", and watches {}", others.join(", "))?;
        }
        if !self.owns.is_empty() {
            write!(f, ", and owns {}", self.owns.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))?;
        }
        f.write_str(if self.finalizes { " (with a finalizer)" } else { "" })
    }
}
