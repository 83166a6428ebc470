//! The flags of `serve`. Those that kube-apiserver also has mean the same here.

mod admission;
mod audit;
mod parent;
mod workloads;

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, ValueEnum};

pub use self::admission::AdmissionOptions;
pub use self::audit::AuditOptions;
pub use self::parent::{ParentOptions, Service};
pub use self::workloads::WorkloadOptions;

pub const DEFAULT_EVENT_TTL: Duration = Duration::from_secs(3600);

fn duration(text: &str) -> Result<Duration, String> {
    let nanos = api::time::parse_duration(text.trim()).and_then(|nanos| u64::try_from(nanos).ok());
    nanos.map(Duration::from_nanos).ok_or_else(|| "expected a duration such as 30s or 1h30m".into())
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    duration(text)
        .and_then(|duration| if duration.is_zero() { Err("must be more than 0".into()) } else { Ok(duration) })
}

#[derive(Debug, Clone, Parser)]
pub struct Options {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    pub bind_address: IpAddr,
    /// The HTTPS port. With 0, a free one is chosen, and written into admin.kubeconfig
    #[arg(long, default_value_t = 8443)]
    pub secure_port: u16,
    /// Install this component, with the grants that it asks for, unless this flag has already applied it
    #[arg(long = "plugin", value_name = "FILE")]
    pub plugins: Vec<PathBuf>,
    /// Install each .wasm and .plugin.yaml file in a directory, and follow it as files are added, changed and removed
    #[arg(long, value_name = "DIR")]
    pub plugin_dir: Option<PathBuf>,
    /// Run only plugins that these signers have signed: a file of PEM public keys, or a policy
    #[arg(long, value_name = "FILE")]
    pub plugin_trust: Option<PathBuf>,
    /// Run no plugin. Their resources answer 503, their admission is skipped, and Plugin objects can be repaired
    #[arg(long)]
    pub disable_plugins: bool,
    /// Turn group versions on or off: GROUP/VERSION=false, or api/all, api/ga, api/beta, api/alpha
    #[arg(long, value_delimiter = ',', value_name = "KEY=BOOL")]
    pub runtime_config: Vec<String>,

    #[command(flatten)]
    pub admission: AdmissionOptions,
    /// How long Events are kept
    #[arg(long, default_value = "1h", value_parser = positive_duration)]
    pub event_ttl: Duration,
    /// How long past revisions can still be listed and watched from
    #[arg(long, default_value = "5m", value_parser = positive_duration)]
    pub watch_history: Duration,
    /// Reads in progress at once. 0 is no limit
    #[arg(long, default_value_t = 400)]
    pub max_requests_inflight: usize,
    /// Writes in progress at once. 0 is no limit
    #[arg(long, default_value_t = 200)]
    pub max_mutating_requests_inflight: usize,
    /// The longest that a request other than a watch may take
    #[arg(long, default_value = "60s", value_parser = positive_duration)]
    pub request_timeout: Duration,
    /// Close a connection that has had no request for this long, or whose client has taken nothing for this long
    #[arg(long, default_value = "100s", value_parser = positive_duration)]
    pub idle_timeout: Duration,
    /// After SIGTERM, how long to go on serving while unready
    #[arg(long, default_value = "0s", value_parser = duration)]
    pub shutdown_delay_duration: Duration,
    /// Encrypt resources at rest: an EncryptionConfiguration with aesgcm, aescbc, secretbox and identity providers
    #[arg(long, value_name = "FILE")]
    pub encryption_provider_config: Option<PathBuf>,
    /// For the author's commands: where compiled code is kept, if not in the data directory.
    #[arg(skip)]
    pub compile_cache: Option<PathBuf>,
    /// For the author's commands, and for tests: a quick compile matters more than quick code.
    #[arg(long, hide = true)]
    pub compile_quickly: bool,
    /// For `envtest`: the files of components to install, by digest. They are in the compile cache, and are not stored.
    #[arg(skip)]
    pub prepared_plugins: Vec<(String, PathBuf)>,
    /// For `plugin test`, whose objects may name owners that do not exist.
    #[arg(skip)]
    pub disable_garbage_collector: bool,
    /// For `plugin test`, which runs them itself.
    #[arg(skip)]
    pub disable_plugin_controllers: bool,

