//! Builds each layer from those below it, and hands each part only what it uses.

use std::net::SocketAddr;
use std::sync::Arc;

use access::{AuditLog, ServiceAccounts};
use admission::{NamespaceLifecycle, PluginAdmissions, Policies, PolicySources};
use api::manifest::Phase;
use cluster::replicas::Replicas;
use config::{AdmissionOptions, Options, SetupError};
use controllers::{ObjectController, Supervisor};
use http::{Dispatcher, Filters, FlowControl, HealthCheck, PeerProxy, Probe, RequestMetrics, ResourceHandlers, Routes};
use model::{Admission, Controller, Lifecycle, RuntimeConfig, Storage};
use pipeline::Pipeline;
use sources::builtins::KeyRotations;
use sources::plugins::{
    self, Activator, Checker, ComponentCollector, ControllerManager, Loader, LoaderSettings, LocalServer,
    PluginController,
};
use sources::{NameLock, Registry};
use tokio::sync::watch;
use transport::Certificates;

use crate::metrics::ServerMetrics;
use crate::mode::Mode;

/// The admission steps that the flags can name, apart from the plugins.
pub const ADMISSION_STEPS: [&str; 5] = [
    "NamespaceLifecycle",
    "MutatingAdmissionWebhook",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionWebhook",
    "ResourceQuota",
];

/// The order of admission. All steps mutate in this order, and then all validate in it.
fn admission_chain(options: &AdmissionOptions, mode: &dyn Mode) -> Vec<Arc<dyn Admission>> {
    let [policies, bindings] = mode.policies();
    let sources = PolicySources {
        policies,
        bindings,
        namespaces: mode.namespaces(),
        authorizer: mode.authorizer(),
        parent: mode.parent_resources(),
    };
    let mut steps: Vec<Arc<dyn Admission>> = vec![
        Arc::new(NamespaceLifecycle(mode.namespaces())),
        Arc::new(PluginAdmissions),
        Arc::new(mode.webhooks(Phase::Mutate)),
        Arc::new(Policies::new(sources)),
        Arc::new(mode.webhooks(Phase::Validate)),
    ];
    steps.extend(mode.quotas());
    // Plugins are disabled one by one, by their own names.
    steps.retain(|step| !ADMISSION_STEPS.contains(&step.name()) || options.is_enabled(step.name()));
    steps.extend(mode.last_admission());
    steps
}

/// What is served, and the pipeline that reads and writes it.
pub struct Resources {
    pub storage: Arc<Storage>,
    pub loader: Arc<Loader>,
    pub checker: Checker,
    pub registry: Arc<Registry>,
    pub pipeline: Arc<Pipeline>,
    /// Where plugins' calls to this server go, once there are filters.
    pub local_server: LocalServer,
}

/// What is made before the resources are.
pub struct ResourceParts {
    pub runtime_config: RuntimeConfig,
    /// Where Pods would reach this server.
    pub address: SocketAddr,
    pub trust: Option<watch::Receiver<Arc<signing::Trust>>>,
    pub rotations: KeyRotations,
}

pub fn resources(
    options: &Options,
    mode: &dyn Mode,
    storage: &Arc<Storage>,
    lifecycle: &Arc<Lifecycle>,
    ResourceParts { runtime_config, address, trust, rotations }: ResourceParts,
) -> Result<Resources, SetupError> {
    let local_server = LocalServer::default();
    let settings = LoaderSettings {
        local_server: local_server.clone(),
        cache_dir: options.compile_cache.clone().unwrap_or_else(|| options.storage.data_dir.join("compiled")),
        compile_quickly: options.compile_quickly,
        prepared_files: options.prepared_plugins.iter().cloned().collect(),
        server: options.workloads.for_plugins(address, &options.admission.disable_admission_plugins),
        trust,
        is_disabled: options.disable_plugins,
        admission: options.admission.clone(),
        namespaces: mode.namespaces().cached().clone(),
        parent: mode.parent_resources(),
        authorizer: mode.authorizer(),
    };
    let loader = Arc::new(Loader::new(settings, storage.clone(), lifecycle.clone())?);
    let checker =
        Checker::new(loader.clone(), storage.clone(), mode.secrets(), mode.parent_resources(), options.request_timeout);
    let mut kinds = mode.kinds();
    kinds.extend(plugins::kinds(&checker, &mode.authorizer()));
    kinds.push(rotations.into_kind());
    let registry = Arc::new(Registry::new(storage, kinds, loader.clone(), runtime_config).map_err(SetupError)?);
    let pipeline =
        Arc::new(Pipeline::new(registry.clone(), admission_chain(&options.admission, mode), mode.authorizer()));
    Ok(Resources { storage: storage.clone(), loader, checker, registry, pipeline, local_server })
}

