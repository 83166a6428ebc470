//! Starts and stops the server.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use access::{AuditLog, CredentialFiles, LocalAuthenticator, ServiceAccounts};
use cluster::replicas::{self, Election, Replicas};
use config::files;
use config::{Options, SetupError};
use controllers::Supervisor;
use http::{FlowControl, Listener, PeerClient, PeerProxy};
use model::{Catalog, Controller, Lifecycle, RuntimeConfig, Storage, retry_while_unavailable};
use signing::Trust;
use sources::builtins::KeyRotations;
use sources::plugins::{ComponentFile, Installer, PluginDirectory};
use store::encrypted::Keys;
use tokio::net::TcpListener;
use tokio::sync::watch;
use transport::Certificates;

use crate::metrics::ServerMetrics;
use crate::mode::{Mode, ModeConfig};
use crate::storage;
use crate::wiring::{self, HttpParts, ResourceParts, Resources};

/// How long requests in progress get to finish once the server is stopping.
const GRACE: Duration = Duration::from_secs(10);

/// A server that is ready. It holds only what stopping needs.
pub struct Running {
    pub url: String,
    pub kubeconfig: PathBuf,
    shutdown_delay: Duration,
    pub(crate) lifecycle: Arc<Lifecycle>,
    listener: Arc<Listener>,
    storage: Arc<Storage>,
    membership: Option<Membership>,
    /// It keeps the connections to a parent cluster open.
    _mode: Box<dyn Mode>,
    _data_dir_lock: std::fs::File,
}

/// This replica's part in a group that shares a store.
struct Membership {
    replicas: Arc<Replicas>,
    election: Arc<Election>,
}

/// What the flags and their files come to. All are checked before anything stored is touched.
struct Inputs {
    components: Vec<ComponentFile>,
    trust: Option<watch::Receiver<Arc<Trust>>>,
    certificates: Arc<Certificates>,
    runtime_config: RuntimeConfig,
    keys: Option<watch::Receiver<Arc<Keys>>>,
    audit: Option<AuditLog>,
    credentials: CredentialFiles,
    peers: Option<PeerClient>,
    mode: ModeConfig,
}

impl Inputs {
    async fn read(options: &Options, address: SocketAddr) -> Result<Self, SetupError> {
        options.admission.check()?;
        options.workloads.check()?;
        if let Some(dir) = &options.plugin_dir {
            std::fs::read_dir(dir).map_err(|error| SetupError::about(dir.display(), error))?;
        }
        let encryption = options.encryption_provider_config.as_deref();
        Ok(Self {
            components: options.plugins.iter().map(|path| ComponentFile::read(path)).collect::<Result<_, _>>()?,
            trust: options.plugin_trust.as_deref().map(Trust::watch).transpose()?,
            certificates: Certificates::open(
                &options.tls,
                &options.storage.data_dir,
                address,
                options.advertised_names(),
            )?,
            runtime_config: RuntimeConfig::parse(&options.runtime_config)?,
            keys: encryption.map(|path| files::watched([path], |[bytes]| Keys::parse(bytes))).transpose()?,
            audit: AuditLog::open(&options.audit)?,
            credentials: CredentialFiles::read(&options.authentication, &options.oidc)?,
            peers: PeerClient::new(&options.peers, address)?,
            mode: ModeConfig::read(options).await?,
        })
    }
}

/// Returns once the server is ready. It answers health checks from the moment that its port is bound.
pub async fn start(options: Options) -> Result<Running, SetupError> {
    start_with_resources(options).await.map(|(running, _)| running)
}

