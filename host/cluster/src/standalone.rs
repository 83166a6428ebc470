//! A standalone server is its own cluster: namespaces, Secrets, Events and Leases are in its store.

use std::sync::Arc;

use api::manifest::Grant;
use api::options::DeleteOptions;
use api::plugin::account::ServerAccount;
use api::status::Subject;
use api::{Json, Result};
use async_trait::async_trait;
use model::{
    Discovered, Namespaces, ObjectKind, Objects, ParentAccount, ParentResources, RequestContext, Secrets, Served,
    Target,
};
use pipeline::Pipeline;
use serde_json::Value;
use store::cache::{Collection, object_key};

pub struct StoredNamespaces(pub Arc<Collection>);

#[async_trait]
impl Namespaces for StoredNamespaces {
    fn cached(&self) -> &Arc<Collection> {
        &self.0
    }

    async fn latest(&self, name: &str) -> Result<Option<Value>> {
        Ok(self.0.get(name).map(|stored| stored.value()))
    }
}

pub struct StoredSecrets(pub Arc<Collection>);

#[async_trait]
impl Secrets for StoredSecrets {
    async fn get(&self, namespace: &str, name: &str) -> Result<Value> {
        let stored = self.0.get(&object_key(namespace, name));
        stored.map(|stored| stored.value()).ok_or_else(|| Subject { group: "", kind: "secrets", name }.not_found())
    }
}

pub struct StoredObjects(pub Arc<Pipeline>);

fn target(context: &RequestContext, kind: ObjectKind, namespace: &str, name: &str) -> Result<Target> {
    context.builtin(kind.group(), kind.plural(), namespace, name)
}

#[async_trait]
impl Objects for StoredObjects {
    async fn create(&self, kind: ObjectKind, namespace: &str, object: &Value) -> Result<()> {
        let context = self.0.internal_context();
        self.0.create_if_absent(&context, &target(&context, kind, namespace, object.name())?, object.clone()).await
    }

    async fn upsert(&self, kind: ObjectKind, namespace: &str, object: &Value) -> Result<()> {
        self.create(kind, namespace, object).await?;
        let context = self.0.internal_context();
        let target = target(&context, kind, namespace, object.name())?;
        self.0.edit(&context, &target, |stored| api::patch::merge(stored, object)).await
    }

    async fn delete(
        &self,
        kind: ObjectKind,
        namespace: &str,
        name: &str,
        resource_version: Option<&str>,
    ) -> Result<()> {
        let context = self.0.internal_context();
        let options =
            DeleteOptions { resource_version: resource_version.map(String::from), ..DeleteOptions::default() };
        self.0.delete(&context, &target(&context, kind, namespace, name)?, &options).await.map(drop)
    }
}

pub struct NoParent;

#[async_trait]
impl ParentResources for NoParent {
    fn exists(&self) -> bool {
        false
    }

    async fn discover(&self) -> Result<Arc<[Discovered]>> {
        Ok(Arc::default())
    }

    async fn mirror_in(&self, _: &str, _: &str, _: &str, _: &str) -> Result<Option<Served>> {
        Ok(None)
    }

    fn account(&self, _: &str) -> Option<ParentAccount> {
        None
    }

    async fn server_account(&self) -> Result<Option<ServerAccount>> {
        Ok(None)
    }

    async fn prefetch(&self, _: &[Grant]) {}

    async fn may_read(&self, _: &Grant) -> Result<bool> {
        Ok(true)
    }

    async fn served_elsewhere(&self, _: &str) -> Result<Vec<model::OtherServer>> {
        Ok(Vec::new())
    }

    async fn crds_in(&self, _: &str) -> Result<Vec<(String, Vec<String>)>> {
        Ok(Vec::new())
    }

    async fn is_holding(&self, _: &str) -> Result<bool> {
        Ok(false)
    }
}
