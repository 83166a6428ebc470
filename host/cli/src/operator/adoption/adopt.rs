//! `plugin install --adopt`.

use anyhow::{Context, Result, bail, ensure};
use api::Json;
use api::definition::Definition;
use api::manifest::Manifest;
use api::plugin::Plugin;
use api::plugin::adoption::{Copy, Objects, Transfer, two_copies};
use client::{Client, Method, collection_path};
use serde_json::{Value, json};

use super::cluster::{
    SETTLE, api_service_path, batches, crd_path, edit, key_of, list_all, own_api_service, served_versions, wait_for,
};
use super::hold;
use crate::operator::{find, find_at, install, kept, plugin_path, post, read};
use crate::terminal::{during, say};

/// On a CRD whose objects have moved: the plugin's name.
pub const ADOPTED_ANNOTATION: &str = "wasm-apiserver.io/adopted-by";

/// A CRD that the plugin takes over.
struct Adopted {
    crd: Value,
    /// The version that its objects are copied in.
    version: String,
    /// An earlier run has got as far as serving them.
    is_served: bool,
}

impl Adopted {
    fn group(&self) -> &str {
        self.crd["spec"]["group"].text()
    }

    fn path(&self) -> String {
        collection_path(self.group(), &self.version, "", self.crd["spec"]["names"]["plural"].text())
    }

    fn objects(&self, items: &[Value]) -> Objects {
        Objects { resource: self.crd.name().into(), items: items.into() }
    }
}

pub struct Adoption<'a> {
    client: &'a Client,
    name: &'a str,
    crds: Vec<Adopted>,
    /// None on a standalone server.
    own_api_service: Option<Value>,
}

/// The CRD of this resource's name, if it serves anything.
async fn live_crd(client: &Client, definition: &Definition) -> Result<Option<Value>> {
    let crd = find_at(client, &crd_path(&definition.full_name())).await?;
    let is_live =
        api::object::condition(&crd, "Established")["status"] == "True" && served_versions(&crd).next().is_some();
    Ok(is_live.then_some(crd))
}

fn serves(plugin: &Value, resource: &str) -> bool {
    read::<Plugin>(plugin).is_ok_and(|plugin| plugin.status.resources.iter().any(|own| own.full_name() == resource))
}

/// `spec.adopt` stays set, so an upgrade that brings another resource would take its CRD unasked. And a CRD that has
/// been taken over, but is still served, needs the adoption's last steps.
pub async fn require_consent(client: &Client, manifest: &Manifest, installed: &Value) -> Result<()> {
    for definition in manifest.resources.iter().filter(|_| installed["spec"]["adopt"].is_true()) {
        let name = definition.full_name();
        match (live_crd(client, definition).await?, serves(installed, &name)) {
            (None, _) => {}
            (Some(_), false) => bail!("{name} is a CRD: pass --adopt to take it over, with its objects"),
            (Some(_), true) => bail!("the CRD {name} is still marked as served: pass --adopt to finish taking it over"),
        }
    }
    Ok(())
}

/// The version to copy the objects in, if every client of the CRD can go on as it is.
fn version_to_copy(crd: &Value, definition: &Definition) -> Result<String> {
    let (name, spec) = (crd.name(), &crd["spec"]);
    ensure!(!crd.is_deleting(), "the CRD {name} is being deleted");
    ensure!(definition.computed.is_none(), "{name} is computed, and has no place for the CRD's objects");
    for (theirs, ours) in [(&spec["scope"], &definition.scope), (&spec["names"]["kind"], &definition.names.kind)] {
        ensure!(theirs == ours, "{name} is {theirs} as a CRD, and {ours:?} in the plugin");
    }
    let served: Vec<&str> = served_versions(crd).collect();
    for theirs in spec["versions"].items().iter().filter(|own| own["served"].is_true()) {
        let version = theirs["name"].text();
        let ours = definition.versions.iter().find(|own| own.served && own.name == version);
        let ours = ours.with_context(|| {
            format!(
                "the CRD {name} serves {version}, and the plugin does not: add it, or set `served: false` in the CRD"
            )
        })?;
        for (subresource, is_there) in
            [("status", ours.subresources.status.is_some()), ("scale", ours.subresources.scale.is_some())]
        {
            let is_lost = theirs["subresources"].get(subresource).is_some() && !is_there;
            ensure!(!is_lost, "the CRD {name} has /{subresource} in {version}, and the plugin does not");
        }
    }
    let stored = spec["versions"].items().iter().find(|own| own["storage"].is_true() && own["served"].is_true());
    Ok(stored.map_or(served[0], |own| own["name"].text()).into())
}

