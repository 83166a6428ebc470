//! Any object, in the form that `kube`'s watcher needs. `kube`'s `DynamicObject` would drop the metadata that it does
//! not know, and refuse an object that nests more than 128 levels.

use std::borrow::Cow;

use api::Json;
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::de::{Deserialize, Deserializer, Error};
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Debug, Clone)]
pub struct AnyObject {
    /// Only the `resourceVersion`, which is all that the watcher reads.
    metadata: ObjectMeta,
    pub value: Value,
}

impl<'de> Deserialize<'de> for AnyObject {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(source)?;
        let value = api::encoding::json::parse_stored(text.get().as_bytes()).map_err(D::Error::custom)?;
        let resource_version = value.meta("resourceVersion").as_str().map(String::from);
        Ok(Self { metadata: ObjectMeta { resource_version, ..ObjectMeta::default() }, value })
    }
}

impl kube::Resource for AnyObject {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
