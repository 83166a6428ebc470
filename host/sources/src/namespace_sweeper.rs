//! Behind kube-apiserver, a namespace can go without its objects here being deleted: their plugin may be removed or
//! disabled, or this server unregistered. A new namespace of the same name must not inherit them. So each namespace
//! that is used here has a record of its uid, and its objects go when that uid does.

use std::collections::BTreeSet;
use std::sync::Arc;

use api::{Json, Operation, Result};
use async_trait::async_trait;
use controllers::{Reconciler, Requeue};
use model::{ActivationHook, Admission, Attributes, CatalogSource, Fence, Namespaces, Storage, fenced};
use serde_json::{Value, json};
use store::Write;
use store::cache::{Collection, Object, Scope};

/// Named as the namespace. Each has its `uid`, which is empty until it exists, and that of its `cluster`.
pub const RECORDS: &str = "namespaces";
/// What earlier releases noted instead, for removed plugins only. Named `plural.group`, each maps namespaces to uids.
const EARLIER_RECORDS: &str = "left-behind";
/// Its uid tells one cluster from another.
const FIRST_NAMESPACE: &str = "kube-system";

/// Whether a key of the store is one of these records. A restore leaves them out, since namespaces may have been made
/// again, and its objects are meant for those that are there now.
pub fn is_record(store_key: &str) -> bool {
    let mut steps = store_key.split('/');
    steps.next() == Some(model::INTERNAL_GROUP) && matches!(steps.next(), Some(RECORDS | EARLIER_RECORDS))
}

#[derive(Clone)]
pub struct NamespaceSweeper {
    pub storage: Arc<Storage>,
    pub namespaces: Arc<dyn Namespaces>,
}

impl NamespaceSweeper {
    /// Runs at a start, before any object is served.
    pub async fn sweep_all(&self) -> Result<()> {
        self.follow_earlier_records().await?;
        for name in namespaces_of(&self.storage.cache.collections()) {
            self.sweep_if_changed(&name).await?;
        }
        Ok(())
    }

    fn cached_uid(&self, name: &str) -> String {
        self.namespaces.cached().get(name).map(|namespace| namespace.value().uid().into()).unwrap_or_default()
    }

    fn record_for(&self, uid: &str) -> Value {
        json!({ "uid": uid, "cluster": self.cached_uid(FIRST_NAMESPACE) })
    }

    async fn sweep_if_changed(&self, name: &str) -> Result<()> {
        let is_unchanged = self.storage.record(RECORDS, name)["uid"] == self.cached_uid(name);
        if is_unchanged { Ok(()) } else { self.sweep(name).await }
    }

    async fn sweep(&self, name: &str) -> Result<()> {
        loop {
            match self.try_sweep(name).await {
                // Another request or replica got there first.
                Err(status) if status.is_conflict() => model::Fences::current().require_holding()?,
                outcome => return outcome,
            }
        }
    }

    /// Asks the parent, since nothing is deleted on the word of a cache.
    async fn try_sweep(&self, name: &str) -> Result<()> {
        let records = self.storage.records(RECORDS);
        let stored = records.get(name);
        let fence = Fence::new(&records, name, stored.as_ref().map_or(0, |stored| stored.revision));
        let record = stored.map(|stored| stored.value()).unwrap_or_default();
        // These are listed first, so that none can belong to a namespace that is made after the parent's answer.
        let collections = self.storage.cache.collections();
        let snapshots: Vec<_> = collections.iter().map(|collection| (collection, collection.snapshot())).collect();
        let namespace = self.namespaces.latest(name).await?.unwrap_or_default();
        let wanted = self.record_for(namespace.uid());
        // A store that has moved to another cluster keeps its objects.
        let has_gone = !record["uid"].text().is_empty()
            && record["uid"] != wanted["uid"]
            && record["cluster"] == wanted["cluster"];
        let objects = snapshots
            .iter()
            .flat_map(|(collection, snapshot)| snapshot.range(name, "").map(move |object| (*collection, object)));
        let (doomed, kept): (Vec<_>, Vec<_>) =
            objects.partition(|(_, object)| has_gone && predates(object, &namespace));
        let deletes: Vec<Write> = doomed
            .into_iter()
            .map(|(collection, object)| Write::delete(collection.store_key(&object.key), object.revision))
            .collect();
        let wanted = if namespace.is_null() && kept.is_empty() { Value::Null } else { wanted };
        let work = async {
            if !self.storage.commit_all(deletes).await? {
                return Err(api::Status::new(409, "an object changed while its namespace was being emptied"));
            }
            self.storage.edit_record(RECORDS, name, |record| *record = wanted.clone()).await.map(drop)
        };
        fenced(fence, work).await
    }

