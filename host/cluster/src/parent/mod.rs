//! The cluster that an aggregated server runs behind. It owns the users, the permissions and the built-in kinds.

mod objects;
mod quota;
mod registration;
mod resources;
mod rest;
mod webhook_secret;

use client::{Client, Reflector, Selection};
use std::sync::Arc;

use api::manifest::{Phase, WEBHOOK_GROUP};
use client::Connectivity;

pub use self::objects::{ParentNamespaces, ParentObjects};
pub use self::quota::Quotas;
pub use self::registration::{Registration, RegistrationSettings, is_registered_for};
pub use self::resources::MirroredResources;
pub use self::webhook_secret::{WEBHOOK_PATH_PREFIX, WebhookSecret};

const API_SERVICE_GROUP: &str = "apiregistration.k8s.io";

/// Copies of the parent's collections that requests depend on.
pub struct Reflectors {
    pub namespaces: Arc<Reflector>,
    /// Mutating, then validating.
    webhooks: [Arc<Reflector>; 2],
    pub policies: Arc<Reflector>,
    pub policy_bindings: Arc<Reflector>,
    pub quotas: Arc<Reflector>,
    /// Only with `--api-service`.
    pub api_services: Option<Arc<Reflector>>,
    /// Whether these, and any others that are started with it, are being kept current.
    pub connectivity: Arc<Connectivity>,
}

impl Reflectors {
    /// The parent need not be reachable yet.
    pub fn start(client: &Client, needs_api_services: bool) -> Self {
        let connectivity = Arc::new(Connectivity::default());
        let follow = |group: &str, kind: &str, plural: &str| {
            let api_version = &api::object::api_version(group, "v1");
            Reflector::start(
                client,
                Selection { api_version, kind, plural, ..Selection::default() },
                Some(&connectivity),
            )
        };
        // A server whose role lacks these is not thereby cut off from its parent.
        let follow_if_allowed = |api_version: &str, kind: &str, plural: &str| {
            Reflector::start(client, Selection { api_version, kind, plural, ..Selection::default() }, None)
        };
        let admission = &api::object::api_version(WEBHOOK_GROUP, "v1");
        Self {
            namespaces: follow("", "Namespace", "namespaces"),
            policies: follow_if_allowed(admission, "ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
            policy_bindings: follow_if_allowed(
                admission,
                "ValidatingAdmissionPolicyBinding",
                "validatingadmissionpolicybindings",
            ),
            quotas: follow_if_allowed("v1", "ResourceQuota", "resourcequotas"),
            webhooks: Phase::ALL
                .map(|phase| follow(WEBHOOK_GROUP, phase.configuration_kind(), phase.configuration_plural())),
            api_services: needs_api_services.then(|| follow(API_SERVICE_GROUP, "APIService", "apiservices")),
            connectivity,
        }
    }

    pub fn webhook_configurations(&self, phase: Phase) -> &Arc<Reflector> {
        &self.webhooks[phase as usize]
    }

    /// Waits until each has been read once.
    pub async fn loaded(&self) {
        for reflector in self.webhooks.iter().chain([&self.namespaces]).chain(&self.api_services) {
            reflector.loaded().await;
        }
        for reflector in [&self.policies, &self.policy_bindings, &self.quotas] {
            if let Err(refusal) = reflector.loaded_unless_refused().await {
                tracing::warn!(
                    cause = refusal.message,
                    "the cluster's admission policies or quotas do not apply until this server may read them"
                );
            }
        }
    }
}
