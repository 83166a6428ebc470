//! `--plugin-dir`: installs, upgrades and removes plugins as their files come, change and go.
//!
//! Only a change of a file is acted on, so an upgrade by hand stands until then. Each replica acts on the changes that
//! it sees, so that two with different directories do not undo each other's work over and over.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use api::Json;
use api::manifest::HOST_GROUP;
use api::plugin::{Metadata, PLURAL};
use config::{SetupError, files};
use model::{Objects, retry_while_unavailable};
use serde_json::{Value, json};

use super::controller::record_event;
use super::{ComponentFile, Installer};

/// One for each file that has been applied, named by the SHA-256 of its name: its `file`, a hash of its
/// `content`, its `plugin`, the `digest` that it gave that plugin's spec, and any later file that it is `overriddenBy`.
const RECORDS: &str = "plugin-files";
/// A file with a Plugin object. Any other YAML is left alone.
const OBJECT_SUFFIXES: [&str; 2] = [".plugin.yaml", ".plugin.yml"];
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// What stood in a file's way may pass: a name, an object, or a signer who was not yet trusted.
const FIRST_RETRY: Duration = Duration::from_secs(15);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

/// The inode, size and time of change of a file, and of its signature.
type Stamp = [Option<(u64, u64, i64, i64)>; 2];
/// By file name.
type Listing = BTreeMap<String, Stamp>;

struct Failure {
    message: String,
    retry_at: Instant,
    delay: Duration,
}

pub struct PluginDirectory {
    path: PathBuf,
    installer: Installer,
    /// Where Events go.
    objects: Arc<dyn Objects>,
    /// What has been acted on.
    handled: Listing,
    failures: BTreeMap<String, Failure>,
    /// An earlier release noted only which digests it had applied.
    is_first_start: bool,
}

fn is_object(name: &str) -> bool {
    OBJECT_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

fn list(dir: &Path) -> Result<Listing, SetupError> {
    let stamp =
        |path: PathBuf| std::fs::metadata(path).ok().map(|own| (own.ino(), own.len(), own.ctime(), own.ctime_nsec()));
    let entries = std::fs::read_dir(dir).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(|error| SetupError::about(dir.display(), error))?;
    let names = entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned());
    let stamps = |name: &str| [dir.join(name), signing::bundle_path(&dir.join(name))].map(stamp);
    Ok(names
        .filter(|name| (name.ends_with(".wasm") || is_object(name)) && !name.starts_with('.'))
        .map(|name| (name.clone(), stamps(&name)))
        .collect())
}

impl PluginDirectory {
    /// Applies what is there now. Only a directory that cannot be read is an error: a bad file fails alone.
    pub async fn open(path: &Path, installer: Installer, objects: Arc<dyn Objects>) -> Result<Self, SetupError> {
        let mut directory = Self {
            path: path.into(),
            installer,
            objects,
            handled: Listing::new(),
            failures: BTreeMap::new(),
            is_first_start: false,
        };
        directory.handled =
            directory.records().iter().map(|record| (record["file"].text().into(), Stamp::default())).collect();
        directory.is_first_start = directory.handled.is_empty();
        directory.converge(list(path)?).await;
        directory.is_first_start = false;
        Ok(directory)
    }

