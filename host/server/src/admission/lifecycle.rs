//! Nothing is created in a namespace that is missing or going, and the system's namespaces stay.

use api::status::Subject;
use api::{Json, Result};

use crate::state::Server;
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

/// Whether a namespace is being deleted, or None if it does not exist.
async fn is_deleting(server: &Server, namespace: &str) -> Result<Option<bool>> {
    match (server.namespaces.get(namespace).map(|stored| stored.is_deleting), &server.parent) {
        // Our copy of the parent's namespaces may be a moment behind, so no refusal rests on it.
        (None | Some(true), Some(parent)) => {
            Ok(Box::pin(parent.namespace_now(namespace)).await?.as_ref().map(Json::is_deleting))
        }
        (known, _) => Ok(known),
    }
}

pub async fn check(write: &Write<'_>) -> Result<()> {
    if super::is_exempt(write) || !super::is_enabled(&write.call.server.options, super::LIFECYCLE) {
        return Ok(());
    }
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
    match is_deleting(&write.call.server, namespace).await? {
        None => Err(Subject { group: "", kind: "namespaces", name: namespace }.not_found()),
        Some(true) => Err(target
            .subject()
            .forbidden(format!("unable to create new content in namespace {namespace} because it is being terminated"))
            .with_cause(
                "NamespaceTerminating",
                format!("namespace {namespace} is being terminated"),
                "metadata.namespace",
            )),
        Some(false) => Ok(()),
    }
}

/// If the namespace or the resource began to go while the object was on its way to the store, their controller may
/// already have found them empty. The create is then undone, so that nothing outlives them.
pub async fn confirm_create(write: &Write<'_>, created: &crate::catalog::View) -> Result<()> {
    let Some(refusal) = check(write).await.err().or_else(|| withdrawn(write)) else { return Ok(()) };
    let revision = api::options::parse_revision(created.parse()?.meta("resourceVersion").text()).unwrap_or_default();
    let undo = store::Write::delete(write.target.served.resource.collection.store_key(&write.target.key()), revision);
    match write.call.server.storage.commit(undo).await {
        Ok(Some(_)) => Err(refusal),
        // Someone has seen the object and acted on it, so the create has happened.
        Ok(None) => Ok(()),
        Err(status) => {
            Err(api::Status::internal(format!("the object may have been stored, although {refusal}: {status}")))
        }
    }
}
