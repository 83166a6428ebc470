//! The server's part in moving objects between CRDs and a plugin.

use std::sync::Arc;
use std::time::{Duration, Instant};

use api::manifest::HOST_GROUP;
use api::object::{api_version, condition};
use api::plugin::Plugin;
use api::plugin::adoption::{COPY_RECORDS, Copy, FORMER_UID_ANNOTATION, Objects, SUCCESSOR_ANNOTATION, Transfer};
use api::status::split_qualified;
use api::{FieldErrors, Json, Result, Status, names};
use model::{Catalog, RequestContext, Storage, to_status};
use serde_json::{Value, json};
use store::Write;
use store::cache::{Object, object_key};

use crate::plugins::serving::LoadedPlugin;
use crate::{crds, stored_data};

/// The cluster goes on writing while clients still watch it, and no revision that they see may come to mean something here.
const REVISION_LEAP: i64 = 1_000_000_000;
/// Far above any cluster's, and far below an overflow.
const MAX_RESOURCE_VERSION: i64 = 1 << 60;
/// client-go waits up to 60 s before it opens a failed watch again, and a cluster may take 30 s to see that we are back.
const RECONNECT_TIME: Duration = Duration::from_secs(90);

/// When this server started, and the uids of the plugins that it found installed. Their clients may have lost their watches.
pub struct Restart {
    at: Instant,
    plugins: Vec<String>,
}

impl Restart {
    pub fn now(storage: &Storage) -> Self {
        let installed = storage.cache.resource(HOST_GROUP, api::plugin::PLURAL).snapshot();
        Self { at: Instant::now(), plugins: installed.range("", "").map(|own| own.value().uid().into()).collect() }
    }

    /// A controller that missed the new uids would put old ones back in owner references, and its objects would be collected.
    fn require_watchers_back(&self, storage: &Storage, plugin: &str) -> Result<()> {
        let installed = storage.cache.resource(HOST_GROUP, api::plugin::PLURAL).get(plugin);
        let was_served = installed.is_some_and(|own| self.plugins.iter().any(|uid| uid == own.value().uid()));
        match RECONNECT_TIME.checked_sub(self.at.elapsed()).filter(|_| was_served) {
            Some(left) => Err(Status::new(
                429,
                format!("the server has just restarted, and its clients get {} s more to reconnect", left.as_secs()),
            )),
            None => Ok(()),
        }
    }
}

fn key_of(object: &Value) -> String {
    object_key(object.namespace(), object.name())
}

fn encode(object: &Value) -> Vec<u8> {
    let mut object = object.clone();
    object.set_meta("resourceVersion", Value::Null);
    api::encoding::json::encode(&object).to_vec()
}

/// What the candidate would break among a cluster's objects.
pub(super) async fn problems(catalog: Arc<Catalog>, candidate: &LoadedPlugin, objects: &Objects) -> Vec<String> {
    let resource = candidate.resources.iter().find(|own| own.definition.full_name() == objects.resource);
    let Some(resource) = resource else { return Vec::new() };
    let as_stored = |item: &Value| Arc::new(Object::new(&key_of(item), 1, &encode(item)));
    let stored: Vec<_> = objects.items.iter().map(as_stored).collect();
    stored_data::problems_among(&RequestContext::internal(catalog), resource, &stored).await
}

/// Standalone, a CRD and a plugin share their objects. So an adopted CRD goes without its finalizer, which would delete them.
pub(super) async fn delete_adopted_crds(storage: &Storage, plugin: &Plugin) -> Result<()> {
    let all = storage.cache.resource(crds::GROUP, crds::PLURAL);
    for stored in plugin.status.resources.iter().filter_map(|own| all.get(&own.full_name())) {
        let crd = stored.value();
        if condition(&crd, "Established")["status"] == "True"
            && crd.meta("annotations")[SUCCESSOR_ANNOTATION] != *plugin.metadata.uid
        {
            let deleted = storage.commit(Write::delete(all.store_key(&stored.key), stored.revision)).await?;
            deleted.ok_or_else(|| Status::new(409, "the CRD has changed"))?;
        }
    }
    Ok(())
}

/// Answers a `PluginTransfer`.
pub async fn transfer(
    storage: &Storage,
    catalog: &Catalog,
    restart: &Restart,
    plugin: &str,
    Transfer { objects, copy, uids }: Transfer,
) -> Result<()> {
    let (plural, group) = split_qualified(&objects.resource);
    let served = catalog.resource(group, plural);
    let writes = match (copy, uids) {
        (Some(copy), false) => {
            validate(plugin, &objects, &copy)?;
            if served.is_some() || catalog.absence(group, plural).is_some() {
                return Err(Status::new(409, format!("{} is already served here", objects.resource)));
            }
            return store_copy(storage, plugin, &objects, &copy).await;
        }
        (None, true) if objects.items.is_empty() || served.is_some_and(|served| served.strategy.hold().is_some()) => {
            restart.require_watchers_back(storage, plugin)?;
            new_uids(storage, &objects)
        }
        (None, true) => return Err(Status::new(409, format!("the writes to {} are not held", objects.resource))),
        _ => return Err(Status::bad_request("the spec needs one of copy and uids")),
    };
    commit(storage, writes).await
}

