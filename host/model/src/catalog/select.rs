//! Finds the objects that selectors match. An equality on a selectable field or a label is answered from an index.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use api::object::{lookup, plain};
use api::selector::{FieldSelector, FieldTerm, LabelSelector};
use api::{Result, Status};
use serde_json::Value;
use store::Revision;
use store::cache::{Collection, Object, Scope, Snapshot, object_key};

use super::views::batches;
use super::{Fields, Served};

/// Candidates are matched at most this many at a time, so that a page costs no more than it must.
const STRIDE: usize = 1024;
/// Other requests get a turn after this many tests of a term against an object.
const TESTS_AT_ONCE: usize = 8 * STRIDE;
/// A label is looked for in this many objects, to learn whether it is rare.
const LABEL_SAMPLE: usize = 512;

/// The field that stands for those of an object whose own cannot be known. No selector can name it.
const UNKNOWN: (String, String) = (String::new(), String::new());

type Candidates<'a> = Box<dyn Iterator<Item = &'a Arc<Object>> + Send + 'a>;

/// A namespace and selectors, checked against one version of a resource.
#[derive(Clone)]
pub struct Selector {
    pub scope: Scope,
    labels: LabelSelector,
    /// The terms about `metadata`, and the rest.
    identity: Vec<FieldTerm>,
    fields: Vec<FieldTerm>,
    /// Whether an object whose fields cannot be known is selected. A rule must not take it for no match.
    pub includes_unknown: bool,
}

/// A value that an object must have if a selector is to match it. It finds the few selectors, among many, that may.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Anchor {
    None,
    Name(Box<str>),
    Label(Box<(String, String)>),
    Field(Box<(String, String)>),
}

impl Selector {
    pub fn new(served: &Served, namespace: &str, labels: LabelSelector, fields: FieldSelector) -> Result<Self> {
        let fixed = |field| fields.exact(field).filter(|value| !value.contains('/')).unwrap_or_default().to_owned();
        let namespace =
            if namespace.is_empty() && served.is_namespaced() { fixed("metadata.namespace") } else { namespace.into() };
        let scope = Scope { namespace, name: fixed("metadata.name") };
        let is_left_to_hook = served.resource.definition.computed.as_ref().is_some_and(|own| own.selects_labels);
        if is_left_to_hook && LabelSelector::from_object(&labels.to_object()) != labels {
            return Err(Status::bad_request(format!("{} cannot be selected with > or <", served.plural())));
        }
        let labels = if is_left_to_hook { LabelSelector::default() } else { labels };
        let has_namespace = served.is_namespaced() || served.resource.is_typed();
        let (identity, fields): (Vec<_>, Vec<_>) = fields
            .0
            .into_iter()
            .partition(|term| term.field == "metadata.name" || (term.field == "metadata.namespace" && has_namespace));
        match fields
            .iter()
            .find(|term| !served.declared().selectable_fields.iter().any(|field| field.label() == term.field))
        {
            Some(unknown) => Err(Status::bad_request(format!("field label not supported: {}", unknown.field))),
            None => Ok(Self { scope, labels, identity, fields, includes_unknown: false }),
        }
    }

    /// About how many bytes its text had.
    pub fn size(&self) -> usize {
        let terms = self.identity.iter().chain(&self.fields).map(|term| term.field.len() + term.value.len());
        self.scope.namespace.len() + self.labels.size() + terms.sum::<usize>()
    }

    pub fn anchor(&self) -> Anchor {
        let field = self.fields.iter().find(|term| term.equal && !term.value.is_empty());
        match (self.scope.name.as_str(), field, self.labels.exact()) {
            ("", Some(term), _) => Anchor::Field((term.field.clone(), term.value.clone()).into()),
            ("", _, Some((key, value))) => Anchor::Label((key.into(), value.into()).into()),
            ("", ..) => Anchor::None,
            (name, ..) => Anchor::Name(name.into()),
        }
    }

    /// Whether every object of the namespace matches.
    pub fn matches_all(&self) -> bool {
        self.labels.is_empty() && self.identity.is_empty() && self.fields.is_empty()
    }

    fn stride(&self) -> usize {
        (TESTS_AT_ONCE / (1 + self.labels.len() + self.identity.len() + self.fields.len())).clamp(1, STRIDE)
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
        if self.includes_unknown && fields.contains(&UNKNOWN) {
            return true;
        }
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
    /// The objects whose fields are not known yet. Any selector may match them.
    unknown: BTreeMap<Arc<str>, Arc<Object>>,
}

impl Index {
    fn remove(&mut self, key: &str) {
        self.unknown.remove(key);
        for field in self.entered.remove(key).iter().flat_map(|fields| fields.iter()) {
            if self.postings.get_mut(field).is_some_and(|objects| objects.remove(key).is_some() && objects.is_empty()) {
                self.postings.remove(field);
            }
        }
    }

