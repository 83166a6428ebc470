//! Who a plugin's controllers and computed resources act as, and the RBAC objects that a parent cluster needs for that.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{HostSecret, PluginSpec};
use crate::Json;
use crate::manifest::{Grant, Manifest};
use crate::rbac::{GROUP, Rule};
use crate::request::User;

/// On a standalone server, a plugin's user name is this and its own name.
pub const USER_PREFIX: &str = "system:plugin:";
const PLUGIN_LABEL: &str = "wasm-apiserver.io/account-of";
const SERVER_LABEL: &str = "wasm-apiserver.io/server-namespace";

pub fn standalone_user(plugin: &str) -> User {
    User::new(&format!("{USER_PREFIX}{plugin}"), &[]).authenticated()
}

/// What a plugin with an account may do without asking: anything to its own resources, and record Events.
pub fn inherent_grants<'a>(own: impl Iterator<Item = (&'a str, &'a str, Vec<&'a str>)>) -> Vec<Grant> {
    let verbs: Vec<&str> = crate::Verb::ALL.iter().map(crate::Verb::as_str).collect();
    let mut grants = vec![Grant::new("", "events", &["create", "patch"])];
    for (group, plural, subresources) in own {
        grants.push(Grant::new(group, plural, &verbs));
        let subresources = ["status", "scale", "finalizers"].into_iter().chain(subresources);
        grants.extend(subresources.map(|name| Grant::new(group, &format!("{plural}/{name}"), &verbs)));
    }
    grants
}

/// A server behind kube-apiserver, as the cluster knows it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerAccount {
    /// Where the plugins' ServiceAccounts are.
    pub namespace: String,
    /// The server's own user name.
    pub user: String,
}

pub fn service_account_name(plugin: &str) -> String {
    format!("plugin-{plugin}")
}

/// The label selector of the objects that [`rbac_objects`] makes.
pub fn rbac_selector(plugin: &str, server_namespace: &str) -> String {
    format!("{PLUGIN_LABEL}={plugin},{SERVER_LABEL}={server_namespace}")
}

fn subject(user: &str) -> Value {
    match User::new(user, &[]).as_service_account() {
        Some((namespace, name)) => json!({ "kind": "ServiceAccount", "namespace": namespace, "name": name }),
        None => json!({ "apiGroup": GROUP, "kind": "User", "name": user }),
    }
}

/// Rules that differ only in their resources become one.
fn merged(rules: impl IntoIterator<Item = Rule>) -> Vec<Rule> {
    let mut all: Vec<Rule> = Vec::new();
    for rule in rules {
        match all.iter_mut().find(|own| {
            own.verbs == rule.verbs && own.api_groups == rule.api_groups && own.resource_names == rule.resource_names
        }) {
            Some(own) if own.resources.contains(&rule.resources[0]) => {}
            Some(own) => own.resources.extend(rule.resources),
            None => all.push(rule),
        }
    }
    all
}

/// A role and its binding. With no namespace, they are cluster-wide.
fn role_and_binding(name: &str, namespace: &str, rules: &[Rule], user: &str) -> [Value; 2] {
    let kind = if namespace.is_empty() { "ClusterRole" } else { "Role" };
    let mut metadata = json!({ "name": name });
    metadata.set("namespace", Some(namespace).filter(|namespace| !namespace.is_empty()));
    let api_version = format!("{GROUP}/v1");
    let role = json!({ "apiGroup": GROUP, "kind": kind, "name": name });
    [
        json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules }),
        json!({ "apiVersion": api_version, "kind": format!("{kind}Binding"), "metadata": metadata, "roleRef": role, "subjects": [subject(user)] }),
    ]
}

/// Whether a cluster must know of the plugin. One that only computes, from what other servers say, never calls it.
pub fn needs_account(manifest: &Manifest, spec: &PluginSpec) -> bool {
    let has_stored = manifest.resources.iter().any(|own| own.computed.is_none());
    let has_reason = has_stored || !manifest.grants.is_empty() || !spec.host_secrets.is_empty();
    !manifest.controllers.is_empty() || (manifest.makes_calls() && has_reason)
}

/// The plugin's ServiceAccount, roles for the spec's grants, and the server's right to act as that account.
pub fn rbac_objects(plugin: &str, manifest: &Manifest, spec: &PluginSpec, server: &ServerAccount) -> Vec<Value> {
    let accepted = &spec.grants;
    let account = service_account_name(plugin);
    let mut grants = inherent_grants(manifest.resources.iter().map(|own| {
        let custom = own.versions.iter().flat_map(|version| &version.subresources.custom);
        (own.group.as_str(), own.names.plural.as_str(), custom.map(|custom| custom.name.as_str()).collect())
    }));
    grants.extend_from_slice(accepted);
    // A cluster that enforces owner references' permissions asks this of whoever sets `blockOwnerDeletion`.
    for owner in manifest.controllers.iter().filter(|own| !own.owns.is_empty()).map(|own| &own.subject) {
        let reading = accepted.iter().filter(|grant| grant.reads() && grant.covers(&owner.group, &owner.resource));
        let finalizers = Grant::new(&owner.group, &format!("{}/finalizers", owner.resource), &["update"]);
        grants.extend(reading.map(|grant| Grant { namespaces: grant.namespaces.clone(), ..finalizers.clone() }));
    }
    let mut rules: BTreeMap<&str, Vec<Rule>> = BTreeMap::new();
    for grant in &grants {
        for namespace in grant.namespaces.iter().map(String::as_str).chain(grant.namespaces.is_empty().then_some("")) {
            rules.entry(namespace).or_default().push(grant.rule());
        }
    }

    // The server reads these as the account. The plugin cannot, since its calls are checked against its grants first.
    for HostSecret { secret, .. } in &spec.host_secrets {
        let read = Rule {
            verbs: vec!["get".into()],
            resource_names: vec![secret.name.clone()],
            ..Grant::new("", "secrets", &[]).rule()
        };
        rules.entry(&secret.namespace).or_default().push(read);
    }

    let metadata = json!({ "name": account, "namespace": server.namespace });
    let mut objects = vec![json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata })];
    let name = format!("{}:{account}", server.namespace);
    let user = User::service_account(&server.namespace, &account).name;
    for (namespace, rules) in rules {
        objects.extend(role_and_binding(&name, namespace, &merged(rules), &user));
    }
    let assume = Rule { resource_names: vec![account], ..Grant::new("", "serviceaccounts", &["impersonate"]).rule() };
    objects.extend(role_and_binding(&format!("{name}:impersonate"), &server.namespace, &[assume], &server.user));
    for object in &mut objects {
        object.set_meta("labels", json!({ PLUGIN_LABEL: plugin, SERVER_LABEL: server.namespace }));
    }
    objects
}