async fn commit(storage: &Storage, writes: Vec<Write>) -> Result<()> {
    storage.commit_all(writes).await?.then_some(()).ok_or_else(|| Status::try_later("an object has changed meanwhile"))
}

fn validate(plugin: &str, Objects { resource, items }: &Objects, copy: &Copy) -> Result<()> {
    let (plural, group) = split_qualified(resource);
    let mut errors = FieldErrors::default();
    errors.check_required("metadata.name", plugin, names::dns_label);
    errors.check_required("spec.objects.resource", resource, names::dns_subdomain);
    errors.check_required("spec.copy.version", &copy.version, names::dns_label);
    errors.one_of("spec.copy.scope", &copy.scope, &["Namespaced", "Cluster"]);
    if !group.contains('.') || [HOST_GROUP, model::INTERNAL_GROUP].contains(&group) {
        errors.invalid("spec.objects.resource", resource.as_str(), "must be a CRD's name");
    }
    if !(0..MAX_RESOURCE_VERSION).contains(&copy.resource_version) {
        errors.invalid("spec.copy.resourceVersion", copy.resource_version, "is out of range");
    }
    let mut previous = copy.after.clone();
    for (index, item) in items.iter().enumerate() {
        let path = format!("spec.objects.items[{index}]");
        errors.check_required(format!("{path}.metadata.name"), item.name(), names::dns_subdomain);
        if copy.scope == "Namespaced" || !item.namespace().is_empty() {
            errors.check_required(format!("{path}.metadata.namespace"), item.namespace(), names::dns_label);
        }
        let is_in_order = std::mem::replace(&mut previous, key_of(item)) < previous;
        if !is_in_order || item.uid().is_empty() || item["apiVersion"] != api_version(group, &copy.version) {
            errors.invalid(path, item.name(), "must have a uid and the copy's version, and follow the one before");
        }
    }
    errors.finish(api::status::Subject { group, kind: plural, name: plugin })
}

/// Makes a range of keys equal to the cluster's. Sent again, it writes nothing.
async fn store_copy(storage: &Storage, plugin: &str, Objects { resource, items }: &Objects, copy: &Copy) -> Result<()> {
    let (plural, group) = split_qualified(resource);
    let collection = storage.cache.resource(group, plural);
    let note = |is_complete: bool| {
        let wanted = json!({ "hold": copy.hold, "isComplete": is_complete });
        storage.edit_record(COPY_RECORDS, resource, move |record| *record = wanted.clone())
    };
    if storage.record(COPY_RECORDS, resource).is_null() && !collection.is_empty() {
        return Err(Status::bad_request(api::plugin::adoption::two_copies(resource)));
    }
    if storage.cache.revision() < copy.resource_version + REVISION_LEAP / 2 {
        let wanted = copy.resource_version.max(storage.cache.revision()) + REVISION_LEAP;
        storage.store.skip_to(wanted).await.map_err(to_status)?;
        storage.store.reload().await.map_err(to_status)?;
        storage.reach(wanted).await?;
    }
    // A command that is run again must not hold up a copy that is whole, and may be about to be served.
    if storage.record(COPY_RECORDS, resource)["hold"] != copy.hold {
        note(false).await?;
    }
    stored_data::record_copy(storage, resource, plugin, &copy.scope, &copy.version).await?;

    let snapshot = collection.snapshot();
    let keys: Vec<String> = items.iter().map(key_of).collect();
    let in_range = snapshot
        .range("", &copy.after)
        .take_while(|stored| copy.is_last || keys.last().is_some_and(|last| *stored.key <= **last));
    let gone = in_range.filter(|stored| keys.binary_search_by(|key| key.as_str().cmp(&stored.key)).is_err());
    let mut writes: Vec<Write> =
        gone.map(|stored| Write::delete(collection.store_key(&stored.key), stored.revision)).collect();
    for (key, item) in keys.iter().zip(items) {
        let (stored, bytes) = (snapshot.get(key), encode(item));
        if stored.is_none_or(|stored| stored.stored() != bytes) {
            writes.push(Write::put(collection.store_key(key), bytes, stored.map_or(0, |stored| stored.revision)));
        }
    }
    commit(storage, writes).await?;
    if copy.is_last { note(true).await.map(drop) } else { Ok(()) }
}

/// Watchers learn the uids that the cluster has chosen, so that no controller puts an old one back in an owner reference.
fn new_uids(storage: &Storage, Objects { resource, items }: &Objects) -> Vec<Write> {
    let (plural, group) = split_qualified(resource);
    let collection = storage.cache.resource(group, plural);
    let rewrite = |item: &Value| {
        let stored = collection.get(&key_of(item))?;
        let mut object = stored.parse().ok().filter(|object| object.uid() != item.uid() && !item.uid().is_empty())?;
        let former = object.uid().to_owned();
        object.at("metadata").at("annotations").set(FORMER_UID_ANNOTATION, former);
        object.set_meta("uid", item.uid());
        Some(Write::put(collection.store_key(&stored.key), encode(&object), stored.revision))
    };
    items.iter().filter_map(rewrite).collect()
}
