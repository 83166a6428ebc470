//! Components in OCI registries, and their signatures as cosign 3 stores them: as referrers.

use std::time::Duration;

use api::Json;
use api::limits::COMPONENT_BYTES;
use futures::StreamExt;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{ImageIndexEntry, OCI_IMAGE_INDEX_MEDIA_TYPE, OciDescriptor, OciImageIndex};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use serde_json::json;
use signing::artifact::{Artifact, LAYER_TYPE, MANIFEST_TYPE, descriptor};
use signing::{BUNDLE_BYTES, BUNDLE_TYPE, IMAGE_PREDICATE, MAX_SIGNATURES, Signature};

use super::RegistryCredentials;

const EMPTY_TYPE: &str = "application/vnd.oci.empty.v1+json";
/// Attestations are referrers too, and each must be read to be told from a signature.
const MAX_REFERRERS: usize = 64;

fn causes(error: OciDistributionError) -> String {
    transport::causes(&error)
}

/// The digest of an index's entry for WebAssembly.
fn wasm_entry(entries: &[ImageIndexEntry]) -> Option<String> {
    let platforms = entries.iter().filter_map(|entry| Some((entry, entry.platform.as_ref()?)));
    let for_wasm = platforms.filter(|(_, platform)| platform.architecture.to_string() == "wasm");
    for_wasm.min_by_key(|(_, platform)| platform.os.to_string() != "wasip2").map(|(entry, _)| entry.digest.clone())
}

pub struct Repository {
    client: Client,
    reference: Reference,
    auth: RegistryAuth,
}

impl Repository {
    /// As in Docker, a registry on this machine is spoken to in plain HTTP.
    pub async fn open(url: &str, credentials: &RegistryCredentials) -> Result<Self, String> {
        transport::install_tls_provider();
        let reference: Reference = url
            .trim_start_matches("oci://")
            .parse()
            .map_err(|error| format!("it is not oci://REGISTRY/NAME:TAG: {error}"))?;
        let is_local = matches!(reference.registry().split(':').next(), Some("localhost" | "127.0.0.1"));
        let config = ClientConfig {
            protocol: if is_local { ClientProtocol::Http } else { ClientProtocol::Https },
            connect_timeout: Some(Duration::from_secs(10)),
            platform_resolver: Some(Box::new(wasm_entry)),
            ..ClientConfig::default()
        };
        let auth = credentials.for_image(&reference).await?;
        Ok(Self { client: Client::try_from(config).map_err(causes)?, reference, auth })
    }

    fn at(&self, digest: &str) -> Reference {
        self.reference.clone_with_digest(digest.into())
    }

    /// None if it is larger than `limit`.
    async fn blob(&self, layer: &OciDescriptor, limit: usize) -> Result<Option<Vec<u8>>, String> {
        let mut stream = self.client.pull_blob_stream(&self.reference, layer).await.map_err(causes)?;
        let mut bytes = Vec::new();
        while let Some(piece) = stream.next().await {
            bytes.extend(piece.map_err(|error| error.to_string())?);
            if bytes.len() > limit {
                return Ok(None);
            }
        }
        api::plugin::check_digest(&bytes, &layer.digest).map(|()| Some(bytes))
    }

    pub async fn pull(&self) -> Result<Vec<u8>, String> {
        let (manifest, _) = self.client.pull_image_manifest(&self.reference, &self.auth).await.map_err(causes)?;
        let layer = manifest.layers.iter().find(|layer| layer.media_type == LAYER_TYPE);
        let layer = layer.ok_or(format!("it has no {LAYER_TYPE} layer; push it with `wasm-apiserver plugin push`"))?;
        self.blob(layer, COMPONENT_BYTES).await?.ok_or_else(|| runtime::LoadError::TooLarge.to_string())
    }

    async fn document(&self, reference: &Reference) -> Result<String, String> {
        let accepted = [MANIFEST_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE];
        let (bytes, _) = self.client.pull_manifest_raw(reference, &self.auth, &accepted).await.map_err(causes)?;
        String::from_utf8(bytes.into()).map_err(|error| error.to_string())
    }

    /// Those of the manifest, and of the index that leads to it, if there is one.
    pub async fn signatures(&self) -> Result<Vec<Signature>, String> {
        let mut chain = vec![self.document(&self.reference).await?];
        let index = serde_json::from_str::<OciImageIndex>(&chain[0]);
        if let Some(digest) = index.ok().and_then(|index| wasm_entry(&index.manifests)) {
            chain.push(self.document(&self.at(&digest)).await?);
        }
        let mut found = Vec::new();
        for (depth, document) in chain.iter().enumerate() {
            for bundle in self.bundles(&api::plugin::digest(document.as_bytes())).await? {
                let Ok(mut signature) = Signature::parse(&bundle, chain[depth..].into()) else { continue };
                // What `cosign sign-blob` makes is about the file.
                if signature.bundle.get("messageSignature").is_some() {
                    signature.manifests.clear();
                }
                found.extend(signature.is_approval().then_some(signature));
            }
        }
        Ok(found.split_off(found.len().saturating_sub(MAX_SIGNATURES)))
    }

