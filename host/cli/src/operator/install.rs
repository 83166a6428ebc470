//! `plugin install` and `plugin rollback`. Both ask the server what would happen before they change anything.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use api::Json;
use api::manifest::{Grant, Manifest};
use api::plugin::account::{rbac_objects, service_account_name};
use api::plugin::{Plugin, PluginSpec, ReviewReport, STILL_COMPILING};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use client::{Client, Method};
use serde_json::{Value, json};
use signing::Signature;
use sources::plugins::{RegistryCredentials, download, download_signatures, encode_signatures};

use super::settings::Settings;
use super::{Connection, account, adoption, find, grants, plugin_path, post, publish, read, roles, settled};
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
    /// Take over the CRDs of the same names, with their objects
    #[arg(long)]
    adopt: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    caution: Caution,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub struct Caution {
    /// Let the plugin do what it asks to, by copying that to spec.grants. This also makes the roles that it needs or offers
    #[arg(long)]
    grant: bool,
    /// Grant it only in this namespace, in place of all earlier grants. Give it once for each, or '*' for all
    #[arg(long, requires = "grant", value_name = "NAMESPACE")]
    grant_namespace: Vec<String>,
    /// Go ahead even if stored objects fail the check
    #[arg(long)]
    force: bool,
    /// Print the check's report, the changes to the API and what its controllers would write, and change nothing
    #[arg(long)]
    dry_run: bool,
}

async fn review(client: &Client, name: &str, spec: &Value, previews_controllers: bool) -> Result<ReviewReport> {
    ask(client, name, json!({ "spec": spec, "previewControllers": previews_controllers })).await
}

/// Sends a `PluginReview`, and again for as long as the component is being compiled.
pub async fn ask(client: &Client, name: &str, question: Value) -> Result<ReviewReport> {
    let is_compiling = |status: &api::Status| {
        status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == STILL_COMPILING)
    };
    let ask = async {
        loop {
            match post(client, "PluginReview", name, question.clone()).await {
                Err(status) if is_compiling(&status) => {}
                answer => return answer,
            }
        }
    };
    let answer = terminal::during("Compiling and checking", ask).await?;
    read(&answer["status"])
}

pub fn refusal(name: &str, problems: &[String]) -> anyhow::Error {
    anyhow::anyhow!("{name} was refused:\n  {}", problems.join("\n  "))
}

impl Install {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.connect().await?;
        let mut origin = self.upload(&client).await?;
        // The first look learns the digest, the name and the config's schema.
        let describe = async |origin: &Value| {
            let mut first = origin.clone();
            self.settings.apply(&mut first, &Value::Null)?;
            review(&client, self.name.as_deref().unwrap_or_default(), &first, false).await
        };
        let mut described = describe(&origin).await?;
        if described.problems.iter().any(|problem| problem.starts_with(sources::plugins::DOWNLOAD_FAILED))
            && let Some(relayed) = self.relay(&client).await?
        {
            origin = relayed;
            described = describe(&origin).await?;
        }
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
        if !self.adopt {
            adoption::require_consent(&client, &manifest, &before).await?;
            return deploy(&client, name, &before, spec, &self.caution, false).await;
        }
        spec.set("adopt", true);
        deploy(&client, name, &before, spec, &self.caution, true).await
    }

    /// Pulls with this user's Docker credentials what the server cannot, and uploads it. None if that fails too.
    async fn relay(&self, client: &Client) -> Result<Option<Value>> {
        if !self.source.starts_with("oci://") || self.pull_secret.is_some() {
            return Ok(None);
        }
        let credentials = RegistryCredentials::Docker;
        let bytes = match terminal::during("Pulling", download(&self.source, &credentials)).await {
            Ok(bytes) => bytes,
            Err(cause) => {
                say(format!("The server cannot pull it, and nor can this machine: {cause}"));
                return Ok(None);
            }
        };
        say("The server cannot pull it, so it is pulled here and uploaded. --pull-secret lets the server do that.");
        let signatures = download_signatures(&self.source, &credentials).await.map_err(anyhow::Error::msg)?;
        self.upload_bytes(client, &bytes, &signatures).await.map(Some)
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
        let path = Path::new(&self.source);
        self.upload_bytes(client, &publish::read_component(path)?, Signature::beside(path)?.as_slice()).await
    }

    async fn upload_bytes(&self, client: &Client, bytes: &[u8], signatures: &[Signature]) -> Result<Value> {
        let upload = async |chunk: &[u8]| {
            let name = api::sha256(chunk);
            post(client, "PluginChunk", &name, json!({ "data": BASE64_STANDARD.encode(chunk) })).await.map(|_| name)
        };
        api::plugin::check_digest(bytes, self.digest.as_deref().unwrap_or_default()).map_err(anyhow::Error::msg)?;
        let mut chunks = Vec::new();
        for (index, chunk) in bytes.chunks(api::limits::CHUNK_BYTES).enumerate() {
            terminal::progress(&format!(
                "Uploading: {index} of {} MiB",
                bytes.len().div_ceil(api::limits::CHUNK_BYTES)
            ));
            chunks.push(upload(chunk).await?);
        }
        let mut source = json!({ "chunks": chunks });
        if !signatures.is_empty() {
            source.set("signatures", upload(&encode_signatures(signatures).map_err(anyhow::Error::msg)?).await?);
        }
        Ok(json!({ "source": source, "digest": api::plugin::digest(bytes) }))
    }
}

