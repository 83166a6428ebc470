//! Whether a plugin can be served. An install, an upgrade, a rollback and a dry run all ask this.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use api::manifest::Manifest;
use api::plugin::account::needs_account;
use api::plugin::adoption::Objects;
use api::plugin::{PlacedFinalizer, Plugin, PluginSpec, ReviewReport, STILL_COMPILING, Source, reason};
use api::status::qualified;
use api::{Result, Status};
use model::{Catalog, FixedCatalog, ParentResources, RequestContext, Secrets, Storage};
use store::Revision;

use crate::plugins::serving::{LoadedPlugin, Loader};
use crate::plugins::{components, controllers};
use crate::stored_data;

/// A request has a minute in a parent cluster, and a large component takes longer to compile.
const COMPILE_WAIT: Duration = Duration::from_secs(45);

pub struct LoadFailure {
    /// Of the `Ready` condition.
    pub reason: &'static str,
    pub message: String,
}

impl From<String> for LoadFailure {
    fn from(message: String) -> Self {
        Self { reason: reason::LOAD_FAILED, message }
    }
}

#[derive(Clone)]
pub struct Checker {
    pub(in crate::plugins) loader: Arc<Loader>,
    pub(in crate::plugins) storage: Arc<Storage>,
    secrets: Arc<dyn Secrets>,
    pub(super) parent: Arc<dyn ParentResources>,
    /// How long a review waits for a compile before it asks to be sent again.
    compile_wait: Duration,
}

impl Checker {
    pub fn new(
        loader: Arc<Loader>,
        storage: Arc<Storage>,
        secrets: Arc<dyn Secrets>,
        parent: Arc<dyn ParentResources>,
        request_timeout: Duration,
    ) -> Self {
        Self { loader, storage, secrets, parent, compile_wait: COMPILE_WAIT.min(request_timeout * 3 / 4) }
    }

    /// Fetches, compiles and loads a candidate. Nothing is served.
    pub(crate) async fn load(&self, name: &str, spec: &PluginSpec) -> Result<Arc<LoadedPlugin>, LoadFailure> {
        self.loader.require_enabled()?;
        if self.has_moved(name, spec) {
            components::confirm_source(&*self.secrets, spec).await?;
        }
        let digest = if self.loader.compiled.is_prepared(&spec.digest) {
            spec.digest.clone()
        } else {
            components::obtain(&self.storage, &*self.secrets, spec).await?
        };
        if let Err(message) = self.signer(&digest, &spec.source).await {
            return Err(LoadFailure { reason: reason::NOT_TRUSTED, message });
        }
        let stored_in = |resource: &str| {
            spec.storage_versions
                .get(resource)
                .cloned()
                .or_else(|| stored_data::storage_version(&self.storage, resource))
        };
        Ok(self.loader.load(name, &digest, spec.clone(), stored_in).await?)
    }

    /// Whether the spec has a new URL with the digest that is active. That component is stored, so the URL would go unread.
    fn has_moved(&self, name: &str, spec: &PluginSpec) -> bool {
        let installed = self.loader.plugins.get(name).and_then(|stored| Plugin::read(&stored.value()).ok());
        let active = installed.and_then(|plugin| plugin.status.active).filter(|active| active.digest == spec.digest);
        !spec.source.url.is_empty() && active.is_some_and(|active| active.spec.source.url != spec.source.url)
    }

    /// As [`Loader::signer`], but if no stored signature counts, the source is asked for new ones.
    pub(super) async fn signer(&self, digest: &str, source: &Source) -> Result<String, String> {
        let refusal = match self.loader.signer(digest, source).await {
            Err(refusal) => refusal,
            signer => return signer,
        };
        match components::signatures::refresh(&self.storage, &*self.secrets, digest, source).await {
            Ok(true) => self.loader.signer(digest, source).await.inspect(|_| self.loader.retry_failed()),
            Ok(false) => Err(refusal),
            Err(cause) => Err(format!("{refusal}; {cause}")),
        }
    }

