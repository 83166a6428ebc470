//! Plugins and CRDs claim resource names. No two may hold the same one.

use std::collections::BTreeSet;
use std::sync::Arc;

use api::definition::is_reserved_group;
use api::manifest::HOST_GROUP;
use model::{Catalog, INTERNAL_GROUP, Origin, Resource};

pub const ADOPT_ADVICE: &str = "take it over, with its objects, by `plugin install --adopt`";

/// The lock that is held from the check of a claim until the claim is stored.
#[derive(Clone, Default)]
pub struct NameLock(Arc<tokio::sync::Mutex<()>>);

impl NameLock {
    pub(crate) async fn lock(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.0.lock().await
    }
}

/// Why `resource` cannot take its names, if something else has one of them. It may succeed the resource of the same
/// full name, if that is from an origin that `gives_way`.
pub fn name_conflict(catalog: &Catalog, resource: &Resource, gives_way: impl Fn(&Origin) -> bool) -> Option<String> {
    let definition = &resource.definition;
    let name = resource.definition.full_name();
    // Whether a plugin may use one of Kubernetes' groups is for its operator to say.
    let may_join = matches!(resource.origin, Origin::Plugin(_)) && is_reserved_group(&definition.group);
    if [HOST_GROUP, INTERNAL_GROUP].contains(&definition.group.as_str())
        || (!may_join && catalog.in_group(&definition.group).any(|other| other.origin == Origin::Builtin))
    {
        return Some(format!("the group of {name} belongs to the server itself"));
    }
    let absent = catalog.absence(&definition.group, &definition.names.plural).filter(|absence| {
        absence
            .plugin()
            .map(|plugin| Origin::Plugin(plugin.into()))
            .is_some_and(|theirs| resource.origin != theirs && !gives_way(&theirs))
    });
    let words = |names: &api::definition::Names| {
        [&names.plural, &names.singular, &names.kind, &names.list_kind]
            .into_iter()
            .chain(&names.short_names)
            .cloned()
            .collect::<BTreeSet<_>>()
    };
    let is_itself = |other: &Resource| match (&other.origin, &resource.origin) {
        (Origin::Crd { .. }, Origin::Crd { .. }) => other.definition.full_name() == name,
        (theirs, ours) => theirs == ours || (gives_way(theirs) && other.definition.full_name() == name),
    };
    let taken = catalog.in_group(&definition.group).filter(|other| !is_itself(other)).find_map(|other| {
        let word = words(&other.definition.names).intersection(&words(&definition.names)).next().cloned()?;
        let advice = match other.origin {
            Origin::Crd { is_deleting: false } if other.definition.full_name() == name => ADOPT_ADVICE,
            _ => "choose another group, or remove that first",
        };
        Some(format!(
            "{word:?} is already in use by {}, which {} serves: {advice}",
            other.definition.full_name(),
            other.origin
        ))
    });
    taken.or(absent.map(|absence| format!("{name} belongs to {}: remove that first", absence.source)))
}
