//! `--plugin` and `--plugin-dir`.

use std::path::PathBuf;
use std::sync::Arc;

use api::Json;
use api::manifest::HOST_GROUP;
use api::object::condition;
use serde_json::{Value, json};

use super::{Spec, check, chunks};
use crate::call::Call;
use crate::state::Server;
use crate::storage::patiently;
use crate::{Options, SetupError, admission, files, pipeline};

/// One record for each digest that the flags have applied, so that a restart never undoes an upgrade or a removal.
const APPLIED: &str = "applied-plugins";

pub fn read(options: &Options) -> Result<Vec<(PathBuf, Vec<u8>)>, SetupError> {
    let mut paths = Vec::new();
    if let Some(dir) = &options.plugin_dir {
        let entries = std::fs::read_dir(dir).map_err(|error| SetupError::about(dir.display(), error))?;
        paths.extend(
            entries
                .flatten()
                .map(|entry| entry.path())
                .filter(|path| path.extension().is_some_and(|extension| extension == "wasm")),
        );
        paths.sort();
    }
    options.plugins.iter().cloned().chain(paths).map(|path| files::read(&path).map(|bytes| (path, bytes))).collect()
}

pub async fn install(server: &Arc<Server>, components: Vec<(PathBuf, Vec<u8>)>) -> Result<(), SetupError> {
    for (path, bytes) in components.into_iter().filter(|_| !server.options.disable_plugins) {
        let hash = api::sha256(&bytes);
        if server.storage.record(APPLIED, &hash).is_null() {
            let name = install_one(server, &bytes, &Value::Null)
                .await
                .map_err(|error| SetupError::about(path.display(), error))?;
            patiently(|| server.storage.edit_record(APPLIED, &hash, |record| *record = json!({ "plugin": name })))
                .await?;
        }
    }
    let plugins = server.registry.plugins.snapshot();
    let is_known = |flag: &&String| {
        admission::is_builtin_step(flag) || plugins.all().any(|plugin| admission::is_named(plugin.name(), flag))
    };
    for flag in server.options.disable_admission_plugins.iter().filter(|flag| !is_known(flag)) {
        tracing::warn!(name = flag, "--disable-admission-plugins names nothing that is built in or installed");
    }
    match server.options.enable_admission_plugins.iter().find(|flag| !is_known(flag)) {
        Some(flag) => {
            Err(SetupError(format!("--enable-admission-plugins: {flag:?} is neither built in nor an installed plugin")))
        }
        None => Ok(()),
    }
}

/// Installs a component with the grants that it asks for, and returns its name. `settings` go into its spec.
pub async fn install_one(server: &Arc<Server>, bytes: &[u8], settings: &Value) -> Result<String, SetupError> {
    let digest = patiently(|| chunks::store_component(&server.storage, bytes)).await?;
    let mut spec = json!({ "digest": digest });
    let read = |spec: &Value| Spec::read(spec).map_err(SetupError);
    let name = check::load(server, "", &read(&spec)?).await.map_err(SetupError)?.hooks.name.clone();
    server.registry.until(server, |catalog| catalog.loading().next().is_none()).await;
    let call = Call::bookkeeping(server);
    let target = call.builtin(HOST_GROUP, "plugins", "", &name)?;
    // An upgrade keeps the settings that the plugin has.
    for (key, value) in target
        .stored()
        .map(|stored| stored.value().unset("spec"))
        .unwrap_or_default()
        .entries()
        .iter()
        .filter(|(key, _)| *key != "source")
    {
        spec.set_default(key, value.clone());
    }
    settings.entries().iter().for_each(|(key, value)| spec.set(key, value.clone()));
    let candidate = check::load(server, &name, &read(&spec)?).await.map_err(SetupError)?;
    let report = patiently(|| check::examine(server, &candidate)).await?;
    let problems = [report.problems, if spec["force"] == digest { Vec::new() } else { report.data_problems }].concat();
    if !problems.is_empty() {
        return Err(SetupError(problems.join("; ")));
    }
    spec.set("grants", json!(candidate.hooks.manifest.grants));
    patiently(|| pipeline::ensure(&call, &target, json!({ "spec": spec }))).await?;
    patiently(|| pipeline::edit(&call, &target, |plugin| plugin.set("spec", spec.clone()))).await?;
    loop {
        let seen = server.registry.plugins.changed_at();
        let plugin = target.stored().ok_or_else(|| target.subject().not_found())?.value();
        if plugin["status"]["observedGeneration"] == *plugin.meta("generation") {
            let ready = condition(&plugin, "Ready");
            return if ready["status"] == "True" { Ok(name) } else { Err(SetupError(ready["message"].text().into())) };
        }
        server.registry.plugins.change_after(seen).await;
    }
}
