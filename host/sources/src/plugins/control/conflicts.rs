//! Whether a plugin's names are free, here and in a parent cluster.

use std::collections::BTreeSet;

use api::plugin::adoption::{COPY_RECORDS, SIDE_VERSION};
use api::status::qualified;
use api::{Json, Result};
use model::{Catalog, Origin, OtherServer};

use super::Checker;
use crate::name_lock::{ADOPT_ADVICE, name_conflict};
use crate::plugins::serving::LoadedPlugin;

fn groups_of(plugin: &LoadedPlugin) -> BTreeSet<&str> {
    plugin.resources.iter().map(|resource| resource.definition.group.as_str()).collect()
}

fn serves_version(plugin: &LoadedPlugin, group: &str, version: &str) -> bool {
    let own = plugin.hooks.manifest.resources.iter().filter(|own| own.group == group);
    own.flat_map(|own| &own.versions).any(|own| own.served && own.name == version)
}

impl Checker {
    pub(super) async fn conflicts(&self, catalog: &Catalog, candidate: &LoadedPlugin) -> Result<Vec<String>> {
        let resources = &candidate.resources;
        let gives_way = |origin: &Origin| candidate.spec.adopt && *origin == Origin::Crd { is_deleting: false };
        let mut conflicts: Vec<String> =
            resources.iter().filter_map(|resource| name_conflict(catalog, resource, gives_way)).collect();
        conflicts.extend(self.reserved_groups(catalog, candidate).await?);
        for group in groups_of(candidate) {
            conflicts.extend(self.conflict_in_parent(candidate, group).await?);
        }
        for resource in resources.iter().filter(|resource| resource.at(&resource.stored_as).is_none()) {
            conflicts.push(format!(
                "{} is stored as {}, which this plugin does not have: migrate to a version that it has first",
                resource.definition.full_name(),
                resource.stored_as
            ));
        }
        Ok(conflicts)
    }

    async fn reserved_groups(&self, catalog: &Catalog, candidate: &LoadedPlugin) -> Result<Option<String>> {
        let mut groups = candidate.hooks.manifest.reserved_groups();
        if candidate.hooks.plugin.component().is_of_first_release {
            // Such a plugin has always been free to take a domain that the server itself does not use.
            let is_the_servers = |group| catalog.in_group(group).any(|resource| resource.is_builtin());
            groups.retain(|group| !group.contains('.') || is_the_servers(group));
        }
        let name = |group: &&str| if group.is_empty() { "core".to_owned() } else { (*group).to_owned() };
        let list = |groups: &BTreeSet<&str>| groups.iter().map(name).collect::<Vec<_>>().join(", ");
        if groups.is_empty() {
            return Ok(None);
        }
        if !candidate.spec.allow_reserved_groups {
            return Ok(Some(format!(
                "it adds resources to groups that Kubernetes has for itself ({}): allow that with \
                 --allow-reserved-groups, or spec.allowReservedGroups",
                list(&groups)
            )));
        }
        let in_parent = self.parent.discover().await?;
        groups.retain(|group| {
            !(candidate.spec.adopt && group.contains('.'))
                && catalog.is_foreign(group)
                && in_parent.iter().any(|found| found.group == *group)
        });
        Ok((!groups.is_empty()).then(|| format!("the cluster already serves these groups: {}", list(&groups))))
    }

    /// The plurals of the parent's CRDs that the plugin would hide, or has too.
    async fn crds_in_the_way(
        &self,
        candidate: &LoadedPlugin,
        group: &str,
        others: &[OtherServer],
    ) -> Result<BTreeSet<String>> {
        if others.is_empty() {
            return Ok(BTreeSet::new());
        }
        let found = self.parent.discover().await?;
        let of_crds = found.iter().filter(|found| {
            found.group == group && others.iter().any(|other| other.is_for_crds && other.version == found.version)
        });
        let in_the_way = of_crds.filter(|found| {
            serves_version(candidate, group, &found.version) || candidate.hooks.manifest.serves(group, &found.plural)
        });
        Ok(in_the_way.map(|found| found.plural.clone()).collect())
    }

    /// A cluster sends each version of a group to one server, so another version of it is no conflict.
    async fn conflict_in_parent(&self, candidate: &LoadedPlugin, group: &str) -> Result<Option<String>> {
        let mut others = self.parent.served_elsewhere(group).await?;
        others.retain(|other| other.version != SIDE_VERSION);
        let crds = self.crds_in_the_way(candidate, group, &others).await?;
        let lacking = crds.iter().find(|plural| !candidate.hooks.manifest.stores(group, plural));
        let taken = |other: &&OtherServer| {
            serves_version(candidate, group, &other.version) && !(other.is_for_crds && candidate.spec.adopt)
        };
        Ok(match (lacking, crds.first(), others.iter().find(taken)) {
            (Some(plural), ..) => Some(format!(
                "the cluster already serves the group {group}, and the plugin would hide the CRD {}: choose another group or version",
                qualified(plural, group)
            )),
            (_, Some(plural), _) if !candidate.spec.adopt => {
                Some(format!("the cluster already serves {} as a CRD: {ADOPT_ADVICE}", qualified(plural, group)))
            }
            (.., Some(other)) => Some(format!(
                "the cluster already serves the group {group} (APIService {}.{group}): choose another group",
                other.version
            )),
            _ => None,
        })
    }

    /// Why the parent's CRDs cannot be taken over yet. A review does not ask this, since it comes before the copy.
    pub(super) async fn missing_copy(&self, candidate: &LoadedPlugin) -> Result<Option<String>> {
        let installed = self.installed(candidate).map(|plugin| plugin.status.resources).unwrap_or_default();
        for group in groups_of(candidate).into_iter().filter(|_| candidate.spec.adopt) {
            let others = self.parent.served_elsewhere(group).await?;
            for plural in self.crds_in_the_way(candidate, group, &others).await? {
                let name = qualified(&plural, group);
                let copy = self.storage.record(COPY_RECORDS, &name);
                let is_here = installed.iter().any(|own| own.full_name() == name)
                    || (copy["isComplete"].is_true() && self.parent.is_holding(copy["hold"].text()).await?);
                if !is_here {
                    return Ok(Some(format!(
                        "the objects of {name} have not been copied from the cluster: {ADOPT_ADVICE}"
                    )));
                }
            }
        }
        Ok(None)
    }
}
