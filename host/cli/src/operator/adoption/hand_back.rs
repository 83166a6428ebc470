//! `plugin remove --to-crds`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use api::Json;
use api::definition::Definition;
use api::manifest::Manifest;
use api::object::condition;
use api::plugin::adoption::{Objects, Transfer};
use api::plugin::{API_VERSION, Hold, Plugin};
use client::{Client, Method, collection_path};
use serde_json::{Value, json};

use super::cluster::{SETTLE, api_service_path, batches, crd_path, edit, own_api_service, served_versions, wait_for};
use super::copy_back::{CopyBack, SIDE_VERSION};
use super::dependents::{self, NewUids};
use super::{hold, successor};
use crate::author::crds;
use crate::operator::{find_at, install, plugin_path, post, read, remove, roles};
use crate::terminal::{during, say};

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
}

pub async fn hand_back(client: &Client, name: &str, dry_run: bool) -> Result<()> {
    let object = client.get(&plugin_path(name)?).await?;
    let plugin: Plugin = read(&object)?;
    let is_aggregated = own_api_service(client).await?.is_some();
    if !object.is_deleting() {
        let active = &object["status"]["active"]["spec"];
        ensure!(!active.is_null(), "{name} has never been served, so it has nothing to hand back");
        let report = install::ask(client, name, json!({ "spec": active })).await?;
        let manifest = install::manifest_of(&report).map_err(|_| install::refusal(name, &report.problems))?;
        let work = HandBack::plan(client, plugin.clone(), &manifest).await?;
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
    async fn plan(client: &'a Client, plugin: Plugin, manifest: &'a Manifest) -> Result<Self> {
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
        Ok(Self { client, plugin, resources, dropped_finalizers })
    }

    fn names(&self) -> Vec<&str> {
        self.resources.iter().map(|own| own.crd.name()).collect()
    }

    /// Standalone: each CRD is established behind the plugin, and serves from the moment that the plugin is deleted.
    async fn stand_behind(&self) -> Result<()> {
        for Handed { crd, .. } in &self.resources {
            write_crd(self.client, crd, "").await?;
            let verdict = async || {
                Ok(self.client.get(&crd_path(crd.name())).await?["status"]["conditions"]
                    .is_null()
                    .then(|| "it has no status".into()))
            };
            wait_for("the CRD", verdict).await?;
            let judged = self.client.get(&crd_path(crd.name())).await?;
            if condition(&judged, "NamesAccepted")["reason"] == "StoredDataAtRisk" {
                self.client.send(Method::DELETE, &crd_path(crd.name()), &Value::Null).await?;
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

    fn copy_back<'b>(&'b self, handed: &'b Handed<'_>) -> CopyBack<'b> {
        let Handed { definition, version, .. } = handed;
        let (group, plural) = (&definition.group, &definition.names.plural);
        CopyBack { client: self.client, group, plural, version, dropped_finalizers: &self.dropped_finalizers }
    }

    fn group_versions(plugin: &Plugin) -> BTreeSet<(&str, &str)> {
        let resources = plugin.status.resources.iter();
        resources.flat_map(|own| own.versions.iter().map(|version| (own.group.as_str(), version.as_str()))).collect()
    }

    async fn check_cluster(&self) -> Result<()> {
        let ours = Self::group_versions(&self.plugin);
        for other in self.client.get(&format!("/apis/{API_VERSION}/plugins")).await?["items"].items() {
            let other: Plugin = read(other)?;
            let shared = Self::group_versions(&other)
                .intersection(&ours)
                .next()
                .map(|(group, version)| format!("{group}/{version}"));
            if let Some(shared) = shared.filter(|_| other.name() != self.plugin.name()) {
                bail!("the plugin {} also serves {shared}, and a cluster sends that to one server only", other.name());
            }
        }
        say(
            "The steps: copy the objects; hold off writes; copy what has changed; repair owner references; switch the APIServices.",
        );
        say("Objects that the CRDs never had get new uids and creation times.");
        Ok(())
    }

    async fn set_hold(&self, hold: Option<Hold>) -> Result<()> {
        self.client
            .send(Method::PATCH, &plugin_path(self.plugin.name())?, &json!({ "spec": { "hold": hold } }))
            .await?;
        Ok(())
    }

    async fn move_to_cluster(&self) -> Result<()> {
        let name = self.plugin.name();
        let unfinished =
            || format!("the hand-back is unfinished, and requests for {name}'s resources wait. Run this command again");
        if self.plugin.spec.hold != Some(Hold::All) {
            let copies = match self.copy_all().await {
                Ok(copies) => copies,
                // An earlier run may have changed uids, and then only going on is safe.
                Err(error) if self.plugin.spec.hold.is_some() => return Err(error.context(unfinished())),
                Err(error) => {
                    return Err(error.context(
                        self.undo().await.map_or_else(|_| unfinished(), |()| format!("{name} goes on as before")),
                    ));
                }
            };
            self.repair(&copies).await.with_context(unfinished)?;
        }
        self.switch().await.with_context(unfinished)
    }

    async fn undo(&self) -> Result<()> {
        self.set_hold(None).await?;
        let stop = |crd: &mut Value| {
            successor::remove_side_version(crd);
            crd.at("spec").items_at("versions").iter_mut().for_each(|version| version.set("served", false));
        };
        for name in self.names() {
            edit(self.client, &crd_path(name), stop)
                .await
                .or_else(|status| if status.is_not_found() { Ok(()) } else { Err(status) })?;
        }
        Ok(())
    }

    /// Most is copied while writes go on. Returns each resource's copies that have new uids.
    async fn copy_all(&self) -> Result<Vec<Vec<Value>>> {
        say("Writing the CRDs.");
        // It is left over if the adoption was never finished.
        hold::lift(self.client, self.plugin.name()).await?;
        let mut copies = Vec::new();
        for handed in &self.resources {
            write_crd(self.client, &successor::with_side_version(&handed.crd), "").await?;
            self.await_established(&handed.crd).await?;
            let path = format!(
                "{}?limit=1",
                collection_path(&handed.definition.group, SIDE_VERSION, "", &handed.definition.names.plural)
            );
            wait_for("the CRD", async || Ok(self.client.get(&path).await.map(|_| None)?)).await?;
            copies.push(self.copy_back(handed).copies().await?);
        }
        // Whatever could stop the repair had better show before anything is held.
        for resource in dependents::collectable(self.client, &self.names()).await? {
            let [group, version, plural] = &resource;
            let listed = self.client.get(&format!("{}?limit=1", collection_path(group, version, "", plural))).await;
            listed.with_context(|| format!("cannot look for dependents among {plural}"))?;
        }
        say("Copying the objects.");
        copies = self.copy_once(&NewUids::of(copies.iter().flatten())).await?;
        say("Holding off writes.");
        self.set_hold(Some(Hold::Writes)).await?;
        hold::await_writes_in_progress(self.client, &self.names(), &["mutating", "validating"]).await?;
        say("Copying what has changed.");
        // An object that is made in one pass may own others, which the next then corrects.
        for _ in 0..3 {
            let known = NewUids::of(copies.iter().flatten());
            copies = self.copy_once(&known).await?;
            if NewUids::of(copies.iter().flatten()) == known {
                return Ok(copies);
            }
        }
        bail!("something else keeps deleting the CRDs' objects")
    }

    async fn copy_once(&self, new_uids: &NewUids) -> Result<Vec<Vec<Value>>> {
        let mut copies = Vec::new();
        for handed in &self.resources {
            copies.push(during("Copying", self.copy_back(handed).run(new_uids)).await?);
        }
        Ok(copies)
    }

    async fn repair(&self, copies: &[Vec<Value>]) -> Result<()> {
        say("Repairing owner references.");
        for (resource, copies) in self.names().into_iter().zip(copies) {
            let identity = |copy: &Value| json!({ "metadata": { "namespace": copy.namespace(), "name": copy.name(), "uid": copy.uid() } });
            for batch in batches(&copies.iter().map(identity).collect::<Vec<_>>()) {
                let spec = Transfer {
                    objects: Objects { resource: resource.into(), items: batch.into() },
                    copy: None,
                    uids: true,
                };
                post(self.client, "PluginTransfer", self.plugin.name(), json!({ "spec": spec })).await?;
            }
        }
        let resources = dependents::collectable(self.client, &self.names()).await?;
        let new_uids = NewUids::of(copies.iter().flatten());
        let count = during("Repairing", dependents::repair_all(self.client, &resources, &new_uids)).await?;
        say(format!("Owner references were repaired in {count} objects."));
        self.set_hold(Some(Hold::All)).await
    }

    async fn switch(&self) -> Result<()> {
        say("Switching the APIServices.");
        // Clients that are between two watches need a moment to be told to list again.
        tokio::time::sleep(2 * SETTLE).await;
        // With no APIService, the cluster serves the CRD, and makes one of its own. One that was changed in place would
        // leave this server's last answer in its discovery for ever. So would a deletion that it has not noticed before
        // the new one is there, which is why there are two.
        for _ in 0..2 {
            for (group, version) in Self::group_versions(&self.plugin) {
                match self.client.send(Method::DELETE, &api_service_path(group, version), &Value::Null).await {
                    Err(status) if !status.is_not_found() => return Err(status.into()),
                    _ => {}
                }
            }
            tokio::time::sleep(SETTLE / 2).await;
        }
        for Handed { definition, version, crd } in &self.resources {
            let path = format!("{}?limit=1", collection_path(&definition.group, version, "", &definition.names.plural));
            wait_for("the cluster", async || Ok(self.client.get(&path).await.map(|_| None)?)).await?;
            edit(self.client, &crd_path(crd.name()), successor::remove_side_version).await?;
        }
        // Once it is removed, the server says 404 to a kube-apiserver that has yet to hear of the switch.
        tokio::time::sleep(SETTLE).await;
        Ok(())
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
