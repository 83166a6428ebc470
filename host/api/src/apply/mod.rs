//! Server-side apply, and the record of who owns which field that every write keeps.

mod check;
mod fieldset;
mod managers;
mod walk;

use std::collections::BTreeSet;

use serde_json::Value;

pub use fieldset::FieldSet;
pub use managers::Ownership;

use self::managers::Entry;
use self::walk::{Changes, Emptied};
use crate::schema::Shape;
use crate::{Json, Result, Status};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A resource's versions. Each manager's fields are named in the version that it wrote in.
pub trait Versions: Sync {
    /// None for a version that no longer exists.
    fn shape(&self, api_version: &str) -> Option<Shape<'_>>;
    fn convert(&self, object: Value, api_version: &str) -> impl Future<Output = Result<Value>> + Send;
}

/// Who is writing, and through what.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub manager: &'a str,
    pub api_version: &'a str,
    pub subresource: &'a str,
    /// Top-level fields that this endpoint does not write, and so cannot own.
    pub ignored: &'a [&'a str],
}

impl Writer<'_> {
    fn may_own(&self, mut fields: FieldSet) -> FieldSet {
        self.ignored.iter().for_each(|name| fields.drop_field(name));
        fields.drop_identity();
        if self.subresource == "scale" {
            fields.keep_leaves();
        }
        fields
    }

    /// kube-apiserver gives no time to a write through `/scale`.
    fn time(&self) -> String {
        if self.subresource == "scale" { String::new() } else { crate::time::now() }
    }
}

/// The objects given to these methods carry no `managedFields`.
impl Ownership {
    /// Records a create, update or patch: the writer takes every field that it changed.
    pub async fn record_update(
        &mut self,
        old: &Value,
        new: &Value,
        writer: Writer<'_>,
        versions: &impl Versions,
    ) -> Result<()> {
        self.follow_schemas(versions);
        let changes = self.changes(old, new, writer, versions).await?;
        self.give_up(&changes, None);
        let taken = changes.into_iter().next().map(|(_, own)| own.changed).unwrap_or_default();
        if !taken.is_empty() {
            let entry = self.entry(writer, false);
            entry.fields.add(taken);
            entry.time = writer.time();
        }
        self.cap_updaters();
        Ok(())
    }

    /// Merges `config` into `live`, drops what the writer no longer applies, and returns the result.
    pub async fn apply(
        &mut self,
        live: &Value,
        config: &Value,
        writer: Writer<'_>,
        force: bool,
        versions: &impl Versions,
    ) -> Result<Value> {
        let shape = versions.shape(writer.api_version).unwrap_or_else(Shape::unknown);
        check::check(config, shape).map_err(|problem| {
            let target = format!(
                "{}/{}; {}, Kind={}",
                config.namespace(),
                config.name(),
                writer.api_version,
                config["kind"].text()
            );
            Status {
                code: 500,
                message: format!("failed to create typed patch object ({target}): {problem}"),
                ..Status::default()
            }
        })?;
        self.follow_schemas(versions);
        let mut merged = live.clone();
        walk::merge(&mut merged, config, shape);
        let entry = self.entry(writer, true);
        let last = std::mem::replace(&mut entry.fields, writer.may_own(walk::fields(config, shape)));
        let last_version = std::mem::replace(&mut entry.api_version, writer.api_version.into());
        if !last.is_empty() && (last_version != writer.api_version || !last.minus(&entry.fields).is_empty()) {
            merged = self.prune(merged, &last, &last_version, writer, versions).await?;
        }
        let changes = self.changes(live, &merged, writer, versions).await?;
        if !force {
            self.refuse_conflicts(&changes, writer, &adoptable(live, writer, shape))?;
        }
        self.give_up(&changes, Some(writer));
        if merged != *live {
            self.entry(writer, true).time = writer.time();
        }
        if writer.manager == "kubectl" && merged.meta("annotations").get(LAST_APPLIED).is_some() {
            let mut applied = config.clone();
            if let Some(annotations) = applied.at("metadata").get_mut("annotations") {
                annotations.unset(LAST_APPLIED);
            }
            merged.at("metadata").at("annotations").set(LAST_APPLIED, format!("{applied}\n"));
        }
        Ok(merged)
    }

    /// A version may have gone since an entry was written, or a part of its schema may have become atomic.
    fn follow_schemas(&mut self, versions: &impl Versions) {
        self.entries.retain_mut(|entry| {
            versions.shape(&entry.api_version).map(|shape| entry.fields.fold_atomic(shape)).is_some()
        });
    }

    /// What changed, in the writer's version first, and then in each other version that a manager uses.
    async fn changes(
        &self,
        old: &Value,
        new: &Value,
        writer: Writer<'_>,
        versions: &impl Versions,
    ) -> Result<Vec<(String, Changes)>> {
        let compare = |old: &Value, new: &Value, version: &str| {
            let Changes { changed, removed } =
                walk::compare(old, new, versions.shape(version).unwrap_or_else(Shape::unknown));
            (version.to_owned(), Changes { changed: writer.may_own(changed), removed: writer.may_own(removed) })
        };
        let mut changes = vec![compare(old, new, writer.api_version)];
        for version in self.versions().into_iter().filter(|version| *version != writer.api_version) {
            let old = versions.convert(old.clone(), version).await?;
            let new = versions.convert(new.clone(), version).await?;
            changes.push(compare(&old, &new, version));
        }
        Ok(changes)
    }

