//! A plugin's reads of other objects: from the cache, and within its grants.

use std::sync::{Arc, Weak};

use super::hooks::Hooks;
use api::Status;
use api::manifest::Grant;
use api::request::{Action, User};
use api::selector::{FieldSelector, LabelSelector};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use model::{Catalog, Discovered, ParentResources, Selector, Served, View};
use runtime::{ObjectReader, Page, Query, ReadError, ResourceName, ServedResource};
use store::cache::{Collection, object_key};

const PAGE_ITEMS: usize = 500;
const PAGE_BYTES: usize = api::limits::MIB;
/// One hook's SubjectAccessReviews in progress.
const CONCURRENT_CHECKS: usize = 16;

/// Hears of each read of a controller or a backend, just before it is made.
pub trait ReadLog: Send + Sync {
    fn get(&self, served: &Served, namespace: &str, name: &str);
    fn list(&self, served: &Served, selector: &Selector);
    /// A resource is not served, or cannot be reached.
    fn unavailable(&self);
    /// It asks what its user may do, which follows from these objects, or from some that are not known here.
    fn access(&self, _inputs: Option<Vec<Arc<Collection>>>) {}
}

pub struct Reader {
    pub catalog: Arc<Catalog>,
    pub hooks: Weak<Hooks>,
    pub parent: Arc<dyn ParentResources>,
    pub log: Option<Arc<dyn ReadLog>>,
}

fn failed(status: Status) -> ReadError {
    if status.code == 400 { ReadError::Invalid(status.message) } else { ReadError::Unavailable(status.message) }
}

fn text(view: &View) -> String {
    String::from_utf8_lossy(&view.0).into_owned()
}

/// The selector of a list. `namespace` is ignored for a cluster-scoped resource.
pub fn selector(served: &Served, namespace: &str, labels: &str, fields: FieldSelector) -> api::Result<Selector> {
    let namespace = if served.is_namespaced() { namespace } else { "" };
    let mut selector = Selector::new(served, namespace, LabelSelector::parse(labels)?, fields)?;
    selector.includes_unknown = true;
    Ok(selector)
}

impl Reader {
    fn may_read(&self, group: &str, plural: &str) -> bool {
        self.hooks.upgrade().is_some_and(|hooks| hooks.grants.allow_read_somewhere(group, plural))
    }

    /// Finds a resource that the plugin may read in `namespace`, or if that is empty, everywhere.
    pub async fn resolve(&self, source: &ResourceName, namespace: &str) -> Result<Served, ReadError> {
        let ResourceName { group, plural, .. } = source;
        let hooks = self.hooks.upgrade();
        let may_read = |within| hooks.as_ref().is_some_and(|hooks| hooks.grants.allow_read(group, plural, within));
        let refusal = |within: &str| {
            let place = match within {
                _ if hooks
                    .as_ref()
                    .is_some_and(|hooks| !hooks.manifest.grants.iter().any(|own| own.covers(group, plural))) =>
                {
                    " (the plugin must ask with `reads`, or in Go with an RBAC marker)".into()
                }
                _ if !self.may_read(group, plural) => String::new(),
                "" => " in all namespaces at once".into(),
                _ => format!(" in the namespace {within}"),
            };
            ReadError::Forbidden(format!("no grant covers {}{place}", api::status::qualified(plural, group)))
        };
        let is_limited = !may_read("");
        if is_limited && !may_read(namespace) {
            return Err(refusal(namespace));
        }
        let served = self.find(source, if is_limited { namespace } else { "" }).await;
        let served = served.inspect_err(|_| self.log.iter().for_each(|log| log.unavailable()))?;
        if is_limited && !served.is_namespaced() { Err(refusal("")) } else { Ok(served) }
    }

