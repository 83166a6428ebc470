//! Finds a server and the credentials for it, as kubectl and client-go do.

use std::path::{Path, PathBuf};

use config::SetupError;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

/// The file that was named, or those in `KUBECONFIG` that exist, or `~/.kube/config`.
fn paths(given: Option<&Path>) -> Vec<PathBuf> {
    if let Some(path) = given {
        return vec![path.into()];
    }
    let mut paths: Vec<PathBuf> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    paths.retain(|path| path.exists());
    paths
}

fn read(path: &Path) -> Result<Kubeconfig, SetupError> {
    let mut kubeconfig = Kubeconfig::read_from(path).map_err(|error| SetupError::about(path.display(), error))?;
    // kubectl writes an empty `current-context` for none, and takes base64 that is wrapped over several lines.
    kubeconfig.current_context.take_if(|name| name.is_empty());
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        cluster.certificate_authority_data.iter_mut().for_each(|data| data.retain(|c| !c.is_whitespace()));
    }
    Ok(kubeconfig)
}

pub async fn load(given: Option<&Path>, context: Option<&str>) -> Result<Config, SetupError> {
    let invalid = |error| SetupError::about("kubeconfig", error);
    let mut merged = Kubeconfig::default();
    for path in paths(given) {
        merged = merged.merge(read(&path)?).map_err(invalid)?;
    }
    let Some(context) = context.map(String::from).or(merged.current_context.clone()) else {
        return Err(SetupError(
            "no server is configured: pass --kubeconfig DIR/admin.kubeconfig, or set KUBECONFIG".into(),
        ));
    };
    if !merged.contexts.iter().any(|named| named.name == context) {
        return Err(SetupError(format!("kubeconfig: there is no context named {context:?}")));
    }
    let options = KubeConfigOptions { context: Some(context), ..KubeConfigOptions::default() };
    Config::from_custom_kubeconfig(merged, &options).await.map_err(invalid)
}

/// The cluster that this pod runs in, as its service account.
pub fn in_cluster() -> Result<Config, SetupError> {
    if std::env::var_os("KUBERNETES_SERVICE_HOST").is_none() {
        return Err(SetupError(
            "--api-service: this is not a pod, since KUBERNETES_SERVICE_HOST is not set: give --kubeconfig".into(),
        ));
    }
    Config::incluster().map_err(|error| SetupError::about("the pod's service account", error))
}
