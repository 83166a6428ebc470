//! The server is its own cluster: it serves Kubernetes' basic kinds, and runs their controllers.

use std::sync::Arc;
use std::time::Duration;

use access::{Authenticator, LocalAuthenticator, Rbac, Superusers};
use admission::Webhooks;
use api::Result;
use api::manifest::{Phase, WEBHOOK_GROUP};
use async_trait::async_trait;
use cluster::standalone::{NoParent, StoredNamespaces, StoredObjects, StoredSecrets};
use config::Options;
use controllers::{GarbageCollector, NamespaceDeleter, ObjectController, RoleAggregator};
use model::{
    Authorizer, Controller, Namespaces, ObjectKind, Objects, ParentResources, RuntimeConfig, Secrets, Storage,
};
use pipeline::Pipeline;
use sources::builtins::{self, Kind};
use sources::{NameLock, crds};
use store::cache::Collection;
use transport::Certificates;

use super::{Controllers, Mode};

pub struct Standalone {
    storage: Arc<Storage>,
    authenticator: Arc<LocalAuthenticator>,
    rbac: Arc<Rbac>,
    namespaces: Arc<Collection>,
    event_ttl: Duration,
    collects_garbage: bool,
}

impl Standalone {
    pub fn new(options: &Options, storage: Arc<Storage>, authenticator: Arc<LocalAuthenticator>) -> Self {
        Self {
            rbac: Arc::new(Rbac::new(&storage.cache, Superusers(options.authentication.authorization_mode))),
            namespaces: storage.cache.resource("", "namespaces"),
            event_ttl: options.event_ttl,
            collects_garbage: !options.disable_garbage_collector,
            storage,
            authenticator,
        }
    }
}

#[async_trait]
impl Mode for Standalone {
    fn authenticator(&self) -> Arc<dyn Authenticator> {
        self.authenticator.clone()
    }

    fn authorizer(&self) -> Arc<dyn Authorizer> {
        self.rbac.clone()
    }

    fn namespaces(&self) -> Arc<dyn Namespaces> {
        Arc::new(StoredNamespaces(self.namespaces.clone()))
    }

    fn secrets(&self) -> Arc<dyn Secrets> {
        Arc::new(StoredSecrets(self.storage.cache.resource("", "secrets")))
    }

    fn parent_resources(&self) -> Arc<dyn ParentResources> {
        Arc::new(NoParent)
    }

    fn objects(&self, pipeline: &Arc<Pipeline>) -> Arc<dyn Objects> {
        Arc::new(StoredObjects(pipeline.clone()))
    }

    fn leases(&self) -> (Arc<Collection>, String) {
        (self.storage.cache.resource(ObjectKind::Lease.group(), ObjectKind::Lease.plural()), "kube-system".into())
    }

    fn webhooks(&self, phase: Phase) -> Webhooks {
        Webhooks::new(
            phase,
            self.storage.cache.resource(WEBHOOK_GROUP, phase.configuration_plural()),
            self.namespaces.clone(),
            self.authorizer(),
        )
    }

    fn policies(&self) -> [Arc<Collection>; 2] {
        [admission::POLICIES, admission::BINDINGS].map(|plural| self.storage.cache.resource(WEBHOOK_GROUP, plural))
    }

    fn kinds(&self) -> Vec<Kind> {
        let mut kinds = builtins::kinds(&self.rbac, &self.authenticator, self.event_ttl);
        kinds.push(crds::kind());
        kinds
    }

    fn controllers(
        &self,
        pipeline: &Arc<Pipeline>,
        name_lock: &NameLock,
        _: &Arc<Certificates>,
        _: &RuntimeConfig,
    ) -> Controllers {
        let storage = &self.storage;
        let cache = &storage.cache;
        let crd_controller =
            crds::CrdController { pipeline: pipeline.clone(), storage: storage.clone(), name_lock: name_lock.clone() };
        let namespace_deleter = NamespaceDeleter { pipeline: pipeline.clone(), storage: storage.clone() };
        let cluster_roles = cache.resource(api::rbac::GROUP, "clusterroles");
        let mut controllers: Vec<Arc<dyn Controller>> = vec![
            ObjectController::new(cache.resource(crds::GROUP, crds::PLURAL), crd_controller),
            ObjectController::new(self.namespaces.clone(), namespace_deleter),
            ObjectController::new(cluster_roles.clone(), RoleAggregator { pipeline: pipeline.clone(), cluster_roles }),
        ];
        if self.collects_garbage {
            controllers.push(Arc::new(GarbageCollector::new(pipeline.clone(), cache.clone())));
        }
        Controllers { controllers, ..Controllers::default() }
    }

    async fn bootstrap(&self, pipeline: &Pipeline) -> Result<()> {
        futures::future::try_join(builtins::install_namespaces(pipeline), access::install_default_roles(pipeline))
            .await
            .map(drop)
    }
}
