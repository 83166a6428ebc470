//! What a plugin may do. Every read and every write is checked here, whether it is made for a request, a reconcile, a
//! dry run, an upgrade check or an audit.

use std::collections::BTreeSet;
use std::sync::Arc;

use api::manifest::{Grant, HOST_GROUP, Manifest};
use api::request::Action;
use arc_swap::ArcSwap;

pub struct Grants {
    asked: Vec<Grant>,
    /// The groups and plurals that the plugin serves, which need no grant.
    own: Vec<(String, String)>,
    granted: ArcSwap<Granted>,
}

#[derive(Default)]
struct Granted {
    /// By the operator.
    accepted: Vec<Grant>,
    /// Both asked for and accepted.
    effective: Vec<Grant>,
}

impl Grants {
    pub fn new(manifest: &Manifest, accepted: &[Grant]) -> Self {
        let own = manifest.resources.iter().map(|own| (own.group.clone(), own.names.plural.clone())).collect();
        let grants = Self { asked: manifest.grants.clone(), own, granted: ArcSwap::default() };
        grants.replace(accepted);
        grants
    }

    /// It holds from the plugin's next call.
    pub fn replace(&self, accepted: &[Grant]) {
        if self.granted.load().accepted != accepted {
            let effective =
                self.asked.iter().flat_map(|asked| accepted.iter().filter_map(|given| asked.intersection(given)));
            self.granted.store(Arc::new(Granted { effective: effective.collect(), accepted: accepted.into() }));
        }
    }

    fn is_own(&self, group: &str, plural: &str) -> bool {
        self.own.iter().any(|own| own.0 == group && own.1 == plural)
    }

    pub fn allow(&self, action: &Action) -> bool {
        (action.is_read() || action.group != HOST_GROUP)
            && (self.is_own(&action.group, &action.resource)
                || self.granted.load().effective.iter().any(|grant| grant.allows(action)))
    }

    fn any_read(&self, group: &str, plural: &str, is_enough: impl Fn(&Grant) -> bool) -> bool {
        let fits = |grant: &Grant| grant.covers(group, plural) && grant.reads() && is_enough(grant);
        self.is_own(group, plural) || self.granted.load().effective.iter().any(fits)
    }

    /// An empty namespace stands for all of them at once.
    pub fn allow_read(&self, group: &str, plural: &str, namespace: &str) -> bool {
        self.any_read(group, plural, |grant| grant.reaches(namespace))
    }

    pub fn allow_read_somewhere(&self, group: &str, plural: &str) -> bool {
        self.any_read(group, plural, |_| true)
    }

    /// Where a resource may be read: in some namespaces, or in the empty one, which stands for all.
    pub fn readable_namespaces(&self, group: &str, plural: &str) -> BTreeSet<String> {
        if self.allow_read(group, plural, "") {
            return [String::new()].into();
        }
        let granted = self.granted.load();
        let fitting = granted.effective.iter().filter(|grant| grant.covers(group, plural) && grant.reads());
        fitting.flat_map(|grant| grant.namespaces.iter().cloned()).collect()
    }

    /// What the manifest asks for: that which has been granted, and that which has not.
    pub fn partition(&self) -> (Vec<Grant>, Vec<Grant>) {
        let granted = self.granted.load();
        self.asked.iter().cloned().partition(|asked| asked.is_met_by(&granted.accepted))
    }
}
