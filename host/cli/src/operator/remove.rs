//! `plugin remove`.

use anyhow::{Context, Result, bail, ensure};
use api::Json;
use api::plugin::{PURGE_FINALIZER, PURGE_ONLY_DIGEST, Plugin, PluginStatus};
use api::request::User;
use clap::Args;
use client::{Client, Method};
use serde_json::{Value, json};

use super::{Named, POLL_INTERVAL, account, adoption, find, kept, plugin_path, post, read};
use crate::terminal::{self, say};

#[derive(Args)]
pub struct Remove {
    #[command(flatten)]
    plugin: Named,
    /// Delete its objects too, whatever finalizers or liens they have. This also works after a plain remove
    #[arg(long)]
    purge: bool,
    /// Hand its objects to CRDs, which go on serving them
    #[arg(long, conflicts_with = "purge")]
    to_crds: bool,
    /// Print what --to-crds would do, and change nothing
    #[arg(long, requires = "to_crds")]
    dry_run: bool,
    /// With --to-crds, look for no dependents in this API, such as a metrics API that is down
    #[arg(long, requires = "to_crds", value_name = "GROUP/VERSION")]
    ignore_api: Vec<String>,
}

impl Remove {
    pub async fn run(self) -> Result<()> {
        let (client, name) = (&self.plugin.connection.connect().await?, &self.plugin.name);
        if self.to_crds {
            return adoption::hand_back(client, name, self.dry_run, &self.ignore_api).await;
        }
        if self.purge && find(client, name).await?.is_null() {
            purge_kept(client, name).await?;
            say(format!("Deleted the objects that {name} had left."));
            return Ok(());
        }
        let status = remove(client, name, self.purge).await?;
        say(match (self.purge, status.resources.is_empty()) {
            (_, true) => format!("Removed {name}."),
            (true, _) => format!("Removed {name} and its objects."),
            (false, _) => format!("Removed {name}. Its objects are kept, and come back if it is installed again."),
        });
        Ok(())
    }
}

/// Only a Plugin's deletion purges, since that is safe against an install at the same moment. So one is made for it.
async fn purge_kept(client: &Client, name: &str) -> Result<()> {
    ensure!(
        kept(client).await?.iter().any(|own| own.plugin == name),
        "{name} is not installed, and has left no objects"
    );
    let object = json!({ "metadata": { "finalizers": [PURGE_FINALIZER] }, "spec": { "digest": PURGE_ONLY_DIGEST } });
    post(client, "Plugin", name, object).await?;
    remove(client, name, true).await.map(drop)
}

/// Waits until the plugin has gone, and returns the status that it had.
pub async fn remove(client: &Client, name: &str, purge: bool) -> Result<PluginStatus> {
    let path = plugin_path(name)?;
    let mut plugin = client.get(&path).await?;
    if plugin.meta("finalizers").has_text(PURGE_FINALIZER) != purge && !plugin.is_deleting() {
        // A refusal must not leave a plugin that the next delete would purge.
        client.send(Method::DELETE, &format!("{path}?dryRun=All"), &Value::Null).await?;
        api::metadata::set_finalizer(&mut plugin, PURGE_FINALIZER, purge);
        client.send(Method::PATCH, &path, &json!({ "metadata": { "finalizers": plugin.meta("finalizers") } })).await?;
    }
    client.send(Method::DELETE, &path, &Value::Null).await?;
    let gone = async {
        loop {
            let latest = find(client, name).await?;
            if latest.uid() != plugin.uid() {
                return anyhow::Ok(());
            }
            let ready = api::object::condition(&latest, "Ready");
            if ready["reason"] == api::plugin::reason::OBJECTS_NOT_RELEASED {
                bail!("{name} has stopped, and the server will keep trying, but {}", ready["message"].text());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    };
    terminal::during("Removing", gone).await?;
    if let Some((namespace, _)) = User::new(plugin["status"]["account"].text(), &[]).as_service_account() {
        let removed = account::remove(client, name, namespace).await;
        removed.with_context(|| format!("{name} has been removed, but not its account and roles"))?;
    }
    let status = read::<Plugin>(&plugin)?.status;
    if !status.finalizers.is_empty() {
        say("Its finalizers were taken off their objects with no finalize, so what they would have cleaned up stays.");
    }
    Ok(status)
}
