//! Questions about users and their permissions.

use api::rbac::Rule;
use api::request::{Action, User};
use api::{FieldErrors, Json, Result, Status};

use super::kind::{Handler, Kind};
use access::{LocalAuthenticator, Rbac};
use async_trait::async_trait;
use model::Attributes;
use serde_json::{Value, json};
use std::sync::Arc;

const AUTHENTICATION: &str = "authentication.k8s.io/v1";
const AUTHORIZATION: &str = "authorization.k8s.io/v1";

pub fn kinds(rbac: &Arc<Rbac>, authenticator: &Arc<LocalAuthenticator>) -> Vec<Kind> {
    let access = |kind| Kind::review(AUTHORIZATION, kind, AccessReviews(rbac.clone()));
    vec![
        Kind::review(AUTHENTICATION, "TokenReview", TokenReviews(authenticator.clone())),
        Kind::review(AUTHENTICATION, "SelfSubjectReview", SelfSubjectReviews),
        access("SubjectAccessReview"),
        access("SelfSubjectAccessReview"),
        Kind { namespaced: true, type_name: "SubjectAccessReview", ..access("LocalSubjectAccessReview") },
        Kind::review(AUTHORIZATION, "SelfSubjectRulesReview", RulesReviews(rbac.clone())),
    ]
}

struct SelfSubjectReviews;

#[async_trait]
impl Handler for SelfSubjectReviews {
    async fn answer(&self, write: &Attributes<'_>, _: Value) -> Result<Value> {
        Ok(json!({
            "apiVersion": AUTHENTICATION,
            "kind": "SelfSubjectReview",
            "metadata": { "creationTimestamp": api::time::now() },
            "status": { "userInfo": write.context.user },
        }))
    }
}

struct TokenReviews(Arc<LocalAuthenticator>);

#[async_trait]
impl Handler for TokenReviews {
    async fn answer(&self, _: &Attributes<'_>, mut review: Value) -> Result<Value> {
        let spec = &review["spec"];
        let token = spec["token"]
            .as_str()
            .ok_or_else(|| Status::bad_request("token is required for TokenReview in authentication"))?;
        let audiences =
            api::encoding::typed(&spec["audiences"]).unwrap_or_else(|_| self.0.service_accounts().audiences.clone());
        let status = match self.0.review_token(token, &audiences).await {
            Some((user, audiences)) => json!({ "authenticated": true, "user": user, "audiences": audiences }),
            None => json!({ "error": "invalid bearer token" }),
        };
        review.set("status", status);
        Ok(review)
    }
}

struct AccessReviews(Arc<Rbac>);

#[async_trait]
impl Handler for AccessReviews {
    async fn answer(&self, write: &Attributes<'_>, mut review: Value) -> Result<Value> {
        let spec = &review["spec"];
        let mut errors = FieldErrors::default();
        let on = &spec["resourceAttributes"];
        let path = &spec["nonResourceAttributes"];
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
        let user = if review["kind"] == "SelfSubjectAccessReview" { &write.context.user } else { &named };
        if user.name.is_empty() && user.groups.is_empty() {
            errors.invalid("spec.user", "", "at least one of user or group must be specified");
        }
        if write.target.served.is_namespaced() && on["namespace"].text() != write.target.namespace {
            errors.invalid(
                "spec.resourceAttributes.namespace",
                on["namespace"].text(),
                "must match metadata.namespace",
            );
        }
        errors.finish(write.target.served.invalid_subject(""))?;
        let action = if on.is_null() {
            Action { verb: path["verb"].text().into(), path: path["path"].text().into(), ..Action::default() }
        } else {
            let resource = format!("{}/{}", on["resource"].as_str().unwrap_or("*"), on["subresource"].text());
            Action::on(
                on["verb"].text().into(),
                on["group"].text(),
                &resource,
                on["namespace"].text(),
                on["name"].text(),
            )
        };
        let decision = self.0.decide(user, &action);
        review.set("status", json!({ "allowed": decision.is_allowed, "reason": decision.reason }));
        Ok(review)
    }
}

struct RulesReviews(Arc<Rbac>);

#[async_trait]
impl Handler for RulesReviews {
    async fn answer(&self, write: &Attributes<'_>, mut review: Value) -> Result<Value> {
        let namespace = review.unset("spec").unset("namespace");
        let namespace = namespace.as_str().ok_or_else(|| Status::bad_request("no namespace on request"))?;
        let (paths, resources): (Vec<Rule>, Vec<Rule>) =
            self.0.rules(&write.context.user, namespace).into_iter().partition(|rule| rule.resources.is_empty());
        review.set("status", json!({ "resourceRules": resources, "nonResourceRules": paths }));
        Ok(review)
    }
}
