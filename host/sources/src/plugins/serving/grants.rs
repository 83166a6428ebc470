//! What a plugin may read. Every read is checked here, whether it is made for a request, a dry run, an upgrade check
//! or an audit.

use std::sync::Arc;

use api::manifest::{Grant, Manifest};
use arc_swap::ArcSwap;

/// The grants that the operator has accepted.
pub struct Grants(ArcSwap<Vec<Grant>>);

impl Grants {
    pub fn new(accepted: &[Grant]) -> Self {
        Self(ArcSwap::from_pointee(accepted.into()))
    }

    /// It holds from the plugin's next read.
    pub fn replace(&self, accepted: &[Grant]) {
        if **self.0.load() != accepted {
            self.0.store(Arc::new(accepted.into()));
        }
    }

    fn cover(&self, group: &str, plural: &str) -> bool {
        self.0.load().iter().any(|grant| grant.covers(group, plural))
    }

    /// A plugin reads its own resources, and those that it has both asked for and been granted.
    pub fn allow_read(&self, manifest: &Manifest, group: &str, plural: &str) -> bool {
        manifest.serves(group, plural)
            || (manifest.grants.iter().any(|asked| asked.covers(group, plural)) && self.cover(group, plural))
    }

    /// What the manifest asks for: that which has been granted, and that which has not.
    pub fn partition(&self, manifest: &Manifest) -> (Vec<Grant>, Vec<Grant>) {
        manifest.grants.iter().cloned().partition(|asked| self.cover(&asked.group, &asked.resource))
    }
}
