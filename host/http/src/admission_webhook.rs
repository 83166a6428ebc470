//! Serves plugins to the parent cluster as admission webhooks, for its own resources.

use std::sync::Arc;
use std::time::Duration;

use api::manifest::Phase;
use api::object::api_version;
use api::plugin::adoption::{HOLD_PATH, held};
use api::request::User;
use api::{Json, Operation, Result, Status, Verb};
use axum::body::Body;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use client::TtlCache;
use cluster::parent::WebhookSecret;
use fairness::{ConnectionShare, LARGE_BYTES, Tenant};
use model::{
    Absence, Admission, Attributes, Catalog, CatalogSource, ReadOnlyBackend, RequestContext, Resource, Served, Storage,
    Target,
};
use serde_json::{Value, json};

use crate::flow::FlowControl;
use crate::{body, reply};

/// A review holds the new object and the old.
const REVIEW_BYTES: usize = 3 * api::limits::BODY_BYTES;

pub struct AdmissionWebhook {
    storage: Arc<Storage>,
    catalogs: Arc<dyn CatalogSource>,
    secret: WebhookSecret,
    /// The parent's resources that reviews have been about.
    resources: TtlCache<Served>,
}

impl AdmissionWebhook {
    pub fn new(storage: Arc<Storage>, catalogs: Arc<dyn CatalogSource>) -> Self {
        Self { secret: WebhookSecret(storage.clone()), storage, catalogs, resources: TtlCache::default() }
    }

    pub(crate) async fn serve(
        &self,
        flow: &FlowControl,
        share: &ConnectionShare,
        path: &str,
        body: &mut Body,
    ) -> Result<Response> {
        if path == HOLD_PATH {
            return hold_off(flow, body).await;
        }
        let (phase, plugin) = self.secret.verify(path).ok_or_else(|| Status::new(401, "Unauthorized"))?;
        // Whose request it is about is not known until it has been parsed.
        let (bytes, _room) = body::read(body, REVIEW_BYTES, flow, Tenant::new(plugin, plugin)).await?;
        let parsed = fairness::blocking_if_large(bytes.len(), || api::encoding::json::parse_stored(&bytes));
        let request = parsed.map_err(Status::bad_request)?.unset("request");
        let tenant = Tenant::new(request["userInfo"]["username"].text(), request["namespace"].text());
        let _seat = flow.enter(tenant, true).await?;
        let catalog = self.catalog_with(plugin).await?;
        let review = fairness::off_executor_if(
            bytes.len() > LARGE_BYTES,
            Box::pin(self.review(catalog, phase, plugin, &request)),
        );
        let response = share.run_handler(tenant, std::pin::pin!(review)).await?;
        Ok(answer(&response))
    }

    /// It fails if the plugin should be running, and is not.
    async fn catalog_with(&self, plugin: &str) -> Result<Arc<Catalog>> {
        self.storage.barrier().await?;
        let is_needed = |absence: &Absence| absence.plugin() == Some(plugin) && !absence.rules.is_empty();
        let catalog = self.catalogs.wait_briefly(|catalog| !catalog.loading().any(is_needed)).await;
        match catalog.absences.iter().find(|absence| is_needed(absence)) {
            Some(absence) => Err(absence.status()),
            None => Ok(catalog),
        }
    }

