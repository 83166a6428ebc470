//! Finds the objects that selectors match. An equality on a selectable field is answered from an index.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use api::object::{lookup, plain};
use api::selector::{FieldSelector, FieldTerm, LabelSelector};
use api::{Result, Status};
use serde_json::Value;
use store::Revision;
use store::cache::{Object, Scope, Snapshot, object_key};

use super::views::batches;
use super::{Fields, Served};

/// Candidates are matched this many at a time, so that a page costs no more than it must.
const STRIDE: usize = 1024;

type Candidates<'a> = Box<dyn Iterator<Item = &'a Arc<Object>> + Send + 'a>;

/// A namespace and selectors, checked against one version of a resource.
#[derive(Clone)]
pub struct Selector {
    pub scope: Scope,
    labels: LabelSelector,
    /// The terms about `metadata`, and the rest.
    identity: Vec<FieldTerm>,
    fields: Vec<FieldTerm>,
}

impl Selector {
    pub fn new(served: &Served, namespace: &str, labels: LabelSelector, fields: FieldSelector) -> Result<Self> {
        let fixed = |field| fields.exact(field).filter(|value| !value.contains('/')).unwrap_or_default().to_owned();
        let namespace =
            if namespace.is_empty() && served.is_namespaced() { fixed("metadata.namespace") } else { namespace.into() };
        let scope = Scope { namespace, name: fixed("metadata.name") };
        let has_namespace = served.is_namespaced() || served.resource.is_builtin();
        let (identity, fields): (Vec<_>, Vec<_>) = fields
            .0
            .into_iter()
            .partition(|term| term.field == "metadata.name" || (term.field == "metadata.namespace" && has_namespace));
        match fields
            .iter()
            .find(|term| !served.declared().selectable_fields.iter().any(|field| field.label() == term.field))
        {
            Some(unknown) => Err(Status::bad_request(format!("field label not supported: {}", unknown.field))),
            None => Ok(Self { scope, labels, identity, fields }),
        }
    }

    /// Whether every object of the namespace matches.
    pub fn matches_all(&self) -> bool {
        self.labels.is_empty() && self.identity.is_empty() && self.fields.is_empty()
    }

    fn matches_metadata(&self, object: &Object) -> bool {
        let holds = |term: &FieldTerm| {
            (term.value == if term.field == "metadata.name" { object.name() } else { object.namespace() }) == term.equal
        };
        (self.scope.namespace.is_empty() || self.scope.namespace == object.namespace())
            && self.identity.iter().all(holds)
            && self.labels.matches(|key| object.label(key))
    }

    /// A field with several values equals each of them, and one with none equals the empty string.
    fn matches_fields(&self, fields: &Fields) -> bool {
        self.fields.iter().all(|term| {
            let mut values = fields.iter().filter(|(name, _)| *name == term.field).map(|(_, value)| value).peekable();
            term.equal
                == if values.peek().is_none() {
                    term.value.is_empty()
                } else {
                    values.any(|value| *value == term.value)
                }
        })
    }
}

/// The objects that have each value of each selectable field. It is brought up to date when it is asked.
#[derive(Default)]
pub(super) struct Index {
    revision: Revision,
    postings: HashMap<(String, String), BTreeMap<Arc<str>, Arc<Object>>>,
    entered: HashMap<Arc<str>, Arc<Fields>>,
}

impl Index {
    fn remove(&mut self, key: &str) {
        for field in self.entered.remove(key).iter().flat_map(|fields| fields.iter()) {
            if self.postings.get_mut(field).is_some_and(|objects| objects.remove(key).is_some() && objects.is_empty()) {
                self.postings.remove(field);
            }
        }
    }

    fn enter(&mut self, object: &Arc<Object>, fields: Arc<Fields>) {
        for field in fields.iter() {
            self.postings.entry(field.clone()).or_default().insert(object.key.clone(), object.clone());
        }
        self.entered.insert(object.key.clone(), fields);
    }
}

