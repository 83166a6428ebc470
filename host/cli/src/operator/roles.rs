//! The ClusterRoles through which a plugin's resources join `admin`, `edit` and `view`. They are written with the
//! operator's credentials, so nobody gives away what they may not do.

use anyhow::{Context, Result, ensure};
use api::Json;
use api::manifest::{Manifest, USER_ROLES};
use api::plugin::Plugin;
use api::plugin::roles::{ROLE_LABEL, role_name};
use client::{Client, Method, object_path};
use serde_json::{Value, json};

use super::{account, find_at};
use crate::terminal::say;

fn path_of(name: &str) -> String {
    object_path(api::rbac::GROUP, "v1", "", "clusterroles", name)
}

/// Says what the plugin offers, and whether that is still to be accepted.
pub async fn show(client: &Client, name: &str, manifest: &Manifest, is_accepted: bool) -> Result<()> {
    manifest.roles.iter().for_each(|rule| say(format!("{name} {rule}")));
    if !is_accepted && !account::is_in_place(client, &manifest.cluster_roles(name, None)).await? {
        say("Those roles stay as they are. Pass --grant to change them.");
    }
    Ok(())
}

/// The roles that were made for this plugin. What the operator may not read is taken to be absent.
async fn present(client: &Client, plugin: &str) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    for role in USER_ROLES {
        match find_at(client, &path_of(&role_name(plugin, role))).await {
            Err(status) if status.code == 403 => {}
            role => found.extend(Some(role?).filter(|role| !role.is_null())),
        }
    }
    Ok(found)
}

pub async fn accept(client: &Client, plugin: &Plugin, manifest: &Manifest) -> Result<()> {
    let wanted = manifest.cluster_roles(plugin.name(), Some(&plugin.metadata.uid));
    for role in present(client, plugin.name()).await? {
        let is_wanted = wanted.iter().any(|own| own.name() == role.name());
        let is_ours = role.meta("labels")[ROLE_LABEL] == plugin.name();
        ensure!(is_ours || !is_wanted, "the ClusterRole {} exists, and was not made for this plugin", role.name());
        if is_ours && !is_wanted {
            client.send(Method::DELETE, &path_of(role.name()), &Value::Null).await?;
        }
    }
    for role in &wanted {
        let applied = client.apply(&path_of(role.name()), account::MANAGER, role).await;
        applied.with_context(|| format!("cannot write the ClusterRole {}", role.name()))?;
    }
    Ok(())
}

/// Lets the roles outlive the plugin, since CRDs go on serving its resources.
pub async fn keep(client: &Client, plugin: &str) -> Result<()> {
    for role in present(client, plugin).await? {
        client.send(Method::PATCH, &path_of(role.name()), &json!({ "metadata": { "ownerReferences": null } })).await?;
    }
    Ok(())
}
