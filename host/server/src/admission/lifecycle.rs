//! Nothing is created in a namespace that is missing or going, and the system's namespaces stay.

use api::Result;
use api::status::Subject;

use crate::strategy::{CREATE, DELETE, Write};

const IMMORTAL: [&str; 3] = ["default", "kube-system", "kube-public"];

fn withdrawn(write: &Write<'_>) -> Option<api::Status> {
    let (catalog, served) = (write.call.server.catalog(), &write.target.served);
    let is_going = match catalog.resource(served.group(), served.plural()) {
        Some(resource) => resource.origin == (crate::catalog::Origin::Crd { is_deleting: true }),
        None => catalog.absence(served.group(), served.plural()).is_none(),
    };
    is_going.then(api::Status::no_route)
}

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

/// If the namespace or the resource began to go while the object was on its way to the store, their controller may
/// already have found them empty. The create is then undone, so that nothing outlives them.
pub async fn confirm_create(write: &Write<'_>) -> Result<()> {
    let Some(refusal) = check(write)
        .err()
        .filter(|_| !super::is_exempt(write) && super::is_enabled(write, super::LIFECYCLE))
        .or_else(|| withdrawn(write))
    else {
        return Ok(());
    };
    if let Some(stored) = write.target.stored() {
        let key = write.target.served.resource.collection.store_key(&stored.key);
        write.call.server.storage.commit(store::Write::delete(key, stored.revision)).await?;
    }
    Err(refusal)
}
