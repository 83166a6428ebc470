//! ServiceAccounts, and their `token` subresource.

use super::kind::{AGE, Handler, Kind};
use access::ServiceAccounts;
use api::builtin::Type;
use api::definition::{CustomSubresource, GroupVersionKind, Subresources};
use api::status::Subject;
use api::{FieldErrors, Json, Result, Status};
use model::{Attributes, StrategyOptions, SubresourceResult, Target};
use serde_json::{Value, json};
use std::sync::Arc;

const DEFAULT_SECONDS: i64 = 3600;

pub fn kind(service_accounts: &Arc<ServiceAccounts>) -> Kind {
    let token = CustomSubresource {
        name: "token".into(),
        verbs: vec!["create".into()],
        body: Some(GroupVersionKind {
            group: "authentication.k8s.io".into(),
            version: "v1".into(),
            kind: "TokenRequest".into(),
        }),
        ..Default::default()
    };
    Kind {
        short_names: &["sa"],
        options: StrategyOptions { return_deleted_object: true, ..StrategyOptions::BUILTIN },
        subresources: Subresources { custom: vec![token], ..Subresources::default() },
        columns: &[("Secrets", "count", ""), AGE],
        cells: |account| json!({ "Secrets": account["secrets"].items().len() }),
        handler: Arc::new(TokenRequests(service_accounts.clone())),
        ..Kind::namespaced("v1", "ServiceAccount")
    }
}

struct TokenRequests(Arc<ServiceAccounts>);

impl Handler for TokenRequests {
    fn default_body(&self, request: &mut Value) {
        if let Some(spec) = Some(request.at("spec")).filter(|spec| spec.is_object() || spec.is_null()) {
            spec.set_default("expirationSeconds", DEFAULT_SECONDS);
            if spec["audiences"].is_null() || spec["audiences"] == json!([]) {
                spec.set("audiences", self.0.audiences.clone());
            }
        }
    }

    fn subresource(&self, write: &Attributes<'_>, account: &Value, mut request: Value) -> Result<SubresourceResult> {
        Type::named("TokenRequest").normalize(&mut request).map_err(|problem| {
            Status::bad_request(format!("the body cannot be handled as a TokenRequest: {problem}"))
        })?;
        let mut spec = request.unset("spec");
        let mut errors = FieldErrors::default();
        let asked = spec["expirationSeconds"].as_i64().unwrap_or(DEFAULT_SECONDS);
        if !(600..=1 << 32).contains(&asked) {
            errors.invalid(
                "spec.expirationSeconds",
                asked,
                if asked < 600 {
                    "may not specify a duration less than 10 minutes"
                } else {
                    "may not specify a duration larger than 2^32 seconds"
                },
            );
        }
        errors.finish(Subject { group: "authentication.k8s.io", kind: "TokenRequest", name: "" })?;
        let seconds = self.0.max_expiration.map_or(asked, |longest| asked.min(longest.as_secs().cast_signed()));
        spec.set("expirationSeconds", seconds);
        spec.set_default("audiences", self.0.audiences.clone());
        let bound = bound_objects(write, account, &spec["boundObjectRef"])?;
        let now = write.context.time;
        let expiry = write.context.time + chrono::TimeDelta::seconds(seconds);
        let token = self.0.issue(account, &bound, &spec["audiences"], now.timestamp(), expiry.timestamp())?;
        let reply = json!({
            "apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec,
            "metadata": { "name": account.name(), "namespace": account.namespace(), "creationTimestamp": api::time::seconds(now) },
            "status": { "token": if write.dry_run { "" } else { &token }, "expirationTimestamp": api::time::seconds(expiry) },
        });
        Ok(SubresourceResult { reply: Some(reply), ..SubresourceResult::default() })
    }
}

/// The object that a token is bound to, and after a Pod, its Node.
fn bound_objects(write: &Attributes<'_>, account: &Value, reference: &Value) -> Result<Vec<Value>> {
    if reference.is_null() {
        return Ok(Vec::new());
    }
    let find = |kind: &str, name: &str| {
        let served = write.context.catalog.by_kind("v1", kind)?;
        let namespace = if served.is_namespaced() { account.namespace() } else { "" };
        Some(Target::new(served, namespace, name))
    };
    let kind = reference["kind"].text();
    let target = find(kind, reference["name"].text()).filter(|_| ["Secret", "Pod", "Node"].contains(&kind));
    let target = target.ok_or_else(|| Status::bad_request(format!("cannot bind token to object of type {kind}")))?;
    let object = target.stored().ok_or_else(|| target.subject().not_found())?.value();
    if kind == "Pod" && object["spec"]["serviceAccountName"] != account.name() {
        return Err(Status::bad_request(format!(
            "cannot bind token for serviceaccount {:?} to pod running with different serviceaccount name.",
            account.name()
        )));
    }
    if reference["uid"].as_str().is_some_and(|uid| uid != object.uid()) {
        return Err(target
            .subject()
            .conflict("the UID in the bound object reference does not match the UID in record"));
    }
    let node = object["spec"]["nodeName"].as_str().filter(|_| kind == "Pod").map(|name| {
        let stored = find("Node", name).and_then(|node| node.stored());
        stored.map_or_else(|| json!({ "kind": "Node", "metadata": { "name": name } }), |node| node.value())
    });
    Ok([object].into_iter().chain(node).collect())
}
