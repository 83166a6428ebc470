//! The documents from which clients learn what is served.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::definition::{Definition, VersionDefinition, is_reserved_group, version_order};
use crate::object::api_version;
use crate::{Json, Subresource, Verb};

/// One resource in one version, as discovery and OpenAPI describe it.
#[derive(Clone, Copy)]
pub struct Listing<'a> {
    pub definition: &'a Definition,
    pub version: &'a VersionDefinition,
    pub verbs: &'a [Verb],
    /// The `apiVersion` that objects are stored in.
    pub stored_as: &'a str,
    pub is_builtin: bool,
}

pub struct SubresourceListing<'a> {
    pub name: Subresource,
    pub verbs: Vec<Verb>,
    /// The group, version and kind of its body, where that is not the resource's own.
    pub body: Option<[&'a str; 3]>,
    pub description: &'a str,
}

impl<'a> Listing<'a> {
    pub fn subresources(&self) -> Vec<SubresourceListing<'a>> {
        let declared = &self.version.subresources;
        let describe = |name: Subresource| SubresourceListing {
            verbs: declared.verbs(&name).unwrap_or_default(),
            body: declared.body_kind(&name),
            description: declared.find_custom(&name).map_or("", |custom| &custom.description),
            name,
        };
        declared.all().map(describe).collect()
    }

    /// Whether it is one of the server's kinds, or one of Kubernetes' that a plugin serves.
    pub fn is_standard(&self) -> bool {
        self.is_builtin || (self.definition.strategy.typed && is_reserved_group(&self.definition.group))
    }

    pub fn own_kind(&self) -> [&'a str; 3] {
        [&self.definition.group, &self.version.name, &self.definition.names.kind]
    }

    fn with_aliases(&self, mut entry: Value) -> Value {
        let names = &self.definition.names;
        for (key, list) in [("shortNames", &names.short_names), ("categories", &names.categories)] {
            entry.set_list(key, list.iter().map(|name| name.as_str().into()).collect());
        }
        entry
    }

    fn classic(&self) -> impl Iterator<Item = Value> {
        let names = &self.definition.names;
        let namespaced = self.definition.is_namespaced();
        let mut main = json!({ "name": names.plural, "singularName": names.singular, "namespaced": namespaced, "kind": names.kind, "verbs": self.verbs });
        if self.verbs.contains(&Verb::List) && self.definition.computed.is_none() {
            let (group, version) = crate::object::split_api_version(self.stored_as);
            let digest =
                ring::digest::digest(&ring::digest::SHA256, format!("{group}/{version}/{}", names.kind).as_bytes());
            main.set(
                "storageVersionHash",
                base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &digest.as_ref()[..8]),
            );
        }
        let subresources = self.subresources().into_iter().map(move |subresource| {
            let mut entry = json!({
                "name": format!("{}/{}", names.plural, subresource.name), "singularName": "",
                "namespaced": namespaced, "kind": names.kind, "verbs": subresource.verbs,
            });
            ["group", "version", "kind"]
                .into_iter()
                .zip(subresource.body.into_iter().flatten())
                .for_each(|(key, value)| entry.set(key, value));
            entry
        });
        std::iter::once(self.with_aliases(main)).chain(subresources)
    }

    fn aggregated(&self) -> Value {
        let subresources = self.subresources().into_iter().map(|subresource| {
            let kind = kind_json(subresource.body.unwrap_or(self.own_kind()));
            json!({ "subresource": subresource.name.as_str(), "responseKind": kind, "verbs": subresource.verbs })
        });
        let mut entry = json!({
            "resource": self.definition.names.plural, "singularResource": self.definition.names.singular,
            "responseKind": kind_json(self.own_kind()), "scope": self.definition.scope, "verbs": self.verbs,
        });
        entry.set_list("subresources", subresources.collect());
        self.with_aliases(entry)
    }
}

pub fn kind_json([group, version, kind]: [&str; 3]) -> Value {
    json!({ "group": group, "version": version, "kind": kind })
}

/// One group's versions, most preferred first.
pub struct Group<'a> {
    pub name: &'a str,
    pub versions: Vec<(&'a str, Vec<Listing<'a>>)>,
}

impl<'a> Group<'a> {
    /// Built-in groups come first, so that a short name such as `events` means the built-in resource.
    pub fn all(listings: impl Iterator<Item = Listing<'a>>) -> Vec<Self> {
        let mut groups: BTreeMap<&str, BTreeMap<_, Vec<Listing<'a>>>> = BTreeMap::new();
        for listing in listings {
            groups
                .entry(&listing.definition.group)
                .or_default()
                .entry(version_order(&listing.version.name))
                .or_default()
                .push(listing);
        }
        let mut groups: Vec<Self> = groups
            .into_iter()
            .map(|(name, versions)| Self {
                name,
                versions: versions.into_iter().map(|((_, name), listings)| (name, listings)).collect(),
            })
            .collect();
        groups.sort_by_key(|group| !group.versions[0].1[0].is_standard());
        groups
    }

    /// An `APIGroup`, without its own kind, as it stands in a list.
    pub fn classic(&self) -> Value {
        let versions: Vec<Value> = self
            .versions
            .iter()
            .map(|(version, _)| json!({ "groupVersion": api_version(self.name, version), "version": version }))
            .collect();
        json!({ "name": self.name, "preferredVersion": versions[0], "versions": versions })
    }

    pub fn aggregated(&self) -> Value {
        let versions = self.versions.iter().map(|(version, listings)| {
            json!({ "version": version, "freshness": "Current", "resources": listings.iter().map(Listing::aggregated).collect::<Value>() })
        });
        let mut group = json!({ "metadata": {}, "versions": versions.collect::<Value>() });
        group.set_meta("name", Some(self.name).filter(|name| !name.is_empty()));
        group
    }
}

pub fn resource_list(group_version: &str, listings: &[Listing<'_>]) -> Value {
    let resources: Value = listings.iter().flat_map(Listing::classic).collect();
    json!({ "kind": "APIResourceList", "apiVersion": "v1", "groupVersion": group_version, "resources": resources })
}
