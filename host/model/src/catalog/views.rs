//! A stored object as a version serves it: pruned, defaulted, converted and encoded, at most once.

use std::collections::BTreeMap;
use std::sync::Arc;

use api::encoding::json;
use api::{Json, Result, Status};
use bytes::Bytes;
use serde_json::Value;
use store::cache::Object;

use super::Served;
use crate::{HookFailure, HookResult};

/// Objects are worked on in batches of at most this many, and this large, to fit a plugin's limits.
const BATCH_OBJECTS: usize = 64;
const BATCH_BYTES: usize = 256 << 10;

/// None until the view has been worked out.
type PendingView = Option<HookResult<Arc<View>>>;

/// An object, encoded as JSON in one version.
pub struct View(pub Bytes);

impl View {
    pub fn of(object: &Value) -> Arc<Self> {
        Arc::new(Self(Bytes::copy_from_slice(&json::encode_object(object))))
    }

    pub fn parse(&self) -> Result<Value> {
        json::parse_stored(&self.0).map_err(Status::internal)
    }
}

/// See [`Served::expect_as_stored`].
pub struct Arrival<'a> {
    served: &'a Served,
    key: String,
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        self.served.version().arriving.lock().remove(&self.key);
    }
}

/// Splits objects into batches that fit a plugin's limits.
pub fn batches(mut objects: &[Arc<Object>]) -> Vec<&[Arc<Object>]> {
    let mut batches = Vec::new();
    while let Some((first, others)) = objects.split_first() {
        let mut bytes = first.json.len();
        let more = others.iter().take(BATCH_OBJECTS - 1).take_while(|object| {
            bytes += object.json.len();
            bytes <= BATCH_BYTES
        });
        let (batch, rest) = objects.split_at(1 + more.count());
        batches.push(batch);
        objects = rest;
    }
    batches
}

fn no_view<T>() -> HookResult<T> {
    Err(HookFailure::Broken("no view was made".into()))
}

impl Served {
    fn known_view(&self, object: &Object) -> Option<Arc<View>> {
        if self.resource.is_builtin() && object.json.starts_with(self.json_prefix().as_bytes()) {
            return Some(Arc::new(View(object.json.clone())));
        }
        let remembered = || object.memo(self.version().slot, self.resource.stamp);
        remembered().or_else(|| {
            let expected = self.version().arriving.lock().get(&*object.key).cloned()?;
            (object.stored() == expected).then(|| self.serve_as_stored(object)).and_then(|()| remembered())
        })
    }

