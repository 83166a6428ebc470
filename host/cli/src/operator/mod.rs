//! The commands that act on a running server.

mod account;
mod adoption;
mod cluster;
mod grants;
mod install;
mod publish;
mod remove;
mod roles;
mod settings;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use api::Json;
use api::object::plain;
use api::plugin::{API_VERSION, AuditReport, KeptResource, Plugin};
use clap::{Args, Subcommand};
use client::{Client, Method, Retries};
use serde_json::{Value, json};

use crate::terminal::{self, say};

const POLL_INTERVAL: Duration = Duration::from_millis(25);

#[derive(Args)]
pub struct Connection {
    /// The kubeconfig file. By default, $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

#[derive(Args)]
pub struct Named {
    /// The plugin's name
    name: String,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
pub enum Command {
    /// Install or upgrade a plugin, and wait until it is served
    Install(install::Install),
    /// Show the installed plugins, and the objects that their controllers fail on
    List(Connection),
    /// Stop serving a plugin. Its objects stay, and come back with it
    Remove(remove::Remove),
    /// Go back to the component and config that were served before
    Rollback {
        #[command(flatten)]
        plugin: Named,
        #[command(flatten)]
        caution: install::Caution,
    },
    /// Rewrite a plugin's objects into the storage version that it declares
    Migrate(Named),
    /// List the stored objects that an admission plugin would refuse
    Audit(Named),
    /// Print the ServiceAccount, roles and bindings that a plugin needs in a cluster, and the roles that it offers to users
    Rbac(account::Rbac),
    /// Sign a component, in FILE.sigstore.json. `install` and `push` take that along
    Sign(publish::Sign),
    /// Push a component to an OCI registry, with Docker's credentials
    Push {
        /// The component: a .wasm file
        file: PathBuf,
        /// oci://REGISTRY/NAME:TAG
        reference: String,
    },
}

impl Command {
    pub async fn run(self) -> Result<()> {
        self.perform().await.map_err(with_api_service_hint)
    }

