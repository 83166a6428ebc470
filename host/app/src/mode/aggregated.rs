//! The server runs behind kube-apiserver. It serves plugins only, and asks its parent about everything else.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use access::{
    Authenticator, DelegatingAuthenticator, DelegatingAuthorizer, LocalAuthenticator, ParentAuthentication, Superusers,
};
use admission::Webhooks;
use api::manifest::{HOST_GROUP, Phase};
use api::plugin::adoption::HOLD_LABEL;
use api::{Json, Result};
use async_trait::async_trait;
use client::{Client, Reflector, Retries, Selection};
use cluster::parent::{
    MirroredResources, ParentNamespaces, ParentObjects, Quotas, Reflectors, Registration, RegistrationSettings,
    WebhookSecret, is_registered_for,
};
use cluster::replicas::LEASE_SELECTOR;
use config::{AdmissionOptions, Options, ParentOptions, SetupError};
use controllers::ObjectController;
use http::{AdmissionWebhook, HealthCheck, Probe};
use model::{Admission, Authorizer, Namespaces, Objects, ParentResources, RuntimeConfig, Secrets, Storage};
use pipeline::Pipeline;
use sources::NameLock;
use sources::builtins::Kind;
use sources::namespace_sweeper::{self, NamespaceSweeper, SweepBeforeClaim};
use store::cache::Collection;
use transport::Certificates;

use super::{Controllers, Mode};

/// A request to the parent is not repeated, since one of this server's own clients is usually waiting for it.
const RETRIES: Retries = Retries::Never { timeout: Duration::from_secs(10) };

pub struct ParentClients {
    main: Client,
    for_plugins: Client,
    authentication: Client,
    authorization: Client,
}

impl ParentClients {
    /// Reads the credentials. The parent need not be reachable yet.
    pub async fn connect(options: &ParentOptions) -> Result<Self, SetupError> {
        let connect = async || match &options.kubeconfig {
            Some(path) => Client::connect(Some(path), None, RETRIES).await,
            None => Client::in_cluster(RETRIES),
        };
        let main = connect().await?;
        let or_main = async |kubeconfig: &Option<PathBuf>| match kubeconfig {
            Some(path) => Client::connect(Some(path), None, RETRIES).await,
            None => Ok(main.clone()),
        };
        Ok(Self {
            authentication: or_main(&options.authentication_kubeconfig).await?,
            authorization: or_main(&options.authorization_kubeconfig).await?,
            for_plugins: connect().await?,
            main,
        })
    }
}

pub struct Aggregated {
    options: ParentOptions,
    admission: AdmissionOptions,
    storage: Arc<Storage>,
    client: Client,
    reflectors: Arc<Reflectors>,
    authenticator: Arc<DelegatingAuthenticator>,
    authorizer: Arc<DelegatingAuthorizer>,
    resources: Arc<MirroredResources>,
    /// Started when it is first asked for, since a server that has no other replicas needs no right to read Leases.
    leases: std::sync::OnceLock<Arc<Reflector>>,
}

impl Aggregated {
    pub fn start(
        clients: ParentClients,
        options: &Options,
        storage: Arc<Storage>,
        local: Arc<LocalAuthenticator>,
    ) -> Self {
        let parent = &options.parent;
        let reflectors = Arc::new(Reflectors::start(&clients.main, parent.api_service.is_some()));
        let authentication = ParentAuthentication::start(parent, clients.authentication, &reflectors.connectivity);
        let superusers = Superusers(options.authentication.authorization_mode);
        Self {
            options: parent.clone(),
            admission: options.admission.clone(),
            storage,
            reflectors,
            authenticator: Arc::new(DelegatingAuthenticator { local, parent: authentication }),
            authorizer: Arc::new(DelegatingAuthorizer::new(clients.authorization, parent, superusers)),
            resources: Arc::new(MirroredResources::new(
                clients.main.clone(),
                clients.for_plugins,
                parent.api_service.clone(),
            )),
            leases: std::sync::OnceLock::new(),
            client: clients.main,
        }
    }

    fn sweeper(&self) -> NamespaceSweeper {
        NamespaceSweeper { storage: self.storage.clone(), namespaces: self.namespaces() }
    }
}

#[async_trait]
impl Mode for Aggregated {
    fn authenticator(&self) -> Arc<dyn Authenticator> {
        self.authenticator.clone()
    }

    fn authorizer(&self) -> Arc<dyn Authorizer> {
        self.authorizer.clone()
    }

    fn namespaces(&self) -> Arc<dyn Namespaces> {
        Arc::new(ParentNamespaces { client: self.client.clone(), reflector: self.reflectors.namespaces.clone() })
    }

