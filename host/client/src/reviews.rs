//! Asks the parent cluster who someone is, and what they may do. An error is never taken for an answer.

use api::request::{Action, User};
use api::{Json, Result, Status};
use reqwest::Method;
use serde_json::{Value, json};

use crate::client::Client;

/// A 503 in place of the parent's own status. Otherwise its 403 for this server would pass for a 403 for the client.
pub fn parent_failure(what: &str, cause: &Status) -> Status {
    Status::try_later(format!("cannot {what} in the parent cluster: {cause}"))
}

/// Each of these returns the review's `status`.
impl Client {
    pub async fn review_token(&self, token: &str) -> Result<Value> {
        self.review("authentication", "TokenReview", json!({ "token": token })).await
    }

    pub async fn review_access(&self, user: &User, action: &Action) -> Result<Value> {
        self.review("authorization", "SubjectAccessReview", access_review_spec(user, action)).await
    }

    pub async fn review_own_access(&self, action: &Action) -> Result<Value> {
        self.review("authorization", "SelfSubjectAccessReview", attributes(action)).await
    }

    pub async fn review_self(&self) -> Result<Value> {
        self.review("authentication", "SelfSubjectReview", Value::Null).await
    }

    async fn review(&self, topic: &str, kind: &str, spec: Value) -> Result<Value> {
        let api_version = format!("{topic}.k8s.io/v1");
        let path = format!("/apis/{api_version}/{}s", kind.to_lowercase());
        let mut review = json!({ "apiVersion": api_version, "kind": kind });
        review.set("spec", spec);
        let answer = self.send(Method::POST, &path, &review).await;
        answer
            .map(|mut answer| answer.unset("status"))
            .map_err(|status| parent_failure(&format!("create a {kind}"), &status))
    }
}

fn attributes(action: &Action) -> Value {
    let Action { verb, path, group, version, resource, subresource, namespace, name, .. } = action;
    if !action.is_resource() {
        return json!({ "nonResourceAttributes": { "verb": verb, "path": path } });
    }
    let on = json!({ "verb": verb, "group": group, "version": version, "resource": resource, "subresource": subresource.as_str(), "namespace": namespace, "name": name });
    json!({ "resourceAttributes": on })
}

pub fn access_review_spec(user: &User, action: &Action) -> Value {
    let mut spec = json!({ "user": user.name, "uid": user.uid, "groups": user.groups, "extra": user.extra });
    spec.entries_mut().append(attributes(action).entries_mut());
    spec
}