    async fn perform(self) -> Result<()> {
        match self {
            Self::Install(install) => install.run().await,
            Self::List(connection) => list(&connection.connect().await?).await,
            Self::Remove(remove) => remove.run().await,
            Self::Rollback { plugin, caution } => {
                install::rollback(&plugin.connection.connect().await?, &plugin.name, &caution).await
            }
            Self::Migrate(plugin) => migrate(&plugin.connection.connect().await?, &plugin.name).await,
            Self::Audit(plugin) => audit(&plugin.connection.connect().await?, &plugin.name).await,
            Self::Rbac(rbac) => rbac.run().await,
            Self::Push { file, reference } => publish::push(&file, &reference).await,
            Self::Sign(sign) => sign.run(),
        }
    }
}

/// A cluster answers in plain text for an API that is not registered, or not available.
fn with_api_service_hint(error: anyhow::Error) -> anyhow::Error {
    let is_plain = |status: &api::Status| matches!(status.code, 404 | 503) && status.is_unexpected_response();
    if !error.downcast_ref().is_some_and(is_plain) {
        return error;
    }
    let command = "kubectl get apiservice v1alpha1.wasm-apiserver.io";
    anyhow::anyhow!("{error:#}\nIf that is a cluster, `{command}` says whether wasm-apiserver is available in it.")
}

impl Connection {
    pub async fn connect(&self) -> Result<Client> {
        Ok(Client::connect(self.kubeconfig.as_deref(), self.context.as_deref(), Retries::WhenInvited).await?)
    }
}

fn plugin_path(name: &str) -> Result<String> {
    match api::names::dns_label(name).first() {
        Some(problem) => bail!("{name:?} is not a plugin's name: {problem}"),
        None => Ok(format!("/apis/{API_VERSION}/plugins/{name}")),
    }
}

/// Creates an object of the host's group.
pub async fn post(client: &Client, kind: &str, name: &str, mut object: Value) -> api::Result<Value> {
    object.set_meta("name", name);
    let plural = format!("{}s", kind.to_lowercase()).replace("inventorys", "inventories");
    client.send(Method::POST, &format!("/apis/{API_VERSION}/{plural}"), &object).await
}

/// Null if it does not exist.
async fn find_at(client: &Client, path: &str) -> api::Result<Value> {
    client.get(path).await.or_else(|status| if status.is_not_found() { Ok(Value::Null) } else { Err(status) })
}

/// The objects that removed plugins have left.
async fn kept(client: &Client) -> Result<Vec<KeptResource>> {
    let inventory = post(client, "PluginInventory", "", json!({})).await?;
    inventory["status"]["kept"].items().iter().map(read).collect()
}

fn read<T: serde::de::DeserializeOwned>(reply: &Value) -> Result<T> {
    api::encoding::typed(reply).map_err(anyhow::Error::msg).context("the server's reply cannot be read")
}

async fn get(client: &Client, name: &str) -> Result<Plugin> {
    read(&client.get(&plugin_path(name)?).await?)
}

/// The plugin as JSON, or null. A spec that is written back stays JSON, so that a newer server's fields are kept.
async fn find(client: &Client, name: &str) -> Result<Value> {
    Ok(find_at(client, &plugin_path(name)?).await?)
}

/// Waits until the server has acted on the spec that was just written, and fails if it refused it.
async fn settled(client: &Client, written: &Plugin) -> Result<Plugin> {
    loop {
        let plugin = get(client, written.name()).await?;
        if plugin.status.observed_generation >= written.metadata.generation {
            anyhow::ensure!(plugin.status.is_ready(), "{}", plugin.status.ready_message());
            return Ok(plugin);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn list(client: &Client) -> Result<()> {
    let table = client.get_as(&format!("/apis/{API_VERSION}/plugins"), api::encoding::media::TABLE).await?;
    let columns = table["columnDefinitions"].items();
    let is_troubled = table["rows"].items().iter().any(|row| row["cells"][1] != "True");
    let shown = |cells: Vec<String>| {
        cells
            .into_iter()
            .zip(columns)
            .filter(|(_, column)| column["priority"] == 0 || (is_troubled && column["name"] == "Message"))
            .map(|(cell, _)| cell)
            .collect()
    };
    let header = columns.iter().map(|column| column["name"].text().to_uppercase()).collect();
    let rows = table["rows"].items().iter().map(|row| row["cells"].items().iter().map(plain).collect());
    match table["rows"].items() {
        [] => say("No plugins are installed."),
        _ => terminal::table(&std::iter::once(header).chain(rows).map(shown).collect::<Vec<_>>()),
    }
    for plugin in client.get(&format!("/apis/{API_VERSION}/plugins")).await?["items"].items() {
        let plugin: Plugin = read(plugin)?;
        plugin.status.controllers.iter().for_each(|controller| grants::show_controller(plugin.name(), controller));
        let hidden = plugin.status.condition(api::plugin::ConditionType::CrdsVisible).filter(|own| !own.holds());
        hidden.into_iter().for_each(|own| say(format!("{}: {}", plugin.name(), own.message)));
    }
    // Someone who may only read plugins still gets the list.
    for KeptResource { plugin, resource, objects } in kept(client).await.unwrap_or_default() {
        say(format!(
            "{plugin} has left objects of {resource} ({objects}). `plugin remove {plugin} --purge` deletes them."
        ));
    }
    Ok(())
}

async fn migrate(client: &Client, name: &str) -> Result<()> {
    let path = plugin_path(name)?;
    let before = client.get(&path).await?;
    let resources = read::<Plugin>(&before)?.status.resources;
    let versions: BTreeMap<String, &str> =
        resources.iter().map(|resource| (resource.full_name(), &*resource.declared_storage_version)).collect();
    if versions.is_empty() {
        bail!("{name} serves no resources, so there is nothing to migrate");
    }
    let mut spec = before["spec"].clone();
    spec.set("storageVersions", json!(versions));
    let mut plugin = install::commit(client, name, &before, spec).await?;
    while plugin.status.migration.as_ref().is_none_or(|migration| migration.remaining > 0) {
        if let Some(migration) = &plugin.status.migration {
            if let Some(error) = &migration.error {
                bail!("some objects cannot be rewritten, and the server will keep trying: {error}");
            }
            terminal::progress(&format!("Migrating: {} of {} objects left", migration.remaining, migration.total));
        }
        tokio::time::sleep(4 * POLL_INTERVAL).await;
        plugin = get(client, name).await?;
    }
    terminal::progress("");
    versions.iter().for_each(|(resource, version)| say(format!("{resource} is stored as {version}.")));
    Ok(())
}

async fn audit(client: &Client, name: &str) -> Result<()> {
    let answer = terminal::during("Auditing", post(client, "PluginAudit", name, json!({}))).await?;
    let report: AuditReport = read(&answer["status"])?;
    report.refusals.iter().for_each(say);
    say(format!("{name} would refuse {} of {} objects.", report.refused, report.checked));
    Ok(())
}
