//! Components and their signatures, from `https://` addresses and OCI registries.

use std::time::Duration;

use api::limits::COMPONENT_BYTES;
use signing::{BUNDLE_BYTES, Signature};

use super::RegistryCredentials;
use super::registry::Repository;

/// How the report of a component that cannot be downloaded begins.
pub const DOWNLOAD_FAILED: &str = "cannot download";
const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_REDIRECTS: usize = 10;

async fn in_time<T>(work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    tokio::time::timeout(TIMEOUT, work).await.unwrap_or_else(|_| Err(format!("it took more than {TIMEOUT:?}")))
}

pub async fn download(url: &str, credentials: &RegistryCredentials) -> Result<Vec<u8>, String> {
    let fetch = async {
        if url.starts_with("oci://") {
            Repository::open(url, credentials).await?.pull().await
        } else {
            get(url, COMPONENT_BYTES).await
        }
    };
    in_time(fetch).await.map_err(|cause| {
        format!("{DOWNLOAD_FAILED} {url} ({cause}): check the address and the credentials, or try again later")
    })
}

/// Over HTTPS, the bundle lies beside the file.
pub async fn download_signatures(url: &str, credentials: &RegistryCredentials) -> Result<Vec<Signature>, String> {
    if url.starts_with("oci://") {
        let fetch = async { Repository::open(url, credentials).await?.signatures().await };
        return in_time(fetch).await.map_err(|cause| format!("cannot download the signatures of {url} ({cause})"));
    }
    let (path, query) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
    let beside = format!("{path}.sigstore.json{query}");
    let fetch = async { Signature::parse(&get(&beside, BUNDLE_BYTES).await?, Vec::new()) };
    in_time(fetch).await.map(|signature| vec![signature]).map_err(|cause| format!("cannot download {beside} ({cause})"))
}

pub async fn push(url: &str, component: Vec<u8>, signature: Option<&Signature>) -> Result<(), String> {
    let push = async { Repository::open(url, &RegistryCredentials::Docker).await?.push(component, signature).await };
    push.await.map_err(|cause| format!("cannot push to {url}: {cause}"))
}

async fn get(url: &str, limit: usize) -> Result<Vec<u8>, String> {
    transport::install_tls_provider();
    let client = reqwest::Client::builder()
        .https_only(true)
        .connect_timeout(Duration::from_secs(10))
        .redirect(reqwest::redirect::Policy::limited(MAX_REDIRECTS));
    transport::bounded_reply(client.build().map_err(|error| transport::causes(&error))?.get(url), limit).await
}
