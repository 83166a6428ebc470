//! Questions about users and their permissions.

use api::rbac::Rule;
use api::request::{Action, User};
use api::{FieldErrors, Json, Result, Status};
use futures::FutureExt;
use futures::future::ready;
use serde_json::{Value, json};

use super::native::Kind;
use crate::strategy::Write;

const AUTHENTICATION: &str = "authentication.k8s.io/v1";
const AUTHORIZATION: &str = "authorization.k8s.io/v1";

pub fn kinds() -> Vec<Kind> {
    let access =
        |kind| Kind::question(AUTHORIZATION, kind, |write, review| ready(review_access(write, review)).boxed());
    vec![
        Kind::question(AUTHENTICATION, "TokenReview", |write, review| review_token(write, review).boxed()),
        Kind::question(AUTHENTICATION, "SelfSubjectReview", |write, _| {
            let metadata = json!({ "creationTimestamp": api::time::now() });
            ready(Ok(json!({ "apiVersion": AUTHENTICATION, "kind": "SelfSubjectReview", "metadata": metadata, "status": { "userInfo": write.call.user } }))).boxed()
        }),
        access("SubjectAccessReview"),
        access("SelfSubjectAccessReview"),
        Kind { namespaced: true, type_name: "SubjectAccessReview", ..access("LocalSubjectAccessReview") },
        Kind::question(AUTHORIZATION, "SelfSubjectRulesReview", |write, review| {
            ready(review_rules(write, review)).boxed()
        }),
    ]
}

async fn review_token(write: &Write<'_>, mut review: Value) -> Result<Value> {
    let (server, spec) = (&write.call.server, &review["spec"]);
    let token = spec["token"]
        .as_str()
        .ok_or_else(|| Status::bad_request("token is required for TokenReview in authentication"))?;
    let audiences = api::encoding::typed(&spec["audiences"])
        .unwrap_or_else(|_| server.authenticator.service_accounts.audiences.clone());
    let status = match server.authenticator.review(server, token, &audiences).await {
        Some((user, audiences)) => json!({ "authenticated": true, "user": user, "audiences": audiences }),
        None => json!({ "error": "invalid bearer token" }),
    };
    review.set("status", status);
    Ok(review)
}

fn review_access(write: &Write<'_>, mut review: Value) -> Result<Value> {
    let (spec, mut errors) = (&review["spec"], FieldErrors::default());
    let (on, path) = (&spec["resourceAttributes"], &spec["nonResourceAttributes"]);
    if on.is_null() == path.is_null() {
        errors.invalid(
            if on.is_null() { "spec.resourceAttributes" } else { "spec.nonResourceAttributes" },
            path.clone(),
            "exactly one of nonResourceAttributes or resourceAttributes must be specified",
        );
    }
    let named = User {
        name: spec["user"].text().into(),
        groups: spec["groups"].texts().map(String::from).collect(),
        ..User::default()
    };
    let user = if review["kind"] == "SelfSubjectAccessReview" { &write.call.user } else { &named };
    if user.name.is_empty() && user.groups.is_empty() {
        errors.invalid("spec.user", "", "at least one of user or group must be specified");
    }
    if write.target.served.is_namespaced() && on["namespace"].text() != write.target.namespace {
        errors.invalid("spec.resourceAttributes.namespace", on["namespace"].text(), "must match metadata.namespace");
    }
    errors.finish(write.target.served.invalid_subject(""))?;
    let action = if on.is_null() {
        Action { verb: path["verb"].text().into(), path: path["path"].text().into(), ..Action::default() }
    } else {
        let resource = format!("{}/{}", on["resource"].as_str().unwrap_or("*"), on["subresource"].text());
        Action::on(on["verb"].text(), on["group"].text(), &resource, on["namespace"].text(), on["name"].text())
    };
    let decision = write.call.server.authorize_here(user, &action);
    review.set("status", json!({ "allowed": decision.is_allowed, "reason": decision.reason }));
    Ok(review)
}

fn review_rules(write: &Write<'_>, mut review: Value) -> Result<Value> {
    let namespace = review.unset("spec").unset("namespace");
    let namespace = namespace.as_str().ok_or_else(|| Status::bad_request("no namespace on request"))?;
    let (paths, resources): (Vec<Rule>, Vec<Rule>) = write
        .call
        .server
        .rbac
        .policy()
        .rules(&write.call.user, namespace)
        .into_iter()
        .partition(|rule| rule.resources.is_empty());
    review.set("status", json!({ "resourceRules": resources, "nonResourceRules": paths }));
    Ok(review)
}