    #[command(flatten)]
    pub audit: AuditOptions,
    #[command(flatten)]
    pub storage: StorageOptions,
    #[command(flatten)]
    pub tls: TlsOptions,
    #[command(flatten)]
    pub authentication: AuthenticationOptions,
    #[command(flatten)]
    pub oidc: OidcOptions,
    #[command(flatten)]
    pub peers: PeerOptions,
    #[command(flatten)]
    pub parent: ParentOptions,
    #[command(flatten)]
    pub workloads: WorkloadOptions,
}

impl Options {
    /// The names and addresses by which other replicas and a parent cluster reach this server.
    pub fn advertised_names(&self) -> Vec<String> {
        let service =
            self.parent.api_service.iter().map(|service| format!("{}.{}.svc", service.name, service.namespace));
        self.peers.peer_advertise_ip.iter().map(IpAddr::to_string).chain(service).collect()
    }
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Storage")]
pub struct StorageOptions {
    /// Holds the embedded database, keys, compiled plugins and admin.kubeconfig
    #[arg(long, default_value = "./data", value_name = "DIR")]
    pub data_dir: PathBuf,
    /// Store objects in this etcd, not in the data directory
    #[arg(long, value_delimiter = ',', value_name = "URL")]
    pub etcd_servers: Vec<String>,
    /// The prefix of every key in etcd
    #[arg(long, default_value = "/wasm-apiserver", requires = "etcd_servers")]
    pub etcd_prefix: String,
    /// The CA of etcd's certificates
    #[arg(long, value_name = "FILE", requires = "etcd_servers")]
    pub etcd_cafile: Option<PathBuf>,
    /// A client certificate for etcd
    #[arg(long, value_name = "FILE", requires_all = ["etcd_keyfile", "etcd_servers"])]
    pub etcd_certfile: Option<PathBuf>,
    /// The key of --etcd-certfile
    #[arg(long, value_name = "FILE", requires = "etcd_certfile")]
    pub etcd_keyfile: Option<PathBuf>,
    /// How often to compact etcd's history. 0 leaves that to something else
    #[arg(long, default_value = "5m", value_parser = duration, requires = "etcd_servers")]
    pub etcd_compaction_interval: Duration,
}

pub enum StoreKind {
    Sqlite,
    Etcd,
}

impl StorageOptions {
    pub fn kind(&self) -> StoreKind {
        if self.etcd_servers.is_empty() { StoreKind::Sqlite } else { StoreKind::Etcd }
    }

