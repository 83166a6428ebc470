//! Gets a plugin's component into the store.

pub mod chunks;
mod download;

use api::Json;
use api::plugin::{PluginSpec, SecretReference};
use base64::prelude::{BASE64_STANDARD, Engine};
use model::{Secrets, Storage};
use serde_json::Value;

pub use self::download::push;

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
    let credentials = match &source.pull_secret {
        Some(reference) => registry_credentials(secrets, reference).await?,
        None => Value::Null,
    };
    let bytes = download::download(&source.url, &credentials).await?;
    api::plugin::check_digest(&bytes, &spec.digest)?;
    chunks::store_component(storage, &bytes).await.map_err(|status| status.message)
}

async fn registry_credentials(secrets: &dyn Secrets, reference: &SecretReference) -> Result<Value, String> {
    let key = store::cache::object_key(&reference.namespace, &reference.name);
    let secret = secrets
        .get(&reference.namespace, &reference.name)
        .await
        .map_err(|status| format!("the pull secret {key} cannot be read: {status}"))?;
    let decoded = BASE64_STANDARD.decode(secret["data"][".dockerconfigjson"].text()).unwrap_or_default();
    let parsed =
        api::encoding::json::parse(&decoded).map_err(|_| format!("the pull secret {key} has no .dockerconfigjson"))?;
    Ok(parsed.value)
}