pub async fn rollback(client: &Client, name: &str, caution: &Caution) -> Result<()> {
    let before = client.get(&plugin_path(name)?).await?;
    // After a refused upgrade, the way back is to what is still being served.
    let is_refused = !read::<Plugin>(&before)?.is_active();
    let earlier = &before["status"][if is_refused { "active" } else { "previous" }]["spec"];
    if earlier.is_null() {
        bail!("{name} has no earlier revision to go back to");
    }
    let mut spec = before["spec"].clone();
    ["source", "digest", "config", "grants"].iter().for_each(|key| spec.set(key, earlier[key].clone()));
    deploy(client, name, &before, spec, caution, false).await
}

/// Reviews the spec. With `--grant`, it first gains what the plugin asks for.
async fn review_with_grants(client: &Client, name: &str, spec: &mut Value, caution: &Caution) -> Result<ReviewReport> {
    let report = review(client, name, spec, caution.dry_run).await?;
    if !caution.grant || !report.problems.is_empty() {
        return Ok(report);
    }
    let given = read::<PluginSpec>(spec)?.grants;
    let wanted = match caution.grant_namespace.as_slice() {
        [] => grants::extended(client, &manifest_of(&report)?, &given, &report.missing_grants).await?,
        [all] if all == "*" => manifest_of(&report)?.grants,
        only => grants::within(client, &manifest_of(&report)?.grants, only).await?,
    };
    if wanted == given {
        return Ok(report);
    }
    // The plugin reads nothing that it has not been granted, even for the check.
    spec.set("grants", json!(wanted));
    review(client, name, spec, caution.dry_run).await
}

pub fn manifest_of(report: &ReviewReport) -> Result<Manifest> {
    Manifest::parse(report.manifest.clone()).map_err(anyhow::Error::msg)
}

/// Says what the plugin would do, and fails if the operator has yet to agree to any of it.
fn announce(name: &str, report: &ReviewReport, spec: &PluginSpec, is_new: bool, caution: &Caution) -> Result<()> {
    let manifest = manifest_of(report)?;
    if !report.signer.is_empty() {
        say(format!("{name} is signed by {}", report.signer));
    }
    grants::show(name, &manifest, spec);
    report.warnings.iter().for_each(|warning| say(format!("warning: {warning}")));
    manifest.admission.iter().for_each(|rule| say(format!("{name} {rule}")));
    if caution.dry_run || !is_new {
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
        let what = if report.missing_grants.iter().all(Grant::only_reads) { "read" } else { "read and change" };
        bail!("{name} asks to {what} other objects, as listed above: pass --grant to allow that");
    }
    for controller in &report.controllers {
        grants::show_controller(name, controller);
        if controller.message.is_empty() && controller.failing == 0 && controller.would_write.is_empty() {
            say(format!("{name}/{} would write nothing", controller.name));
        }
    }
    Ok(())
}

async fn deploy(
    client: &Client,
    name: &str,
    before: &Value,
    mut spec: Value,
    caution: &Caution,
    adopts: bool,
) -> Result<()> {
    ensure!(
        spec["hold"].is_null(),
        "{name} is being handed back: run `plugin remove {name} --to-crds` again to finish that"
    );
    let report = review_with_grants(client, name, &mut spec, caution).await?;
    if !report.problems.is_empty() {
        return Err(refusal(name, &report.problems));
    }
    let (manifest, settings) = (manifest_of(&report)?, read::<PluginSpec>(&spec)?);
    announce(name, &report, &settings, before.is_null(), caution)?;
    grants::check_secrets(client, &settings).await;
    roles::show(client, name, &manifest, caution.grant).await?;
    let adoption = match adopts {
        true => Some(adoption::Adoption::plan(client, name, &manifest, &spec, caution.force).await?),
        false => None,
    };
    spec.set("force", caution.force.then_some(report.digest.as_str()));
    if let Some(server) = &report.server_account {
        let objects = rbac_objects(name, &manifest, &settings, server);
        say(format!("{name} acts as the ServiceAccount {}/{}", server.namespace, service_account_name(name)));
        if !caution.grant && !account::is_in_place(client, &objects).await? {
            bail!("{name} needs that account, with roles for what is listed above: pass --grant to make them");
        }
        if caution.grant && !caution.dry_run {
            account::apply(client, name, &server.namespace, &objects).await?;
        }
    }
    if caution.dry_run {
        let failing: usize = report.controllers.iter().map(|controller| controller.failing).sum();
        let caveat = if failing > 0 { ", but its controllers fail as listed above" } else { "" };
        say(format!("{name} passes the check{caveat}. Nothing was changed, since this was a dry run."));
        return Ok(());
    }
    let activate = terminal::during("Activating", commit(client, name, before, spec));
    let plugin = match &adoption {
        Some(adoption) => adoption.carry_out(activate).await?,
        None => activate.await?,
    };
    if caution.grant {
        roles::accept(client, &plugin, &manifest)
            .await
            .with_context(|| format!("{name} is installed, but not its roles"))?;
    }
    terminal::during("Waiting for the cluster", super::cluster::await_available(client, &plugin)).await?;
    say(format!("{name} {} is being served ({}).", manifest.version, report.digest));
    match (plugin.spec.admission.monitor, manifest.controllers.is_empty()) {
        (true, true) => say(format!("{name} is in monitor mode: its admission changes and refuses nothing.")),
        (true, false) => {
            say(format!("{name} is in monitor mode: it writes nothing, and `plugin list` shows what it would."))
        }
        (false, false) if plugin.spec.controllers.paused => say(format!("{name}'s controllers are still paused.")),
        _ => {}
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