pub(crate) async fn start_with_resources(options: Options) -> Result<(Running, Resources), SetupError> {
    let started = SystemTime::now();
    let data_dir_lock = storage::lock_data_dir(&options.storage.data_dir)?;
    let (socket, address) = bind(&options).await?;
    let inputs = Inputs::read(&options, address).await?;
    let certificates = &inputs.certificates;
    let lifecycle = Arc::new(Lifecycle::default());
    let listener = Listener::start(socket, certificates.acceptor()?, lifecycle.clone(), options.idle_timeout);

    let flow = Arc::new(FlowControl::new(options.max_requests_inflight, options.max_mutating_requests_inflight));
    let storage =
        storage::open(&options.storage, inputs.keys.as_ref().map(|keys| keys.borrow().clone()), flow.writers()).await?;
    if options.storage.is_shared() {
        replicas::share_authorities(certificates, &storage).await?;
        lifecycle.spawn(replicas::follow_authorities(certificates.clone(), storage.clone()));
    }
    lifecycle.spawn(certificates.clone().keep_renewing());
    lifecycle.spawn(storage::compact_cache(storage.cache.clone(), options.watch_history));

    let service_accounts =
        Arc::new(retry_while_unavailable(|| ServiceAccounts::open(&storage, &options.authentication)).await?);
    let local = LocalAuthenticator::new(inputs.credentials, certificates.clone(), service_accounts.clone());
    let mode = inputs.mode.start(&options, storage.clone(), Arc::new(local));
    let endpoint = options.workloads.address(address);
    let rotations = KeyRotations {
        storage: storage.clone(),
        is_shared: options.storage.is_shared(),
        certificates: certificates.clone(),
        service_accounts: service_accounts.clone(),
        authorizer: mode.authorizer(),
        turn: Default::default(),
    };
    let parts = ResourceParts {
        runtime_config: inputs.runtime_config.clone(),
        address: endpoint,
        trust: inputs.trust,
        rotations,
    };
    let resources = wiring::resources(&options, &*mode, &storage, &lifecycle, parts)?;
    lifecycle.spawn(resources.registry.clone().keep_current());
    retry_while_unavailable(|| mode.bootstrap(&resources.pipeline)).await?;

    if let Some(keys) = inputs.keys {
        lifecycle.spawn(storage::warn_of_unknown_resources(
            resources.registry.clone(),
            lifecycle.clone(),
            keys.clone(),
        ));
        lifecycle.spawn(storage::follow_keys(storage.clone(), keys));
    }

    let advertised = inputs.peers.as_ref().map(|peers| peers.address);
    let membership =
        options.storage.is_shared().then(|| Membership::new(&*mode, &resources, address, endpoint, advertised));
    let replicas = membership.as_ref().map(|membership| membership.replicas.clone());
    let front_proxy = options.authentication.front_proxy.clone();
    let peers = inputs.peers.zip(replicas.clone()).map(|(client, replicas)| PeerProxy {
        client,
        replicas,
        front_proxy,
        lifecycle: lifecycle.clone(),
    });
    let supervisor = Arc::new(Supervisor::default());
    let metrics = Arc::new(ServerMetrics {
        started,
        certificates: certificates.clone(),
        service_accounts: service_accounts.clone(),
        is_leading: membership
            .as_ref()
            .map_or_else(|| AtomicBool::new(true).into(), |own| own.election.is_leading.clone()),
        store_bytes: Default::default(),
    });
    lifecycle.spawn(metrics.clone().follow_store(storage.clone()));
    let parts =
        HttpParts { supervisor: supervisor.clone(), audit: inputs.audit, flow, peers, service_accounts, metrics };
    let filters = Arc::new(wiring::filters(&options, &*mode, &resources, &lifecycle, parts));
    resources.local_server.get_or_init(|| Arc::downgrade(&filters) as _);
    listener.serve_with(filters);
    mode.synced().await;

    let mut controllers = wiring::controllers(&*mode, &resources, replicas, certificates, &inputs.runtime_config);
    controllers
        .extend((!options.disable_plugin_controllers).then(|| wiring::plugin_controllers(&resources, &lifecycle)));
    start_background_work(&lifecycle, &resources, membership.as_ref(), supervisor, controllers);
    load_plugins(&options, &*mode, &resources, &lifecycle, inputs.components).await?;
    lifecycle.started.store(true, Ordering::Release);
    let running = Running {
        url: format!("https://{address}"),
        kubeconfig: certificates.kubeconfig_path(),
        shutdown_delay: options.shutdown_delay_duration,
        lifecycle,
        listener,
        storage,
        membership,
        _mode: mode,
        _data_dir_lock: data_dir_lock,
    };
    Ok((running, resources))
}

impl Membership {
    fn new(
        mode: &dyn Mode,
        resources: &Resources,
        bound: SocketAddr,
        endpoint: SocketAddr,
        advertised: Option<SocketAddr>,
    ) -> Self {
        let identity = replicas::identity(bound);
        let (leases, namespace) = mode.leases();
        let objects = mode.objects(&resources.pipeline);
        Self {
            election: Arc::new(Election {
                storage: resources.storage.clone(),
                identity: identity.clone(),
                is_leading: Arc::default(),
            }),
            replicas: Arc::new(Replicas {
                identity,
                address: advertised,
                endpoint,
                leases,
                namespace,
                objects,
                known: watch::Sender::default(),
            }),
        }
    }
}

