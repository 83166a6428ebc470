//! Components' signatures in the store, so that every replica can verify them at each start, with no network.

use api::limits::CHUNK_BYTES;
use api::plugin::Source;
use model::{Secrets, Storage};
use signing::{MAX_SIGNATURES, Signature};

use super::chunks;

const DOWNLOADED: &str = "~signatures/";

/// The content of the chunk that `source.signatures` names.
pub fn encode(signatures: &[Signature]) -> Result<Vec<u8>, String> {
    let bytes = serde_json::json!(signatures).to_string().into_bytes();
    if bytes.len() > CHUNK_BYTES {
        Err(format!("its signatures have more than {CHUNK_BYTES} bytes"))
    } else {
        Ok(bytes)
    }
}

/// Where the signatures that came from this source are, if it can have any.
pub fn key(digest: &str, source: &Source) -> Option<String> {
    match (source.signatures.as_str(), source.url.as_str()) {
        ("", "") => None,
        ("", url) => Some(format!("{DOWNLOADED}{}", api::sha256(format!("{digest} {url}").as_bytes()))),
        (chunk, _) => Some(chunks::chunk_key(chunk)),
    }
}

pub async fn read(storage: &Storage, digest: &str, source: &Source) -> Result<Vec<Signature>, String> {
    let Some(key) = key(digest, source) else { return Ok(Vec::new()) };
    let Some(entry) = storage.store.get(&key).await.map_err(|error| error.to_string())? else { return Ok(Vec::new()) };
    let all = serde_json::from_slice::<Vec<Signature>>(&entry.value);
    Ok(all
        .map_err(|error| format!("its signatures cannot be read: {error}"))?
        .into_iter()
        .take(MAX_SIGNATURES)
        .collect())
}

/// Downloads them again. Returns whether they have changed.
pub async fn refresh(storage: &Storage, secrets: &dyn Secrets, digest: &str, source: &Source) -> Result<bool, String> {
    let Some(key) = key(digest, source).filter(|_| source.signatures.is_empty()) else { return Ok(false) };
    let fresh = super::download_signatures(&source.url, &super::registry_credentials(secrets, source).await?).await?;
    if fresh.is_empty() || fresh == read(storage, digest, source).await? {
        return Ok(false);
    }
    chunks::put(storage, &key, &encode(&fresh)?).await.map(|()| true).map_err(|status| status.message)
}