    /// Why the plugin's reads of the parent's objects would fail, if the server's own account may not make them.
    pub(super) async fn unreadable(&self, catalog: &Catalog, plugin: &LoadedPlugin) -> Result<Option<String>> {
        let mut grants = plugin.hooks.grants.partition().0;
        grants.retain(|grant| grant.reads() && plugin.hooks.account.is_none() && catalog.is_foreign(&grant.group));
        for grant in grants {
            let is_there = self.parent.discover().await?.iter().any(|found| grant.covers(&found.group, &found.plural));
            if is_there && !self.parent.may_read(&grant).await? {
                return Ok(Some(format!(
                    "the server's own account may not list and watch {grant} in the cluster: add that to the chart's `readable`"
                )));
            }
        }
        Ok(None)
    }

    /// Loads and examines a candidate, for a dry run.
    pub(crate) async fn review(
        &self,
        catalog: Arc<Catalog>,
        name: &str,
        spec: &PluginSpec,
        previews_controllers: bool,
        objects: &Objects,
    ) -> Result<ReviewReport> {
        let mut loading = Box::pin(self.load(name, spec));
        let loaded = match tokio::time::timeout(self.compile_wait, &mut loading).await {
            Ok(loaded) => loaded,
            Err(_) if self.loader.keep_compiling() => {
                let why = "the component is still being compiled: ask again";
                return Err(Status::try_later(why).with_cause(STILL_COMPILING, why, ""));
            }
            Err(_) => loading.await,
        };
        match loaded {
            Ok(candidate) => {
                let mut report = self.examine(catalog.clone(), &candidate, 0).await?;
                report.signer = self.loader.signer(&candidate.digest, &spec.source).await.unwrap_or_default();
                report.problems.extend(self.unreadable(&catalog, &candidate).await?);
                report.data_problems.extend(super::transfer::problems(catalog.clone(), &candidate, objects).await);
                if needs_account(&candidate.hooks.manifest, spec) {
                    report.server_account = self.parent.server_account().await?;
                }
                if previews_controllers && report.problems.is_empty() && report.missing_grants.is_empty() {
                    report.controllers = controllers::preview(&candidate, Arc::new(FixedCatalog::new(catalog))).await;
                }
                Ok(report)
            }
            // The client looks up the installed settings by the name in the manifest, and then tries again with them.
            Err(failure) => Ok(ReviewReport {
                problems: vec![failure.message],
                ..self.describe_unconfigured(spec).await.unwrap_or_default()
            }),
        }
    }

    /// The digest, and the manifest under an empty config.
    async fn describe_unconfigured(&self, spec: &PluginSpec) -> Option<ReviewReport> {
        let mut unconfigured = spec.clone();
        std::mem::take(&mut unconfigured.config).as_object()?;
        Some(describe(&*self.load("", &unconfigured).await.ok()?))
    }

    /// Of the stored objects, it checks those written after the revision `since`.
    /// An error means that the parent cluster could not be asked.
    pub(crate) async fn examine(
        &self,
        catalog: Arc<Catalog>,
        candidate: &LoadedPlugin,
        since: Revision,
    ) -> Result<ReviewReport> {
        let manifest = &candidate.hooks.manifest;
        let running = self.loader.running(&candidate.hooks.name);
        let mut report = ReviewReport {
            missing_grants: candidate.hooks.grants.partition().1,
            warnings: self.warnings(&catalog, manifest).await?,
            problems: self.conflicts(&catalog, candidate).await?,
            changes: api::manifest::changes(running.as_ref().map(|running| &*running.hooks.manifest), manifest),
            ..describe(candidate)
        };
        report.warnings.extend(self.dropped_finalizers(candidate));
        let is_unchanged = running.as_ref().is_some_and(|running| treats_data_alike(running, candidate));
        if report.problems.is_empty() && !is_unchanged {
            report.data_problems = self.data_problems(&RequestContext::internal(catalog), candidate, since).await;
        }
        Ok(report)
    }

    pub(super) fn installed(&self, candidate: &LoadedPlugin) -> Option<Plugin> {
        Plugin::read(&self.loader.plugins.get(&candidate.hooks.name)?.value()).ok()
    }

