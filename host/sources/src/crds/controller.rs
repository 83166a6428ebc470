//! Accepts or refuses each CRD's names, establishes it, and deletes its objects when it goes.

use std::sync::Arc;

use api::metadata::set_finalizer;
use api::object::{condition, set_condition};
use api::options::DeleteOptions;
use api::plugin::adoption::SUCCESSOR_ANNOTATION;
use api::{Json, Result, Status, Subresource, Verb};
use async_trait::async_trait;
use controllers::{Reconciler, Requeue};
use model::{Catalog, Origin, RequestContext, Resource, Storage, Target};
use pipeline::Pipeline;
use serde_json::Value;
use store::cache::{Object, Scope};

use super::kind::{APPROVAL, FINALIZER, has_bad_ca_bundle, is_protected};
use super::names::{self, Refusal};
use super::{GROUP, PLURAL, resource};
use crate::name_lock::{NameLock, name_conflict};
use crate::stored_data;

pub struct CrdController {
    pub pipeline: Arc<Pipeline>,
    pub storage: Arc<Storage>,
    pub name_lock: NameLock,
}

#[async_trait]
impl Reconciler for CrdController {
    fn name(&self) -> &str {
        "crd"
    }

    async fn reconcile(&self, stored: Arc<Object>) -> Result<Requeue> {
        let crd = stored.value();
        let target = self.pipeline.internal_context().builtin(GROUP, PLURAL, "", stored.name())?;
        if stored.is_deleting && !condition(&crd, "Established").is_null() {
            return self.finalize(&target, &crd).await;
        }
        let resource = self.compile(&crd)?;
        let context = self.pipeline.internal_context();
        let predecessor = self.predecessor(&crd);
        let checked_at = resource.collection.revision();
        let mut refusal = check(&context, &crd, &resource, predecessor.as_ref()).await;
        // The check may be long, so it runs without the lock, and the names are looked at once more.
        let _lock = self.name_lock.lock().await;
        if refusal.is_none() {
            refusal = taken_names(&self.pipeline.catalog(), &crd, &resource, predecessor.as_ref());
        }
        // The objects are the plugin's for as long as it is there.
        if refusal.is_none() && !waits_for_ca_bundle(&crd) && predecessor.is_none() {
            stored_data::record(&self.storage, &resource, false).await?;
        }
        let decide = |latest: &mut Value| set_status(latest, &crd, refusal.as_ref());
        self.pipeline.edit(&context, &target.with_subresource(Subresource::Status), decide).await?;
        let catalog_changes = self.pipeline.catalogs().clone().change_after(context.catalog);
        Ok(match refusal {
            None if predecessor.is_some() => Requeue::when(catalog_changes),
            None => Requeue::never(),
            Some(_) => Requeue::when(catalog_changes)
                .or_when(resource.collection.clone().change_in(Scope::default(), checked_at)),
        })
    }
}

/// Why the CRD cannot be served, if there is a reason.
async fn check(
    context: &RequestContext,
    crd: &Value,
    resource: &Arc<Resource>,
    predecessor: Option<&Origin>,
) -> Option<Refusal> {
    if let Some(refusal) = taken_names(&context.catalog, crd, resource, predecessor) {
        return Some(refusal);
    }
    let problems = if is_established(crd) { Vec::new() } else { stored_data::problems(context, resource, 0).await };
    (!problems.is_empty()).then(|| Refusal::of_all_names(crd, "StoredDataAtRisk", problems.join("; ")))
}

fn taken_names(catalog: &Catalog, crd: &Value, resource: &Resource, predecessor: Option<&Origin>) -> Option<Refusal> {
    let is_other_crd = |other: &&Arc<Resource>| {
        matches!(other.origin, Origin::Crd { .. }) && other.definition.full_name() != crd.name()
    };
    let others = catalog.in_group(&resource.definition.group).filter(is_other_crd).map(|other| &other.definition.names);
    names::clash(crd, others).or_else(|| {
        name_conflict(catalog, resource, |origin| Some(origin) == predecessor)
            .map(|why| Refusal::of_all_names(crd, "NameConflict", why))
    })
}

/// A CA injector usually fills it in a moment later.
fn waits_for_ca_bundle(crd: &Value) -> bool {
    !is_established(crd) && has_bad_ca_bundle(crd)
}

impl CrdController {
    /// The plugin that the CRD may stand behind.
    fn predecessor(&self, crd: &Value) -> Option<Origin> {
        let uid = crd.meta("annotations")[SUCCESSOR_ANNOTATION].as_str()?;
        let plugins = self.storage.cache.resource(api::manifest::HOST_GROUP, api::plugin::PLURAL).snapshot();
        plugins.all().find(|plugin| plugin.value().uid() == uid).map(|plugin| Origin::Plugin(plugin.name().into()))
    }

    /// The resource that the CRD would define, were its names accepted.
    fn compile(&self, crd: &Value) -> Result<Arc<Resource>> {
        let mut accepted = crd.clone();
        accepted.at("status").set("acceptedNames", crd["spec"]["names"].clone());
        fairness::blocking(|| resource::compile(&self.storage, &accepted)).map(Arc::new).map_err(Status::internal)
    }

    async fn finalize(&self, target: &Target, crd: &Value) -> Result<Requeue> {
        let mut context = RequestContext::controller(self.pipeline.catalog(), "crd-finalizer", Verb::Delete);
        // As on kube-apiserver, admission has judged the CRD's deletion, and does not judge that of each object.
        context.is_internal = true;
        let resource = context.catalog.resource(crd["spec"]["group"].text(), crd["spec"]["names"]["plural"].text());
        // A CRD that was never established has no objects. Those at its path are someone else's.
        if let Some(resource) = resource
            && matches!(resource.origin, Origin::Crd { .. })
            && crd.meta("finalizers").has_text(FINALIZER)
        {
            let snapshot = resource.collection.snapshot();
            let objects: Vec<_> = snapshot.all().filter(|object| !object.is_deleting).cloned().collect();
            self.pipeline
                .delete_unchanged(&context, &resource.storage_version(), &objects, &DeleteOptions::default())
                .await?;
            if !resource.collection.is_empty() {
                return Ok(Requeue::when(resource.collection.clone().change_in(Scope::default(), snapshot.revision)));
            }
            stored_data::forget(&self.storage, crd.name()).await?;
        }
        self.pipeline
            .edit(&self.pipeline.internal_context(), target, |latest| set_finalizer(latest, FINALIZER, false))
            .await?;
        Ok(Requeue::never())
    }
}

fn is_established(crd: &Value) -> bool {
    condition(crd, "Established")["status"] == "True"
}

/// Writes into `latest` what was decided about `judged`, which is the same CRD as it is stored.
fn set_status(latest: &mut Value, judged: &Value, refusal: Option<&Refusal>) {
    let (reason, message) =
        refusal.map_or(("NoConflicts", "no conflicts found"), |refusal| (refusal.reason, &refusal.message));
    set_condition(latest, "NamesAccepted", refusal.is_none(), reason, message);
    latest
        .at("status")
        .set("acceptedNames", refusal.map_or(&judged["spec"]["names"], |refusal| &refusal.accepted).clone());
    if refusal.is_some() && !is_established(judged) {
        set_condition(latest, "Established", false, "NotAccepted", "not all names are accepted");
    } else if waits_for_ca_bundle(judged) {
        set_condition(latest, "Established", false, "InvalidCABundle", "The conversion webhook CABundle is invalid");
    } else {
        set_condition(latest, "Established", true, "InitialNamesAccepted", "the initial names have been accepted");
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
