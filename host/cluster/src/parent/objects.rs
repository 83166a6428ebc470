//! Namespaces, Secrets, Events and Leases, in the parent cluster.

use std::sync::Arc;

use api::{Json, Result};
use async_trait::async_trait;
use client::{Client, Method, Reflector, collection_path, object_path, parent_failure};
use model::{Namespaces, ObjectKind, Objects, Secrets};
use serde_json::{Value, json};
use store::cache::Collection;

pub struct ParentNamespaces {
    pub client: Client,
    pub reflector: Arc<Reflector>,
}

#[async_trait]
impl Namespaces for ParentNamespaces {
    fn cached(&self) -> &Arc<Collection> {
        &self.reflector.collection
    }

    async fn latest(&self, name: &str) -> Result<Option<Value>> {
        match self.client.get(&object_path("", "v1", "", "namespaces", name)).await {
            Ok(namespace) => Ok(Some(namespace)),
            Err(status)
                if status.is_not_found() && status.details.as_ref().is_some_and(|details| details.name == name) =>
            {
                Ok(None)
            }
            Err(status) => Err(parent_failure("look up the namespace", &status)),
        }
    }
}

pub struct ParentObjects(pub Client);

#[async_trait]
impl Secrets for ParentObjects {
    async fn get(&self, namespace: &str, name: &str) -> Result<Value> {
        self.0.get(&object_path("", "v1", namespace, "secrets", name)).await
    }
}

#[async_trait]
impl Objects for ParentObjects {
    async fn create(&self, kind: ObjectKind, namespace: &str, object: &Value) -> Result<()> {
        self.0
            .send(Method::POST, &collection_path(kind.group(), "v1", namespace, kind.plural()), object)
            .await
            .map(drop)
    }

    async fn upsert(&self, kind: ObjectKind, namespace: &str, object: &Value) -> Result<()> {
        let path = object_path(kind.group(), "v1", namespace, kind.plural(), object.name());
        match self.0.send(Method::PATCH, &path, object).await {
            Err(status) if status.is_not_found() => self.create(kind, namespace, object).await,
            outcome => outcome.map(drop),
        }
    }

    async fn delete(
        &self,
        kind: ObjectKind,
        namespace: &str,
        name: &str,
        resource_version: Option<&str>,
    ) -> Result<()> {
        let path = object_path(kind.group(), "v1", namespace, kind.plural(), name);
        self.0
            .send(Method::DELETE, &path, &json!({ "preconditions": { "resourceVersion": resource_version } }))
            .await
            .map(drop)
    }
}