    fn secrets(&self) -> Arc<dyn Secrets> {
        Arc::new(ParentObjects(self.client.clone()))
    }

    fn parent_resources(&self) -> Arc<dyn ParentResources> {
        self.resources.clone()
    }

    fn objects(&self, _: &Arc<Pipeline>) -> Arc<dyn Objects> {
        Arc::new(ParentObjects(self.client.clone()))
    }

    fn leases(&self) -> (Arc<Collection>, String) {
        let namespace = self.options.api_service.as_ref().map_or(self.client.namespace(), |service| &service.namespace);
        let selection = Selection {
            api_version: "coordination.k8s.io/v1",
            kind: "Lease",
            plural: "leases",
            namespace,
            labels: LEASE_SELECTOR,
            fields: "",
        };
        let reflector = self.leases.get_or_init(|| Reflector::start(&self.client, selection, None));
        (reflector.collection.clone(), namespace.into())
    }

    fn webhooks(&self, phase: Phase) -> Webhooks {
        let configurations = self.reflectors.webhook_configurations(phase).collection.clone();
        let service = self.options.api_service.clone();
        // The webhooks that this server has registered are its own plugins, which have already run. A hold is for the
        // CRDs that are being adopted, and a request that has got here is past that.
        Webhooks::new(phase, configurations, self.reflectors.namespaces.collection.clone(), self.authorizer()).ignoring(
            move |configuration| {
                configuration.meta("labels").get(HOLD_LABEL).is_some()
                    || service.as_ref().is_some_and(|service| is_registered_for(configuration, service))
            },
        )
    }

    fn policies(&self) -> [Arc<Collection>; 2] {
        [&self.reflectors.policies, &self.reflectors.policy_bindings].map(|reflector| reflector.collection.clone())
    }

    fn quotas(&self) -> Option<Arc<dyn Admission>> {
        Some(Arc::new(Quotas::new(self.client.clone(), self.reflectors.quotas.clone())))
    }

    fn last_admission(&self) -> Option<Arc<dyn Admission>> {
        Some(Arc::new(self.sweeper()))
    }

    fn kinds(&self) -> Vec<Kind> {
        Vec::new()
    }

    fn controllers(
        &self,
        pipeline: &Arc<Pipeline>,
        _: &NameLock,
        certificates: &Arc<Certificates>,
        runtime_config: &RuntimeConfig,
    ) -> Controllers {
        let before_claim = SweepBeforeClaim { sweeper: self.sweeper(), catalogs: pipeline.catalogs().clone() };
        let mut all = Controllers {
            controllers: vec![ObjectController::new(self.storage.records(namespace_sweeper::RECORDS), self.sweeper())],
            activation_hooks: vec![Arc::new(before_claim)],
        };
        if let Some((service, api_services)) =
            self.options.api_service.clone().zip(self.reflectors.api_services.clone())
        {
            let settings = RegistrationSettings {
                service,
                ca_file: self.options.api_service_ca_file.clone(),
                certificates: certificates.clone(),
                owner_cluster_role: self.options.owner_cluster_role.clone(),
                secret: WebhookSecret(self.storage.clone()),
                runtime_config: runtime_config.clone(),
                admission: self.admission.clone(),
            };
            let registration = Arc::new(Registration {
                settings: Arc::new(settings),
                storage: self.storage.clone(),
                client: self.client.clone(),
                reflectors: self.reflectors.clone(),
                api_services,
                plugins: self.storage.cache.resource(HOST_GROUP, api::plugin::PLURAL),
                pipeline: pipeline.clone(),
            });
            all.controllers.push(registration.clone());
            all.activation_hooks.push(registration);
        }
        all
    }

    fn health_checks(&self) -> Vec<HealthCheck> {
        let connectivity = self.reflectors.connectivity.clone();
        vec![HealthCheck::new("parent", Probe::Readyz, move || connectivity.is_up())]
    }

    fn admission_webhook(&self, pipeline: &Pipeline) -> Option<AdmissionWebhook> {
        self.options
            .api_service
            .as_ref()
            .map(|_| AdmissionWebhook::new(self.storage.clone(), pipeline.catalogs().clone()))
    }

    async fn bootstrap(&self, _: &Pipeline) -> Result<()> {
        WebhookSecret(self.storage.clone()).create_if_absent().await
    }

    async fn synced(&self) {
        self.reflectors.loaded().await;
        self.authenticator.loaded().await;
        let sweeper = self.sweeper();
        // On a full disk, reads must still be served.
        if let Err(status) = model::retry_while_unavailable(|| sweeper.sweep_all()).await {
            tracing::warn!(cause = status.message, "cannot look for the objects of deleted namespaces");
        }
    }
}
