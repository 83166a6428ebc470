//! Discovery and OpenAPI documents, each built when it is first asked for.

use std::collections::HashMap;
use std::sync::Arc;

use api::discovery::{Group, Listing, resource_list};
use api::object::api_version;
use api::{Json, openapi};
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Catalog;

pub struct Document {
    pub body: Bytes,
    pub hash: String,
}

#[derive(Default)]
pub(super) struct Documents(Mutex<HashMap<String, Arc<Document>>>);

impl Catalog {
    fn document(&self, key: &str, build: impl FnOnce() -> Option<Vec<u8>>) -> Option<Arc<Document>> {
        if let Some(known) = self.documents.0.lock().get(key) {
            return Some(known.clone());
        }
        let body = build()?;
        let document = Arc::new(Document { hash: api::sha256(&body).to_uppercase(), body: body.into() });
        self.documents.0.lock().insert(key.into(), document.clone());
        Some(document)
    }

    fn json(&self, key: &str, build: impl FnOnce() -> Option<Value>) -> Option<Arc<Document>> {
        self.document(key, || build().map(|value| api::encoding::json::encode(&value)))
    }

    pub fn groups(&self) -> Vec<Group<'_>> {
        let listings = self.resources().flat_map(|resource| resource.listings());
        Group::all(
            listings.filter(|listing| self.runtime_config.allows(&listing.definition.group, &listing.version.name)),
        )
    }

    fn listings(&self, group: &str, version: &str) -> Option<Vec<Listing<'_>>> {
        let listings: Vec<_> = self
            .in_group(group)
            .flat_map(|resource| resource.listings())
            .filter(|listing| listing.version.name == version)
            .collect();
        (!listings.is_empty() && self.runtime_config.allows(group, version)).then_some(listings)
    }

    /// `/api` if `core`, and otherwise `/apis`. `aggregated` is the version of aggregated discovery, if that is wanted.
    pub fn root_document(&self, core: bool, aggregated: Option<&str>) -> Option<Arc<Document>> {
        self.json(&format!("root/{core}/{aggregated:?}"), || {
            let groups = self.groups();
            let groups = groups.iter().filter(|group| group.name.is_empty() == core);
            Some(match aggregated {
                Some(version) => json!({
                    "kind": "APIGroupDiscoveryList", "apiVersion": format!("apidiscovery.k8s.io/{version}"), "metadata": {},
                    "items": groups.map(Group::aggregated).collect::<Value>(),
                }),
                None if core => json!({ "kind": "APIVersions", "versions": groups.map(|_| "v1").collect::<Value>(), "serverAddressByClientCIDRs": [] }),
                None => json!({ "kind": "APIGroupList", "apiVersion": "v1", "groups": groups.map(Group::classic).collect::<Value>() }),
            })
        })
    }

    pub fn group_document(&self, name: &str) -> Option<Arc<Document>> {
        self.json(&format!("group/{name}"), || {
            let mut group = self.groups().iter().find(|group| group.name == name)?.classic();
            group.set("kind", "APIGroup");
            group.set("apiVersion", "v1");
            Some(group)
        })
    }

    pub fn version_document(&self, group: &str, version: &str) -> Option<Arc<Document>> {
        self.json(&format!("version/{group}/{version}"), || {
            Some(resource_list(&api_version(group, version), &self.listings(group, version)?))
        })
    }

    /// Names a group version's OpenAPI document by what it is built from, so that the index builds none of them.
    pub fn openapi_hash(&self, group: &str, version: &str) -> String {
        let sources = self.in_group(group).map(|resource| resource.fingerprint()).collect::<Vec<_>>().join(" ");
        api::sha256(format!("{} {version} {sources}", env!("CARGO_PKG_VERSION")).as_bytes()).to_uppercase()
    }

    /// Each group version's path without its leading slash, and its group and version.
    pub fn version_paths(&self) -> Vec<(String, &str, &str)> {
        let path = |group: &str, version| {
            if group.is_empty() { format!("api/{version}") } else { format!("apis/{group}/{version}") }
        };
        self.groups()
            .iter()
            .flat_map(|group| {
                group.versions.iter().map(|(version, _)| (path(group.name, *version), group.name, *version))
            })
            .collect()
    }

    pub fn openapi_index(&self) -> Option<Arc<Document>> {
        self.json("openapi", || {
            let mut paths = json!({});
            for (path, group, version) in self.version_paths() {
                paths.set(&path, json!({ "serverRelativeURL": format!("/openapi/v3/{path}?hash={}", self.openapi_hash(group, version)) }));
            }
            Some(json!({ "paths": paths }))
        })
    }

    pub fn openapi_v3(&self, group: &str, version: &str) -> Option<Arc<Document>> {
        self.json(&format!("openapi/{group}/{version}"), || Some(openapi::v3(&self.listings(group, version)?)))
    }

    pub fn openapi_v2(&self, protobuf: bool) -> Option<Arc<Document>> {
        self.document(&format!("swagger/{protobuf}"), || {
            let mut document = openapi::v2::from_v3(
                self.groups().iter().flat_map(|group| &group.versions).map(|(_, listings)| openapi::v3(listings)),
            );
            // A server without the core group is only a part of its cluster.
            if !self.resources.contains_key("") {
                openapi::v2::inline_scale(&mut document);
            }
            Some(if protobuf { openapi::v2::to_protobuf(&document) } else { api::encoding::json::encode(&document) })
        })
    }
}
