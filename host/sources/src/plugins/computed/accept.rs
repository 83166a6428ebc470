//! Checks the objects that a hook has given, before any client sees them.

use std::sync::Arc;

use api::definition::Hook;
use api::encoding::json;
use api::limits::{COMPUTED_LIST_OBJECTS, OBJECT_BYTES};
use api::{FieldErrors, Json, names};
use bytes::Bytes;
use model::{Served, Target};
use serde_json::Value;
use store::cache::{Object, object_key};

/// The slot in which an object remembers its source's `resourceVersion`.
const SOURCE_VERSION: u32 = 1;
const NAME_BYTES: usize = 253;

/// An object that has passed, as it would be stored.
#[derive(Clone)]
pub struct Item {
    pub key: Arc<str>,
    pub json: Bytes,
    pub digest: u64,
    pub source_version: Option<Arc<String>>,
}

impl Item {
    pub fn new(key: &str, json: Bytes) -> Self {
        Self { key: key.into(), digest: api::short_digest(&json), json, source_version: None }
    }

    /// Notes, on the object that has been made of this, what later steps need not work out again.
    pub fn annotate(&self, served: &Served, object: &Object) {
        if !served.declared().hooks.contains(&Hook::Defaults) {
            served.serve_as_stored(object);
        }
        self.source_version.iter().for_each(|own| object.remember(SOURCE_VERSION, served.id().1, own.clone()));
    }
}

/// The item with this key, or none, of those that [`accept_all`] gave.
pub fn only<'a>(items: &'a [Item], key: &str) -> &'a [Item] {
    items.binary_search_by(|item| (*item.key).cmp(key)).map_or(&[], |at| &items[at..=at])
}

pub fn source_version(served: &Served, object: &Object) -> Option<String> {
    object.memo::<String>(SOURCE_VERSION, served.id().1).as_deref().cloned()
}

/// In the order of their keys. `target` is in the storage version, and has no name for a list.
pub fn accept_all(target: &Target, texts: Vec<String>) -> Result<Vec<Item>, String> {
    if texts.len() > COMPUTED_LIST_OBJECTS {
        return Err(format!("it gave {} objects, and the limit is {COMPUTED_LIST_OBJECTS}", texts.len()));
    }
    let mut items = texts.into_iter().map(|text| accept(target, &text)).collect::<Result<Vec<_>, _>>()?;
    items.sort_unstable_by(|left, right| left.key.cmp(&right.key));
    match items.windows(2).find(|pair| pair[0].key == pair[1].key) {
        Some(twins) => Err(format!("it gave {:?} twice", twins[0].key)),
        None => Ok(items),
    }
}

fn accept(target: &Target, text: &str) -> Result<Item, String> {
    let served = &target.served;
    let mut object =
        json::parse(text.as_bytes()).map_err(|problem| format!("it gave what is not JSON: {problem}"))?.value;
    if !object.is_object() {
        return Err(format!("it gave {} in place of an object", api::object::brief(&object)));
    }
    identify(target, &mut object)?;
    let key = object_key(object.namespace(), object.name());
    let misfit = |why: &dyn std::fmt::Display| format!("it gave {key:?}, which does not fit the schema: {why}");
    served.prune(&mut object).map_err(|problem| misfit(&problem))?;
    served.schema().apply_defaults(&mut object);
    let mut errors = FieldErrors::default();
    served.schema().validate(&object, None, &mut errors);
    api::metadata::validate_labels("metadata.labels", object.meta("labels"), &mut errors);
    if !errors.is_empty() {
        return Err(misfit(&errors));
    }

    let metadata = object.at("metadata");
    metadata.unset("managedFields");
    let source_version = metadata.unset("resourceVersion").as_str().map(|own| Arc::new(own.to_owned()));
    if metadata["uid"].text().is_empty() && !metadata["name"].text().is_empty() {
        metadata.set("uid", derived_uid(served, &key));
    }
    let json = Bytes::copy_from_slice(&json::encode_object(&object));
    if json.len() > OBJECT_BYTES {
        return Err(format!(
            "it gave {key:?} with {} bytes, and the limit for an object is {OBJECT_BYTES}",
            json.len()
        ));
    }
    Ok(Item { source_version, ..Item::new(&key, json) })
}

/// Fills in what the request already says, and refuses what differs from that.
fn identify(target: &Target, object: &mut Value) -> Result<(), String> {
    let served = &target.served;
    let settle = |parent: &mut Value, key: &str, wanted: &str| {
        parent.set_default(key, wanted);
        match &parent[key] {
            given if given == wanted => Ok(()),
            given => Err(format!("it gave an object whose {key} is {}, not {wanted:?}", api::object::brief(given))),
        }
    };
    settle(object, "apiVersion", served.api_version())?;
    settle(object, "kind", served.kind())?;
    if !(object["metadata"].is_object() || object["metadata"].is_null()) {
        return Err("it gave an object whose metadata is not an object".into());
    }
    let metadata = object.at("metadata");
    if !served.is_namespaced() || !target.namespace.is_empty() {
        settle(metadata, "namespace", &target.namespace)?;
    }
    if !target.name.is_empty() {
        settle(metadata, "name", &target.name)?;
    }
    let (namespace, name) = (metadata["namespace"].text(), metadata["name"].text());
    let is_review = served.resource.definition.computed.as_ref().is_some_and(|computed| !computed.is_readable());
    if !(is_name(name) || (is_review && name.is_empty())) {
        return Err(format!("it gave an object whose name is {}", api::object::brief(&metadata["name"])));
    }
    if served.is_namespaced() && !names::dns_label(namespace).is_empty() {
        return Err(format!("it gave {name:?}, whose namespace is {}", api::object::brief(&metadata["namespace"])));
    }
    Ok(())
}

/// Whether an object can have this name: it is one step of a path, and safe in a terminal.
pub fn is_name(text: &str) -> bool {
    (1..=NAME_BYTES).contains(&text.len()) && names::path_segment(text).is_empty() && !text.contains(char::is_control)
}

/// Clients tell objects apart by their uids, so one that has none gets the same from every replica.
fn derived_uid(served: &Served, key: &str) -> String {
    let half = |which| api::short_digest([which, served.group(), served.plural(), key].join("/").as_bytes());
    let bits = uuid::Uuid::from_u64_pair(half("high"), half("low"));
    uuid::Builder::from_custom_bytes(bits.into_bytes()).into_uuid().to_string()
}
