//! Accepts or refuses each CRD's names, establishes it, and deletes its objects when it goes.

use std::sync::Arc;
use std::time::Duration;

use api::metadata::set_finalizer;
use api::object::{condition, set_condition};
use api::options::DeleteOptions;
use api::{Json, Result, Status, Subresource, Verb};
use async_trait::async_trait;
use controllers::{Reconciler, RequeueAfter};
use model::{Origin, RequestContext, Storage, Target};
use pipeline::Pipeline;
use serde_json::Value;
use store::cache::Object;

use super::kind::{APPROVAL, FINALIZER, is_protected};
use super::{GROUP, PLURAL, resource};
use crate::name_lock::{NameLock, name_conflict};
use crate::stored_data;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// A condition's reason and message.
type Refusal = (&'static str, String);

pub struct CrdController {
    pub pipeline: Arc<Pipeline>,
    pub storage: Arc<Storage>,
    pub name_lock: NameLock,
}

#[async_trait]
impl Reconciler for CrdController {
    async fn reconcile(&self, stored: Arc<Object>) -> Result<RequeueAfter> {
        let crd = stored.value();
        let target = self.pipeline.internal_context().builtin(GROUP, PLURAL, "", stored.name())?;
        if stored.is_deleting && !condition(&crd, "Established").is_null() {
            return self.finalize(&target, &crd).await;
        }
        let _claim = self.name_lock.lock().await;
        let context = self.pipeline.internal_context();
        let refusal = self.claim(&context, &crd).await?;
        let decide = |latest: &mut Value| {
            if latest.uid() == crd.uid() {
                set_status(latest, &crd, refusal.as_ref())
            }
        };
        self.pipeline.edit(&context, &target.with_subresource(Subresource::Status), decide).await?;
        Ok(refusal.map(|_| RETRY_INTERVAL))
    }
}

impl CrdController {
    /// Records the CRD as the owner of its resource, unless there is a reason to refuse it.
    async fn claim(&self, context: &RequestContext, crd: &Value) -> Result<Option<Refusal>> {
        let mut accepted = crd.clone();
        accepted.at("status").set("acceptedNames", crd["spec"]["names"].clone());
        let resource = Arc::new(resource::compile(&self.storage, &accepted).map_err(Status::internal)?);
        if let Some(why) = name_conflict(&context.catalog, &resource) {
            return Ok(Some(("NameConflict", why)));
        }
        if !is_established(crd) {
            let problems = stored_data::problems(context, &resource).await;
            if !problems.is_empty() {
                return Ok(Some(("StoredDataAtRisk", problems.join("; "))));
            }
        }
        stored_data::record(&self.storage, &resource, false).await.map(|()| None)
    }

    async fn finalize(&self, target: &Target, crd: &Value) -> Result<RequeueAfter> {
        let context = RequestContext::controller(self.pipeline.catalog(), "crd-finalizer", Verb::Delete);
        let resource = context.catalog.resource(crd["spec"]["group"].text(), crd["spec"]["names"]["plural"].text());
        // A CRD that was never established has no objects. Those at its path are someone else's.
        if let Some(resource) = resource
            && matches!(resource.origin, Origin::Crd { .. })
            && crd.meta("finalizers").has_text(FINALIZER)
        {
            let objects: Vec<_> =
                resource.collection.snapshot().all().filter(|object| !object.is_deleting).cloned().collect();
            self.pipeline
                .delete_all(&context, &resource.storage_version(), &objects, &DeleteOptions::default())
                .await?;
            if !resource.collection.is_empty() {
                return Ok(Some(RETRY_INTERVAL / 4));
            }
            stored_data::forget(&self.storage, crd.name()).await?;
        }
        self.pipeline
            .edit(&self.pipeline.internal_context(), target, |latest| set_finalizer(latest, FINALIZER, false))
            .await?;
        Ok(None)
    }
}

fn is_established(crd: &Value) -> bool {
    condition(crd, "Established")["status"] == "True"
}

/// Writes into `latest` what was decided about `judged`, an earlier revision of the same CRD.
fn set_status(latest: &mut Value, judged: &Value, refusal: Option<&Refusal>) {
    let (reason, message) =
        refusal.map_or(("NoConflicts", "no conflicts found"), |(reason, message)| (reason, message));
    set_condition(latest, "NamesAccepted", refusal.is_none(), reason, message);
    if refusal.is_none() {
        latest.at("status").set("acceptedNames", judged["spec"]["names"].clone());
        set_condition(latest, "Established", true, "InitialNamesAccepted", "the initial names have been accepted");
    } else if !is_established(judged) {
        set_condition(latest, "Established", false, "NotAccepted", "not all names are accepted");
    }
    if is_protected(judged["spec"]["group"].text()) {
        let note = judged.meta("annotations")[APPROVAL].text();
        let is_approved = !note.starts_with("unapproved");
        let (reason, message) = if is_approved {
            ("ApprovedAnnotation", format!("approved in {note}"))
        } else {
            ("UnapprovedAnnotation", format!("not approved: {note:?}"))
        };
        set_condition(latest, "KubernetesAPIApprovalPolicyConformant", is_approved, reason, &message);
    }
}
