//! Behind kube-apiserver: a SubjectAccessReview decides, and its answer is kept for a while.

use std::sync::Arc;

use api::request::{Action, User};
use api::{Json, Result};
use async_trait::async_trait;
use client::{Client, TtlCache};
use config::ParentOptions;
use model::{Authorizer, Decision};

use super::Superusers;

pub struct DelegatingAuthorizer {
    client: Client,
    options: ParentOptions,
    superusers: Superusers,
    decisions: TtlCache<Decision>,
}

impl DelegatingAuthorizer {
    pub fn new(client: Client, options: &ParentOptions, superusers: Superusers) -> Self {
        Self { client, options: options.clone(), superusers, decisions: TtlCache::default() }
    }

    fn is_always_allowed(&self, action: &Action) -> bool {
        let matches = |pattern: &String| api::rbac::path_matches(pattern, &action.path);
        !action.is_resource() && self.options.authorization_always_allow_paths.iter().any(matches)
    }

    async fn review(&self, user: &User, action: &Action) -> Result<Decision> {
        let ask = async {
            let status = self.client.review_access(user, action).await?;
            let is_allowed = status["allowed"].is_true() && !status["denied"].is_true();
            let ttl = if is_allowed {
                self.options.authorization_webhook_cache_authorized_ttl
            } else {
                self.options.authorization_webhook_cache_unauthorized_ttl
            };
            Ok((Decision { is_allowed, reason: status["reason"].text().into() }, ttl))
        };
        self.decisions.get(&client::access_review_spec(user, action).to_string(), ask).await
    }
}

#[async_trait]
impl Authorizer for DelegatingAuthorizer {
    async fn authorize(&self, user: &User, action: &Action) -> Result<Decision> {
        if self.superusers.include(user) || self.is_always_allowed(action) {
            return Ok(Decision::allow(Arc::default()));
        }
        Box::pin(self.review(user, action)).await
    }
}
