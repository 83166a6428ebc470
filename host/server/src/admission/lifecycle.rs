//! Nothing is created in a namespace that is missing or going, and the system's namespaces stay.

use api::Result;
use api::status::Subject;

use crate::strategy::{CREATE, DELETE, Write};

const IMMORTAL: [&str; 3] = ["default", "kube-system", "kube-public"];

pub fn check(write: &Write<'_>) -> Result<()> {
    let (target, namespace) = (write.target, write.target.namespace.as_str());
    if write.operation == DELETE
        && *target.served.resource.collection.name == *"core/namespaces"
        && IMMORTAL.contains(&target.name.as_str())
    {
        return Err(target.subject().forbidden("this namespace may not be deleted"));
    }
    if write.operation != CREATE || namespace.is_empty() {
        return Ok(());
    }
    match write.call.server.namespaces.get(namespace) {
        None => Err(Subject { group: "", kind: "namespaces", name: namespace }.not_found()),
        Some(stored) if stored.is_deleting => Err(target
            .subject()
            .forbidden(format!("unable to create new content in namespace {namespace} because it is being terminated"))
            .with_cause(
                "NamespaceTerminating",
                format!("namespace {namespace} is being terminated"),
                "metadata.namespace",
            )),
        Some(_) => Ok(()),
    }
}

/// If the namespace began to go while the object was on its way to the store, its controller may already have found
/// it empty. The create is then undone, so that nothing outlives its namespace.
pub async fn confirm_create(write: &Write<'_>) -> Result<()> {
    let Some(refusal) =
        check(write).err().filter(|_| !super::is_exempt(write) && super::is_enabled(write, super::LIFECYCLE))
    else {
        return Ok(());
    };
    if let Some(stored) = write.target.stored() {
        let key = write.target.served.resource.collection.store_key(&stored.key);
        write.call.server.storage.commit(store::Write::delete(key, stored.revision)).await?;
    }
    Err(refusal)
}