/// The controllers run on the elected replica, or with the embedded store, on the only one.
fn start_background_work(
    lifecycle: &Lifecycle,
    resources: &Resources,
    membership: Option<&Membership>,
    supervisor: Arc<Supervisor>,
    controllers: Vec<Arc<dyn Controller>>,
) {
    let loader = resources.loader.clone();
    lifecycle.spawn(loader.clone().housekeeping(resources.registry.clone()));
    lifecycle.spawn(loader.clone().follow_trust());
    let lead = move || supervisor.clone().run(controllers.clone());
    match membership {
        Some(membership) => {
            lifecycle
                .spawn(membership.replicas.clone().keep_lease(resources.registry.clone(), move || loader.digests()));
            lifecycle.spawn(membership.election.clone().run(lead));
        }
        None => lifecycle.spawn(lead()),
    }
}

/// Installs the plugins that the flags name, and waits until every installed plugin is running or has failed to.
async fn load_plugins(
    options: &Options,
    mode: &dyn Mode,
    resources: &Resources,
    lifecycle: &Lifecycle,
    components: Vec<ComponentFile>,
) -> Result<(), SetupError> {
    let installer = Installer { pipeline: resources.pipeline.clone(), checker: resources.checker.clone() };
    installer.install_once(components).await?;
    if let Some(dir) = options.plugin_dir.as_ref().filter(|_| !options.disable_plugins) {
        lifecycle
            .spawn(PluginDirectory::open(dir, installer.clone(), mode.objects(&resources.pipeline)).await?.follow());
    }
    for (digest, path) in &options.prepared_plugins {
        installer
            .install_stored(digest.clone(), Default::default(), |_| {})
            .await
            .map_err(|error| SetupError::about(path.display(), error))?;
    }
    resources.pipeline.catalogs().wait_until(Catalog::is_settled).await;
    let (installed, running) = (resources.loader.plugins.snapshot(), resources.loader.all_running());
    let mut steps: Vec<&str> = installed.all().map(|plugin| plugin.name()).chain(wiring::ADMISSION_STEPS).collect();
    steps.extend(running.iter().flat_map(|plugin| &plugin.hooks.manifest.admission_steps).map(String::as_str));
    match options.admission.check_names(&steps) {
        // The name may be a step of the plugin that is not running, and the server is needed to repair that.
        Err(error) if running.len() < installed.len() => {
            tracing::warn!(%error, "going on, since a plugin is not running")
        }
        outcome => outcome?,
    }
    Ok(())
}

fn bind_both_families(port: u16) -> std::io::Result<TcpListener> {
    let socket = tokio::net::TcpSocket::new_v6()?;
    rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
    socket.set_reuseaddr(true)?;
    socket.bind((std::net::Ipv6Addr::UNSPECIFIED, port).into())?;
    socket.listen(1024)
}

async fn bind(options: &Options) -> Result<(TcpListener, SocketAddr), SetupError> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    // Every watch is a socket, and the usual soft limit is 1,024. If it cannot be raised, it stays.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum.or(Some(10_240)), ..files });
    let wanted = SocketAddr::new(options.bind_address, options.secure_port);
    // As in Go, 0.0.0.0 and :: both mean every address of both families, where the machine has IPv6.
    let listener = match wanted.ip().is_unspecified().then(|| bind_both_families(wanted.port())) {
        Some(Ok(listener)) => Ok(listener),
        _ => TcpListener::bind(wanted).await,
    };
    let bound = listener
        .and_then(|listener| listener.local_addr().map(|local| (listener, SocketAddr::new(wanted.ip(), local.port()))));
    bound.map_err(|error| match error.kind() {
        std::io::ErrorKind::AddrInUse => {
            SetupError(format!("cannot listen on {wanted}: the port is in use; choose another with --secure-port"))
        }
        _ => SetupError::about(format_args!("cannot listen on {wanted}"), error),
    })
}

impl Running {
    /// Turns unready, waits out `--shutdown-delay-duration`, lets requests finish, and closes the store.
    pub async fn stop(self) {
        self.lifecycle.draining.cancel();
        tokio::time::sleep(self.shutdown_delay).await;
        self.lifecycle.stopping.cancel();
        self.storage.cache.collections().iter().for_each(|collection| collection.wake_watchers());
        let leave = async {
            if let Some(Membership { replicas, election }) = &self.membership {
                futures::future::join(election.resign(), replicas.give_up_lease()).await;
            }
        };
        if tokio::time::timeout(GRACE, futures::future::join(self.listener.closed(), leave)).await.is_err() {
            tracing::warn!("closing connections that did not finish within {GRACE:?}");
        }
        if let Err(error) = self.storage.store.close().await {
            tracing::warn!(%error, "cannot tidy the store's files; keep all of them together");
        }
    }
}
