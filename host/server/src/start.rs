//! Starts and stops the server.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use store::encrypted::Keys;
use tokio::net::TcpListener;
use tokio_util::task::TaskTracker;

use crate::admission::Webhooks;
use crate::audit::AuditLog;
use crate::authn::{Authenticator, ServiceAccounts, Sources};
use crate::call::Call;
use crate::catalog::{Registry, Switches};
use crate::files::Reloading;
use crate::http::{FlowControl, Front};
use crate::parent::Parent;
use crate::plugins::{Loader, startup};
use crate::replicas::forward::Peering;
use crate::replicas::{election, identity};
use crate::state::{Lifecycle, Server};
use crate::storage::Storage;
use crate::tls::Certificates;
use crate::{Options, SetupError, admission, authz, builtins, controllers, files, home, http, storage};

/// How long requests in progress get to finish once the server is stopping.
const GRACE: Duration = Duration::from_secs(10);

/// A server that is ready.
pub struct Running {
    pub url: String,
    pub kubeconfig: PathBuf,
    pub(crate) server: Arc<Server>,
    front: Arc<Front>,
    _lock: std::fs::File,
}

/// What the flags and their files come to. All are checked before anything stored is touched.
struct Inputs {
    switches: Switches,
    keys: Option<Reloading<Keys>>,
    audit: Option<AuditLog>,
    certificates: Arc<Certificates>,
    sources: Sources,
    peering: Option<Peering>,
    parent: Option<Arc<Parent>>,
}

impl Inputs {
    fn read(options: &Options, address: SocketAddr) -> Result<Self, SetupError> {
        admission::check_flags(options)?;
        let (certificates, encryption) =
            (Certificates::open(options, address)?, options.encryption_provider_config.as_deref());
        Ok(Self {
            switches: Switches::parse(&options.runtime_config)?,
            keys: encryption.map(|path| files::reloading([path], |[bytes]| Keys::parse(bytes))).transpose()?,
            audit: AuditLog::open(options)?,
            sources: Sources::read(options)?,
            peering: Peering::new(options, address)?,
            parent: Parent::connect(options)?,
            certificates,
        })
    }
}

/// Returns once the server is ready. It answers health checks from the moment that its port is bound.
pub async fn start(options: Options) -> Result<Running, SetupError> {
    let lock = storage::lock_data_dir(&options.storage.data_dir)?;
    let (listener, address) = bind(&options).await?;
    let (components, inputs) = (startup::read(&options)?, Inputs::read(&options, address)?);

    let lifecycle = Arc::new(Lifecycle::default());
    let front = Arc::new(Front {
        lifecycle: lifecycle.clone(),
        server: OnceLock::new(),
        connections: TaskTracker::new(),
        idle_timeout: options.idle_timeout,
    });
    lifecycle.spawn(http::listen(front.clone(), listener, inputs.certificates.acceptor()?));
    let server = Arc::new(assemble(options, inputs, address, lifecycle).await?);
    server.lifecycle.spawn(server.certificates.clone().keep_renewing());
    server.lifecycle.spawn(Registry::keep_current(server.clone()));

    if server.parent.is_none() {
        let call = Call::bookkeeping(&server);
        storage::patiently(|| {
            futures::future::try_join(builtins::install_namespaces(&call), authz::install_defaults(&call))
        })
        .await?;
    }
    front.server.get_or_init(|| server.clone());
    if let Some(parent) = &server.parent {
        storage::patiently(|| crate::parent::webhook::make_secret(&server.storage)).await?;
        parent.loaded().await;
    }
    controllers::start(&server);
    startup::install(&server, components).await?;
    server.registry.until(&server, |catalog| catalog.loading().next().is_none()).await;
    server.lifecycle.started.store(true, Ordering::Release);
    Ok(Running {
        url: format!("https://{address}"),
        kubeconfig: server.certificates.kubeconfig_path(),
        server,
        front,
        _lock: lock,
    })
}

async fn assemble(
    options: Options,
    inputs: Inputs,
    address: SocketAddr,
    lifecycle: Arc<Lifecycle>,
) -> Result<Server, SetupError> {
    let Inputs { switches, keys, audit, certificates, sources, peering, parent } = inputs;
    let flow = FlowControl::new(options.max_requests_inflight, options.max_mutating_requests_inflight);
    let storage = Storage::open(&options.storage, keys, flow.writers()).await?;
    if options.storage.is_shared() {
        certificates.share(&storage).await?;
    }
    let (cache, host) = (&storage.cache, rustix::system::uname().nodename().to_string_lossy().into_owned());
    let webhooks = match &parent {
        Some(parent) => parent.webhooks.each_ref().map(|mirror| mirror.collection.clone()),
        None => admission::CONFIGURATIONS.map(|plural| cache.resource(admission::WEBHOOK_GROUP, plural)),
    };
    let leases = parent.as_ref().and_then(|parent| parent.leases.as_ref()).map(|mirror| mirror.collection.clone());
    Ok(Server {
        identity: format!("apiserver-{}", &api::sha256(format!("{host} {address}").as_bytes())[..26]),
        registry: Registry::new(cache, builtins::resources(cache, &options).map_err(SetupError)?, switches),
        plugins: Loader::new(options.compile_cache.clone().unwrap_or(options.storage.data_dir.join("compiled")))?,
        authenticator: Authenticator {
            sources,
            service_accounts: storage::patiently(|| ServiceAccounts::open(&storage, &options.authentication)).await?,
        },
        rbac: authz::Rbac::new(cache),
        webhooks: Webhooks::new(webhooks, options.parent.api_service.clone()),
        flow,
        namespaces: parent
            .as_ref()
            .map_or_else(|| cache.resource("", "namespaces"), |parent| parent.namespaces.collection.clone()),
        leases: leases.unwrap_or_else(|| cache.resource(home::LEASES.0, home::LEASES.1)),
        metrics: Arc::default(),
        claims: ().into(),
        audit,
        certificates,
        peering,
        parent,
        storage,
        options,
        lifecycle,
    })
}

async fn bind(options: &Options) -> Result<(TcpListener, SocketAddr), SetupError> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    // Every watch is a socket, and the usual soft limit is 1,024. If it cannot be raised, it stays.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum.or(Some(10_240)), ..files });
    let wanted = SocketAddr::new(options.bind_address, options.secure_port);
    let bound =
        TcpListener::bind(wanted).await.and_then(|listener| listener.local_addr().map(|address| (listener, address)));
    bound.map_err(|error| match error.kind() {
        std::io::ErrorKind::AddrInUse => {
            SetupError(format!("cannot listen on {wanted}: the port is in use; choose another with --secure-port"))
        }
        _ => SetupError::about(format_args!("cannot listen on {wanted}"), error),
    })
}

impl Running {
    /// Turns unready, waits out `--shutdown-delay-duration`, ends the watches, and lets requests finish.
    pub async fn stop(self) {
        let lifecycle = &self.server.lifecycle;
        lifecycle.draining.cancel();
        tokio::time::sleep(self.server.options.shutdown_delay_duration).await;
        lifecycle.stopping.cancel();
        self.server.storage.cache.collections().iter().for_each(|collection| collection.nudge_watchers());
        self.front.connections.close();
        let server = &self.server;
        let leave = async {
            if server.options.storage.is_shared() {
                futures::future::join(election::resign(server), identity::give_up_lease(server)).await;
            }
        };
        let finish = futures::future::join(self.front.connections.wait(), leave);
        if tokio::time::timeout(GRACE, finish).await.is_err() {
            tracing::warn!("closing connections that did not finish within {GRACE:?}");
        }
    }
}