impl<'a> Adoption<'a> {
    /// Checks the CRDs and their objects, says what is to be done, and changes nothing.
    pub async fn plan(
        client: &'a Client,
        name: &'a str,
        manifest: &Manifest,
        spec: &Value,
        force: bool,
    ) -> Result<Self> {
        let installed = find(client, name).await?;
        let mut adoption = Self { client, name, crds: Vec::new(), own_api_service: own_api_service(client).await? };
        for definition in &manifest.resources {
            let Some(crd) = live_crd(client, definition).await? else { continue };
            let version = version_to_copy(&crd, definition)?;
            adoption.crds.push(Adopted { is_served: serves(&installed, crd.name()), crd, version });
        }
        for adopted in adoption.crds.iter().filter(|own| own.is_served && adoption.own_api_service.is_some()) {
            let is_switched =
                client.get(&api_service_path(adopted.group(), &adopted.version)).await?["spec"]["service"].is_object();
            ensure!(
                is_switched || hold::is_placed(client, name).await?,
                "the CRD {} has taken writes since it was copied: run `plugin remove {name} --purge`, which leaves the CRD alone, and adopt it again",
                adopted.crd.name()
            );
        }
        if adoption.crds.is_empty() {
            say(format!("{name} has no CRD to take over: none of its resources' names is served by one."));
        }
        for adopted in adoption.crds.iter().filter(|own| !own.is_served) {
            // Otherwise what is kept may be from an earlier run, which only the server can tell.
            if adopted.crd.meta("annotations")[ADOPTED_ANNOTATION].is_string() {
                let is_kept = kept(client).await?.iter().any(|own| own.resource == adopted.crd.name());
                ensure!(!is_kept, two_copies(adopted.crd.name()));
            }
            let (items, _) = during("Listing", list_all(client, &adopted.path())).await?;
            say(format!("{name} takes over the CRD {}, and its objects ({})", adopted.crd.name(), items.len()));
            if adoption.own_api_service.is_some() {
                adoption.check(adopted, &items, spec, force).await?;
            }
        }
        if !adoption.crds.is_empty() {
            say(match adoption.own_api_service {
                None => "The steps: serve the objects where they are; delete the CRDs, but not their objects.",
                Some(_) => {
                    "The steps: hold off writes; copy the objects; serve them; switch the APIServices; stop serving the CRDs; let writes go on."
                }
            });
        }
        Ok(adoption)
    }

    /// The upgrade check, on objects that are still the cluster's.
    async fn check(&self, adopted: &Adopted, items: &[Value], spec: &Value, force: bool) -> Result<()> {
        for version in served_versions(&adopted.crd) {
            let api_service = self.client.get(&api_service_path(adopted.group(), version)).await?;
            let is_hidden = api_service["spec"]["service"].is_object();
            ensure!(
                !is_hidden,
                "the CRD {} gets no requests, since another server has {}",
                adopted.crd.name(),
                api_service.name()
            );
        }
        for batch in batches(items) {
            let question = json!({ "spec": spec, "objects": adopted.objects(batch) });
            let problems = install::ask(self.client, self.name, question).await?.data_problems;
            if !problems.is_empty() && !force {
                let refusal = install::refusal(self.name, &problems);
                bail!("{refusal}\nChange the plugin or these objects, or pass --force to go ahead all the same.");
            }
            problems.iter().for_each(|problem| say(format!("warning: {problem}")));
        }
        Ok(())
    }

