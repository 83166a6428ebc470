//! The commands that act on a running server.

mod cluster;
mod install;
mod settings;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use api::Json;
use api::object::{condition, plain};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use server::client::{Client, Method};
use server::plugins::{API_VERSION, PURGE_FINALIZER};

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
    name: String,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
pub enum Command {
    /// Install or upgrade a plugin, and wait until it is served
    Install(install::Install),
    /// Show the installed plugins
    List(Connection),
    /// Stop serving a plugin. Its objects stay, and come back with it
    Remove {
        #[command(flatten)]
        plugin: Named,
        /// Delete its objects too
        #[arg(long)]
        purge: bool,
    },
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
    /// Push a component to an OCI registry, with the credentials in Docker's config.json
    Push {
        file: PathBuf,
        /// oci://REGISTRY/NAME:TAG
        reference: String,
    },
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Install(install) => install.run().await,
            Self::List(connection) => list(&connection.connect()?).await,
            Self::Remove { plugin, purge } => remove(&plugin.connection.connect()?, &plugin.name, purge).await,
            Self::Rollback { plugin, caution } => {
                install::rollback(&plugin.connection.connect()?, &plugin.name, &caution).await
            }
            Self::Migrate(plugin) => migrate(&plugin.connection.connect()?, &plugin.name).await,
            Self::Audit(plugin) => audit(&plugin.connection.connect()?, &plugin.name).await,
            Self::Push { file, reference } => push(&file, &reference).await,
        }
    }
}

impl Connection {
    pub fn connect(&self) -> Result<Client> {
        Ok(Client::connect(self.kubeconfig.as_deref(), self.context.as_deref())?)
    }
}

fn plugin_path(name: &str) -> Result<String> {
    match api::names::dns_label(name).first() {
        Some(problem) => bail!("{name:?} is not a plugin's name: {problem}"),
        None => Ok(format!("/apis/{API_VERSION}/plugins/{name}")),
    }
}

/// Creates an object of the host's group.
async fn post(client: &Client, kind: &str, name: &str, mut object: Value) -> api::Result<Value> {
    object.set_meta("name", name);
    client.send(Method::POST, &format!("/apis/{API_VERSION}/{}s", kind.to_lowercase()), &object).await
}

/// The plugin, or null.
async fn find(client: &Client, name: &str) -> Result<Value> {
    Ok(client
        .get(&plugin_path(name)?)
        .await
        .or_else(|status| if status.code == 404 { Ok(Value::Null) } else { Err(status) })?)
}

/// Waits until the server has acted on the spec that was just written, and fails if it refused it.
async fn settled(client: &Client, written: &Value) -> Result<Value> {
    loop {
        let plugin = client.get(&plugin_path(written.name())?).await?;
        if plugin["status"]["observedGeneration"].as_i64() >= written.meta("generation").as_i64() {
            let ready = condition(&plugin, "Ready");
            return if ready["status"] == "True" {
                Ok(plugin)
            } else {
                Err(anyhow::Error::msg(ready["message"].text().to_owned()))
            };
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
    Ok(())
}

async fn remove(client: &Client, name: &str, purge: bool) -> Result<()> {
    let path = plugin_path(name)?;
    let mut plugin = client.get(&path).await?;
    if plugin.meta("finalizers").has_text(PURGE_FINALIZER) != purge && !plugin.is_deleting() {
        api::metadata::set_finalizer(&mut plugin, PURGE_FINALIZER, purge);
        client.send(Method::PATCH, &path, &json!({ "metadata": { "finalizers": plugin.meta("finalizers") } })).await?;
    }
    client.send(Method::DELETE, &path, &Value::Null).await?;
    let gone = async {
        while find(client, name).await?.uid() == plugin.uid() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        anyhow::Ok(())
    };
    terminal::during("Removing", gone).await?;
    say(match (purge, plugin["status"]["resources"].is_null()) {
        (_, true) => format!("Removed {name}."),
        (true, _) => format!("Removed {name} and its objects."),
        (false, _) => format!("Removed {name}. Its objects are kept, and come back if it is installed again."),
    });
    Ok(())
}

async fn migrate(client: &Client, name: &str) -> Result<()> {
    let path = plugin_path(name)?;
    let before = client.get(&path).await?;
    let mut versions = json!({});
    for resource in before["status"]["resources"].items() {
        versions.set(
            &format!("{}.{}", resource["resource"].text(), resource["group"].text()),
            resource["declaredStorageVersion"].clone(),
        );
    }
    if versions.entries().is_empty() {
        bail!("{name} serves no resources, so there is nothing to migrate");
    }
    let mut spec = before["spec"].clone();
    spec.set("storageVersions", versions.clone());
    let mut plugin = install::commit(client, name, &before, spec).await?;
    while plugin["status"]["migration"]["remaining"] != 0 {
        let migration = &plugin["status"]["migration"];
        if let Some(error) = migration["error"].as_str() {
            bail!("some objects cannot be rewritten, and the server will keep trying: {error}");
        }
        terminal::progress(&format!(
            "Migrating: {} of {} objects left",
            plain(&migration["remaining"]),
            plain(&migration["total"])
        ));
        tokio::time::sleep(4 * POLL_INTERVAL).await;
        plugin = client.get(&path).await?;
    }
    terminal::progress("");
    versions
        .entries()
        .iter()
        .for_each(|(resource, version)| say(format!("{resource} is stored as {}.", version.text())));
    Ok(())
}

async fn audit(client: &Client, name: &str) -> Result<()> {
    let report = terminal::during("Auditing", post(client, "PluginAudit", name, json!({}))).await?.unset("status");
    report["refusals"].texts().for_each(say);
    say(format!("{name} would refuse {} of {} objects.", report["refused"], report["checked"]));
    Ok(())
}

/// Docker's `config.json`, or null.
fn registry_credentials() -> Result<Value> {
    let dir = std::env::var_os("DOCKER_CONFIG")
        .map(PathBuf::from)
        .or_else(|| std::env::home_dir().map(|home| home.join(".docker")));
    dir.map(|dir| dir.join("config.json"))
        .filter(|path| path.exists())
        .map_or(Ok(Value::Null), |path| crate::files::read_yaml(&path))
}

async fn push(file: &std::path::Path, reference: &str) -> Result<()> {
    let bytes = std::fs::read(file).with_context(|| file.display().to_string())?;
    runtime::check_header(&bytes).with_context(|| file.display().to_string())?;
    let digest = server::plugins::digest(&bytes);
    terminal::during("Pushing", server::plugins::source::push(reference, bytes, &registry_credentials()?))
        .await
        .map_err(anyhow::Error::msg)?;
    say(format!("Pushed {reference}, with the digest {digest}."));
    Ok(())
}
