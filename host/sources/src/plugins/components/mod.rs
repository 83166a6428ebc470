//! Gets a plugin's component into the store.

pub mod chunks;
mod credentials;
mod download;
mod registry;
pub mod signatures;

use api::Json;
use api::plugin::{PluginSpec, Source};
use base64::prelude::{BASE64_STANDARD, Engine};
use model::{Secrets, Storage};

pub use self::credentials::RegistryCredentials;
pub use self::download::{DOWNLOAD_FAILED, download, download_signatures, push};

/// Stores the component that `spec` names, and returns its digest. One that is stored needs its source no more.
pub async fn obtain(storage: &Storage, secrets: &dyn Secrets, spec: &PluginSpec) -> Result<String, String> {
    let source = &spec.source;
    if !spec.digest.is_empty() && chunks::listed(storage, &spec.digest).await?.is_some() {
        return Ok(spec.digest.clone());
    }
    if source.url.is_empty() {
        // An empty file has no chunks, and is left for the compiler to refuse.
        if source.chunks.is_empty() && spec.digest != api::plugin::digest(&[]) {
            return Err(chunks::not_stored(&spec.digest));
        }
        return chunks::adopt(storage, &spec.digest, &source.chunks).await.map(|()| spec.digest.clone());
    }
    let bytes = download(&source.url, &registry_credentials(secrets, source).await?).await?;
    api::plugin::check_digest(&bytes, &spec.digest)?;
    chunks::store_component(storage, &bytes).await.map_err(|status| status.message)
}

/// Fails unless the spec's URL gives the component that its digest names.
pub async fn confirm_source(
    secrets: &dyn Secrets,
    PluginSpec { source, digest, .. }: &PluginSpec,
) -> Result<(), String> {
    match api::plugin::digest(&download(&source.url, &registry_credentials(secrets, source).await?).await?) {
        found if found == *digest => Ok(()),
        found => Err(format!(
            "{} gives {found}, but spec.digest is still {digest}, as `plugin install` or `rollback` may have left it: \
             set spec.digest in what you apply, or remove it",
            source.url
        )),
    }
}

async fn registry_credentials(secrets: &dyn Secrets, source: &Source) -> Result<RegistryCredentials, String> {
    let Some(reference) = &source.pull_secret else { return Ok(RegistryCredentials::Docker) };
    let key = store::cache::object_key(&reference.namespace, &reference.name);
    let secret = secrets
        .get(&reference.namespace, &reference.name)
        .await
        .map_err(|status| format!("the pull secret {key} cannot be read: {status}"))?;
    let decoded = BASE64_STANDARD.decode(secret["data"][".dockerconfigjson"].text()).unwrap_or_default();
    let parsed =
        api::encoding::json::parse(&decoded).map_err(|_| format!("the pull secret {key} has no .dockerconfigjson"))?;
    Ok(RegistryCredentials::Secret(parsed.value))
}
