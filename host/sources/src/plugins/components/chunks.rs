//! Components in the store: content-addressed chunks, and for each component the list of its chunks.

use std::collections::HashSet;

use api::limits::{CHUNK_BYTES, COMPONENT_BYTES};
use api::plugin::Plugin;
use api::{FieldErrors, Json, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use model::{Attributes, Storage, to_status};
use serde_json::Value;
use store::Revision;

const CHUNKS: &str = "~chunks/";
const COMPONENTS: &str = "~components/";

pub(super) fn chunk_key(name: &str) -> String {
    format!("{CHUNKS}{name}")
}

/// Writes even what is there already: the new revision tells the collector that it is wanted.
pub(super) async fn put(storage: &Storage, key: &str, value: &[u8]) -> Result<()> {
    loop {
        let expected = storage.store.get(key).await.map_err(to_status)?.map_or(0, |entry| entry.revision);
        if storage.commit(store::Write::put(key, value.to_vec(), expected)).await?.is_some() {
            return Ok(());
        }
    }
}

async fn get(storage: &Storage, prefix: &str, name: &str) -> Result<Option<bytes::Bytes>, String> {
    Ok(storage.store.get(&format!("{prefix}{name}")).await.map_err(|error| error.to_string())?.map(|entry| entry.value))
}

/// Answers the create of a `PluginChunk`.
pub async fn upload(storage: &Storage, write: &Attributes<'_>, mut chunk: Value) -> Result<Value> {
    let bytes = BASE64_STANDARD.decode(chunk.unset("data").text()).unwrap_or_default();
    let mut errors = FieldErrors::default();
    if bytes.len() > CHUNK_BYTES {
        errors.too_long("data", CHUNK_BYTES);
    }
    if chunk.name() != api::sha256(&bytes) {
        errors.invalid("metadata.name", chunk.name(), "must be the SHA-256 of the data, in hex");
    }
    errors.finish(write.target.served.invalid_subject(chunk.name()))?;
    if !write.dry_run {
        store_chunk(storage, &bytes).await?;
    }
    Ok(chunk)
}

/// Returns its name.
pub async fn store_chunk(storage: &Storage, bytes: &[u8]) -> Result<String> {
    let name = api::sha256(bytes);
    put(storage, &chunk_key(&name), bytes).await.map(|()| name)
}

/// Stores a whole component, and returns its digest.
pub async fn store_component(storage: &Storage, bytes: &[u8]) -> Result<String> {
    let digest = api::plugin::digest(bytes);
    let mut names = Vec::new();
    for chunk in bytes.chunks(CHUNK_BYTES) {
        names.push(store_chunk(storage, chunk).await?);
    }
    put(storage, &format!("{COMPONENTS}{digest}"), names.join("\n").as_bytes()).await.map(|()| digest)
}

/// Records that uploaded chunks make up the component `digest`, having checked that they do.
pub async fn adopt(storage: &Storage, digest: &str, names: &[String]) -> Result<(), String> {
    assemble(storage, digest, names).await?;
    put(storage, &format!("{COMPONENTS}{digest}"), names.join("\n").as_bytes()).await.map_err(|status| status.message)
}

/// The names of a component's chunks, if it is stored.
pub async fn listed(storage: &Storage, digest: &str) -> Result<Option<Vec<String>>, String> {
    Ok(get(storage, COMPONENTS, digest)
        .await?
        .map(|list| String::from_utf8_lossy(&list).lines().map(String::from).collect()))
}

pub fn not_stored(digest: &str) -> String {
    format!("the component {digest} is not stored: give spec.source, or use `wasm-apiserver plugin install`")
}

pub async fn read_component(storage: &Storage, digest: &str) -> Result<Vec<u8>, String> {
    let names = listed(storage, digest).await?.ok_or_else(|| not_stored(digest))?;
    assemble(storage, digest, &names).await
}

async fn assemble(storage: &Storage, digest: &str, names: &[String]) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    for name in names.iter().take(COMPONENT_BYTES / CHUNK_BYTES) {
        bytes.extend(
            get(storage, CHUNKS, name)
                .await?
                .ok_or_else(|| format!("chunk {name} is not stored: install the plugin from its file again"))?,
        );
    }
    api::plugin::check_digest(&bytes, digest).map(|()| bytes)
}

/// Deletes the blobs that none of the plugins uses, and that were just as unused at the last call.
/// Returns the unused ones, for the next call.
pub async fn collect(
    storage: &Storage,
    plugins: &[Plugin],
    unused_before: &HashSet<(String, Revision)>,
) -> Result<HashSet<(String, Revision)>, String> {
    let mut used = HashSet::new();
    for plugin in plugins {
        let revisions = plugin.status.active.iter().chain(&plugin.status.previous).map(|revision| &revision.spec);
        used.extend(
            revisions.chain([&plugin.spec]).filter_map(|spec| super::signatures::key(&spec.digest, &spec.source)),
        );
    }
    for digest in plugins.iter().flat_map(Plugin::digests) {
        used.insert(format!("{COMPONENTS}{digest}"));
        used.extend(listed(storage, digest).await?.into_iter().flatten().map(|name| chunk_key(&name)));
    }
    let mut unused: Vec<_> = storage
        .store
        .blobs()
        .await
        .map_err(|error| error.to_string())?
        .into_iter()
        .filter(|(key, _)| !used.contains(key))
        .collect();
    // A list goes before its chunks, so that a listed component is always whole.
    unused.sort_by(|a, b| b.cmp(a));
    for (key, revision) in unused.iter().filter(|blob| unused_before.contains(blob)).cloned().collect::<Vec<_>>() {
        storage.commit(store::Write::delete(key, revision)).await.map_err(|status| status.message)?;
    }
    Ok(unused.into_iter().collect())
}
