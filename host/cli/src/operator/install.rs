//! `plugin install` and `plugin rollback`. Both ask the server what would happen before they change anything.

use anyhow::{Context, Result, bail};
use api::Json;
use api::manifest::Manifest;
use api::plugin::{Plugin, ReviewReport};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use client::{Client, Method};
use serde_json::{Value, json};

use super::settings::Settings;
use super::{Connection, find, plugin_path, post, read, settled};
use crate::terminal::{self, say};

#[derive(Args)]
pub struct Install {
    /// A .wasm file, an https:// address, or oci://REGISTRY/NAME:TAG
    source: String,
    /// Install under this name, not the one in its manifest
    #[arg(long)]
    name: Option<String>,
    /// Refuse a component with any other digest
    #[arg(long, value_name = "sha256:HEX")]
    digest: Option<String>,
    /// A kubernetes.io/dockerconfigjson Secret with the registry's credentials
    #[arg(long, value_name = "NAMESPACE/NAME")]
    pull_secret: Option<String>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    caution: Caution,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub struct Caution {
    /// Let the plugin read what it asks to, by copying that to spec.grants
    #[arg(long)]
    grant: bool,
    /// Go ahead even if stored objects fail the check
    #[arg(long)]
    force: bool,
    /// Print the check's report and the changes to the API, and change nothing
    #[arg(long)]
    dry_run: bool,
}

async fn review(client: &Client, name: &str, spec: &Value) -> Result<ReviewReport> {
    let answer =
        terminal::during("Compiling and checking", post(client, "PluginReview", name, json!({ "spec": spec }))).await?;
    read(&answer["status"])
}

fn refusal(name: &str, problems: &[String]) -> anyhow::Error {
    anyhow::anyhow!("{name} was refused:\n  {}", problems.join("\n  "))
}

impl Install {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.connect().await?;
        let mut origin = self.upload(&client).await?;
        // The first look learns the digest, the name and the config's schema.
        let mut first = origin.clone();
        self.settings.apply(&mut first, &Value::Null)?;
        let described = review(&client, self.name.as_deref().unwrap_or_default(), &first).await?;
        if described.digest.is_empty() {
            return Err(refusal(&self.source, &described.problems));
        }
        let manifest = Manifest::parse(described.manifest).map_err(anyhow::Error::msg)?;
        let name = self.name.as_deref().unwrap_or(&manifest.name);
        origin.set("digest", described.digest);
        let before = find(&client, name).await?;
        let mut spec = before["spec"].clone();
        if origin["source"]["url"].is_string() {
            origin.at("source").set_default("pullSecret", spec["source"]["pullSecret"].clone());
        }
        spec.entries_mut().append(origin.entries_mut());
        self.settings.apply(&mut spec, &manifest.config_schema)?;
        deploy(&client, name, &before, spec, &self.caution).await
    }

    /// Sends a local file to the server. Returns the part of a spec that says where the component is.
    async fn upload(&self, client: &Client) -> Result<Value> {
        if self.source.contains("://") {
            if !["https://", "oci://"].iter().any(|scheme| self.source.starts_with(scheme)) {
                bail!("{}: a source is a file, or starts with https:// or oci://", self.source);
            }
            let mut origin = json!({ "source": { "url": self.source } });
            if let Some(secret) = &self.pull_secret {
                let (namespace, name) = secret.split_once('/').context("--pull-secret must be NAMESPACE/NAME")?;
                origin.at("source").set("pullSecret", json!({ "namespace": namespace, "name": name }));
            }
            origin.set("digest", self.digest.clone());
            return Ok(origin);
        }
        let bytes = std::fs::read(&self.source).with_context(|| self.source.clone())?;
        runtime::check_header(&bytes).with_context(|| self.source.clone())?;
        api::plugin::check_digest(&bytes, self.digest.as_deref().unwrap_or_default()).map_err(anyhow::Error::msg)?;
        let mut chunks = Vec::new();
        for (index, chunk) in bytes.chunks(api::limits::CHUNK_BYTES).enumerate() {
            terminal::progress(&format!(
                "Uploading: {index} of {} MiB",
                bytes.len().div_ceil(api::limits::CHUNK_BYTES)
            ));
            chunks.push(api::sha256(chunk));
            post(client, "PluginChunk", &chunks[index], json!({ "data": BASE64_STANDARD.encode(chunk) })).await?;
        }
        Ok(json!({ "source": { "chunks": chunks }, "digest": api::plugin::digest(&bytes) }))
    }
}

