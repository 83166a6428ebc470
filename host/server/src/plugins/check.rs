//! Whether a plugin can be served. An install, an upgrade, a rollback and a dry run all ask this.

use std::collections::BTreeSet;
use std::sync::Arc;

use api::manifest::{Grant, HOST_GROUP, Manifest};
use api::{Json, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::Value;

use super::{Loaded, Spec, chunks, data, source};
use crate::call::Call;
use crate::catalog::{Catalog, Origin, Resource};
use crate::home::{Home, SECRETS};
use crate::parent::Parent;
use crate::state::Server;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub digest: String,
    manifest: Value,
    pub missing_grants: Vec<Grant>,
    changes: Vec<String>,
    warnings: Vec<String>,
    pub problems: Vec<String>,
    pub data_problems: Vec<String>,
}

/// Fetches, compiles and loads a candidate. Nothing is served.
pub async fn load(server: &Arc<Server>, name: &str, spec: &Spec) -> Result<Arc<Loaded>, String> {
    if server.options.disable_plugins {
        return Err("the server was started with --disable-plugins".into());
    }
    let digest = obtain(server, spec).await?;
    let stored_in = |resource: &str| {
        spec.storage_versions.get(resource).cloned().or_else(|| data::storage_version(&server.storage, resource))
    };
    server.plugins.load(server, name, &digest, spec.clone(), stored_in).await
}

/// Gets the component into the store, and returns its digest. One that is there needs its source no more.
async fn obtain(server: &Arc<Server>, spec: &Spec) -> Result<String, String> {
    let storage = &server.storage;
    if spec.source.url.is_empty() || (!spec.digest.is_empty() && chunks::listed(storage, &spec.digest).await?.is_some())
    {
        if chunks::listed(storage, &spec.digest).await?.is_none()
            && (!spec.source.chunks.is_empty() || spec.digest == super::digest(&[]))
        {
            chunks::adopt(storage, &spec.digest, &spec.source.chunks).await?;
        }
        let missing = || {
            format!(
                "the component {} is not stored: give spec.source, or use `wasm-apiserver plugin install`",
                spec.digest
            )
        };
        return chunks::listed(storage, &spec.digest).await?.map(|_| spec.digest.clone()).ok_or_else(missing);
    }
    let mut credentials = Value::Null;
    if let Some(reference) = &spec.source.pull_secret {
        let key = store::cache::object_key(&reference.namespace, &reference.name);
        let secret = Home(server)
            .get(SECRETS, &reference.namespace, &reference.name)
            .await
            .map_err(|status| format!("the pull secret {key} cannot be read: {status}"))?;
        let decoded = BASE64_STANDARD.decode(secret["data"][".dockerconfigjson"].text()).unwrap_or_default();
        credentials = api::encoding::json::parse(&decoded)
            .map_err(|_| format!("the pull secret {key} has no .dockerconfigjson"))?
            .value;
    }
    let bytes = source::download(&spec.source.url, &credentials).await?;
    source::check_digest(&bytes, &spec.digest)?;
    chunks::store_component(storage, &bytes).await.map_err(|status| status.message)
}

pub async fn review(server: &Arc<Server>, name: &str, spec: &Spec) -> Result<Report> {
    Ok(match load(server, name, spec).await {
        Ok(candidate) => examine(server, &candidate).await?,
        // The plugin may yet work under the settings that it is installed with, which its name leads to.
        Err(problem) => Report { problems: vec![problem], ..outline(server, spec).await.unwrap_or_default() },
    })
}

/// The digest, and the manifest under an empty config.
async fn outline(server: &Arc<Server>, spec: &Spec) -> Option<Report> {
    let mut unconfigured = spec.clone();
    std::mem::take(&mut unconfigured.config).as_object()?;
    let candidate = load(server, "", &unconfigured).await.ok()?;
    Some(Report {
        digest: candidate.digest.clone(),
        manifest: candidate.hooks.manifest.source.clone(),
        ..Report::default()
    })
}