    /// Whether other replicas may be using the store.
    pub fn is_shared(&self) -> bool {
        match self.kind() {
            StoreKind::Sqlite => false,
            StoreKind::Etcd => true,
        }
    }
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Forwarding between replicas")]
pub struct PeerOptions {
    /// Forward a request to a replica that runs a plugin which this one does not yet. Replicas' certificates come from this CA
    #[arg(long, value_name = "FILE", requires_all = ["etcd_servers", "proxy_client_cert_file", "requestheader_client_ca_file", "requestheader_group_headers"])]
    pub peer_ca_file: Option<PathBuf>,
    /// Where other replicas reach this one. By default, --bind-address
    #[arg(long, value_name = "IP", requires = "peer_ca_file")]
    pub peer_advertise_ip: Option<IpAddr>,
    /// By default, --secure-port
    #[arg(long, value_name = "PORT", requires = "peer_ca_file")]
    pub peer_advertise_port: Option<u16>,
    /// Our certificate as a front proxy, from --requestheader-client-ca-file
    #[arg(long, value_name = "FILE", requires_all = ["proxy_client_key_file", "peer_ca_file"])]
    pub proxy_client_cert_file: Option<PathBuf>,
    /// The key of --proxy-client-cert-file
    #[arg(long, value_name = "FILE", requires = "proxy_client_cert_file")]
    pub proxy_client_key_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "TLS")]
pub struct TlsOptions {
    /// Serve this certificate chain, not one of our own making
    #[arg(long, value_name = "FILE", requires = "tls_private_key_file")]
    pub tls_cert_file: Option<PathBuf>,
    /// The key of --tls-cert-file
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    pub tls_private_key_file: Option<PathBuf>,
    /// A certificate for some host names. Without names, those in the certificate are used
    #[arg(long, value_name = "CERT,KEY[:NAME,...]")]
    pub tls_sni_cert_key: Vec<String>,
    /// More names and addresses for the certificate that we make
    #[arg(long, value_delimiter = ',', value_name = "NAME", conflicts_with = "tls_cert_file")]
    pub tls_san: Vec<String>,
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Authentication and authorization")]
pub struct AuthenticationOptions {
    /// Also accept client certificates from these CAs
    #[arg(long, value_name = "FILE")]
    pub client_ca_file: Option<PathBuf>,
    /// Bearer tokens, as CSV: token,user,uid,"group1,group2"
    #[arg(long, value_name = "FILE")]
    pub token_auth_file: Option<PathBuf>,
    /// Let requests with no credentials read the health checks and the version
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub anonymous_auth: bool,
    /// Believe identity headers from clients with a certificate from these CAs
    #[arg(long, value_name = "FILE", requires = "requestheader_username_headers")]
    pub requestheader_client_ca_file: Option<PathBuf>,
    #[command(flatten)]
    pub front_proxy: FrontProxyOptions,
    /// The issuer named in service account tokens
    #[arg(long, default_value = "https://kubernetes.default.svc", value_name = "URL")]
    pub service_account_issuer: String,
    /// The longest life of a service account token
    #[arg(long, value_parser = positive_duration, value_name = "DURATION")]
    pub service_account_max_token_expiration: Option<Duration>,
    /// The audiences that stand for this server. By default, the issuer
    #[arg(long, value_delimiter = ',', value_name = "AUDIENCE")]
    pub api_audiences: Vec<String>,
    /// RBAC, or AlwaysAllow to let every authenticated user do anything
    #[arg(long, default_value = "RBAC")]
    pub authorization_mode: AuthorizationMode,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum AuthorizationMode {
    #[value(name = "RBAC")]
    Rbac,
    #[value(name = "AlwaysAllow")]
    AlwaysAllow,
}

#[derive(Debug, Clone, Args)]
pub struct FrontProxyOptions {
    /// The common names that such a client may have. By default, any
    #[arg(long, value_delimiter = ',', value_name = "NAME", requires = "requestheader_client_ca_file")]
    pub requestheader_allowed_names: Vec<String>,
    /// Headers that hold the user's name, such as X-Remote-User
    #[arg(long, value_delimiter = ',', value_name = "HEADER", requires = "requestheader_client_ca_file")]
    pub requestheader_username_headers: Vec<String>,
    /// Headers that hold the user's uid
    #[arg(long, value_delimiter = ',', value_name = "HEADER", requires = "requestheader_client_ca_file")]
    pub requestheader_uid_headers: Vec<String>,
    /// Headers that hold the user's groups
    #[arg(long, value_delimiter = ',', value_name = "HEADER", requires = "requestheader_client_ca_file")]
    pub requestheader_group_headers: Vec<String>,
    /// Prefixes of headers that hold more about the user
    #[arg(long, value_delimiter = ',', value_name = "PREFIX", requires = "requestheader_client_ca_file")]
    pub requestheader_extra_headers_prefix: Vec<String>,
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "OpenID Connect")]
pub struct OidcOptions {
    /// Accept ID tokens from this https:// issuer
    #[arg(long, value_name = "URL", requires = "oidc_client_id")]
    pub oidc_issuer_url: Option<String>,
    /// The audience that tokens must have
    #[arg(long, value_name = "ID", requires = "oidc_issuer_url")]
    pub oidc_client_id: Option<String>,
    /// The CA of the issuer's certificate. By default, the system's
    #[arg(long, value_name = "FILE", requires = "oidc_issuer_url")]
    pub oidc_ca_file: Option<PathBuf>,
    /// The claim that holds the user's name
    #[arg(long, default_value = "sub", value_name = "CLAIM", requires = "oidc_issuer_url")]
    pub oidc_username_claim: String,
    /// Goes before user names. By default ISSUER#, unless the claim is email. - is none
    #[arg(long, value_name = "PREFIX", allow_hyphen_values = true, requires = "oidc_issuer_url")]
    pub oidc_username_prefix: Option<String>,
    /// The claim that holds the user's groups
    #[arg(long, value_name = "CLAIM", requires = "oidc_issuer_url")]
    pub oidc_groups_claim: Option<String>,
    /// Goes before group names
    #[arg(long, value_name = "PREFIX", requires = "oidc_groups_claim")]
    pub oidc_groups_prefix: Option<String>,
    /// A claim that tokens must have
    #[arg(long, value_name = "CLAIM=VALUE", requires = "oidc_issuer_url")]
    pub oidc_required_claim: Vec<String>,
    /// The algorithms that tokens may be signed with
    #[arg(long, value_delimiter = ',', default_value = "RS256", requires = "oidc_issuer_url",
        value_parser = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384"])]
    pub oidc_signing_algs: Vec<String>,
}