    pub async fn carry_out(&self, activate: impl Future<Output = Result<Plugin>>) -> Result<Plugin> {
        let Some(own_api_service) = &self.own_api_service else {
            let plugin = activate.await?;
            for adopted in &self.crds {
                let is_gone = async || {
                    Ok((!find_at(self.client, &crd_path(adopted.crd.name())).await?.is_null())
                        .then(|| "it is still there".into()))
                };
                wait_for("the CRD to go", is_gone).await?;
            }
            return Ok(plugin);
        };
        let steps = async {
            self.copy_all(own_api_service).await?;
            let plugin = activate.await?;
            self.switch(&plugin).await.map(|()| plugin)
        };
        match steps.await {
            Ok(plugin) => Ok(plugin),
            Err(error) => Err(error.context(self.undo().await.unwrap_or_else(|_| self.unfinished()))),
        }
    }

    fn unfinished(&self) -> String {
        format!(
            "the adoption is unfinished, and writes may still be held off by {}. Run this command again",
            hold::name_of(self.name)
        )
    }

    /// After a failure, lets writes go on if the plugin surely serves none of the objects. Returns what to tell the admin.
    async fn undo(&self) -> Result<String> {
        let installed = find(self.client, self.name).await?;
        let is_undecided =
            read::<Plugin>(&installed).is_ok_and(|plugin| !plugin.is_observed() && !installed.is_deleting());
        if is_undecided || self.crds.iter().any(|own| serves(&installed, own.crd.name())) {
            return Ok(self.unfinished());
        }
        hold::lift(self.client, self.name).await?;
        Ok("the CRDs go on as before".into())
    }

    async fn copy_all(&self, own_api_service: &Value) -> Result<()> {
        let pending: Vec<&Adopted> = self.crds.iter().filter(|own| !own.is_served).collect();
        if pending.is_empty() {
            return Ok(());
        }
        say("Holding off writes.");
        let names: Vec<&str> = pending.iter().map(|own| own.crd.name()).collect();
        let hold = hold::place(self.client, self.name, own_api_service, &names).await?;
        for adopted in pending {
            say(format!("Copying {}.", adopted.crd.name()));
            during("Copying", self.copy(adopted, &hold)).await?;
        }
        say("Activating the plugin.");
        // If the same spec was applied before the copy, it was refused, and only a change has it looked at at once.
        if find(self.client, self.name).await?["spec"]["adopt"].is_true() {
            self.client.send(Method::PATCH, &plugin_path(self.name)?, &json!({ "spec": { "adopt": null } })).await?;
        }
        Ok(())
    }

    async fn copy(&self, adopted: &Adopted, hold: &str) -> Result<()> {
        let (items, resource_version) = list_all(self.client, &adopted.path()).await?;
        let (scope, version) = (adopted.crd["spec"]["scope"].text().into(), adopted.version.clone());
        let mut copy = Copy { scope, version, hold: hold.into(), resource_version, ..Copy::default() };
        let batches = batches(&items);
        for (index, batch) in batches.iter().enumerate() {
            copy.is_last = index + 1 == batches.len();
            let spec = Transfer { objects: adopted.objects(batch), copy: Some(copy.clone()), uids: false };
            match post(self.client, "PluginTransfer", self.name, json!({ "spec": spec })).await {
                // An earlier run's copy was whole, and has just come to be served.
                Err(status)
                    if status.code == 409 && serves(&find(self.client, self.name).await?, adopted.crd.name()) =>
                {
                    break;
                }
                outcome => outcome?,
            };
            copy.after = batch.last().map(key_of).unwrap_or_default();
        }
        Ok(())
    }

    async fn switch(&self, plugin: &Plugin) -> Result<()> {
        if !self.crds.is_empty() {
            say("Switching the APIServices.");
            wait_for("the APIServices", async || crate::operator::cluster::problem(self.client, plugin.name()).await)
                .await?;
            tokio::time::sleep(SETTLE).await;
            say("Stopping the CRDs.");
        }
        // This ends the watches that the cluster still serves from the CRD. Deleting it would show them every object's deletion.
        for adopted in &self.crds {
            let stop = |crd: &mut Value| {
                crd.at("metadata").at("annotations").set(ADOPTED_ANNOTATION, self.name);
                crd.at("spec").items_at("versions").iter_mut().for_each(|version| version.set("served", false));
            };
            edit(self.client, &crd_path(adopted.crd.name()), stop).await?;
            say(format!(
                "The CRD {} stays, and serves nothing. Keep it for `plugin remove --to-crds`, and let nothing apply it again.",
                adopted.crd.name()
            ));
        }
        hold::lift(self.client, self.name).await
    }
}
