//! Accepts or refuses each CRD's names, establishes it, and deletes its objects when it goes.

use std::sync::Arc;
use std::time::Duration;

use api::object::{condition, set_condition};
use api::options::DeleteOptions;
use api::{Json, Result, Status};
use serde_json::Value;
use store::cache::Object;

use super::driver::Again;
use crate::builtins::crd::{self, APPROVAL, FINALIZER};
use crate::call::{Call, Target};
use crate::catalog::Origin;
use crate::pipeline;
use crate::plugins::{check, data};
use crate::state::Server;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub async fn reconcile(server: Arc<Server>, stored: Arc<Object>) -> Result<Again> {
    let definition = stored.value();
    let target = Call::bookkeeping(&server).builtin(crd::GROUP, crd::PLURAL, "", stored.name())?;
    if stored.is_deleting && !condition(&definition, "Established").is_null() {
        return finalize(&server, &target, &definition).await;
    }
    let _claim = server.claims.lock().await;
    let call = Call::bookkeeping(&server);
    let mut asked = definition.clone();
    asked.at("status").set("acceptedNames", definition["spec"]["names"].clone());
    let resource = Arc::new(crd::resource(&server, &asked).map_err(Status::internal)?);
    let is_established = condition(&definition, "Established")["status"] == "True";
    let mut refusal = check::clash(&call.catalog, &resource).map(|why| ("NameConflict", why));
    if refusal.is_none() && !is_established {
        refusal = Some(data::problems(&call, &resource).await.join("; "))
            .filter(|problems| !problems.is_empty())
            .map(|problems| ("StoredDataAtRisk", problems));
    }
    if refusal.is_none() {
        data::record(&server.storage, &resource, "crd", false).await?;
    }
    let decide = |latest: &mut Value| {
        if latest.uid() != definition.uid() {
            return;
        }
        let (reason, message) =
            refusal.as_ref().map_or(("NoConflicts", "no conflicts found"), |(reason, message)| (reason, message));
        set_condition(latest, "NamesAccepted", refusal.is_none(), reason, message);
        if refusal.is_none() {
            latest.at("status").set("acceptedNames", definition["spec"]["names"].clone());
            set_condition(latest, "Established", true, "InitialNamesAccepted", "the initial names have been accepted");
        } else if !is_established {
            set_condition(latest, "Established", false, "NotAccepted", "not all names are accepted");
        }
        if crd::is_protected(&resource.definition.group) {
            let note = definition.meta("annotations")[APPROVAL].text();
            let is_approved = !note.starts_with("unapproved");
            let (reason, message) = if is_approved {
                ("ApprovedAnnotation", format!("approved in {note}"))
            } else {
                ("UnapprovedAnnotation", format!("not approved: {note:?}"))
            };
            set_condition(latest, "KubernetesAPIApprovalPolicyConformant", is_approved, reason, &message);
        }
    };
    pipeline::edit(&call, &target.through("status"), decide).await?;
    Ok(refusal.map(|_| RETRY_INTERVAL))
}

async fn finalize(server: &Arc<Server>, target: &Target, definition: &Value) -> Result<Again> {
    let call = Call::controller(server, "crd-finalizer", "delete");
    let own = call.catalog.resource(definition["spec"]["group"].text(), definition["spec"]["names"]["plural"].text());
    // A CRD that was never established has no objects. Those at its path are someone else's.
    if let Some(resource) = own.filter(|resource| {
        matches!(resource.origin, Origin::Crd { .. }) && definition.meta("finalizers").has_text(FINALIZER)
    }) {
        let objects: Vec<_> =
            resource.collection.snapshot().all().filter(|object| !object.is_deleting).cloned().collect();
        pipeline::delete_all(&call, &resource.cheapest(), &objects, &DeleteOptions::default()).await?;
        if !resource.collection.is_empty() {
            return Ok(Some(RETRY_INTERVAL / 4));
        }
        server.storage.edit_record(data::RECORDS, definition.name(), |record| *record = Value::Null).await?;
    }
    pipeline::edit(&Call::bookkeeping(server), target, |latest| api::metadata::set_finalizer(latest, FINALIZER, false))
        .await
        .map(|()| None)
}