    /// The objects that have changed become unknown. No hook is called here, since every reader waits for the index.
    fn catch_up(&mut self, collection: &Collection) {
        let snapshot = collection.snapshot();
        match collection.events_since(self.revision) {
            Ok(events) => {
                for event in events {
                    self.remove(&event.key);
                    self.unknown.extend(snapshot.get(&event.key).map(|object| (object.key.clone(), object.clone())));
                }
            }
            Err(_) => {
                let unknown =
                    fairness::blocking(|| snapshot.all().map(|object| (object.key.clone(), object.clone())).collect());
                *self = Self { unknown, ..Self::default() };
            }
        }
        self.revision = snapshot.revision;
    }

    /// Enters the namespace's unknown objects whose fields a reader has since found, and returns the rest.
    fn settle(&mut self, namespace: &str, found: impl Fn(&Object) -> Option<Arc<Fields>>) -> Vec<Arc<Object>> {
        let prefix: Arc<str> = object_key(namespace, "").into();
        let in_scope = self.unknown.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&*prefix));
        let mut objects: Vec<Arc<Object>> = in_scope.map(|(_, object)| object.clone()).collect();
        fairness::blocking_if(objects.len() > STRIDE, || {
            objects.retain(|object| found(object).map(|fields| self.enter(object, fields)).is_none())
        });
        objects
    }

    fn enter(&mut self, object: &Arc<Object>, fields: Arc<Fields>) {
        self.unknown.remove(&object.key);
        for field in fields.iter() {
            self.postings.entry(field.clone()).or_default().insert(object.key.clone(), object.clone());
        }
        self.entered.insert(object.key.clone(), fields);
    }
}

impl Served {
    fn known_fields(&self, object: &Object) -> Option<Arc<Fields>> {
        object.memo(!self.version().slot, self.resource.stamp)
    }

