//! Nothing is created in a namespace that is missing or being deleted, and the system's namespaces stay.

use std::sync::Arc;

use api::status::Subject;
use api::{Json, Operation, Result};
use async_trait::async_trait;
use model::{Admission, Attributes, Namespaces};
use serde_json::Value;

const IMMORTAL: [&str; 3] = ["default", "kube-system", "kube-public"];

pub struct NamespaceLifecycle(pub Arc<dyn Namespaces>);

impl NamespaceLifecycle {
    /// Whether a namespace is being deleted, or None if it does not exist.
    async fn is_deleting(&self, namespace: &str) -> Result<Option<bool>> {
        match self.0.cached().get(namespace) {
            Some(cached) if !cached.is_deleting => Ok(Some(false)),
            // The cache may be a moment behind, so no refusal rests on it.
            _ => Ok(self.0.latest(namespace).await?.as_ref().map(Json::is_deleting)),
        }
    }

    async fn check(&self, write: &Attributes<'_>) -> Result<()> {
        let target = write.target;
        let namespace = target.namespace.as_str();
        if write.operation == Operation::Delete
            && target.served.resource.is_namespaces()
            && IMMORTAL.contains(&target.name.as_str())
        {
            return Err(target.subject().forbidden("this namespace may not be deleted"));
        }
        if write.operation != Operation::Create || namespace.is_empty() {
            return Ok(());
        }
        match self.is_deleting(namespace).await? {
            None => Err(Subject { group: "", kind: "namespaces", name: namespace }.not_found()),
            Some(true) => Err(target
                .subject()
                .forbidden(format!(
                    "unable to create new content in namespace {namespace} because it is being terminated"
                ))
                .with_cause(
                    "NamespaceTerminating",
                    format!("namespace {namespace} is being terminated"),
                    "metadata.namespace",
                )),
            Some(false) => Ok(()),
        }
    }
}

#[async_trait]
impl Admission for NamespaceLifecycle {
    fn name(&self) -> &str {
        "NamespaceLifecycle"
    }

    async fn mutate(&self, write: &Attributes<'_>, _: &mut Value) -> Result<bool> {
        self.check(write).await.map(|()| false)
    }

    async fn confirm_create(&self, write: &Attributes<'_>) -> Result<()> {
        self.check(write).await
    }
}