/// All that runs on the leader.
pub fn controllers(
    mode: &dyn Mode,
    resources: &Resources,
    replicas: Option<Arc<Replicas>>,
    certificates: &Arc<Certificates>,
    runtime_config: &RuntimeConfig,
) -> Vec<Arc<dyn Controller>> {
    let Resources { storage, loader, checker, pipeline, .. } = resources;
    let name_lock = NameLock::default();
    let of_mode = mode.controllers(pipeline, &name_lock, certificates, runtime_config);
    let plugin_controller = PluginController {
        pipeline: pipeline.clone(),
        activator: Activator::new(
            checker.clone(),
            pipeline.catalogs().clone(),
            name_lock.clone(),
            of_mode.activation_hooks,
        ),
        storage: storage.clone(),
        loader: loader.clone(),
        name_lock,
        objects: mode.objects(pipeline),
        replicas,
    };
    let mut controllers = of_mode.controllers;
    controllers.push(ObjectController::new(loader.plugins.clone(), plugin_controller));
    controllers.push(Arc::new(ComponentCollector { storage: storage.clone(), loader: loader.clone() }));
    controllers
}

pub fn plugin_controllers(resources: &Resources, lifecycle: &Arc<Lifecycle>) -> Arc<dyn Controller> {
    let Resources { storage, loader, pipeline, .. } = resources;
    Arc::new(ControllerManager::new(loader.clone(), pipeline.clone(), storage.clone(), lifecycle.clone()))
}

/// The parts of the HTTP layer that are made before the rest.
pub struct HttpParts {
    pub supervisor: Arc<Supervisor>,
    pub audit: Option<AuditLog>,
    pub flow: Arc<FlowControl>,
    pub peers: Option<PeerProxy>,
    pub service_accounts: Arc<ServiceAccounts>,
    pub metrics: Arc<ServerMetrics>,
}

pub fn filters(
    options: &Options,
    mode: &dyn Mode,
    resources: &Resources,
    lifecycle: &Arc<Lifecycle>,
    parts: HttpParts,
) -> Filters {
    let Resources { storage, loader, pipeline, .. } = resources;
    let metrics = Arc::new(RequestMetrics::default());
    let loader = loader.clone();
    let routes = Routes::new(health_checks(mode, storage.clone(), loader.clone(), parts.supervisor, lifecycle))
        .with_metrics(metrics.clone(), parts.flow.clone(), move || loader.encode_metrics() + &parts.metrics.encode())
        .with_backup(storage.clone(), mode.authorizer())
        .with_issuer(parts.service_accounts);
    Filters {
        timeout: options.request_timeout,
        storage: storage.clone(),
        authenticator: mode.authenticator(),
        audit: parts.audit,
        flow: parts.flow,
        authorizer: mode.authorizer(),
        metrics,
        admission_webhook: mode.admission_webhook(pipeline),
        dispatcher: Dispatcher {
            catalogs: pipeline.catalogs().clone(),
            lifecycle: lifecycle.clone(),
            resources: ResourceHandlers { pipeline: pipeline.clone(), lifecycle: lifecycle.clone() },
            routes,
            peers: parts.peers,
        },
    }
}

fn health_checks(
    mode: &dyn Mode,
    storage: Arc<Storage>,
    loader: Arc<Loader>,
    supervisor: Arc<Supervisor>,
    lifecycle: &Arc<Lifecycle>,
) -> Vec<HealthCheck> {
    let starting = lifecycle.clone();
    let draining = lifecycle.draining.clone();
    let reaches_store = move || {
        let storage = storage.clone();
        async move { storage.barrier().await.is_ok() }
    };
    let mut checks = vec![
        HealthCheck::new("ping", Probe::Livez, || true),
        HealthCheck::waiting("store", Probe::Healthz, reaches_store),
    ];
    checks.extend(mode.health_checks());
    checks.extend([
        HealthCheck::new("startup", Probe::Healthz, move || starting.has_started()),
        // Requests are served as well as ever, so this must not take the replica out of a load balancer.
        HealthCheck::new("controllers", Probe::Healthz, move || supervisor.is_healthy()).alone(),
        HealthCheck::new("plugins", Probe::Readyz, move || loader.has_settled()),
        HealthCheck::new("shutdown", Probe::Readyz, move || !draining.is_cancelled()),
    ]);
    checks
}