    async fn fields(&self, objects: &[Arc<Object>]) -> Result<Vec<Arc<Fields>>> {
        let declared = &self.declared().selectable_fields;
        let known: Vec<Option<Arc<Fields>>> = objects.iter().map(|object| self.known_fields(object)).collect();
        let missing: Vec<Arc<Object>> =
            objects.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|(object, _)| object.clone()).collect();
        let mut fresh = Vec::new();
        for batch in batches(&missing) {
            let values = self.views(batch).await?.iter().map(|view| view.parse()).collect::<Result<Vec<Value>>>()?;
            let is_computed = declared.iter().any(|field| field.json_path.is_empty());
            let computed =
                if is_computed { self.strategy().fields(&values).await } else { vec![Ok(Vec::new()); values.len()] };
            for ((object, value), computed) in batch.iter().zip(&values).zip(computed) {
                let computed = computed.or_else(|failure| {
                    if self.blames_object(&failure, value) { Ok(vec![UNKNOWN]) } else { Err(failure) }
                });
                let mut fields = computed.map_err(Status::from).map_err(|status| Status {
                    message: format!("{}: {status}", self.subject(&object.key)),
                    ..status
                })?;
                let by_path = declared.iter().filter(|field| !field.json_path.is_empty());
                fields.extend(by_path.map(|field| {
                    let found = lookup(value, &field.json_path);
                    (field.label().to_owned(), if found.is_null() { field.default.clone() } else { plain(found) })
                }));
                fields.extend(self.refuse_placeholder(object, value).is_err().then_some(UNKNOWN));
                let fields = Arc::new(fields);
                object.remember(!self.version().slot, self.resource.stamp, fields.clone());
                fresh.push(fields);
            }
        }
        let mut fresh = fresh.into_iter();
        Ok(known.into_iter().filter_map(|known| known.or_else(|| fresh.next())).collect())
    }

    /// Each anchor that an object has. None if its fields cannot be known.
    pub async fn anchors(&self, object: &Arc<Object>, with_fields: bool) -> Option<Vec<Anchor>> {
        let mut anchors = vec![Anchor::None, Anchor::Name(object.name().into())];
        anchors.extend(object.labels().map(|(key, value)| Anchor::Label((key.into(), value.into()).into())));
        if with_fields {
            let fields = self.fields(std::slice::from_ref(object)).await.ok()?.pop()?;
            if fields.contains(&UNKNOWN) {
                return None;
            }
            anchors.extend(fields.iter().map(|field| Anchor::Field(field.clone().into())));
        }
        Some(anchors)
    }

    /// Fails if the object was selected only because its fields cannot be known.
    pub fn require_known(&self, selector: &Selector, object: &Object) -> Result<()> {
        if !selector.fields.is_empty() && self.known_fields(object).is_some_and(|fields| fields.contains(&UNKNOWN)) {
            return Err(Status::internal(format!("the fields of {} cannot be read", self.subject(&object.key))));
        }
        Ok(())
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

    /// Up to `limit` of the candidates that match.
    pub async fn keep_matching(
        &self,
        selector: &Selector,
        mut candidates: Candidates<'_>,
        limit: usize,
    ) -> Result<Vec<Arc<Object>>> {
        let mut found = Vec::new();
        loop {
            let mut scanned = 0;
            let stride = candidates.by_ref().take(selector.stride()).inspect(|_| scanned += 1);
            let mut matching: Vec<_> = stride.filter(|object| selector.matches_metadata(object)).cloned().collect();
            if !selector.fields.is_empty() {
                let mut fields = Box::pin(self.fields(&matching)).await?.into_iter();
                matching.retain(|_| fields.next().is_some_and(|fields| selector.matches_fields(&fields)));
            }
            found.append(&mut matching);
            if scanned < selector.stride() || found.len() >= limit {
                found.truncate(limit);
                return Ok(found);
            }
            tokio::task::yield_now().await;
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
        let Some(term) = selector.fields.iter().find(|term| term.equal && !term.value.is_empty()) else {
            return self.select_by_label(selector, after, limit).await;
        };
        let (revision, mut candidates) = self.indexed_candidates(&selector.scope.namespace, term);
        candidates.retain(|object| *object.key > *after);
        candidates.sort_by(|a, b| a.key.cmp(&b.key));
        candidates.dedup_by(|a, b| a.key == b.key);
        Ok((revision, self.keep_matching(selector, Box::new(candidates.iter()), limit).await?))
    }

    /// Uses a label's index, where looking at every object would cost far more than the answer does.
    async fn select_by_label(
        &self,
        selector: &Selector,
        after: &str,
        limit: usize,
    ) -> Result<(Revision, Vec<Arc<Object>>)> {
        let (collection, Scope { namespace, name }) = (&self.resource.collection, &selector.scope);
        let snapshot = collection.snapshot();
        let is_rare = |&(label, value): &(&str, &str)| {
            let mut objects = snapshot.range(namespace, after);
            let sample = objects.by_ref().take(LABEL_SAMPLE);
            sample.filter(|object| object.label(label) == Some(value)).count() < LABEL_SAMPLE / 8
                && objects.next().is_some()
        };
        let Some((label, value)) = selector.labels.exact().filter(|_| name.is_empty()).filter(is_rare) else {
            return Ok((snapshot.revision, self.select(selector, &snapshot, after, limit).await?));
        };
        let (snapshot, index) = Box::pin(collection.snapshot_by_label(namespace, label)).await;
        let candidates = index.keys(value, after).filter_map(|key| snapshot.get(key));
        Ok((snapshot.revision, self.keep_matching(selector, Box::new(candidates), limit).await?))
    }

    /// As [`Self::select_latest`], in what the backend gave for a list. Only stored objects are indexed.
    pub async fn select_in(
        &self,
        collection: &Arc<Collection>,
        selector: &Selector,
        after: &str,
        limit: usize,
    ) -> Result<(Revision, Vec<Arc<Object>>)> {
        if Arc::ptr_eq(collection, &self.resource.collection) {
            return self.select_latest(selector, after, limit).await;
        }
        let snapshot = collection.snapshot();
        Ok((snapshot.revision, self.select(selector, &snapshot, after, limit).await?))
    }

    /// The objects that may satisfy an equality, and the revision as of which that holds.
    fn indexed_candidates(&self, namespace: &str, term: &FieldTerm) -> (Revision, Vec<Arc<Object>>) {
        let collection = &self.resource.collection;
        let mut index = fairness::lock(&self.version().index);
        let mut revision = collection.revision();
        if collection.changed_at() > index.revision {
            index.catch_up(collection);
            revision = index.revision;
        }
        let mut candidates = index.settle(namespace, |object| self.known_fields(object));
        let postings = [(term.field.clone(), term.value.clone()), UNKNOWN].map(|field| index.postings.get(&field));
        candidates.extend(postings.into_iter().flatten().flat_map(BTreeMap::values).cloned());
        (revision, candidates)
    }
}
