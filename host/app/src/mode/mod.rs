//! Standalone or aggregated. Everything that differs between the two is a method of [`Mode`].

mod aggregated;
mod standalone;

use std::sync::Arc;

use access::{Authenticator, LocalAuthenticator};
use admission::Webhooks;
use api::Result;
use api::manifest::Phase;
use async_trait::async_trait;
use config::{Options, SetupError};
use http::{AdmissionWebhook, HealthCheck};
use model::{
    ActivationHook, Admission, Authorizer, Controller, Namespaces, Objects, ParentResources, RuntimeConfig, Secrets,
    Storage,
};
use pipeline::Pipeline;
use sources::NameLock;
use sources::builtins::Kind;
use store::cache::Collection;
use transport::Certificates;

use self::aggregated::{Aggregated, ParentClients};
use self::standalone::Standalone;

/// The mode that the flags ask for, with its credentials read. It becomes a [`Mode`] once the store is open.
pub struct ModeConfig(Option<ParentClients>);

impl ModeConfig {
    pub async fn read(options: &Options) -> Result<Self, SetupError> {
        let parent = &options.parent;
        Ok(Self(if parent.is_aggregated() { Some(ParentClients::connect(parent).await?) } else { None }))
    }

    pub fn start(self, options: &Options, storage: Arc<Storage>, local: Arc<LocalAuthenticator>) -> Box<dyn Mode> {
        match self.0 {
            Some(clients) => Box::new(Aggregated::start(clients, options, storage, local)),
            None => Box::new(Standalone::new(options, storage, local)),
        }
    }
}

/// The background work of one mode.
#[derive(Default)]
pub struct Controllers {
    pub controllers: Vec<Arc<dyn Controller>>,
    pub activation_hooks: Vec<Arc<dyn ActivationHook>>,
}

#[async_trait]
pub trait Mode: Send + Sync {
    fn authenticator(&self) -> Arc<dyn Authenticator>;

    fn authorizer(&self) -> Arc<dyn Authorizer>;

    fn namespaces(&self) -> Arc<dyn Namespaces>;

    fn secrets(&self) -> Arc<dyn Secrets>;

    fn parent_resources(&self) -> Arc<dyn ParentResources>;

    fn objects(&self, pipeline: &Arc<Pipeline>) -> Arc<dyn Objects>;

    /// The replicas' Leases, and their namespace.
    fn leases(&self) -> (Arc<Collection>, String);

    fn webhooks(&self, phase: Phase) -> Webhooks;

    /// The ValidatingAdmissionPolicies, and their bindings.
    fn policies(&self) -> [Arc<Collection>; 2];

    /// Only a parent cluster has ResourceQuotas.
    fn quotas(&self) -> Option<Arc<dyn Admission>> {
        None
    }

    /// A step that follows all other admission, and cannot be disabled.
    fn last_admission(&self) -> Option<Arc<dyn Admission>> {
        None
    }

    /// The built-in kinds, apart from those of the host's own group.
    fn kinds(&self) -> Vec<Kind>;

    fn controllers(
        &self,
        pipeline: &Arc<Pipeline>,
        name_lock: &NameLock,
        certificates: &Arc<Certificates>,
        runtime_config: &RuntimeConfig,
    ) -> Controllers;

    fn health_checks(&self) -> Vec<HealthCheck> {
        Vec::new()
    }

    /// The endpoint at which a parent cluster calls the plugins' admission.
    fn admission_webhook(&self, _pipeline: &Pipeline) -> Option<AdmissionWebhook> {
        None
    }

    /// Stores what must exist before the first request. It is safe to repeat.
    async fn bootstrap(&self, pipeline: &Pipeline) -> Result<()>;

    /// Waits until all that a request can depend on has been read once.
    async fn synced(&self) {}
}