    pub async fn follow(mut self) {
        let outage = model::Outage::of("--plugin-dir");
        let mut previous = self.handled.clone();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let listing = list(&self.path);
            outage.note(&listing);
            files::note_in_use(self.path.display().to_string(), Some(listing.is_ok()));
            // It must look the same twice, so that a file that is being written or replaced is left alone.
            if let Some(now) = listing.ok().filter(|now| std::mem::replace(&mut previous, now.clone()) == *now) {
                self.converge(now).await;
            }
        }
    }

    fn records(&self) -> Vec<Value> {
        self.installer.checker.storage.records(RECORDS).snapshot().all().map(|record| record.value()).collect()
    }

    /// Files that are there come first, so that a plugin whose file was renamed is never removed.
    async fn converge(&mut self, now: Listing) {
        let is_due = |name: &String| self.failures.get(name).is_some_and(|failure| failure.retry_at <= Instant::now());
        let changed = now.keys().filter(|name| self.handled.get(*name) != now.get(*name) || is_due(name));
        let gone = self
            .handled
            .keys()
            .chain(self.failures.keys().filter(|name| is_due(name)))
            .filter(|name| !now.contains_key(*name));
        for name in changed.chain(gone).cloned().collect::<Vec<_>>() {
            let is_there = now.contains_key(&name);
            let outcome = if is_there { self.apply(&name).await } else { self.remove(&name, &now).await };
            self.conclude(name, is_there, outcome).await;
        }
        for name in now.keys() {
            if !self.failures.contains_key(name) {
                self.conclude(name.clone(), true, self.require_in_force(&self.record(name))).await;
            }
        }
        self.handled = now;
    }

    async fn conclude(&mut self, name: String, is_there: bool, outcome: Result<(), SetupError>) {
        let is_in_use = (is_there || outcome.is_err()).then_some(outcome.is_ok());
        files::note_in_use(self.path.join(&name).display().to_string(), is_in_use);
        match outcome {
            Ok(()) => drop(self.failures.remove(&name)),
            Err(error) => self.report(name, error.0).await,
        }
    }

    /// Says why a file that was applied no longer counts. Neither cause is undone, since someone has meant it.
    fn require_in_force(&self, record: &Value) -> Result<(), SetupError> {
        // Another replica, whose directory lacks the file, may have dropped the record.
        let Some(plugin) = record["plugin"].as_str() else { return Ok(()) };
        if let Some(other) = record["overriddenBy"].as_str() {
            return Err(SetupError(format!("{other} has the plugin {plugin} too, and came later: remove one of them")));
        }
        if self.installer.installed(plugin).is_none() {
            let advice = "remove the file, and to have the plugin back, put it there again";
            return Err(SetupError(format!("the plugin {plugin} has been removed by hand: {advice}")));
        }
        Ok(())
    }

    /// The records of the other files that have the same plugin.
    fn rivals(&self, record: &Value) -> Vec<Value> {
        let is_rival = |other: &Value| other["plugin"] == record["plugin"] && other["file"] != record["file"];
        self.records().into_iter().filter(is_rival).collect()
    }

    async fn write_record(&self, name: &str, wanted: Value) -> Result<(), SetupError> {
        let (storage, key) = (&self.installer.checker.storage, api::sha256(name.as_bytes()));
        Ok(retry_while_unavailable(|| storage.edit_record(RECORDS, &key, |record| *record = wanted.clone()))
            .await
            .map(drop)?)
    }

    fn record(&self, name: &str) -> Value {
        self.installer.checker.storage.record(RECORDS, &api::sha256(name.as_bytes()))
    }

    async fn apply(&self, name: &str) -> Result<(), SetupError> {
        let file = fairness::blocking(|| ComponentFile::read(&self.path.join(name)))?;
        let before = self.record(name);
        let content = api::sha256(&file.bytes) + &file.signatures_name();
        if before["content"] == content {
            return self.require_in_force(&before);
        }
        let installer = &self.installer;
        let (plugin, digest) = match is_object(name) {
            true => installer.apply_object(&file.bytes).await?,
            false if self.is_first_start => {
                (installer.install_unless_applied(&file).await?, api::plugin::digest(&file.bytes))
            }
            false => (installer.install_file(&file).await?, api::plugin::digest(&file.bytes)),
        };
        let record = json!({ "file": name, "content": content, "plugin": plugin, "digest": digest });
        for mut rival in self.rivals(&record) {
            rival.set("overriddenBy", name);
            self.write_record(rival["file"].text(), rival.clone()).await?;
        }
        self.write_record(name, record).await?;
        self.remove_plugin(&before).await
    }

    async fn remove(&mut self, name: &str, now: &Listing) -> Result<(), SetupError> {
        let record = self.record(name);
        if record.is_null() {
            return Ok(());
        }
        let heirs = self.rivals(&record).into_iter().filter(|rival| rival["overriddenBy"] == name);
        if let Some(mut heir) = heirs.rev().find(|heir| now.contains_key(heir["file"].text())) {
            // With no content on record, it is applied as if it had changed.
            heir.unset("content");
            let file = heir["file"].text();
            self.write_record(file, heir.clone()).await?;
            let outcome = self.apply(file).await;
            self.conclude(file.into(), true, outcome).await;
        }
        self.remove_plugin(&record).await?;
        self.write_record(name, Value::Null).await
    }

    /// Removes the plugin that a file gave, unless another file or someone else has given it since. Its objects stay.
    async fn remove_plugin(&self, record: &Value) -> Result<(), SetupError> {
        let name = record["plugin"].text();
        let is_another_files = self.records().iter().any(|other| other["plugin"] == name && other != record);
        if is_another_files
            || self.installer.installed(name).is_none_or(|plugin| record["digest"] != plugin.spec.digest)
        {
            return Ok(());
        }
        let pipeline = &self.installer.pipeline;
        let context = pipeline.internal_context();
        let target = context.builtin(HOST_GROUP, PLURAL, "", name)?;
        // So that the file brings it back, even at a start.
        self.installer.forget_applied(record["digest"].text()).await?;
        pipeline.delete(&context, &target, &Default::default()).await?;
        tracing::info!(plugin = name, "removed a plugin whose file has gone");
        Ok(())
    }

    async fn report(&mut self, name: String, cause: String) {
        let message = format!("{} is not applied: {cause}", self.path.join(&name).display());
        let before = self.failures.remove(&name).filter(|before| before.message == message);
        if before.is_none() {
            tracing::error!(cause = message, "cannot follow a plugin's file");
            let known = self.installer.installed(self.record(&name)["plugin"].text());
            let plugin = known.map_or_else(
                || Metadata { name: "plugin-dir".into(), ..Metadata::default() },
                |plugin| plugin.metadata,
            );
            record_event(&*self.objects, &plugin, "Warning", "FileNotApplied", &message).await;
        }
        let delay = before.map_or(FIRST_RETRY, |before| LONGEST_RETRY.min(2 * before.delay));
        self.failures.insert(name, Failure { message, retry_at: Instant::now() + delay, delay });
    }
}