    async fn bundles(&self, subject: &str) -> Result<Vec<Vec<u8>>, String> {
        // Where a registry has no API for referrers, cosign lists them with the wrong type, so they cannot be filtered by it.
        let referrers = self.client.pull_referrers(&self.at(subject), None).await.map_err(causes)?;
        let mut bundles = Vec::new();
        let latest = &referrers.manifests[referrers.manifests.len().saturating_sub(MAX_REFERRERS)..];
        for entry in latest.iter().filter(|entry| entry.media_type == MANIFEST_TYPE) {
            let (manifest, _) =
                self.client.pull_image_manifest(&self.at(&entry.digest), &self.auth).await.map_err(causes)?;
            if let Some(layer) = manifest.layers.iter().find(|layer| layer.media_type == BUNDLE_TYPE) {
                bundles.extend(self.blob(layer, BUNDLE_BYTES).await?);
            }
        }
        Ok(bundles)
    }

    async fn push_blob(&self, bytes: impl Into<bytes::Bytes>) -> Result<(), String> {
        let bytes = bytes.into();
        let digest = api::plugin::digest(&bytes);
        self.client.push_blob(&self.reference, bytes, &digest).await.map(drop).map_err(causes)
    }

    async fn push_document(&self, reference: &Reference, media_type: &'static str, text: String) -> Result<(), String> {
        let content_type = reqwest::header::HeaderValue::from_static(media_type);
        self.client.push_manifest_raw(reference, text, content_type).await.map(drop).map_err(causes)
    }

    /// The tag moves last, so that no server finds the component without its signature.
    pub async fn push(&self, component: Vec<u8>, signature: Option<&Signature>) -> Result<(), String> {
        self.client.auth(&self.reference, &self.auth, RegistryOperation::Push).await.map_err(causes)?;
        let Artifact { config, manifest } = Artifact::of(&component);
        self.push_blob(component).await?;
        self.push_blob(config).await?;
        if let Some(signature) = signature {
            let digest = api::plugin::digest(manifest.as_bytes());
            self.push_document(&self.at(&digest), MANIFEST_TYPE, manifest.clone()).await?;
            self.attach(&manifest, signature).await?;
        }
        self.push_document(&self.reference, MANIFEST_TYPE, manifest).await
    }

    async fn attach(&self, manifest: &str, signature: &Signature) -> Result<(), String> {
        let bundle = signature.bundle.to_string();
        let subject = descriptor(MANIFEST_TYPE, manifest.as_bytes());
        let annotations = match signature.bundle.get("dsseEnvelope") {
            Some(_) => {
                json!({ "dev.sigstore.bundle.content": "dsse-envelope", "dev.sigstore.bundle.predicateType": IMAGE_PREDICATE })
            }
            None => json!({ "dev.sigstore.bundle.content": "message-signature" }),
        };
        let referrer = json!({
            "schemaVersion": 2, "mediaType": MANIFEST_TYPE, "artifactType": BUNDLE_TYPE, "subject": subject, "annotations": annotations,
            "config": descriptor(EMPTY_TYPE, b"{}"), "layers": [descriptor(BUNDLE_TYPE, bundle.as_bytes())],
        });
        let mut entry = descriptor(MANIFEST_TYPE, referrer.to_string().as_bytes());
        self.push_blob(bundle).await?;
        self.push_blob("{}").await?;
        self.push_document(&self.at(entry["digest"].text()), MANIFEST_TYPE, referrer.to_string()).await?;

        let known =
            self.client.pull_referrers(&self.at(subject["digest"].text()), None).await.map_err(causes)?.manifests;
        if known.iter().any(|known| entry["digest"] == known.digest) {
            return Ok(());
        }
        // The registry keeps no list of referrers, so a tag does.
        entry.set("artifactType", BUNDLE_TYPE);
        entry.set("annotations", annotations);
        let entries: Vec<_> = known.iter().map(|known| json!(known)).chain([entry]).collect();
        let index = json!({ "schemaVersion": 2, "mediaType": OCI_IMAGE_INDEX_MEDIA_TYPE, "manifests": entries });
        let tag = subject["digest"].text().replace(':', "-");
        let tagged = Reference::with_tag(self.reference.registry().into(), self.reference.repository().into(), tag);
        self.push_document(&tagged, OCI_IMAGE_INDEX_MEDIA_TYPE, index.to_string()).await
    }
}