    /// As [`Self::serve_as_stored`], for an object that is about to be written. Its watchers see it before its writer does.
    pub fn expect_as_stored(&self, key: String, encoded: Bytes) -> Arrival<'_> {
        self.version().arriving.lock().insert(key.clone(), encoded);
        Arrival { served: self, key }
    }

    /// Notes that an object which was just written needs no work to be served in this version.
    pub fn serve_as_stored(&self, object: &Object) {
        if !self.resource.is_builtin() {
            object.remember(self.version().slot, self.resource.stamp, Arc::new(View(object.json.clone())));
        }
    }

    pub async fn view(&self, object: &Arc<Object>) -> HookResult<Arc<View>> {
        match self.known_view(object) {
            Some(view) => Ok(view),
            None => Box::pin(self.try_views(std::slice::from_ref(object))).await.pop().unwrap_or_else(no_view),
        }
    }

    /// The whole object, for a write to start from.
    pub async fn read(&self, object: &Arc<Object>) -> HookResult<Value> {
        let value = json::parse_stored(&self.view(object).await?.0).map_err(HookFailure::Broken)?;
        self.refuse_placeholder(object, &value).map(|()| value)
    }

    /// Every object's view, or the error of the first that has none.
    pub async fn views(&self, objects: &[Arc<Object>]) -> Result<Vec<Arc<View>>> {
        let mut views = Vec::with_capacity(objects.len());
        views.extend(objects.iter().map_while(|object| self.known_view(object)));
        for batch in batches(&objects[views.len()..]) {
            for view in self.try_views(batch).await {
                views.push(view?);
            }
            tokio::task::consume_budget().await;
        }
        Ok(views)
    }

    /// A result for each object of one batch.
    pub async fn try_views(&self, batch: &[Arc<Object>]) -> Vec<HookResult<Arc<View>>> {
        let is_needed =
            self.strategy().has_costly_conversion() && batch.iter().any(|object| self.known_view(object).is_none());
        let lock = || self.version().converting.lock((batch[0].key.clone(), batch.len()));
        let _guard = if is_needed { Some(lock().await) } else { None };
        let mut results: Vec<PendingView> = batch.iter().map(|object| self.known_view(object).map(Ok)).collect();
        // An object that is served just as it is stored is known to need no defaults.
        let own_version = self.resource.storage_version();
        let is_defaulted = |object: &Object| {
            own_version.known_view(object).is_some_and(|view| view.0.as_ptr() == object.json.as_ptr())
        };
        if own_version.api_version() != self.api_version() {
            let is_plain =
                |object: &Object| is_defaulted(object) && object.json.starts_with(own_version.json_prefix().as_bytes());
            let missing = results.iter_mut().zip(batch).filter(|(result, object)| result.is_none() && is_plain(object));
            self.convert_encoded(missing.collect()).await;
        }
        let mut by_version: BTreeMap<(String, bool), (Vec<usize>, Vec<Value>)> = BTreeMap::new();
        for (index, object) in batch.iter().enumerate() {
            match results[index].is_none().then(|| object.parse()) {
                Some(Ok(value)) => {
                    let (indexes, values) =
                        by_version.entry((value["apiVersion"].text().into(), is_defaulted(object))).or_default();
                    indexes.push(index);
                    values.push(value);
                }
                Some(Err(cause)) => results[index] = Some(Err(self.unreadable(object, &cause))),
                None => {}
            }
        }
        for ((stored_as, is_defaulted), (indexes, values)) in by_version {
            let converted = if is_defaulted && stored_as != self.api_version() {
                self.resource.convert_all(values, self.api_version()).await
            } else {
                self.default_and_convert(&stored_as, values).await
            };
            for (index, result) in indexes.into_iter().zip(converted) {
                results[index] = Some(self.settle(&batch[index], result));
            }
        }
        results.into_iter().map(|result| result.unwrap_or_else(no_view)).collect()
    }

    /// Fills in the results that it can, for objects of the storage version that need no defaults.
    async fn convert_encoded(&self, missing: Vec<(&mut PendingView, &Arc<Object>)>) {
        let (places, outlines): (Vec<_>, Vec<_>) =
            missing.into_iter().filter_map(|(result, object)| Some(((result, object), object.outline()?))).unzip();
        let Some(namespace) = places.first().map(|(_, object)| object.namespace()) else { return };
        let converted = self.strategy().convert_encoded(namespace, &outlines, [self.api_version(), self.kind()]).await;
        for (((result, object), outline), value) in places.into_iter().zip(&outlines).zip(converted.unwrap_or_default())
        {
            *result = Some(match value.and_then(|value| self.resource.pruned(value, self.api_version())) {
                Ok(body) if body.get("metadata").is_none() => {
                    Ok(self.remember_view(object, Arc::new(View(Bytes::copy_from_slice(&outline.with_body(&body))))))
                }
                whole => self.settle(object, whole),
            });
        }
    }

    /// What comes of defaulting and converting an object.
    fn settle(&self, object: &Object, outcome: HookResult<Value>) -> HookResult<Arc<View>> {
        match outcome.or_else(|failure| self.placeholder(object, &failure).ok_or(failure)) {
            Ok(value) => Ok(self.cache_view(object, &value)),
            Err(HookFailure::Broken(cause)) => Err(self.unreadable(object, &cause)),
            Err(other) => Err(other),
        }
    }

    fn unreadable(&self, object: &Object, cause: &str) -> HookFailure {
        HookFailure::Broken(format!("{} cannot be read as {}: {cause}", self.subject(&object.key), self.api_version()))
    }

    fn cache_view(&self, object: &Object, value: &Value) -> Arc<View> {
        let is_as_stored = object.json.starts_with(self.json_prefix().as_bytes())
            && object.parse().is_ok_and(|stored| stored == *value);
        self.remember_view(object, if is_as_stored { Arc::new(View(object.json.clone())) } else { View::of(value) })
    }

    fn remember_view(&self, object: &Object, view: Arc<View>) -> Arc<View> {
        object.remember(self.version().slot, self.resource.stamp, view.clone());
        view
    }

    /// Defaults objects in the version that they were stored in, then converts them to this one.
    pub async fn default_and_convert(&self, stored_as: &str, mut objects: Vec<Value>) -> Vec<HookResult<Value>> {
        let defaulted = match self.resource.at(stored_as) {
            Some(stored) => {
                for object in &mut objects {
                    if stored.prune(object).is_err() {
                        // What is still malformed after this is served as it is, so that it can be repaired.
                        stored.schema().drop_malformed_metadata(object);
                        let _ = stored.prune(object);
                    }
                    if matches!(self.resource.origin, super::Origin::Crd { .. }) && object.meta("generation").is_null()
                    {
                        object.set_meta("generation", 1);
                    }
                    stored.schema().apply_defaults(object);
                }
                self.strategy().default_stored(&stored, objects).await
            }
            None => objects.into_iter().map(Ok).collect(),
        };
        if stored_as == self.api_version() {
            return defaulted;
        }
        let mut sound = Vec::new();
        let mut failures = Vec::new();
        defaulted.into_iter().for_each(|result| failures.push(result.map(|object| sound.push(object)).err()));
        let mut converted = self.resource.convert_all(sound, self.api_version()).await.into_iter();
        failures.into_iter().filter_map(|failure| failure.map(Err).or_else(|| converted.next())).collect()
    }
}