/// An error means that the parent cluster could not be asked.
pub async fn examine(server: &Arc<Server>, candidate: &Loaded) -> Result<Report> {
    let (call, manifest) = (Call::bookkeeping(server), &candidate.hooks.manifest);
    let current = server.plugins.loaded(&candidate.hooks.name);
    let is_granted =
        |asked: &&Grant| candidate.spec.grants.iter().any(|given| given.covers(&asked.group, &asked.resource));
    let mut report = Report {
        digest: candidate.digest.clone(),
        manifest: manifest.source.clone(),
        missing_grants: manifest.grants.iter().filter(|asked| !is_granted(asked)).cloned().collect(),
        problems: candidate.resources.iter().filter_map(|resource| clash(&call.catalog, resource)).collect(),
        ..Report::default()
    };
    let mut unserved = unserved_by_rules(&call.catalog, manifest);
    if let Some(parent) = &server.parent {
        let theirs = parent.resources.discover().await?;
        unserved.retain(|(group, plural)| !theirs.iter().any(|own| own.group == *group && own.plural == *plural));
        ask_parent(server, parent, manifest, &mut report).await?;
    }
    let warn = |(group, plural): (&str, &str)| {
        format!("its admission rules name {}, which is not served", api::status::qualified(plural, group))
    };
    report.warnings.extend(unserved.into_iter().map(warn));

    let (before, after) = (current.as_deref().map(surface).unwrap_or_default(), surface(candidate));
    report.changes = before
        .difference(&after)
        .map(|line| format!("- {line}"))
        .chain(after.difference(&before).map(|line| format!("+ {line}")))
        .take(api::limits::FIELD_ERRORS)
        .collect();
    for resource in candidate.resources.iter().filter(|resource| resource.at(&resource.stored_as).is_none()) {
        report.problems.push(format!(
            "{} is stored as {}, which this plugin does not have: migrate to a version that it has first",
            resource.definition.full_name(),
            resource.stored_as
        ));
    }
    let stored_as =
        |loaded: &Loaded| loaded.resources.iter().map(|resource| resource.stored_as.clone()).collect::<Vec<_>>();
    let is_unchanged = current.as_ref().is_some_and(|current| {
        current.digest == candidate.digest
            && current.spec.config == candidate.spec.config
            && stored_as(current) == stored_as(candidate)
    });
    if is_unchanged || !report.problems.is_empty() {
        return Ok(report);
    }
    for resource in &candidate.resources {
        report.data_problems.extend(data::problems(&call, resource).await);
    }
    for dropped in current.iter().flat_map(|current| &current.resources).filter(|old| !old.collection.is_empty()) {
        if !candidate.resources.iter().any(|new| Arc::ptr_eq(&new.collection, &dropped.collection)) {
            report.data_problems.push(format!(
                "{} would no longer be served, and has objects ({})",
                dropped.definition.full_name(),
                dropped.collection.snapshot().len()
            ));
        }
    }
    Ok(report)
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

async fn ask_parent(server: &Arc<Server>, parent: &Parent, manifest: &Manifest, report: &mut Report) -> Result<()> {
    for group in manifest.resources.iter().map(|resource| &resource.group).collect::<BTreeSet<_>>() {
        report.problems.extend(parent.rival(&server.options, group).await?);
    }
    for grant in &manifest.grants {
        if server.catalog().in_group(&grant.group).next().is_none() && !parent.resources.can_serve(grant).await? {
            report.warnings.push(format!(
                "the server's own account may not list and watch {grant} in the cluster, so those reads will fail"
            ));
        }
    }
    Ok(())
}

/// Why `resource` cannot take its names, if something else has one of them.
pub fn clash(catalog: &Catalog, resource: &Resource) -> Option<String> {
    let (definition, name) = (&resource.definition, resource.definition.full_name());
    if [HOST_GROUP, crate::storage::INTERNAL_GROUP].contains(&definition.group.as_str())
        || catalog.in_group(&definition.group).any(|other| other.origin == Origin::Builtin)
    {
        return Some(format!("the group of {name} belongs to the server itself"));
    }
    let absent = catalog
        .absence(&definition.group, &definition.names.plural)
        .filter(|absence| absence.owner != resource.origin.to_string() && absence.plugin.is_some());
    let words = |names: &api::definition::Names| {
        [&names.plural, &names.singular, &names.kind, &names.list_kind]
            .into_iter()
            .chain(&names.short_names)
            .cloned()
            .collect::<BTreeSet<_>>()
    };
    let is_itself = |other: &Resource| match (&other.origin, &resource.origin) {
        (Origin::Crd { .. }, Origin::Crd { .. }) => other.definition.full_name() == name,
        (theirs, ours) => theirs == ours,
    };
    let taken = catalog.in_group(&definition.group).filter(|other| !is_itself(other)).find_map(|other| {
        let word = words(&other.definition.names).intersection(&words(&definition.names)).next().cloned()?;
        let is_crd = matches!(other.origin, Origin::Crd { .. });
        let caution = if is_crd { ". Deleting a CRD deletes its objects, so save them before" } else { "" };
        Some(format!(
            "{word:?} is already in use by {}, which {} serves: choose another group, or remove that first{caution}",
            other.definition.full_name(),
            other.origin
        ))
    });
    taken.or(absent.map(|absence| format!("{name} belongs to {}: remove that first", absence.owner)))
}

/// The API that a plugin serves, one fact a line, for comparing with another.
fn surface(plugin: &Loaded) -> BTreeSet<String> {
    fn fields(prefix: &str, schema: &Value, lines: &mut BTreeSet<String>) {
        let schema = [&schema["items"], &schema["additionalProperties"]]
            .into_iter()
            .find(|inner| inner.is_object())
            .unwrap_or(schema);
        for (name, field) in schema["properties"].entries() {
            let required = if schema["required"].has_text(name) { ", required" } else { "" };
            lines.insert(format!("{prefix}.{name} ({}{required})", field["type"].as_str().unwrap_or("any")));
            fields(&format!("{prefix}.{name}"), field, lines);
        }
    }
    let manifest = &plugin.hooks.manifest;
    let mut lines: BTreeSet<String> = manifest
        .admission
        .iter()
        .map(|rule| format!("admission: {rule}"))
        .chain(manifest.grants.iter().map(|grant| format!("reads {grant}")))
        .collect();
    for (definition, version) in manifest
        .resources
        .iter()
        .flat_map(|definition| definition.versions.iter().map(move |version| (definition, version)))
    {
        let name = format!("{} {}", definition.full_name(), version.name);
        lines.insert(format!("{name} ({}{})", definition.scope, if version.served { "" } else { ", not served" }));
        lines.extend(version.subresources.custom.iter().map(|custom| format!("{name} /{}", custom.name)));
        fields(&format!("{name} "), &version.schema.source, &mut lines);
    }
    lines
}
