//! Installs plugins from inside the server, for `--plugin`, `--plugin-dir` and the author's commands.

use std::path::PathBuf;
use std::sync::Arc;

use api::Json;
use api::manifest::HOST_GROUP;
use api::plugin::{PLURAL, Plugin, PluginSpec, Source};
use config::{Options, SetupError, files};
use model::{Catalog, Target, retry_while_unavailable};
use pipeline::Pipeline;
use serde_json::json;

use super::check::Checker;
use crate::plugins::components::chunks;

/// One record for each digest that the flags have applied, so that a restart never undoes an upgrade or a removal.
const APPLIED: &str = "applied-plugins";

/// The components that the flags name, with their paths.
pub fn read_plugin_flags(options: &Options) -> Result<Vec<(PathBuf, Vec<u8>)>, SetupError> {
    let mut in_dir = Vec::new();
    if let Some(dir) = &options.plugin_dir {
        let entries = std::fs::read_dir(dir).map_err(|error| SetupError::about(dir.display(), error))?;
        in_dir.extend(
            entries
                .flatten()
                .map(|entry| entry.path())
                .filter(|path| path.extension().is_some_and(|extension| extension == "wasm")),
        );
        in_dir.sort();
    }
    options.plugins.iter().cloned().chain(in_dir).map(|path| files::read(&path).map(|bytes| (path, bytes))).collect()
}

pub struct Installer {
    pub pipeline: Arc<Pipeline>,
    pub checker: Checker,
}

impl Installer {
    /// Installs each component that no earlier start has.
    pub async fn install_once(&self, components: Vec<(PathBuf, Vec<u8>)>) -> Result<(), SetupError> {
        let storage = &self.checker.storage;
        for (path, bytes) in components.into_iter().filter(|_| !self.checker.loader.is_disabled()) {
            let hash = api::sha256(&bytes);
            let applied = storage.record(APPLIED, &hash);
            if applied["plugin"].as_str().is_some_and(|name| self.checker.loader.plugins.get(name).is_none()) {
                tracing::warn!(file = ?path, "this plugin has been removed; `plugin install` brings it back");
            }
            if applied.is_null() {
                let name =
                    self.install(&bytes, |_| {}).await.map_err(|error| SetupError::about(path.display(), error))?;
                retry_while_unavailable(|| {
                    storage.edit_record(APPLIED, &hash, |record| *record = json!({ "plugin": name }))
                })
                .await?;
            }
        }
        Ok(())
    }

    /// Installs or upgrades a plugin with the grants that it asks for, and returns its name. `configure` edits its spec.
    pub async fn install(&self, bytes: &[u8], configure: impl FnOnce(&mut PluginSpec)) -> Result<String, SetupError> {
        let digest = retry_while_unavailable(|| chunks::store_component(&self.checker.storage, bytes)).await?;
        self.install_stored(digest, configure).await
    }

    /// As [`Self::install`], for a component that the loader can find.
    pub async fn install_stored(
        &self,
        digest: String,
        configure: impl FnOnce(&mut PluginSpec),
    ) -> Result<String, SetupError> {
        let bare = PluginSpec { digest: digest.clone(), ..PluginSpec::default() };
        // While this lives, the loads below need not ask for the manifest again.
        let unconfigured = self.checker.load("", &bare).await.map_err(SetupError)?;
        let name = unconfigured.hooks.name.clone();
        self.pipeline.catalogs().wait_until(Catalog::is_settled).await;
        let context = self.pipeline.internal_context();
        let target = context.builtin(HOST_GROUP, PLURAL, "", &name)?;
        // An upgrade keeps the settings that the plugin has.
        let installed = target.stored().and_then(|stored| Plugin::read(&stored.value()).ok()).unwrap_or_default();
        let mut spec = PluginSpec { digest, source: Source::default(), ..installed.spec };
        configure(&mut spec);
        spec.allow_reserved_groups |= !unconfigured.hooks.manifest.reserved_groups().is_empty();
        let candidate = self.checker.load(&name, &spec).await.map_err(SetupError)?;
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
        await_verdict(&target).await?;
        // The loader takes up the accepted plugin only as the catalog is rebuilt.
        self.pipeline.catalog();
        Ok(name)
    }
}

/// Waits until the controller has accepted or refused the plugin's spec.
async fn await_verdict(target: &Target) -> Result<(), SetupError> {
    let plugins = &target.served.resource.collection;
    loop {
        let seen = plugins.changed_at();
        let stored = target.stored().ok_or_else(|| target.subject().not_found())?;
        let plugin = Plugin::read(&stored.value()).map_err(SetupError)?;
        if plugin.is_observed() {
            return if plugin.status.is_ready() {
                Ok(())
            } else {
                Err(SetupError(plugin.status.ready_message().into()))
            };
        }
        plugins.change_after(seen).await;
    }
}