    fn dropped_finalizers(&self, candidate: &LoadedPlugin) -> BTreeSet<String> {
        let placed = self.installed(candidate).map(|plugin| plugin.status.finalizers).unwrap_or_default();
        let dropped = placed.into_iter().filter(|placed| controllers::is_obsolete(placed, &candidate.hooks));
        let describe = |placed: PlacedFinalizer| {
            let resource = qualified(&placed.resource, &placed.group);
            format!("once its controllers run, the finalizer {} is taken off {resource}, with no finalize", placed.name)
        };
        dropped.map(describe).collect()
    }

    /// The stored objects that the candidate would break, or would stop serving.
    async fn data_problems(&self, context: &RequestContext, candidate: &LoadedPlugin, since: Revision) -> Vec<String> {
        let mut problems = Vec::new();
        for resource in &candidate.resources {
            problems.extend(stored_data::problems(context, resource, since).await);
        }
        // The status says what is served, also while this replica has yet to load it.
        let installed = self.installed(candidate);
        for old in installed.iter().flat_map(|plugin| &plugin.status.resources) {
            let count = self.storage.cache.resource(&old.group, &old.resource).snapshot().len();
            if count > 0 && !candidate.hooks.manifest.stores(&old.group, &old.resource) {
                let name = qualified(&old.resource, &old.group);
                problems.push(format!("{name} would no longer be served, and has objects ({count})"));
            }
        }
        problems
    }

    async fn warnings(&self, catalog: &Catalog, manifest: &Manifest) -> Result<Vec<String>> {
        let in_parent = self.parent.discover().await?;
        let mut warnings: Vec<String> = manifest.schema_warnings().collect();
        warnings.extend(manifest.loopholes(catalog.resources().map(|resource| &resource.definition)));
        for (group, plural) in unserved_by_rules(catalog, manifest) {
            if !in_parent.iter().any(|found| found.group == group && found.plural == plural) {
                warnings.push(format!("its admission rules name {}, which is not served", qualified(plural, group)));
            }
        }
        for controller in &manifest.controllers {
            for used in std::iter::once(&controller.subject).chain(&controller.owns) {
                let (group, plural) = (&used.group, &used.resource);
                let is_in_parent = in_parent.iter().any(|found| found.group == *group && found.plural == *plural);
                if !is_in_parent && !manifest.serves(group, plural) && catalog.resource(group, plural).is_none() {
                    warnings.push(format!("its controller {} needs {used}, which is not served", controller.name));
                } else if catalog.computed(group, plural).is_some() {
                    warnings
                        .push(format!("its controller {} cannot follow {used}, which is computed", controller.name));
                }
            }
        }
        Ok(warnings)
    }
}

fn describe(plugin: &LoadedPlugin) -> ReviewReport {
    ReviewReport {
        digest: plugin.digest.clone(),
        manifest: plugin.hooks.manifest.source.clone(),
        ..ReviewReport::default()
    }
}

fn treats_data_alike(running: &LoadedPlugin, candidate: &LoadedPlugin) -> bool {
    let [before, after] =
        [running, candidate].map(|plugin| plugin.resources.iter().map(|resource| &resource.stored_as));
    running.digest == candidate.digest && running.spec.config == candidate.spec.config && before.eq(after)
}

/// The groups and plurals that admission rules name outright, and neither the plugin nor this server has.
fn unserved_by_rules<'m>(catalog: &Catalog, manifest: &'m Manifest) -> BTreeSet<(&'m str, &'m str)> {
    let named = manifest.admission.iter().flat_map(|rule| {
        rule.api_groups.iter().flat_map(|group| {
            rule.resources.iter().map(move |resource| (group.as_str(), resource.split('/').next().unwrap_or_default()))
        })
    });
    named
        .filter(|(group, plural)| {
            *group != "*"
                && *plural != "*"
                && !manifest.serves(group, plural)
                && catalog.resource(group, plural).is_none()
        })
        .collect()
}