    fn versions(&self) -> BTreeSet<&str> {
        self.entries.iter().map(|entry| entry.api_version.as_str()).collect()
    }

    fn give_up(&mut self, changes: &[(String, Changes)], applier: Option<Writer<'_>>) {
        for (version, changes) in changes {
            for entry in self.entries.iter_mut().filter(|entry| entry.api_version == *version) {
                if applier.is_none_or(|applier| !entry.is(applier, true)) {
                    entry.fields.subtract(&changes.changed);
                    entry.fields.subtract(&changes.removed);
                }
            }
        }
    }

    /// Removes what the writer applied last time, unless it or anyone else still owns it.
    async fn prune(
        &self,
        merged: Value,
        last: &FieldSet,
        last_version: &str,
        writer: Writer<'_>,
        versions: &impl Versions,
    ) -> Result<Value> {
        let Some(last_shape) = versions.shape(last_version) else { return Ok(merged) };
        let last = last.with_named_parents(last_shape);
        let present = |object: &Value, shape| walk::fields(object, shape).with_named_parents(shape);
        let mut pruned = versions.convert(merged.clone(), last_version).await?;
        walk::remove(&mut pruned, &without_identity(last.clone()), last_shape, Emptied::Null);
        let others = self.versions().into_iter().filter(|version| *version != last_version);
        for version in self.versions().take(last_version).into_iter().chain(others) {
            let Some(shape) = versions.shape(version) else { continue };
            let mut kept = present(&versions.convert(pruned, version).await?, shape);
            for entry in self.entries.iter().filter(|entry| entry.api_version == version) {
                kept.add(entry.fields.with_named_parents(shape));
            }
            pruned = versions.convert(merged.clone(), version).await?;
            let unowned = present(&pruned, shape).minus(&kept);
            walk::remove(&mut pruned, &without_identity(unowned), shape, Emptied::Null);
        }
        // Only what the writer itself once applied may go: a default that nobody owns stays.
        let kept = present(&versions.convert(pruned, last_version).await?, last_shape);
        let mut result = versions.convert(merged, last_version).await?;
        let dropped = present(&result, last_shape).minus(&kept).intersection(&last);
        walk::remove(&mut result, &without_identity(dropped), last_shape, Emptied::NullIfAllowed);
        versions.convert(result, writer.api_version).await
    }

    fn refuse_conflicts(&self, changes: &[(String, Changes)], writer: Writer<'_>, adoptable: &FieldSet) -> Result<()> {
        let contested = |entry: &Entry| {
            let (_, changes) = changes.iter().find(|(version, _)| *version == entry.api_version)?;
            let paths = entry.fields.intersection(&changes.changed).minus(adoptable).paths();
            (!paths.is_empty()).then(|| (entry.describe(), paths))
        };
        let mut conflicts: Vec<_> =
            self.entries.iter().filter(|entry| !entry.is(writer, true)).filter_map(contested).collect();
        conflicts.sort();
        let message = match conflicts.as_slice() {
            [] => return Ok(()),
            [(owner, paths)] if paths.len() == 1 => {
                format!("Apply failed with 1 conflict: conflict with {owner}: {}", paths[0])
            }
            all => {
                let lines: Vec<String> = all
                    .iter()
                    .map(|(owner, paths)| format!("conflicts with {owner}:\n- {}", paths.join("\n- ")))
                    .collect();
                format!(
                    "Apply failed with {} conflicts: {}",
                    all.iter().map(|(_, paths)| paths.len()).sum::<usize>(),
                    lines.join("\n")
                )
            }
        };
        let causes = conflicts.iter().flat_map(|(owner, paths)| paths.iter().map(move |path| (owner, path)));
        Err(causes.fold(Status::new(409, message), |status, (owner, path)| {
            status.with_cause("FieldManagerConflict", format!("conflict with {owner}"), path)
        }))
    }
}

fn without_identity(mut fields: FieldSet) -> FieldSet {
    fields.drop_identity();
    fields
}

/// What kubectl last applied on the client side, and nobody has changed since, passes to its server-side apply.
fn adoptable(live: &Value, writer: Writer<'_>, shape: Shape<'_>) -> FieldSet {
    let annotation = live.meta("annotations")[LAST_APPLIED].as_str().filter(|_| writer.manager == "kubectl");
    let Some(Ok(last)) = annotation.map(|text| crate::encoding::json::parse(text.as_bytes())) else {
        return FieldSet::default();
    };
    let since = walk::compare(&last.value, live, shape);
    walk::fields(&last.value, shape).minus(&since.changed).minus(&since.removed)
}
