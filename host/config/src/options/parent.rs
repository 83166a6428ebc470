//! The flags of aggregated mode. Those that sample-apiserver also has mean the same here.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};

use super::duration;

/// The Service through which the parent reaches us.
#[derive(Debug, Clone)]
pub struct Service {
    pub namespace: String,
    pub name: String,
    pub port: u16,
}

fn service(text: &str) -> Result<Service, String> {
    let (names, port) = text.trim().split_once(':').unwrap_or((text.trim(), "443"));
    let is_label = |part: &str| api::names::dns_label(part).is_empty();
    match (names.split_once('/'), port.parse()) {
        (Some((namespace, name)), Ok(port @ 1..)) if is_label(namespace) && is_label(name) => {
            Ok(Service { namespace: namespace.into(), name: name.into(), port })
        }
        _ => Err("expected NAMESPACE/NAME or NAMESPACE/NAME:PORT".into()),
    }
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Behind kube-apiserver")]
#[command(group(ArgGroup::new("aggregated").args(["kubeconfig", "api_service"]).multiple(true)
    .conflicts_with_all(["event_ttl", "service_account_issuer", "service_account_max_token_expiration", "api_audiences"])))]
pub struct ParentOptions {
    /// Run behind the cluster in this file, with its users, RBAC, namespaces and webhooks
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Run behind the cluster, and register APIServices and webhooks that point at this Service. Without --kubeconfig, the pod's own account is used
    #[arg(long, value_name = "NAMESPACE/NAME[:PORT]", value_parser = service)]
    pub api_service: Option<Service>,
    /// The CA that the cluster is to trust us by. By default our own, or what is in --tls-cert-file
    #[arg(long, value_name = "FILE", requires_all = ["api_service", "tls_cert_file"])]
    pub api_service_ca_file: Option<PathBuf>,
    /// What we register is owned by this ClusterRole, and so is collected when that is deleted
    #[arg(long, value_name = "NAME", requires = "api_service")]
    pub owner_cluster_role: Option<String>,
    /// Where to review tokens and look up the cluster's CAs. By default, as --kubeconfig
    #[arg(long, value_name = "FILE", requires = "aggregated")]
    pub authentication_kubeconfig: Option<PathBuf>,
    /// Do not read kube-system/extension-apiserver-authentication: --client-ca-file and --requestheader-* say it all
    #[arg(long, requires = "aggregated", default_value_t = false, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub authentication_skip_lookup: bool,
    /// How long the answer to a TokenReview is kept
    #[arg(long, default_value = "10s", value_parser = duration, value_name = "DURATION", requires = "aggregated")]
    pub authentication_token_webhook_cache_ttl: Duration,
    /// Where to review access. By default, as --kubeconfig
    #[arg(long, value_name = "FILE", requires = "aggregated")]
    pub authorization_kubeconfig: Option<PathBuf>,
    /// How long it is remembered that a request was allowed
    #[arg(long, default_value = "10s", value_parser = duration, value_name = "DURATION", requires = "aggregated")]
    pub authorization_webhook_cache_authorized_ttl: Duration,
    /// How long it is remembered that a request was not allowed
    #[arg(long, default_value = "10s", value_parser = duration, value_name = "DURATION", requires = "aggregated")]
    pub authorization_webhook_cache_unauthorized_ttl: Duration,
    /// Paths that need no authorization. One may end in *
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "/healthz,/readyz,/livez",
        value_name = "PATH",
        requires = "aggregated"
    )]
    pub authorization_always_allow_paths: Vec<String>,
}

impl ParentOptions {
    pub fn is_aggregated(&self) -> bool {
        self.kubeconfig.is_some() || self.api_service.is_some()
    }
}
