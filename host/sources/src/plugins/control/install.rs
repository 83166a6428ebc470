//! Installs plugins from inside the server, for `--plugin`, `--plugin-dir` and the author's commands.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use api::Json;
use api::manifest::{HOST_GROUP, Manifest, USER_ROLES};
use api::plugin::roles::role_name;
use api::plugin::{PLURAL, Plugin, PluginSpec, Source};
use config::{SetupError, files};
use model::{Catalog, Target, retry_while_unavailable};
use pipeline::Pipeline;
use serde_json::json;
use signing::Signature;

use super::check::Checker;
use crate::plugins::components::{chunks, signatures};

/// One record for each digest that the flags have applied, so that a restart never undoes an upgrade or a removal.
const APPLIED: &str = "applied-plugins";

/// A component's file, and the signature beside it.
pub struct ComponentFile {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    /// The content of the chunk that `source.signatures` names.
    signatures: Option<Vec<u8>>,
}

impl ComponentFile {
    pub fn read(path: &Path) -> Result<Self, SetupError> {
        let signatures = Signature::beside(path)?.map(|signature| signatures::encode(&[signature]));
        Ok(Self {
            path: path.into(),
            bytes: files::read(path)?,
            signatures: signatures.transpose().map_err(SetupError)?,
        })
    }

