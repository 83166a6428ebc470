//! Asks the parent who someone is, and what they may do. An error is never taken for an answer.

use std::sync::Arc;

use api::request::{Action, User};
use api::{Json, Result};
use arc_swap::ArcSwap;
use serde_json::{Value, json};
use store::Revision;

use super::mirror::{Link, Mirror};
use super::recent::Recent;
use super::unanswered;
use crate::authz::Decision;
use crate::client::{Client, Method};
use crate::options::{FrontProxyOptions, ParentOptions};
use crate::tls::Trust;

const LOOKUP: &str = "fieldSelector=metadata.name%3Dextension-apiserver-authentication";

/// What the parent publishes for servers like us. Any part may be missing.
#[derive(Default)]
pub struct Published {
    revision: Revision,
    pub client_cas: Option<Arc<Trust>>,
    pub front_proxy: Option<(Arc<Trust>, Arc<FrontProxyOptions>)>,
}

pub struct Delegation {
    options: ParentOptions,
    authentication: Client,
    authorization: Client,
    pub(super) lookup: Option<Arc<Mirror>>,
    published: ArcSwap<Published>,
    tokens: Recent<Option<Arc<User>>>,
    decisions: Recent<Decision>,
}

impl Published {
    fn read(revision: Revision, data: &Value) -> Self {
        let trust = |key: &str| {
            let parsed = Trust::parse([data[key].as_str().filter(|pem| !pem.trim().is_empty())?.as_bytes()]);
            parsed
                .inspect_err(|cause| {
                    tracing::warn!(key, cause, "the parent cluster publishes a CA that cannot be read")
                })
                .ok()
                .map(Arc::new)
        };
        // A list of allowed names that cannot be read must not come to mean that any name will do.
        let list = |key: &str| {
            data[format!("requestheader-{key}")]
                .as_str()
                .filter(|text| !text.is_empty())
                .map_or(Some(Vec::new()), |text| {
                    serde_json::from_str::<Option<_>>(text).ok().map(Option::unwrap_or_default)
                })
        };
        let names = || {
            Some(Arc::new(FrontProxyOptions {
                requestheader_allowed_names: list("allowed-names")?,
                requestheader_username_headers: list("username-headers")?,
                requestheader_uid_headers: list("uid-headers")?,
                requestheader_group_headers: list("group-headers")?,
                requestheader_extra_headers_prefix: list("extra-headers-prefix")?,
            }))
        };
        Self {
            revision,
            client_cas: trust("client-ca-file"),
            front_proxy: trust("requestheader-client-ca-file").zip(names()),
        }
    }
}

impl Delegation {
    pub(super) fn new(
        options: &ParentOptions,
        authentication: Client,
        authorization: Client,
        link: &Arc<Link>,
    ) -> Self {
        let lookup =
            || Mirror::start(&authentication, "/api/v1/namespaces/kube-system/configmaps".into(), LOOKUP, Some(link));
        let lookup = (!options.authentication_skip_lookup).then(lookup);
        Self {
            options: options.clone(),
            authentication,
            authorization,
            lookup,
            published: ArcSwap::default(),
            tokens: Recent::default(),
            decisions: Recent::default(),
        }
    }

    /// Until this holds, a certificate that we do not know may yet be one of the parent's.
    pub fn knows_certificates(&self) -> bool {
        self.lookup.as_ref().is_none_or(|lookup| lookup.is_loaded())
    }

    pub fn published(&self) -> Arc<Published> {
        if let Some((lookup, revision)) = self.lookup.as_ref().map(|lookup| (lookup, lookup.collection.changed_at()))
            && revision != self.published.load().revision
        {
            self.published
                .store(Arc::new(Published::read(revision, &lookup.values().pop().unwrap_or_default()["data"])));
        }
        self.published.load_full()
    }

    pub async fn review_token(&self, token: &str) -> Result<Option<Arc<User>>> {
        let ask = async {
            let status =
                review(&self.authentication, "authentication", "TokenReview", json!({ "token": token })).await?;
            let user = api::encoding::typed::<User>(&status["user"])
                .ok()
                .filter(|user| status["authenticated"].is_true() && !user.name.is_empty());
            Ok((user.map(|user| Arc::new(user.authenticated())), self.options.authentication_token_webhook_cache_ttl))
        };
        if token.is_empty() { Ok(None) } else { self.tokens.get(token, ask).await }
    }

    pub async fn review_access(&self, user: &User, action: &Action) -> Result<Decision> {
        let is_open = |pattern: &String| api::rbac::path_matches(pattern, &action.path);
        if !action.is_resource() && self.options.authorization_always_allow_paths.iter().any(is_open) {
            return Ok(Decision::allow(Arc::default()));
        }
        let mut spec = attributes(action);
        spec.entries_mut().append(
            json!({ "user": user.name, "uid": user.uid, "groups": user.groups, "extra": user.extra }).entries_mut(),
        );
        let key = spec.to_string();
        let ask = async {
            let status = review(&self.authorization, "authorization", "SubjectAccessReview", spec).await?;
            let decision = Decision {
                is_allowed: status["allowed"].is_true() && !status["denied"].is_true(),
                reason: status["reason"].text().into(),
            };
            let options = &self.options;
            let life = if decision.is_allowed {
                options.authorization_webhook_cache_authorized_ttl
            } else {
                options.authorization_webhook_cache_unauthorized_ttl
            };
            Ok((decision, life))
        };
        self.decisions.get(&key, ask).await
    }
}

/// Whether the account that `client` uses may do this.
pub(super) async fn may_we(client: &Client, action: &Action) -> Result<bool> {
    Ok(review(client, "authorization", "SelfSubjectAccessReview", attributes(action)).await?["allowed"].is_true())
}

fn attributes(action: &Action) -> Value {
    let Action { verb, path, group, version, resource, subresource, namespace, name, .. } = action;
    if !action.is_resource() {
        return json!({ "nonResourceAttributes": { "verb": verb, "path": path } });
    }
    let on = json!({ "verb": verb, "group": group, "version": version, "resource": resource, "subresource": subresource, "namespace": namespace, "name": name });
    json!({ "resourceAttributes": on })
}

/// Returns the review's status.
async fn review(client: &Client, topic: &str, kind: &str, spec: Value) -> Result<Value> {
    let (api_version, plural) = (format!("{topic}.k8s.io/v1"), format!("{}s", kind.to_lowercase()));
    let question = json!({ "apiVersion": api_version, "kind": kind, "spec": spec });
    let answer = client.send(Method::POST, &format!("/apis/{api_version}/{plural}"), &question).await;
    answer.map(|mut answer| answer.unset("status")).map_err(|status| unanswered(&format!("create a {kind}"), &status))
}
