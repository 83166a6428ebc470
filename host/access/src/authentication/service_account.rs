//! Service account tokens: JWTs signed with a key in the store, so that every replica accepts them.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use api::request::User;
use api::{Json, Result};
use config::AuthenticationOptions;
use model::Storage;
use serde_json::{Value, json};
use store::cache::{Collection, object_key};

use super::token_keys::TokenKeys;

pub struct ServiceAccounts {
    issuer: String,
    pub audiences: Vec<String>,
    /// The longest life of a token.
    pub max_expiration: Option<std::time::Duration>,
    accounts: Arc<Collection>,
    secrets: Arc<Collection>,
    pods: Arc<Collection>,
    nodes: Arc<Collection>,
    pub keys: TokenKeys,
}

/// A Pod that is stopping still needs its token, so that lasts until a minute after its deadline.
fn is_running(object: &Value) -> bool {
    let deadline = api::time::parse(object.meta("deletionTimestamp").text());
    deadline.is_none_or(|deadline| (chrono::Utc::now() - deadline).num_seconds() < 60)
}

/// Whether the object that a token refers to still exists. One that is being deleted counts while it `lingers`.
/// `seen` spares the reading of a revision that has been read before.
fn is_there(
    collection: &Collection,
    namespace: &str,
    reference: &Value,
    seen: &AtomicI64,
    lingers: fn(&Value) -> bool,
) -> bool {
    let Some(stored) = collection.get(&object_key(namespace, reference["name"].text())) else { return false };
    if seen.load(Ordering::Relaxed) == stored.revision {
        return true;
    }
    let Some(object) = stored.lineage().filter(|object| object.uid() == reference["uid"].text()) else { return false };
    if object.is_deleting() {
        return lingers(&object);
    }
    seen.store(stored.revision, Ordering::Relaxed);
    true
}

fn user_of(claims: &Value) -> User {
    let own = &claims["kubernetes.io"];
    let account = &own["serviceaccount"];
    let mut user = User {
        uid: account["uid"].text().into(),
        ..User::service_account(own["namespace"].text(), account["name"].text())
    };
    user.extra
        .insert("authentication.kubernetes.io/credential-id".into(), vec![format!("JTI={}", claims["jti"].text())]);
    for (object, key) in [("pod", "name"), ("pod", "uid"), ("node", "name"), ("node", "uid")] {
        if let Some(value) = own[object][key].as_str().filter(|value| !value.is_empty()) {
            user.extra.insert(format!("authentication.kubernetes.io/{object}-{key}"), vec![value.into()]);
        }
    }
    user.authenticated()
}

impl ServiceAccounts {
    pub async fn open(storage: &Storage, options: &AuthenticationOptions) -> Result<Self> {
        let issuer = options.service_account_issuer.clone();
        Ok(Self {
            audiences: if options.api_audiences.is_empty() {
                vec![issuer.clone()]
            } else {
                options.api_audiences.clone()
            },
            issuer,
            max_expiration: options.service_account_max_token_expiration,
            accounts: storage.cache.resource("", "serviceaccounts"),
            secrets: storage.cache.resource("", "secrets"),
            pods: storage.cache.resource("", "pods"),
            nodes: storage.cache.resource("", "nodes"),
            keys: TokenKeys::open(storage).await?,
        })
    }

    /// A token for `account`, which also ends when the first of the `bound` objects does.
    pub fn issue(&self, account: &Value, bound: &[Value], audiences: &Value, now: i64, expiry: i64) -> Result<String> {
        let reference = |object: &Value| json!({ "name": object.name(), "uid": object.uid() });
        let mut own = json!({ "namespace": account.namespace(), "serviceaccount": reference(account) });
        bound.iter().for_each(|object| own.set(&object["kind"].text().to_lowercase(), reference(object)));
        let claims = json!({
            "iss": self.issuer, "sub": User::service_account(account.namespace(), account.name()).name, "aud": audiences,
            "iat": now, "nbf": now, "exp": expiry, "jti": uuid::Uuid::new_v4().to_string(), "kubernetes.io": own,
        });
        self.keys.sign(&claims)
    }

    pub(super) fn verify(&self, token: &str, audiences: &[String]) -> Option<(Arc<User>, Vec<String>)> {
        let token = self.keys.verify(token, &self.issuer)?;
        let claims = &token.claims;
        let own = &claims["kubernetes.io"];
        let namespace = own["namespace"].text();
        let seen = &token.bound_seen;
        let is_bound_object_there = match (own.get("pod"), own.get("node"), own.get("secret")) {
            (Some(pod), ..) => is_there(&self.pods, namespace, pod, seen, is_running),
            (_, Some(node), _) => is_there(&self.nodes, "", node, seen, is_running),
            (.., secret) => secret.is_none_or(|secret| is_there(&self.secrets, namespace, secret, seen, |_| false)),
        };
        let shared: Vec<String> =
            audiences.iter().filter(|audience| claims["aud"].has_text(audience)).cloned().collect();
        let is_good = claims["exp"].as_i64() > Some(chrono::Utc::now().timestamp())
            && !shared.is_empty()
            && is_bound_object_there
            && is_there(&self.accounts, namespace, &own["serviceaccount"], &token.account_seen, |_| false);
        is_good.then(|| (token.user.get_or_init(|| Arc::new(user_of(claims))).clone(), shared))
    }

    pub fn discovery(&self) -> Value {
        json!({
            "issuer": self.issuer, "jwks_uri": format!("{}/openid/v1/jwks", self.issuer.trim_end_matches('/')),
            "response_types_supported": ["id_token"], "subject_types_supported": ["public"], "id_token_signing_alg_values_supported": ["ES256"],
        })
    }
}