    /// As `source.signatures` has it.
    pub(super) fn signatures_name(&self) -> String {
        self.signatures.as_deref().map(api::sha256).unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct Installer {
    pub pipeline: Arc<Pipeline>,
    pub checker: Checker,
}

impl Installer {
    /// Installs each component that no earlier start has.
    pub async fn install_once(&self, components: Vec<ComponentFile>) -> Result<(), SetupError> {
        for file in components.into_iter().filter(|_| !self.checker.loader.is_disabled()) {
            self.install_unless_applied(&file).await.map_err(|error| SetupError::about(file.path.display(), error))?;
        }
        Ok(())
    }

    pub(super) async fn forget_applied(&self, digest: &str) -> api::Result<()> {
        let forget = |record: &mut serde_json::Value| drop(record.take());
        self.checker.storage.edit_record(APPLIED, digest.trim_start_matches("sha256:"), forget).await.map(drop)
    }

    pub(super) fn installed(&self, name: &str) -> Option<Plugin> {
        Plugin::read(&self.checker.loader.plugins.get(name)?.value()).ok()
    }

    /// Returns the plugin's name. A new signature for what is installed is taken up all the same.
    pub(super) async fn install_unless_applied(&self, file: &ComponentFile) -> Result<String, SetupError> {
        let applied = self.checker.storage.record(APPLIED, &api::sha256(&file.bytes));
        let Some(name) = applied["plugin"].as_str() else { return self.install_file(file).await };
        let is_signed_anew = |spec: &PluginSpec| {
            file.signatures.is_some()
                && spec.digest == api::plugin::digest(&file.bytes)
                && spec.source.signatures != file.signatures_name()
        };
        match self.installed(name) {
            Some(plugin) if is_signed_anew(&plugin.spec) => return self.install_file(file).await,
            Some(_) => {}
            None => tracing::warn!(file = ?file.path, "this plugin has been removed; `plugin install` brings it back"),
        }
        Ok(name.into())
    }

    pub(super) async fn install_file(&self, file: &ComponentFile) -> Result<String, SetupError> {
        let storage = &self.checker.storage;
        runtime::check_header(&file.bytes).map_err(|error| SetupError(error.to_string()))?;
        if let Some(chunk) = &file.signatures {
            retry_while_unavailable(|| chunks::store_chunk(storage, chunk)).await?;
        }
        let digest = retry_while_unavailable(|| chunks::store_component(storage, &file.bytes)).await?;
        let source = Source { signatures: file.signatures_name(), ..Source::default() };
        let name = self.install_stored(digest, source, |_| {}).await?;
        let hash = api::sha256(&file.bytes);
        retry_while_unavailable(|| storage.edit_record(APPLIED, &hash, |record| *record = json!({ "plugin": name })))
            .await?;
        Ok(name)
    }

    /// Writes a Plugin's spec, as `kubectl apply` would, and waits for a verdict, which its status then has. Returns its
    /// name, and the digest in that spec.
    pub(super) async fn apply_object(&self, yaml: &[u8]) -> Result<(String, String), SetupError> {
        let mut object = api::encoding::yaml::parse(yaml).map_err(SetupError)?.value;
        if object["kind"] != "Plugin" || !api::names::dns_label(object.name()).is_empty() {
            return Err(SetupError("it must hold one object of the kind Plugin, whose name is a DNS label".into()));
        }
        let context = self.pipeline.internal_context();
        let target = context.builtin(HOST_GROUP, PLURAL, "", object.name())?;
        if let Some(field) = target.served.prune(&mut object).map_err(SetupError)?.first() {
            return Err(SetupError(format!("a Plugin has no field {field}")));
        }
        require_staying(&target, false)?;
        let spec = &object["spec"];
        // These belong to a command that may be at work.
        let replace = |plugin: &mut serde_json::Value| {
            let mut spec = spec.clone();
            ["adopt", "hold"].iter().for_each(|key| spec.set_default(key, plugin["spec"][key].clone()));
            plugin.set("spec", spec);
        };
        retry_while_unavailable(|| self.pipeline.create_if_absent(&context, &target, json!({ "spec": spec }))).await?;
        retry_while_unavailable(|| self.pipeline.edit(&context, &target, replace)).await?;
        let _ = await_verdict(&target).await;
        require_staying(&target, true)?;
        Ok((object.name().into(), spec["digest"].text().into()))
    }

    /// Installs or upgrades a plugin with the grants and roles that it asks for, and returns its name. `configure` edits its spec.
    pub async fn install(&self, bytes: &[u8], configure: impl FnOnce(&mut PluginSpec)) -> Result<String, SetupError> {
        let digest = retry_while_unavailable(|| chunks::store_component(&self.checker.storage, bytes)).await?;
        self.install_stored(digest, Source::default(), configure).await
    }

    /// Behind kube-apiserver this does nothing, since the server's account may not write roles there.
    async fn write_roles(&self, plugin: &Plugin, manifest: &Manifest) -> api::Result<()> {
        let context = self.pipeline.internal_context();
        let wanted = manifest.cluster_roles(plugin.name(), Some(&plugin.metadata.uid));
        for name in USER_ROLES.map(|role| role_name(plugin.name(), role)) {
            let Ok(target) = context.builtin(api::rbac::GROUP, "clusterroles", "", &name) else { return Ok(()) };
            match wanted.iter().find(|role| role.name() == name) {
                Some(role) => {
                    self.pipeline.create_if_absent(&context, &target, role.clone()).await?;
                    self.pipeline.edit(&context, &target, |stored| api::patch::merge(stored, role)).await?;
                }
                None if target.stored().is_some() => {
                    drop(self.pipeline.delete(&context, &target, &Default::default()).await?)
                }
                None => {}
            }
        }
        Ok(())
    }

    /// As [`Self::install`], for a component that the loader can find.
    pub async fn install_stored(
        &self,
        digest: String,
        source: Source,
        configure: impl FnOnce(&mut PluginSpec),
    ) -> Result<String, SetupError> {
        let bare = PluginSpec { digest: digest.clone(), source: source.clone(), ..PluginSpec::default() };
        // While this lives, the loads below need not ask for the manifest again.
        let unconfigured = self.checker.load("", &bare).await.map_err(|failure| SetupError(failure.message))?;
        let name = unconfigured.hooks.name.clone();
        self.pipeline.catalogs().wait_until(Catalog::is_settled).await;
        let context = self.pipeline.internal_context();
        let target = context.builtin(HOST_GROUP, PLURAL, "", &name)?;
        // An upgrade keeps the settings that the plugin has.
        let installed = target.stored().and_then(|stored| Plugin::read(&stored.value()).ok()).unwrap_or_default();
        let mut spec = PluginSpec { digest, source, ..installed.spec };
        configure(&mut spec);
        spec.allow_reserved_groups |= !unconfigured.hooks.manifest.reserved_groups().is_empty();
        let candidate = self.checker.load(&name, &spec).await.map_err(|failure| SetupError(failure.message))?;
        spec.grants = candidate.hooks.manifest.grants.clone();
        candidate.hooks.grants.replace(&spec.grants);
        let report = retry_while_unavailable(|| self.checker.examine(self.pipeline.catalog(), &candidate, 0)).await?;
        let problems =
            [report.problems, if spec.force == spec.digest { Vec::new() } else { report.data_problems }].concat();
        if !problems.is_empty() {
            return Err(SetupError(problems.join("; ")));
        }
        retry_while_unavailable(|| self.pipeline.create_if_absent(&context, &target, json!({ "spec": spec }))).await?;
        retry_while_unavailable(|| self.pipeline.edit(&context, &target, |plugin| plugin.set("spec", json!(spec))))
            .await?;
        let plugin = await_verdict(&target).await?;
        retry_while_unavailable(|| self.write_roles(&plugin, &candidate.hooks.manifest)).await?;
        // The loader takes up the accepted plugin only as the catalog is rebuilt.
        self.pipeline.catalog();
        Ok(name)
    }
}

/// No spec is looked at once a Plugin is being deleted.
fn require_staying(target: &Target, must_exist: bool) -> Result<(), SetupError> {
    if target.stored().map_or(must_exist, |stored| stored.is_deleting) {
        return Err(SetupError(format!("the plugin {} is being removed", target.name)));
    }
    Ok(())
}

/// Waits until the controller has accepted or refused the plugin's spec.
async fn await_verdict(target: &Target) -> Result<Plugin, SetupError> {
    let plugins = &target.served.resource.collection;
    loop {
        let seen = plugins.changed_at();
        require_staying(target, true)?;
        let stored = target.stored().ok_or_else(|| target.subject().not_found())?;
        let plugin = Plugin::read(&stored.value()).map_err(SetupError)?;
        if plugin.is_observed() {
            return if plugin.status.is_ready() {
                Ok(plugin)
            } else {
                Err(SetupError(plugin.status.ready_message().into()))
            };
        }
        plugins.change_after(seen).await;
    }
}