    async fn find(&self, source: &ResourceName, namespace: &str) -> Result<Served, ReadError> {
        let ResourceName { group, version, plural } = source;
        let name = || api::status::qualified(plural, group);
        let own = self.hooks.upgrade().and_then(|hooks| {
            hooks
                .own
                .get()?
                .iter()
                .filter_map(Weak::upgrade)
                .find(|own| own.definition.group == *group && own.definition.names.plural == *plural)
        });
        let resource = own.or_else(|| self.catalog.resource(group, plural).cloned()).filter(|found| found.is_stored());
        let served = match resource {
            _ if self.catalog.computed(group, plural).is_some() => {
                return Err(ReadError::NotServed(format!(
                    "{} is computed: only a controller's client can read it",
                    name()
                )));
            }
            None if self.catalog.is_foreign(group) => {
                self.parent.mirror_in(namespace, group, version, plural).await.map_err(failed)?
            }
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
        let served = self.resolve(&source, &namespace).await?;
        if served.is_namespaced() && namespace.is_empty() {
            return Err(ReadError::Invalid(format!("{} is namespaced, so a get needs a namespace", source.plural)));
        }
        self.log.iter().for_each(|log| log.get(&served, &namespace, &name));
        let Some(stored) =
            served.resource.collection.get(&object_key(if served.is_namespaced() { &namespace } else { "" }, &name))
        else {
            return Ok(None);
        };
        let view = served.view(&stored).await.map_err(|failure| failed(failure.into()))?;
        served.require_whole(&stored, &view).map(|()| Some(text(&view))).map_err(failed)
    }

    async fn list(&self, source: ResourceName, query: Query, own_key: Option<String>) -> Result<Page, ReadError> {
        let served = self.resolve(&source, &query.namespace).await?;
        let mut fields = FieldSelector::parse(&query.field_selector).map_err(failed)?;
        let indexed = self.hooks.upgrade().map(|hooks| (hooks.take_indexed(&served, &mut fields), hooks));
        let selector = selector(&served, &query.namespace, &query.label_selector, fields).map_err(failed)?;
        self.log.iter().filter(|_| query.after.is_empty()).for_each(|log| log.list(&served, &selector));
        let limit = Some(query.limit as usize).filter(|limit| (1..PAGE_ITEMS).contains(limit)).unwrap_or(PAGE_ITEMS);
        let objects = match indexed.filter(|(terms, _)| !terms.is_empty()) {
            Some((terms, hooks)) => {
                let found = hooks
                    .look_up(&served, &selector.scope.namespace, &terms, self.log.is_some())
                    .await
                    .map_err(failed)?;
                let later = found.iter().filter(|object| *object.key > *query.after);
                served.keep_matching(&selector, Box::new(later), limit + 1).await
            }
            None => served.select_latest(&selector, &query.after, limit + 1).await.map(|(_, objects)| objects),
        };
        let objects = objects.map_err(failed)?;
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

    async fn check_access(&self, user: &User, actions: Vec<Action>) -> Result<Vec<bool>, String> {
        let authorizer = &self.hooks.upgrade().ok_or("the plugin has been replaced")?.authorizer.clone();
        self.log.iter().for_each(|log| log.access(authorizer.inputs()));
        let check = |action| async move {
            tokio::task::consume_budget().await;
            authorizer.allows(user, &action).await
        };
        let answers = match &actions[..] {
            [action] => authorizer.allows(user, action).await.map(|answer| vec![answer]),
            _ => futures::stream::iter(actions).map(check).buffered(CONCURRENT_CHECKS).try_collect().await,
        };
        answers.inspect_err(|_| self.log.iter().for_each(|log| log.unavailable())).map_err(|status| status.message)
    }

    async fn readable(&self) -> Result<Vec<ServedResource>, ReadError> {
        // A shorter list would be a false answer, on which a policy could let a write through.
        if let Some(revoked) =
            self.hooks.upgrade().and_then(|hooks| hooks.grants.partition().1.into_iter().rfind(Grant::reads))
        {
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
        for foreign in in_parent.iter().filter(|resource| self.catalog.is_foreign(&resource.group)) {
            let Discovered { group, version, plural, kind, namespaced, .. } = foreign.clone();
            if seen.insert((&foreign.group, &foreign.plural)) {
                found.push(ServedResource { name: ResourceName { group, version, plural }, kind, namespaced });
            }
        }
        found.retain(|served| self.may_read(&served.name.group, &served.name.plural));
        Ok(found)
    }
}
