//! Makes a CRD's objects equal to a plugin's, while the cluster still sends that resource's requests to the plugin.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use api::Json;
use api::plugin::adoption::{FORMER_UID_ANNOTATION, SIDE_VERSION};
use client::{Client, Method, collection_path, object_path};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::dependents::NewUids;
use crate::operator::adoption::cluster::{CONCURRENT_WRITES, key_of, list_all};
use crate::terminal::say;

/// The metadata that a client can set, other than the names.
const COPIED_METADATA: [&str; 5] = ["generateName", "labels", "annotations", "finalizers", "ownerReferences"];

pub struct CopyBack<'a> {
    pub client: &'a Client,
    pub group: &'a str,
    pub plural: &'a str,
    pub version: &'a str,
    /// Those of the plugin's controllers. Nothing would take them off later.
    pub dropped_finalizers: &'a [String],
}

/// Whether `copy` stands for `original`, and not for an earlier object of the same name.
fn is_copy_of(copy: &Value, original: &Value) -> bool {
    let is_same = copy.uid() == original.uid() || copy.meta("annotations")[FORMER_UID_ANNOTATION] == original.uid();
    is_same && (original.is_deleting() || !copy.is_deleting())
}

/// All of an object that is copied, but for its field managers.
fn content(object: &Value) -> Value {
    let mut content = object.clone();
    content.unset("apiVersion");
    content
        .at("metadata")
        .entries_mut()
        .retain(|key, _| ["name", "namespace"].iter().chain(&COPIED_METADATA).any(|own| own == key));
    content
}

impl CopyBack<'_> {
    fn path(&self, object: &Value) -> String {
        object_path(self.group, SIDE_VERSION, object.namespace(), self.plural, object.name())
    }

    /// The CRD's objects.
    pub async fn copies(&self) -> Result<Vec<Value>> {
        Ok(list_all(self.client, &collection_path(self.group, SIDE_VERSION, "", self.plural)).await?.0)
    }

    /// The plugin's objects, less those that only its own finalizers hold.
    pub async fn originals(&self) -> Result<Vec<Value>> {
        let (mut all, _) = list_all(self.client, &collection_path(self.group, self.version, "", self.plural)).await?;
        for object in &mut all {
            self.dropped_finalizers.iter().for_each(|name| api::metadata::set_finalizer(object, name, false));
        }
        all.retain(|object| !object.is_deleting() || !object.meta("finalizers").items().is_empty());
        Ok(all)
    }

    /// One pass. Returns the copies that have another uid than their originals have, or once had.
    pub async fn run(&self, new_uids: &NewUids) -> Result<Vec<Value>> {
        let mut pairs: BTreeMap<String, [Option<Value>; 2]> = BTreeMap::new();
        for (side, objects) in [self.originals().await?, self.copies().await?].into_iter().enumerate() {
            for object in objects {
                let pair = pairs.entry(key_of(&object)).or_default();
                pair[side] = Some(object);
            }
        }
        let writes = futures::stream::iter(pairs).map(|(key, [original, copy])| async move {
            let outcome = self.converge(original, copy, new_uids).await;
            outcome.with_context(|| format!("cannot copy {}.{} {key}", self.plural, self.group))
        });
        let copies: Vec<Option<Value>> = writes.buffer_unordered(CONCURRENT_WRITES).try_collect().await?;
        Ok(copies
            .into_iter()
            .flatten()
            .filter(|copy| copy.meta("annotations")[FORMER_UID_ANNOTATION].is_string())
            .collect())
    }

    async fn converge(
        &self,
        original: Option<Value>,
        mut copy: Option<Value>,
        new_uids: &NewUids,
    ) -> Result<Option<Value>> {
        // The garbage collector remembers the uid of what has been deleted, so that is never used again.
        if let Some(stale) = copy.take_if(|copy| original.as_ref().is_none_or(|original| !is_copy_of(copy, original))) {
            self.discard(&stale).await?;
        }
        let Some(original) = original else { return Ok(None) };
        let mut wanted = content(&original);
        new_uids.repair(&mut wanted);
        if copy.as_ref().is_none_or(|copy| copy.uid() != original.uid()) {
            wanted.at("metadata").at("annotations").set(FORMER_UID_ANNOTATION, original.uid());
        }
        let Some(mut copy) = self.write(&wanted, copy).await? else { return Ok(None) };
        let changed = api::object::differences(&wanted, &content(&copy));
        ensure!(changed.is_empty(), "the CRD's schema or an admission webhook changes {}", changed.join(", "));
        // Any write makes its own manager the owner of what it changes, unless it changes nothing else.
        if copy.meta("managedFields") != original.meta("managedFields") {
            let managers = Some(original.meta("managedFields").clone()).filter(Value::is_array);
            copy.set_meta("managedFields", managers.unwrap_or(json!([{}])));
            copy = self.client.send(Method::PUT, &self.path(&copy), &copy).await?;
        }
        if original.is_deleting() && !copy.is_deleting() {
            self.client.send(Method::DELETE, &self.path(&copy), &Value::Null).await?;
        }
        Ok(Some(copy))
    }

    /// None if its namespace is being deleted, which would take the object anyway.
    async fn write(&self, wanted: &Value, copy: Option<Value>) -> Result<Option<Value>> {
        let mut body = wanted.clone();
        body.set("apiVersion", api::object::api_version(self.group, SIDE_VERSION));
        match copy {
            Some(copy) if content(&copy) == *wanted => Ok(Some(copy)),
            Some(copy) => {
                ["resourceVersion", "deletionTimestamp"]
                    .iter()
                    .for_each(|key| body.set_meta(key, copy.meta(key).clone()));
                Ok(Some(self.client.send(Method::PUT, &self.path(&copy), &body).await?))
            }
            None => {
                let path = collection_path(self.group, SIDE_VERSION, wanted.namespace(), self.plural);
                match self.client.send(Method::POST, &path, &body).await {
                    Err(status) if is_about_a_deleted_namespace(&status) => {
                        say(format!("warning: {} is left out, since its namespace is being deleted", key_of(wanted)));
                        Ok(None)
                    }
                    created => Ok(Some(created?)),
                }
            }
        }
    }

    /// No controller can see the object, so none would act on its finalizers.
    async fn discard(&self, stale: &Value) -> Result<()> {
        let path = self.path(stale);
        if !stale.meta("finalizers").items().is_empty() {
            let patch = json!({ "metadata": { "finalizers": null } });
            match self.client.send(Method::PATCH, &path, &patch).await {
                Err(status) if is_about_a_deleted_namespace(&status) => {
                    anyhow::bail!(
                        "its old copy has finalizers, and its namespace has gone. Make that namespace again, for as long as this takes"
                    )
                }
                outcome => outcome?,
            };
        }
        match self.client.send(Method::DELETE, &path, &Value::Null).await {
            Err(status) if !status.is_not_found() => Err(status.into()),
            _ => Ok(()),
        }
    }
}

fn is_about_a_deleted_namespace(status: &api::Status) -> bool {
    status.details.as_ref().is_some_and(|details| {
        (status.is_not_found() && details.kind == "namespaces")
            || details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
    })
}
