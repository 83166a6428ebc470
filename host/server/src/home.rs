//! Where the server's own Events and Leases go, and its pull secrets come from: its own store, or the parent cluster.

use std::sync::Arc;

use api::options::DeleteOptions;
use api::{Json, Result};
use serde_json::{Value, json};

use crate::call::{Call, Target};
use crate::client::{Method, collection_path};
use crate::pipeline;
use crate::state::Server;

/// A built-in resource's group and plural. Each is in version `v1`.
pub type Builtin = (&'static str, &'static str);

pub const EVENTS: Builtin = ("", "events");
pub const LEASES: Builtin = ("coordination.k8s.io", "leases");
pub const SECRETS: Builtin = ("", "secrets");

pub struct Home<'a>(pub &'a Arc<Server>);

fn path((group, plural): Builtin, namespace: &str) -> String {
    collection_path(group, "v1", namespace, plural)
}

fn object_path(resource: Builtin, namespace: &str, name: &str) -> String {
    format!("{}/{}", path(resource, namespace), crate::client::escape(name))
}

impl Home<'_> {
    fn local(&self, (group, plural): Builtin, namespace: &str, name: &str) -> Result<(Call, Target)> {
        let call = Call::bookkeeping(self.0);
        call.builtin(group, plural, namespace, name).map(|target| (call, target))
    }

    pub async fn get(&self, resource: Builtin, namespace: &str, name: &str) -> Result<Value> {
        match &self.0.parent {
            Some(parent) => parent.client.get(&object_path(resource, namespace, name)).await,
            None => {
                let (_, target) = self.local(resource, namespace, name)?;
                target.stored().map(|stored| stored.value()).ok_or_else(|| target.subject().not_found())
            }
        }
    }

    pub async fn create(&self, resource: Builtin, namespace: &str, object: &Value) -> Result<()> {
        match &self.0.parent {
            Some(parent) => parent.client.send(Method::POST, &path(resource, namespace), object).await.map(drop),
            None => {
                let (call, target) = self.local(resource, namespace, object.name())?;
                pipeline::ensure(&call, &target, object.clone()).await
            }
        }
    }

    /// Merges `object` into what is there, or creates it.
    pub async fn put(&self, resource: Builtin, namespace: &str, object: &Value) -> Result<()> {
        let Some(parent) = &self.0.parent else {
            let (call, target) = self.local(resource, namespace, object.name())?;
            pipeline::ensure(&call, &target, object.clone()).await?;
            return pipeline::edit(&call, &target, |stored| api::patch::merge(stored, object)).await;
        };
        match parent.client.send(Method::PATCH, &object_path(resource, namespace, object.name()), object).await {
            Err(status) if status.code == 404 => self.create(resource, namespace, object).await,
            outcome => outcome.map(drop),
        }
    }

    /// With a `revision`, only if the object is still at it.
    pub async fn delete(&self, resource: Builtin, namespace: &str, name: &str, revision: Option<&str>) -> Result<()> {
        match &self.0.parent {
            Some(parent) => {
                let options = json!({ "preconditions": { "resourceVersion": revision } });
                parent.client.send(Method::DELETE, &object_path(resource, namespace, name), &options).await.map(drop)
            }
            None => {
                let ((call, target), resource_version) =
                    (self.local(resource, namespace, name)?, revision.map(String::from));
                pipeline::delete(&call, &target, &DeleteOptions { resource_version, ..DeleteOptions::default() })
                    .await
                    .map(drop)
            }
        }
    }
}
