//! Components from `https://` addresses and OCI registries, in the CNCF's Wasm artifact layout.

use std::time::Duration;

use api::Json;
use api::limits::COMPONENT_BYTES;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::manifest::ImageIndexEntry;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::{Value, json};

const LAYER_TYPE: &str = "application/wasm";
const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_REDIRECTS: usize = 10;

/// `credentials` is a Docker `config.json`, or null.
pub async fn download(url: &str, credentials: &Value) -> Result<Vec<u8>, String> {
    let fetch = async { if url.starts_with("oci://") { pull(url, credentials).await } else { get(url).await } };
    let outcome =
        tokio::time::timeout(TIMEOUT, fetch).await.unwrap_or_else(|_| Err(format!("it took more than {TIMEOUT:?}")));
    outcome.map_err(|cause| {
        format!("cannot download {url} ({cause}): check the address and the credentials, or try again later")
    })
}

async fn get(url: &str) -> Result<Vec<u8>, String> {
    transport::install_tls_provider();
    let client = reqwest::Client::builder()
        .https_only(true)
        .connect_timeout(Duration::from_secs(10))
        .redirect(reqwest::redirect::Policy::limited(MAX_REDIRECTS));
    transport::bounded_reply(client.build().map_err(|error| transport::causes(&error))?.get(url), COMPONENT_BYTES).await
}

/// The entry of a Docker `config.json` whose path is the longest that leads to the image, as the kubelet picks it.
fn credentials_for<'a>(reference: &Reference, credentials: &'a Value) -> Option<&'a Value> {
    let path_length = |key: &str| {
        let address = key.split_once("://").map_or(key, |(_, address)| address);
        let mut steps = address.split('/').filter(|step| !step.is_empty()).peekable();
        steps.next().filter(|host| [reference.registry(), reference.resolve_registry()].contains(host))?;
        // Docker writes the API's version into some keys.
        steps.next_if(|step| ["v1", "v2"].contains(step));
        let path: Vec<&str> = steps.collect();
        reference.repository().split('/').collect::<Vec<_>>().starts_with(&path).then_some(path.len())
    };
    let entries = credentials["auths"].entries().iter().filter_map(|(key, entry)| Some((path_length(key)?, entry)));
    entries.max_by_key(|(length, _)| *length).map(|(_, entry)| entry)
}

/// The digest of an index's entry for WebAssembly.
fn wasm_entry(entries: &[ImageIndexEntry]) -> Option<String> {
    let platforms = entries.iter().filter_map(|entry| Some((entry, entry.platform.as_ref()?)));
    let for_wasm = platforms.filter(|(_, platform)| platform.architecture.to_string() == "wasm");
    for_wasm.min_by_key(|(_, platform)| platform.os.to_string() != "wasip2").map(|(entry, _)| entry.digest.clone())
}

/// As in Docker, a registry on this machine is spoken to in plain HTTP.
fn registry(url: &str, credentials: &Value) -> Result<(Client, Reference, RegistryAuth), String> {
    transport::install_tls_provider();
    let reference: Reference = url
        .trim_start_matches("oci://")
        .parse()
        .map_err(|error| format!("it is not oci://REGISTRY/NAME:TAG: {error}"))?;
    let host = reference.registry();
    let is_local = matches!(host.split(':').next(), Some("localhost" | "127.0.0.1"));
    let auth = credentials_for(&reference, credentials).map_or(RegistryAuth::Anonymous, |entry| {
        let pair =
            String::from_utf8(BASE64_STANDARD.decode(entry["auth"].text()).unwrap_or_default()).unwrap_or_default();
        let (user, password) = pair.split_once(':').unwrap_or((entry["username"].text(), entry["password"].text()));
        RegistryAuth::Basic(user.into(), password.into())
    });
    let config = ClientConfig {
        protocol: if is_local { ClientProtocol::Http } else { ClientProtocol::Https },
        connect_timeout: Some(Duration::from_secs(10)),
        platform_resolver: Some(Box::new(wasm_entry)),
        ..ClientConfig::default()
    };
    Ok((Client::try_from(config).map_err(|error| transport::causes(&error))?, reference, auth))
}

async fn pull(url: &str, credentials: &Value) -> Result<Vec<u8>, String> {
    let (client, reference, auth) = registry(url, credentials)?;
    let (manifest, _) =
        client.pull_image_manifest(&reference, &auth).await.map_err(|error| transport::causes(&error))?;
    let layer = manifest
        .layers
        .iter()
        .find(|layer| layer.media_type == LAYER_TYPE)
        .ok_or(format!("it has no {LAYER_TYPE} layer; push it with `wasm-apiserver plugin push`"))?;
    let mut stream = client.pull_blob_stream(&reference, layer).await.map_err(|error| transport::causes(&error))?;
    let mut bytes = Vec::new();
    while let Some(piece) = stream.next().await {
        bytes.extend(piece.map_err(|error| error.to_string())?);
        if bytes.len() > COMPONENT_BYTES {
            return Err(runtime::LoadError::TooLarge.to_string());
        }
    }
    api::plugin::check_digest(&bytes, &layer.digest).map(|()| bytes)
}

pub async fn push(url: &str, bytes: Vec<u8>, credentials: &Value) -> Result<(), String> {
    let (client, reference, auth) = registry(url, credentials)?;
    let config = json!({ "architecture": "wasm", "os": "wasip2", "created": api::time::now(), "layerDigests": [api::plugin::digest(&bytes)] });
    let layers = [ImageLayer::new(bytes, LAYER_TYPE.into(), None)];
    let config = Config::new(config.to_string().into_bytes(), CONFIG_TYPE.into(), None);
    client
        .push(&reference, &layers, config, &auth, None)
        .await
        .map(drop)
        .map_err(|error| format!("cannot push to {url}: {}", transport::causes(&error)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_gets_the_credentials_with_the_longest_path_that_leads_to_it() {
        let credentials = json!({ "auths": {
            "r.example.com/team-a": "a", "https://r.example.com/team-b/": "b", "r.example.com/team-b/inner": "inner",
            "whole.example.com": "whole", "https://index.docker.io/v1/": "hub",
        } });
        for (image, expected) in [
            ("r.example.com/team-a/x:1", Some("a")),
            ("r.example.com/team-b/x:1", Some("b")),
            ("r.example.com/team-b/inner/x:1", Some("inner")),
            ("r.example.com/team-ab/x:1", None),
            ("r.example.com:5000/team-a/x:1", None),
            ("whole.example.com/any/x:1", Some("whole")),
            ("docker.io/someone/x:1", Some("hub")),
        ] {
            assert_eq!(
                credentials_for(&image.parse().unwrap(), &credentials).and_then(Value::as_str),
                expected,
                "{image}"
            );
        }
    }
}