impl Served {
    async fn fields(&self, objects: &[Arc<Object>]) -> Result<Vec<Arc<Fields>>> {
        let slot = !self.version().slot;
        let stamp = self.resource.stamp;
        let declared = &self.declared().selectable_fields;
        let known: Vec<Option<Arc<Fields>>> = objects.iter().map(|object| object.memo(slot, stamp)).collect();
        let missing: Vec<Arc<Object>> =
            objects.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|(object, _)| object.clone()).collect();
        let mut fresh = Vec::new();
        for batch in batches(&missing) {
            let values = self.views(batch).await?.iter().map(|view| view.parse()).collect::<Result<Vec<Value>>>()?;
            let is_computed = declared.iter().any(|field| field.json_path.is_empty());
            let computed =
                if is_computed { self.strategy().fields(&values).await } else { vec![Ok(Vec::new()); values.len()] };
            for ((object, value), computed) in batch.iter().zip(&values).zip(computed) {
                let mut fields = computed.map_err(Status::from).map_err(|status| Status {
                    message: format!("{}: {status}", self.subject(&object.key)),
                    ..status
                })?;
                let by_path = declared.iter().filter(|field| !field.json_path.is_empty());
                fields.extend(by_path.map(|field| (field.label().to_owned(), plain(lookup(value, &field.json_path)))));
                let fields = Arc::new(fields);
                object.remember(slot, stamp, fields.clone());
                fresh.push(fields);
            }
        }
        let mut fresh = fresh.into_iter();
        Ok(known.into_iter().filter_map(|known| known.or_else(|| fresh.next())).collect())
    }

    pub async fn matches(&self, selector: &Selector, object: &Arc<Object>) -> Result<bool> {
        let is_candidate = selector.matches_metadata(object);
        if !is_candidate || selector.fields.is_empty() {
            return Ok(is_candidate);
        }
        Ok(Box::pin(self.fields(std::slice::from_ref(object)))
            .await?
            .iter()
            .all(|fields| selector.matches_fields(fields)))
    }

    async fn keep_matching(
        &self,
        selector: &Selector,
        mut candidates: Candidates<'_>,
        limit: usize,
    ) -> Result<Vec<Arc<Object>>> {
        let mut found = Vec::new();
        loop {
            let wanted = if selector.fields.is_empty() { limit } else { STRIDE };
            let stride: Vec<_> =
                candidates.by_ref().filter(|object| selector.matches_metadata(object)).take(wanted).cloned().collect();
            if selector.fields.is_empty() {
                return Ok(stride);
            }
            let fields = Box::pin(self.fields(&stride)).await?;
            found.extend(
                stride
                    .iter()
                    .zip(fields)
                    .filter(|(_, fields)| selector.matches_fields(fields))
                    .map(|(object, _)| object.clone()),
            );
            if stride.len() < STRIDE || found.len() >= limit {
                found.truncate(limit);
                return Ok(found);
            }
        }
    }

    /// Up to `limit` of the snapshot's matching objects, whose keys come after `after`.
    pub async fn select(
        &self,
        selector: &Selector,
        snapshot: &Snapshot,
        after: &str,
        limit: usize,
    ) -> Result<Vec<Arc<Object>>> {
        let Scope { namespace, name } = &selector.scope;
        let candidates: Candidates<'_> = if !name.is_empty() && (!namespace.is_empty() || !self.is_namespaced()) {
            Box::new(snapshot.get(&object_key(namespace, name)).filter(|object| *object.key > *after).into_iter())
        } else if selector.matches_all() {
            return Ok(snapshot.range(namespace, after).take(limit).cloned().collect());
        } else {
            Box::new(snapshot.range(namespace, after))
        };
        self.keep_matching(selector, candidates, limit).await
    }

    /// As [`Self::select`], on the latest state, which lets it use the index. Returns that state's revision too.
    pub async fn select_latest(
        &self,
        selector: &Selector,
        after: &str,
        limit: usize,
    ) -> Result<(Revision, Vec<Arc<Object>>)> {
        let collection = &self.resource.collection;
        let Some(term) = selector.fields.iter().find(|term| term.equal && !term.value.is_empty()) else {
            let snapshot = collection.snapshot();
            return Ok((snapshot.revision, self.select(selector, &snapshot, after, limit).await?));
        };
        let mut index = self.version().index.lock().await;
        let mut revision = collection.revision();
        if collection.changed_at() > index.revision {
            Box::pin(self.refresh(&mut index)).await?;
            revision = index.revision;
        }
        let posting = index.postings.get(&(term.field.clone(), term.value.clone()));
        let candidates: Vec<Arc<Object>> =
            posting.into_iter().flat_map(BTreeMap::values).filter(|object| *object.key > *after).cloned().collect();
        drop(index);
        Ok((revision, self.keep_matching(selector, Box::new(candidates.iter()), limit).await?))
    }

    async fn refresh(&self, index: &mut Index) -> Result<()> {
        let snapshot = self.resource.collection.snapshot();
        let changed: BTreeSet<Arc<str>> = match self.resource.collection.events_since(index.revision) {
            Ok(events) => events.iter().map(|event| event.key.clone()).collect(),
            Err(_) => index.entered.keys().cloned().chain(snapshot.all().map(|object| object.key.clone())).collect(),
        };
        let present: Vec<Arc<Object>> = changed.iter().filter_map(|key| snapshot.get(key).cloned()).collect();
        let fields = self.fields(&present).await?;
        changed.iter().for_each(|key| index.remove(key));
        present.iter().zip(fields).for_each(|(object, fields)| index.enter(object, fields));
        index.revision = snapshot.revision;
        Ok(())
    }
}
