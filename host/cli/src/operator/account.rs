//! A plugin's ServiceAccount and roles in a cluster. They are written with the operator's credentials, so the cluster
//! refuses to give the plugin what the operator may not do.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use api::Json;
use api::object::split_api_version;
use api::plugin::account::{ServerAccount, needs_account, rbac_objects, rbac_selector};
use api::plugin::{Plugin, PluginSpec};
use api::rbac::{self, Rule};
use api::request::User;
use clap::Args;
use client::{Client, Method, collection_path, escape, object_path};
use serde_json::Value;

use crate::terminal::say;

pub const MANAGER: &str = "wasm-apiserver";
/// Bindings come first, so that none is left that names a role which someone else could then make.
const RBAC_PLURALS: [&str; 4] = ["rolebindings", "clusterrolebindings", "roles", "clusterroles"];

#[derive(Args)]
pub struct Rbac {
    /// The component: a .wasm file
    file: PathBuf,
    /// A Plugin object, in YAML or JSON, whose name, config and grants to use. By default, all that the plugin asks for
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
    /// The namespace that the server runs in
    #[arg(short, long, default_value = "wasm-apiserver")]
    namespace: String,
    /// The server's own ServiceAccount
    #[arg(long, default_value = "wasm-apiserver", value_name = "NAME")]
    server_account: String,
}

impl Rbac {
    pub async fn run(self) -> Result<()> {
        let read = |path: &PathBuf| {
            let plugin = Plugin::read(&crate::files::read_yaml(path)?).map_err(anyhow::Error::msg);
            plugin.with_context(|| path.display().to_string())
        };
        let plugin = self.plugin.as_ref().map(read).transpose()?;
        let config = plugin.as_ref().map_or(&Value::Null, |plugin| &plugin.spec.config);
        let bytes = std::fs::read(&self.file).with_context(|| self.file.display().to_string())?;
        let manifest = crate::author::describe_with(&bytes, config).await;
        let manifest = manifest.with_context(|| self.file.display().to_string())?;
        let asked = PluginSpec { grants: manifest.grants.clone(), ..PluginSpec::default() };
        let spec = plugin.as_ref().map_or(&asked, |plugin| &plugin.spec);
        let name = plugin.as_ref().map(Plugin::name).filter(|name| !name.is_empty()).unwrap_or(&manifest.name);
        let mut objects = manifest.cluster_roles(name, None);
        if needs_account(&manifest, spec) {
            let user = User::service_account(&self.namespace, &self.server_account).name;
            objects
                .splice(..0, rbac_objects(name, &manifest, spec, &ServerAccount { namespace: self.namespace, user }));
        } else {
            say(format!("# {} makes no calls to the cluster, so it needs no account of its own.", manifest.name));
        }
        for object in objects {
            say("---");
            api::encoding::yaml::encode(&object).map_err(anyhow::Error::msg)?.lines().for_each(say);
        }
        Ok(())
    }
}

fn path_of(object: &Value) -> String {
    let (group, version) = split_api_version(object["apiVersion"].text());
    object_path(
        group,
        version,
        object.namespace(),
        &format!("{}s", object["kind"].text().to_lowercase()),
        object.name(),
    )
}

async fn find(client: &Client, object: &Value) -> api::Result<Value> {
    super::find_at(client, &path_of(object)).await
}

/// Whether the cluster has at least these rights in place. What the operator may not read is taken to be there.
pub async fn is_in_place(client: &Client, wanted: &[Value]) -> Result<bool> {
    let rules = |role: &Value| api::encoding::typed::<Vec<Rule>>(&role["rules"]).unwrap_or_default();
    for object in wanted {
        let live = match find(client, object).await {
            Err(status) if status.code == 403 => continue,
            live => live?,
        };
        let held = rules(&live);
        if live.is_null() || !rules(object).iter().flat_map(Rule::actions).all(|action| rbac::covers(&held, &action)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Makes the objects, and deletes the plugin's roles that are not among them.
pub async fn apply(client: &Client, plugin: &str, server_namespace: &str, wanted: &[Value]) -> Result<()> {
    let describe = |object: &Value| format!("the {} {}", object["kind"].text(), object.name());
    for object in wanted {
        let live = find(client, object).await?;
        let is_ours = object.meta("labels").entries().iter().all(|(key, value)| live.meta("labels")[key] == *value);
        if !live.is_null() && !is_ours {
            bail!("{} exists, and was not made for this plugin: delete it, or choose another --name", describe(object));
        }
    }
    for object in wanted {
        let applied = client.apply(&path_of(object), MANAGER, object).await;
        applied.with_context(|| format!("cannot write {}", describe(object)))?;
    }
    delete_all_but(client, plugin, server_namespace, wanted).await
}

pub async fn remove(client: &Client, plugin: &str, server_namespace: &str) -> Result<()> {
    delete_all_but(client, plugin, server_namespace, &[]).await
}

async fn delete_all_but(client: &Client, plugin: &str, server_namespace: &str, kept: &[Value]) -> Result<()> {
    let kept: Vec<String> = kept.iter().map(path_of).collect();
    let selector = escape(&rbac_selector(plugin, server_namespace));
    let places = RBAC_PLURALS.map(|plural| (rbac::GROUP, "", plural));
    for (group, namespace, plural) in places.into_iter().chain([("", server_namespace, "serviceaccounts")]) {
        let all = client
            .get(&format!("{}?labelSelector={selector}", collection_path(group, "v1", namespace, plural)))
            .await?;
        let paths =
            all["items"].items().iter().map(|own| object_path(group, "v1", own.namespace(), plural, own.name()));
        for path in paths.filter(|path| !kept.contains(path)).collect::<Vec<_>>() {
            client.send(Method::DELETE, &path, &Value::Null).await?;
        }
    }
    Ok(())
}