pub async fn rollback(client: &Client, name: &str, caution: &Caution) -> Result<()> {
    let before = client.get(&plugin_path(name)?).await?;
    // After a refused upgrade, the way back is to what is still being served.
    let is_refused = !read::<Plugin>(&before)?.status.is_ready();
    let earlier = &before["status"][if is_refused { "active" } else { "previous" }]["spec"];
    if earlier.is_null() {
        bail!("{name} has no earlier revision to go back to");
    }
    let mut spec = before["spec"].clone();
    ["source", "digest", "config", "grants"].iter().for_each(|key| spec.set(key, earlier[key].clone()));
    deploy(client, name, &before, spec, caution).await
}

async fn deploy(client: &Client, name: &str, before: &Value, mut spec: Value, caution: &Caution) -> Result<()> {
    let mut report = review(client, name, &spec).await?;
    if caution.grant && !report.missing_grants.is_empty() {
        // The plugin reads nothing that it has not been granted, even for the check.
        spec.set_list("grants", [spec["grants"].items(), json!(report.missing_grants).items()].concat());
        report = review(client, name, &spec).await?;
    }
    if !report.problems.is_empty() {
        return Err(refusal(name, &report.problems));
    }
    let manifest = Manifest::parse(report.manifest).map_err(anyhow::Error::msg)?;
    for grant in &manifest.grants {
        let caveat = if grant.covers("", "secrets") { ", which includes every Secret" } else { "" };
        say(format!("{name} reads {grant}{caveat}"));
    }
    report.warnings.iter().for_each(|warning| say(format!("warning: {warning}")));
    manifest.admission.iter().for_each(|rule| say(format!("{name} {rule}")));
    if caution.dry_run || !before.is_null() {
        report.changes.iter().for_each(say);
    }
    if !report.data_problems.is_empty() && !caution.force && report.missing_grants.is_empty() {
        bail!(
            "{}\nChange the plugin or these objects, or pass --force to go ahead all the same.",
            refusal(name, &report.data_problems)
        );
    }
    report.data_problems.iter().for_each(|problem| say(format!("warning: {problem}")));
    if !report.missing_grants.is_empty() {
        bail!("{name} asks to read other objects, as listed above: pass --grant to allow that");
    }
    spec.set("force", caution.force.then_some(report.digest.as_str()));
    if caution.dry_run {
        say(format!("{name} passes the check. Nothing was changed, since this was a dry run."));
        return Ok(());
    }
    let plugin = terminal::during("Activating", commit(client, name, before, spec)).await?;
    terminal::during("Waiting for the cluster", super::cluster::await_available(client, &plugin)).await?;
    say(format!("{name} {} is being served ({}).", manifest.version, report.digest));
    if plugin.spec.admission.monitor {
        say(format!("{name} is in monitor mode: its admission changes and refuses nothing."));
    }
    Ok(())
}

/// Writes a spec and waits for it. If the server refuses it after all, what was there before is put back.
pub async fn commit(client: &Client, name: &str, before: &Value, spec: Value) -> Result<Plugin> {
    let path = plugin_path(name)?;
    let replace = async |spec: &Value| loop {
        let mut latest = client.get(&path).await?;
        latest.set("spec", spec.clone());
        match client.send(Method::PUT, &path, &latest).await {
            Err(status) if status.is_conflict() => {}
            outcome => return outcome,
        }
    };
    let written = if before.is_null() {
        post(client, "Plugin", name, json!({ "spec": spec })).await?
    } else {
        replace(&spec).await?
    };
    let outcome = settled(client, &read(&written)?).await;
    // A `Status` means that the server could not be asked, not that it refused.
    if outcome.as_ref().is_err_and(|error| !error.is::<api::Status>()) {
        if before.is_null() {
            client.send(Method::DELETE, &path, &Value::Null).await?
        } else {
            replace(&before["spec"]).await?
        };
    }
    outcome
}