    async fn follow_earlier_records(&self) -> Result<()> {
        let records = self.storage.records(EARLIER_RECORDS);
        for record in records.snapshot().all().cloned().collect::<Vec<_>>() {
            let (plural, group) = record.name().split_once('.').unwrap_or_default();
            let collection = self.storage.cache.resource(group, plural);
            let noted = record.value();
            let work = async {
                for (name, uid) in noted.entries() {
                    if !uid.text().is_empty() && self.namespaces.latest(name).await?.unwrap_or_default().uid() != uid {
                        self.storage.purge(&collection, name).await?;
                    }
                }
                self.storage.edit_record(EARLIER_RECORDS, record.name(), |record| *record = Value::Null).await
            };
            fenced(Fence::on(&records, &record), work).await?;
        }
        Ok(())
    }
}

/// A replica whose copy of the namespaces is behind can store an object of the new namespace under the old record.
fn predates(object: &Object, namespace: &Value) -> bool {
    // These are in UTC, to the second, so they sort as text.
    namespace.is_null() || object.value().meta("creationTimestamp").text() < namespace.meta("creationTimestamp").text()
}

/// The namespaces in which these collections have objects.
fn namespaces_of(collections: &[Arc<Collection>]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for snapshot in collections.iter().map(|collection| collection.snapshot()) {
        let after =
            |name: &&str| snapshot.range("", &format!("{name}/\u{10ffff}")).next().map(|object| object.namespace());
        let first = snapshot.all().next().map(|object| object.namespace()).filter(|name| !name.is_empty());
        names.extend(std::iter::successors(first, after).map(String::from));
    }
    names
}

#[async_trait]
impl Admission for NamespaceSweeper {
    fn name(&self) -> &str {
        "NamespaceSweeper"
    }

    async fn validate(&self, write: &Attributes<'_>, _: &Value) -> Result<()> {
        let namespace = &write.target.namespace;
        if write.operation != Operation::Create || write.dry_run || namespace.is_empty() {
            return Ok(());
        }
        // The create has got this far, so the parent has a newer namespace than the cache.
        if self.namespaces.cached().get(namespace).is_some_and(|cached| cached.is_deleting) {
            return self.sweep(namespace).await;
        }
        self.sweep_if_changed(namespace).await
    }
}

#[async_trait]
impl Reconciler for NamespaceSweeper {
    fn name(&self) -> &str {
        "namespace-sweeper"
    }

    async fn reconcile(&self, record: Arc<Object>) -> Result<Requeue> {
        let cached = self.namespaces.cached();
        let change =
            cached.clone().change_in(Scope { name: record.name().into(), ..Scope::default() }, cached.revision());
        self.sweep_if_changed(record.name()).await.map(|()| Requeue::when(change))
    }
}

/// A plugin must not bring back the objects of a deleted namespace, however far behind the cache is.
pub struct SweepBeforeClaim {
    pub sweeper: NamespaceSweeper,
    pub catalogs: Arc<dyn CatalogSource>,
}

#[async_trait]
impl ActivationHook for SweepBeforeClaim {
    async fn before_claim(&self) -> Result<()> {
        let catalog = self.catalogs.current();
        let mut unserved = self.sweeper.storage.cache.collections();
        unserved.retain(|collection| catalog.owner_of(&collection.name).is_none());
        for name in namespaces_of(&unserved) {
            self.sweeper.sweep(&name).await?;
        }
        Ok(())
    }
}