    /// Turns an AdmissionReview's `request` into its `response`.
    async fn review(&self, catalog: Arc<Catalog>, phase: Phase, plugin: &str, request: &Value) -> Result<Value> {
        let operation = Operation::parse(request["operation"].text())
            .ok_or_else(|| Status::bad_request("the body is not an AdmissionReview"))?;
        let verb = match operation {
            _ if request["options"]["kind"] == "PatchOptions" => Verb::Patch,
            Operation::Create | Operation::Connect => Verb::Create,
            Operation::Update => Verb::Update,
            Operation::Delete => Verb::Delete,
        };
        let user: User = api::encoding::typed(&request["userInfo"]).map_err(Status::bad_request)?;
        let mut context = RequestContext::new(catalog.clone(), Arc::new(user), verb, Arc::default());
        let served = self.resource(request).await?;
        let namespace = if served.is_namespaced() { request["namespace"].text() } else { "" };
        context.tenant = Tenant::new(&context.user.name, namespace);
        let target = Target::new(served, namespace, request["name"].text())
            .with_subresource(request["subResource"].text().into());
        let old = request.get("oldObject").filter(|old| !old.is_null());
        let write =
            Attributes { old, dry_run: request["dryRun"].is_true(), ..Attributes::new(&context, &target, operation) };
        let verdict = match catalog.admission_plugins.iter().find(|policy| policy.name() == plugin) {
            Some(policy) => run(&**policy, phase, &write, &request["object"]).await,
            // The parent may still call a plugin that has just been removed.
            None => Ok(None),
        };
        let mut response =
            json!({ "uid": request["uid"], "allowed": verdict.is_ok(), "warnings": context.notes.lock().warnings });
        match verdict {
            Ok(None) => {}
            Ok(Some(changed)) => {
                response.set("patchType", "JSONPatch");
                response.set("patch", BASE64_STANDARD.encode(patch(&request["object"], &changed).to_string()));
            }
            Err(status) => response.set("status", status.to_json()),
        }
        Ok(response)
    }

    /// The resource that a review is about. It has no objects here.
    async fn resource(&self, request: &Value) -> Result<Served> {
        let resource = &request["resource"];
        let group = resource["group"].text();
        let plural = resource["resource"].text();
        let names = [&api_version(group, resource["version"].text()), plural, request["kind"]["kind"].text()];
        // A Namespace is sent as if it were inside itself.
        let namespaced = !request["namespace"].text().is_empty() && names[..2] != ["v1", "namespaces"];
        let make = async {
            let backend = Arc::new(ReadOnlyBackend(store::cache::Cache::default().resource(group, plural)));
            Ok((Resource::foreign(names, namespaced, false, backend)?.preferred(), Duration::from_secs(3600)))
        };
        self.resources.get(&format!("{names:?} {namespaced}"), make).await
    }
}

fn answer(response: &Value) -> Response {
    reply::json(&json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response }))
}

/// Refuses a write to a CRD that is being adopted, in a way that has clients try again.
async fn hold_off(flow: &FlowControl, body: &mut Body) -> Result<Response> {
    // Anyone can send this, so nothing is built from the rest of it.
    #[derive(serde::Deserialize)]
    struct Review {
        request: Request,
    }
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Request {
        uid: String,
        dry_run: Option<bool>,
    }
    let (bytes, _room) = body::read(body, REVIEW_BYTES, flow, Tenant::new(HOLD_PATH, "")).await?;
    let review = fairness::blocking_if_large(bytes.len(), || serde_json::from_slice::<Review>(&bytes));
    let Request { uid, dry_run } = review.map_err(Status::bad_request)?.request;
    let mut status = held("`wasm-apiserver plugin install --adopt` is moving this resource to a plugin");
    // That command finds out by a dry run whether the hold is in force, and must not wait to be told.
    status.details.take_if(|_| dry_run == Some(true));
    Ok(answer(&json!({ "uid": uid, "allowed": false, "status": status.to_json() })))
}

/// Returns the changed object, if there is one.
async fn run(policy: &dyn Admission, phase: Phase, write: &Attributes<'_>, object: &Value) -> Result<Option<Value>> {
    match phase {
        Phase::Validate => policy.validate(write, object).await.map(|()| None),
        Phase::Mutate => {
            let mut object = object.clone();
            Ok(policy.mutate(write, &mut object).await?.then_some(object))
        }
    }
}

/// A JSON Patch that replaces each top-level field which differs.
fn patch(before: &Value, after: &Value) -> Value {
    let pointer = |key: &str| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
    let removed = before
        .entries()
        .keys()
        .filter(|key| after.get(key).is_none())
        .map(|key| json!({ "op": "remove", "path": pointer(key) }));
    let set = after.entries().iter().filter(|(key, value)| before.get(key) != Some(value));
    removed.chain(set.map(|(key, value)| json!({ "op": "add", "path": pointer(key), "value": value }))).collect()
}
