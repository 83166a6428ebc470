//! The way back behind kube-apiserver, where the objects must be copied.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use api::Json;
use api::plugin::adoption::{Objects, SIDE_VERSION, Transfer};
use api::plugin::{API_VERSION, Hold, Plugin};
use client::{Method, collection_path};
use serde_json::{Value, json};

use super::copy_back::CopyBack;
use super::dependents::{self, NewUids};
use super::{HandBack, Handed, successor, write_crd};
use crate::operator::adoption::cluster::{SETTLE, api_service_path, batches, crd_path, edit, wait_for};
use crate::operator::adoption::hold;
use crate::operator::{find_at, kept, plugin_path, post, read};
use crate::terminal::{during, say};

impl HandBack<'_> {
    fn copy_back<'b>(&'b self, handed: &'b Handed<'_>) -> CopyBack<'b> {
        let Handed { definition, version, .. } = handed;
        let (group, plural) = (&definition.group, &definition.names.plural);
        CopyBack { client: self.client, group, plural, version, dropped_finalizers: &self.dropped_finalizers }
    }

    fn group_versions(plugin: &Plugin) -> BTreeSet<(&str, &str)> {
        let resources = plugin.status.resources.iter();
        resources.flat_map(|own| own.versions.iter().map(|version| (own.group.as_str(), version.as_str()))).collect()
    }

    pub(super) async fn check_cluster(&self) -> Result<()> {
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
        let name = self.plugin.name();
        if let Some(other) = kept(self.client).await?.into_iter().find(|own| own.plugin == name) {
            bail!(
                "{name} has kept objects of {}, which it no longer serves, and they would be deleted with it",
                other.resource
            );
        }
        if self.plugin.spec.hold != Some(Hold::All) {
            // Otherwise the copy would be from the live CRD to itself, with nothing held.
            for (group, version) in ours {
                let is_ours =
                    find_at(self.client, &api_service_path(group, version)).await?["spec"]["service"].is_object();
                ensure!(
                    is_ours,
                    "the cluster does not send {group}/{version} to {name}: if an adoption was interrupted, finish that first"
                );
            }
            // Whatever could stop the repair had better show before anything is held.
            for [group, version, plural] in &self.collectable().await? {
                let listed = self.client.get(&format!("{}?limit=1", collection_path(group, version, "", plural))).await;
                listed.with_context(|| {
                    format!("cannot look for dependents among {}", api::status::qualified(plural, group))
                })?;
            }
        }
        say(
            "The steps: copy the objects; hold off writes; copy what has changed; repair owner references; switch the APIServices.",
        );
        say("Objects that the CRDs never had get new uids and creation times.");
        Ok(())
    }

    async fn collectable(&self) -> Result<Vec<dependents::Resource>> {
        let own = Self::group_versions(&self.plugin)
            .into_iter()
            .map(|(group, version)| api::object::api_version(group, version));
        let ignored: Vec<String> = own.chain(self.ignored_apis.iter().map(|name| name.trim().into())).collect();
        dependents::collectable(self.client, &self.names(), &ignored).await
    }

    async fn set_hold(&self, hold: Option<Hold>) -> Result<()> {
        self.client
            .send(Method::PATCH, &plugin_path(self.plugin.name())?, &json!({ "spec": { "hold": hold } }))
            .await?;
        Ok(())
    }

    pub(super) async fn move_to_cluster(&self) -> Result<()> {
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
        say("Copying the objects.");
        if self.plugin.spec.hold.is_none() {
            // If the repair would have to wait for clients, that is better done before any write is held off.
            for resource in self.names() {
                self.send_uids(resource, &[]).await?;
            }
        }
        copies = self.copy_once(&NewUids::of(copies.iter().flatten())).await?;
        say("Holding off writes.");
        self.set_hold(Some(Hold::Writes)).await?;
        // A replica that has heard of it stores no more, not even a write that it had begun.
        tokio::time::sleep(SETTLE).await;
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

    /// Has the server tell its watchers of new uids. After a restart, it first lets them reconnect.
    async fn send_uids(&self, resource: &str, items: &[Value]) -> Result<()> {
        let objects = Objects { resource: resource.into(), items: items.into() };
        let step = json!({ "spec": Transfer { objects, copy: None, uids: true } });
        let send = async || post(self.client, "PluginTransfer", self.plugin.name(), step.clone()).await.map(drop);
        match send().await {
            Err(status) if status.code == 429 => {
                say(format!("Waiting, since {}.", status.message));
                wait_for("clients to reconnect", async || Ok(send().await.map(|()| None)?)).await
            }
            outcome => Ok(outcome?),
        }
    }

    async fn repair(&self, copies: &[Vec<Value>]) -> Result<()> {
        say("Repairing owner references.");
        for (resource, copies) in self.names().into_iter().zip(copies) {
            let identity = |copy: &Value| json!({ "metadata": { "namespace": copy.namespace(), "name": copy.name(), "uid": copy.uid() } });
            for batch in batches(&copies.iter().map(identity).collect::<Vec<_>>()) {
                self.send_uids(resource, batch).await?;
            }
        }
        let resources = self.collectable().await?;
        let new_uids = NewUids::of(copies.iter().flatten());
        let count = during("Repairing", dependents::repair_all(self.client, &resources, &new_uids)).await?;
        say(format!("Owner references were repaired in {count} objects."));
        self.set_hold(Some(Hold::All)).await
    }

    async fn switch(&self) -> Result<()> {
        say("Switching the APIServices.");
        // Every watch has ended, and each client must come back to be told to forget its resource version.
        // client-go takes up to 1.6 s for that, or 3.2 s if an earlier watch has lately ended too.
        tokio::time::sleep(4 * SETTLE).await;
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
