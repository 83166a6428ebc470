//! Who owns what.

use std::collections::HashMap;
use std::sync::Arc;

use api::Json;
use imbl::OrdSet;
use serde_json::Value;
use store::cache::Object;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Item {
    pub collection: Arc<str>,
    pub key: Arc<str>,
}

#[derive(Default)]
pub struct Graph {
    /// By owner's uid.
    dependents: HashMap<String, OrdSet<Item>>,
    /// Objects that are being deleted, by uid. One is only here once all its earlier dependents are known.
    deleting: HashMap<String, Item>,
    /// Owners that were seen to go, by uid, for as long as they have dependents. Their type may go before those do.
    departed: HashMap<String, Item>,
}

pub fn owners(object: &Value) -> &[Value] {
    object.meta("ownerReferences").items()
}

/// Whether an object has a place in the graph while it exists.
pub fn is_tracked(object: &Object) -> bool {
    object.has_owners || object.is_deleting
}

impl Graph {
    /// Taking this copies nothing.
    pub fn dependents(&self, uid: &str) -> OrdSet<Item> {
        self.dependents.get(uid).cloned().unwrap_or_default()
    }

    pub fn departed(&self, uid: &str) -> Option<Item> {
        self.departed.get(uid).cloned()
    }

    pub fn is_deleting(&self, uid: &str) -> bool {
        self.deleting.contains_key(uid)
    }

    /// Takes in a change, where null stands for no object. `due` gets each item that must be looked at, after the uid
    /// of the owner on whose account.
    pub fn note(&mut self, item: Item, old: &Value, new: &Value, due: impl Fn(&str, Item)) {
        for uid in owners(old).iter().map(|owner| owner["uid"].text()) {
            if self
                .dependents
                .get_mut(uid)
                .is_some_and(|dependents| dependents.remove(&item).is_some() && dependents.is_empty())
            {
                self.dependents.remove(uid);
            }
            if let Some(owner) = self.deleting.get(uid) {
                due(uid, owner.clone());
            }
        }
        for owner in owners(new) {
            self.dependents.entry(owner["uid"].text().into()).or_default().insert(item.clone());
        }
        for uid in owners(old).iter().map(|owner| owner["uid"].text()).filter(|uid| !self.dependents.contains_key(*uid))
        {
            self.departed.remove(uid);
        }
        if new.is_null() && self.dependents.contains_key(old.uid()) {
            self.departed.insert(old.uid().into(), item.clone());
        }
        let was_deleting = self.deleting.remove(old.uid()).is_some();
        if new.is_deleting() {
            self.deleting.insert(new.uid().into(), item.clone());
        }
        let has_new_finalizers = !was_deleting || old.meta("finalizers") != new.meta("finalizers");
        if new.is_null() || (new.is_deleting() && has_new_finalizers) {
            let uid = if new.is_null() { old.uid() } else { new.uid() };
            self.dependents(uid).into_iter().for_each(|dependent| due(uid, dependent));
        }
        if !new.is_null() || was_deleting || !owners(old).is_empty() {
            due(owners(new).first().map_or(new.uid(), |owner| owner["uid"].text()), item);
        }
    }
}
