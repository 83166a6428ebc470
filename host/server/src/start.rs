//! Starts and stops the server.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use store::encrypted::Keys;
use tokio::net::TcpListener;
use tokio_util::task::TaskTracker;

use crate::audit::AuditLog;
use crate::authn::{Authenticator, ServiceAccounts, Sources};
use crate::call::Call;
use crate::catalog::{Registry, Switches};
use crate::http::{FlowControl, Front};
use crate::plugins::{Loader, startup};
use crate::state::{Lifecycle, Server};
use crate::storage::Storage;
use crate::tls::Certificates;
use crate::{Options, SetupError, admission, authz, builtins, controllers, files, http, storage};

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

/// Returns once the server is ready. It answers health checks from the moment that its port is bound.
pub async fn start(options: Options) -> Result<Running, SetupError> {
    let lock = storage::lock_data_dir(&options.storage.data_dir)?;
    let (listener, address) = bind(&options).await?;

    // Every file and flag is checked before anything stored is touched.
    admission::check_flags(&options)?;
    let switches = Switches::parse(&options.runtime_config)?;
    let components = startup::read(&options)?;
    let keys = options
        .storage
        .encryption_provider_config
        .as_deref()
        .map(|path| files::reloading([path], |[bytes]| Keys::parse(bytes)))
        .transpose()?;
    let audit = AuditLog::open(&options)?;
    let certificates = Certificates::open(&options, address)?;
    let sources = Sources::read(&options, certificates.clone())?;

    let lifecycle = Arc::new(Lifecycle::default());
    let front =
        Arc::new(Front { lifecycle: lifecycle.clone(), server: OnceLock::new(), connections: TaskTracker::new() });
    lifecycle.spawn(http::listen(front.clone(), listener, certificates.acceptor()?));
    lifecycle.spawn(certificates.clone().keep_renewing());

    let storage = Storage::open(&options.storage, keys).await?;
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let server = Arc::new(Server {
        identity: format!("apiserver-{}", &api::sha256(format!("{host} {address}").as_bytes())[..26]),
        registry: Registry::new(
            &storage.cache,
            builtins::resources(&storage.cache, &options).map_err(SetupError)?,
            switches,
        ),
        plugins: Loader::new(options.compile_cache.clone().unwrap_or(options.storage.data_dir.join("compiled")))?,
        authenticator: Authenticator {
            sources,
            service_accounts: ServiceAccounts::open(&storage, &options.authentication).await?,
        },
        rbac: authz::Rbac::new(&storage.cache),
        webhooks: admission::Webhooks::new(&storage.cache),
        flow: FlowControl::new(options.max_requests_inflight, options.max_mutating_requests_inflight),
        namespaces: storage.cache.resource("", "namespaces"),
        metrics: Arc::default(),
        claims: ().into(),
        audit,
        storage,
        options,
        lifecycle,
    });
    server.lifecycle.spawn(Registry::keep_current(server.clone()));
    let call = Call::bookkeeping(&server);
    futures::future::try_join(builtins::install_namespaces(&call), authz::install_defaults(&call)).await?;
    drop(call);
    front.server.get_or_init(|| server.clone());
    controllers::start(&server);
    startup::install(&server, components).await?;
    server.registry.until(&server, |catalog| catalog.loading().next().is_none()).await;
    server.lifecycle.started.store(true, Ordering::Release);
    Ok(Running {
        url: format!("https://{address}"),
        kubeconfig: certificates.kubeconfig_path(),
        server,
        front,
        _lock: lock,
    })
}

async fn bind(options: &Options) -> Result<(TcpListener, std::net::SocketAddr), SetupError> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    // Every watch is a socket, and the usual soft limit is 1,024. If it cannot be raised, it stays.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum.or(Some(10_240)), ..files });
    let wanted = std::net::SocketAddr::new(options.bind_address, options.secure_port);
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
        let finish = futures::future::join(self.front.connections.wait(), controllers::resign(&self.server));
        if tokio::time::timeout(GRACE, finish).await.is_err() {
            tracing::warn!("closing connections that did not finish within {GRACE:?}");
        }
    }
}
