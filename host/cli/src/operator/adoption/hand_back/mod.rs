//! `plugin remove --to-crds`.

mod copy_back;
mod dependents;
mod successor;
mod to_cluster;

use anyhow::{Context, Result, bail, ensure};
use api::Json;
use api::definition::Definition;
use api::manifest::Manifest;
use api::object::condition;
use api::plugin::Plugin;
use client::{Client, Method};
use serde_json::{Value, json};

use super::cluster::{crd_path, own_api_service, served_versions, wait_for};
use crate::author::crds;
use crate::operator::{find_at, install, kept, plugin_path, read, remove, roles};
use crate::terminal::say;

/// One stored resource, and the CRD that is to serve it.
struct Handed<'a> {
    definition: &'a Definition,
    /// The version that its objects are stored in.
    version: String,
    crd: Value,
}

struct HandBack<'a> {
    client: &'a Client,
    plugin: Plugin,
    resources: Vec<Handed<'a>>,
    dropped_finalizers: Vec<String>,
    ignored_apis: &'a [String],
}

pub async fn hand_back(client: &Client, name: &str, dry_run: bool, ignored_apis: &[String]) -> Result<()> {
    let object = match client.get(&plugin_path(name)?).await {
        Err(status) if status.is_not_found() && kept(client).await?.iter().any(|own| own.plugin == name) => {
            bail!("{name} has been removed, and has left objects: install it again, and then hand them back")
        }
        found => found?,
    };
    let plugin: Plugin = read(&object)?;
    let is_aggregated = own_api_service(client).await?.is_some();
    if !object.is_deleting() {
        let active = &object["status"]["active"]["spec"];
        ensure!(!active.is_null(), "{name} has never been served, so it has nothing to hand back");
        let report = install::ask(client, name, json!({ "spec": active })).await?;
        let manifest = install::manifest_of(&report).map_err(|_| install::refusal(name, &report.problems))?;
        let work = HandBack::plan(client, plugin.clone(), &manifest, ignored_apis).await?;
        if is_aggregated {
            work.check_cluster().await?;
        }
        if dry_run {
            say("Nothing was changed, since this was a dry run.");
            return Ok(());
        }
        if is_aggregated {
            work.move_to_cluster().await?
        } else {
            work.stand_behind().await?
        }
        roles::keep(client, name).await?;
    }
    ensure!(!dry_run, "{name} is being removed");
    say("Removing the plugin.");
    // Standalone, the CRDs have the very objects that the plugin had.
    remove::remove(client, name, if object.is_deleting() { plugin.purges_on_delete() } else { is_aggregated }).await?;
    say(format!("Removed {name}. CRDs now serve its objects."));
    Ok(())
}

impl<'a> HandBack<'a> {
    async fn plan(
        client: &'a Client,
        plugin: Plugin,
        manifest: &'a Manifest,
        ignored_apis: &'a [String],
    ) -> Result<Self> {
        let name = plugin.name();
        let problems = &plugin.status.data_problems;
        ensure!(
            problems.is_empty(),
            "repair or delete the objects in status.dataProblems first, such as {}",
            problems[0]
        );
        let mut resources = Vec::new();
        for definition in crds::convertible(manifest)? {
            let version = plugin.status.storage_versions().remove(&definition.full_name()).unwrap_or_default();
            let present = find_at(client, &crd_path(&definition.full_name())).await?;
            ensure!(!present.is_deleting(), "the CRD {} is being deleted: finish that first", present.name());
            let crd = successor::crd(definition, &version, &present, &plugin.metadata.uid)?;
            let served: Vec<&str> = served_versions(&crd).collect();
            say(format!("{} becomes a CRD, which serves {}", crd.name(), served.join(", ")));
            let lacking = crds::lacking(definition);
            if !lacking.is_empty() {
                say(format!("warning: as a CRD, {} lacks {}", crd.name(), lacking.join(", ")));
            }
            write_crd(client, &crd, "?dryRun=All").await?;
            resources.push(Handed { definition, version, crd });
        }
        let computed = manifest.resources.iter().filter(|own| own.computed.is_some());
        computed.for_each(|own| say(format!("warning: {} is computed, and goes with the plugin", own.full_name())));
        manifest.admission.iter().for_each(|rule| say(format!("warning: this ends: {name} {rule}")));
        manifest.controllers.iter().for_each(|controller| say(format!("warning: this ends: {name} {controller}")));
        let dropped_finalizers = plugin.status.finalizers.iter().map(|own| own.name.clone()).collect();
        Ok(Self { client, plugin, resources, dropped_finalizers, ignored_apis })
    }

    fn names(&self) -> Vec<&str> {
        self.resources.iter().map(|own| own.crd.name()).collect()
    }

    /// Standalone: each CRD is established behind the plugin, and serves from the moment that the plugin is deleted.
    async fn stand_behind(&self) -> Result<()> {
        for (index, Handed { crd, .. }) in self.resources.iter().enumerate() {
            write_crd(self.client, crd, "").await?;
            let verdict = async || {
                Ok(self.client.get(&crd_path(crd.name())).await?["status"]["conditions"]
                    .is_null()
                    .then(|| "it has no status".into()))
            };
            wait_for("the CRD", verdict).await?;
            let judged = self.client.get(&crd_path(crd.name())).await?;
            if condition(&judged, "NamesAccepted")["reason"] == "StoredDataAtRisk" {
                for written in &self.names()[..=index] {
                    self.client.send(Method::DELETE, &crd_path(written), &Value::Null).await?;
                }
                let problems = condition(&judged, "NamesAccepted")["message"].text();
                bail!("the CRD cannot serve these objects, so the plugin stays. `plugin migrate` may help: {problems}");
            }
            self.await_established(crd).await?;
        }
        Ok(())
    }

    async fn await_established(&self, crd: &Value) -> Result<()> {
        wait_for("the CRD", async || {
            let latest = self.client.get(&crd_path(crd.name())).await?;
            let is_established = condition(&latest, "Established")["status"] == "True";
            Ok((!is_established).then(|| condition(&latest, "NamesAccepted")["message"].text().into()))
        })
        .await
    }
}

/// Creates the CRD, or replaces its spec and annotations.
async fn write_crd(client: &Client, crd: &Value, query: &str) -> Result<()> {
    let path = crd_path(crd.name());
    let written = if find_at(client, &path).await?.is_null() {
        let (collection, _) = path.rsplit_once('/').unwrap_or_default();
        client.send(Method::POST, &format!("{collection}{query}"), crd).await
    } else {
        client.send(Method::PATCH, &format!("{path}{query}"), &successor::as_patch(crd)).await
    };
    written.map(drop).with_context(|| format!("the CRD {} is refused", crd.name()))
}
