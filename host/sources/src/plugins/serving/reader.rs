//! A plugin's reads of other objects: from the cache, and within its grants.

use std::sync::{Arc, Weak};

use super::hooks::Hooks;
use api::Status;
use api::selector::{FieldSelector, LabelSelector};
use async_trait::async_trait;
use model::{Catalog, Discovered, ParentResources, Selector, Served, View};
use runtime::{ObjectReader, Page, Query, ReadError, ResourceName, ServedResource};
use store::cache::object_key;

const PAGE_ITEMS: usize = 500;
const PAGE_BYTES: usize = api::limits::MIB;

pub struct Reader {
    pub catalog: Arc<Catalog>,
    pub hooks: Weak<Hooks>,
    pub parent: Arc<dyn ParentResources>,
}

fn failed(status: Status) -> ReadError {
    if status.code == 400 { ReadError::Invalid(status.message) } else { ReadError::Unavailable(status.message) }
}

fn text(view: &View) -> String {
    String::from_utf8_lossy(&view.0).into_owned()
}

impl Reader {
    fn may_read(&self, group: &str, plural: &str) -> bool {
        self.hooks.upgrade().is_some_and(|hooks| hooks.grants.allow_read(&hooks.manifest, group, plural))
    }

    /// Whether to look for a group in the parent cluster. The parent's discovery lists our own groups too.
    fn is_foreign(&self, group: &str) -> bool {
        let is_absent =
            self.catalog.absences.iter().flat_map(|absence| &absence.resources).any(|(own, _)| own == group);
        !is_absent && self.catalog.in_group(group).next().is_none()
    }

    async fn resolve(&self, source: &ResourceName) -> Result<Served, ReadError> {
        let ResourceName { group, version, plural } = source;
        let name = || api::status::qualified(plural, group);
        if !self.may_read(group, plural) {
            return Err(ReadError::Forbidden(format!("no grant covers {}", name())));
        }
        let own = self.hooks.upgrade().and_then(|hooks| {
            hooks
                .own
                .get()?
                .iter()
                .filter_map(Weak::upgrade)
                .find(|own| own.definition.group == *group && own.definition.names.plural == *plural)
        });
        let resource =
            own.or_else(|| self.catalog.resource(group, plural).filter(|resource| resource.is_stored()).cloned());
        let served = match resource {
            None if self.is_foreign(group) => self.parent.mirror(group, version, plural).await.map_err(failed)?,
            resource => resource.and_then(|resource| {
                if version.is_empty() { Some(resource.preferred()) } else { resource.version(version) }
            }),
        };
        served.ok_or_else(|| match self.catalog.absence(group, plural) {
            Some(absence) => failed(absence.status()),
            None => ReadError::NotServed(format!(
                "{} is not served{}{version}",
                name(),
                if version.is_empty() { "" } else { " in version " }
            )),
        })
    }
}

#[async_trait]
impl ObjectReader for Reader {
    async fn get(&self, source: ResourceName, namespace: String, name: String) -> Result<Option<String>, ReadError> {
        let served = self.resolve(&source).await?;
        if served.is_namespaced() && namespace.is_empty() {
            return Err(ReadError::Invalid(format!("{} is namespaced, so a get needs a namespace", source.plural)));
        }
        let Some(stored) =
            served.resource.collection.get(&object_key(if served.is_namespaced() { &namespace } else { "" }, &name))
        else {
            return Ok(None);
        };
        let view = served.view(&stored).await.map_err(|failure| failed(failure.into()))?;
        served.require_whole(&stored, &view).map(|()| Some(text(&view))).map_err(failed)
    }

    async fn list(&self, source: ResourceName, query: Query, own_key: Option<String>) -> Result<Page, ReadError> {
        let served = self.resolve(&source).await?;
        let labels = LabelSelector::parse(&query.label_selector).map_err(failed)?;
        let fields = FieldSelector::parse(&query.field_selector).map_err(failed)?;
        let mut selector =
            Selector::new(&served, if served.is_namespaced() { &query.namespace } else { "" }, labels, fields)
                .map_err(failed)?;
        selector.includes_unknown = true;
        let limit = Some(query.limit as usize).filter(|limit| (1..PAGE_ITEMS).contains(limit)).unwrap_or(PAGE_ITEMS);
        let (_, objects) = served.select_latest(&selector, &query.after, limit + 1).await.map_err(failed)?;
        let mut bytes = 0;
        let count = objects
            .iter()
            .take(limit)
            .take_while(|object| {
                bytes += object.json.len();
                bytes <= PAGE_BYTES
            })
            .count();
        let page = &objects[..count.max(1).min(objects.len())];
        let next =
            page.last().filter(|_| page.len() < objects.len()).map(|last| last.key.to_string()).unwrap_or_default();
        let mut items = Vec::new();
        for (stored, view) in page.iter().zip(served.views(page).await.map_err(failed)?) {
            match served.require_whole(stored, &view).and_then(|()| served.require_known(&selector, stored)) {
                Ok(()) => items.push(text(&view)),
                // Otherwise it could never be repaired.
                Err(_) if own_key.as_deref() == Some(&*stored.key) => {}
                Err(status) => return Err(failed(status)),
            }
        }
        Ok(Page { items, next })
    }

    async fn readable(&self) -> Result<Vec<ServedResource>, ReadError> {
        // A shorter list would be a false answer, on which a policy could let a write through.
        if let Some(revoked) = self.hooks.upgrade().and_then(|hooks| hooks.grants.partition(&hooks.manifest).1.pop()) {
            return Err(ReadError::Forbidden(format!("no grant covers {revoked}")));
        }
        if let Some(absence) = self
            .catalog
            .absences
            .iter()
            .find(|absence| absence.resources.iter().any(|(group, plural)| self.may_read(group, plural)))
        {
            return Err(failed(absence.status()));
        }
        let all = self
            .catalog
            .resources()
            .filter(|resource| resource.is_stored() && !resource.is_alias())
            .map(|resource| resource.preferred());
        let describe = |served: Served| ServedResource {
            name: ResourceName {
                group: served.group().into(),
                version: served.declared().name.clone(),
                plural: served.plural().into(),
            },
            kind: served.kind().into(),
            namespaced: served.is_namespaced(),
        };
        let mut found: Vec<ServedResource> = all.map(describe).collect();

        let mut seen = std::collections::HashSet::new();
        let in_parent = self.parent.discover().await.map_err(failed)?;
        for foreign in in_parent.iter().filter(|resource| self.is_foreign(&resource.group)) {
            let Discovered { group, version, plural, kind, namespaced } = foreign.clone();
            if seen.insert((&foreign.group, &foreign.plural)) {
                found.push(ServedResource { name: ResourceName { group, version, plural }, kind, namespaced });
            }
        }
        found.retain(|served| self.may_read(&served.name.group, &served.name.plural));
        Ok(found)
    }
}
