//! Keeps the parent's APIServices and webhook configurations in step with the plugins. It touches only what it made.

mod wanted;

use std::sync::Arc;
use std::time::Duration;

use api::manifest::HOST_GROUP;
use api::object::{condition, set_condition};
use api::{Json, Result, Status};
use serde_json::{Value, json};

use self::wanted::Registrar;
use super::{Mirror, Parent};
use crate::call::Call;
use crate::client::{Method, collection_path, escape};
use crate::options::Service;
use crate::state::{Outage, Server};
use crate::{admission, pipeline};

pub const GROUP: &str = "apiregistration.k8s.io";
/// The `Plugin` condition that says whether the cluster's users reach it.
pub const AVAILABLE: &str = "Available";
/// On whatever we register: the Service that it is for, as `NAMESPACE/NAME`.
const MARK: &str = "wasm-apiserver.io/registered-for";
/// Changes that no collection announces, such as a renewed certificate, are noticed within this.
const RESYNC_INTERVAL: Duration = Duration::from_secs(2);

const PAUSE: Duration = Duration::from_millis(200);

pub fn is_ours(object: &Value, service: &Service) -> bool {
    object.meta("annotations")[MARK].text().split_once('/') == Some((&service.namespace, &service.name))
}

pub async fn run(server: Arc<Server>, parent: Arc<Parent>) {
    let Some((service, api_services)) = server.options.parent.api_service.as_ref().zip(parent.api_services.as_ref())
    else {
        return;
    };
    let (outage, mut owner) = (Outage::of("registration with the parent cluster"), None);
    let inputs = [
        &server.registry.plugins,
        &api_services.collection,
        &parent.webhooks[0].collection,
        &parent.webhooks[1].collection,
    ];
    loop {
        let changes = inputs.map(|collection| Box::pin(collection.change_after(collection.changed_at())));
        if parent.is_reachable() {
            let outcome = register(&server, &parent, service, api_services, &mut owner).await;
            // A conflict only means that a mirror was a moment behind.
            if !outcome.as_ref().is_err_and(|status| status.code == 409) && parent.is_reachable() {
                outage.note(&outcome);
            }
        }
        let _ = tokio::time::timeout(RESYNC_INTERVAL, futures::future::select_all(changes)).await;
    }
}

async fn register(
    server: &Arc<Server>,
    parent: &Parent,
    service: &Service,
    api_services: &Mirror,
    owner: &mut Option<Value>,
) -> Result<()> {
    if let Some(name) = server.options.parent.owner_cluster_role.as_ref().filter(|_| owner.is_none()) {
        let role =
            parent.client.get(&format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{}", escape(name))).await?;
        *owner =
            Some(json!([{ "apiVersion": role["apiVersion"], "kind": role["kind"], "name": name, "uid": role.uid() }]));
    }
    // A plugin that cannot be read may need any of what is registered.
    let plugins = server
        .registry
        .plugins
        .snapshot()
        .all()
        .filter(|plugin| !plugin.is_deleting)
        .map(|plugin| plugin.parse())
        .collect::<Result<Vec<_>, _>>();
    let mut plugins = plugins.map_err(Status::internal)?;
    plugins.retain(|plugin| !plugin["status"]["active"].is_null());
    let registrar = Registrar::new(server, service, &plugins, owner.clone())?;

    let mut outcome = converge(parent, service, api_services, (GROUP, "apiservices"), registrar.api_services()).await;
    for ((mirror, plural), phase) in parent.webhooks.iter().zip(admission::CONFIGURATIONS).zip(wanted::PHASES) {
        let own =
            converge(parent, service, mirror, (admission::WEBHOOK_GROUP, plural), registrar.webhooks(phase)).await;
        outcome = outcome.and_then(|is_settled| own.map(|is_also| is_settled && is_also));
    }
    for plugin in &plugins {
        let problem = match &outcome {
            Ok(true) => registrar.api_service_names(plugin).find_map(|name| unavailable(api_services, &name)),
            Err(status) if status.code != 409 => Some(format!("it cannot be registered: {status}")),
            _ => continue,
        };
        report(server, plugin, problem).await?;
    }
    if outcome != Ok(true) {
        // The role may have been made again, with another uid. And whoever undoes our writes must not be raced at full speed.
        *owner = None;
        tokio::time::sleep(PAUSE).await;
    }
    outcome.map(drop)
}

fn unavailable(api_services: &Mirror, name: &str) -> Option<String> {
    let api_service = api_services.collection.get(name).map(|stored| stored.value()).unwrap_or_default();
    let available = condition(&api_service, "Available");
    (available["status"] != "True").then(|| {
        format!(
            "the APIService {name} is not available: {}",
            available["message"].as_str().unwrap_or("it has not been checked yet")
        )
    })
}

async fn report(server: &Arc<Server>, plugin: &Value, problem: Option<String>) -> Result<()> {
    let (reason, message) = problem.as_deref().map_or(("Registered", ""), |problem| ("NotReachable", problem));
    let present = condition(plugin, AVAILABLE);
    if present["reason"] == reason && present["message"].text() == message {
        return Ok(());
    }
    let call = Call::bookkeeping(server);
    let note = |latest: &mut Value| {
        if latest["status"]["active"] == plugin["status"]["active"] {
            set_condition(latest, AVAILABLE, problem.is_none(), reason, message);
        }
    };
    pipeline::edit(&call, &call.builtin(HOST_GROUP, "plugins", "", plugin.name())?.through("status"), note).await
}

/// Whether `present` says all that `wanted` does. The parent adds defaults.
fn satisfies(present: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(map) => map.iter().all(|(key, inner)| match key.as_str() {
            // Some hosted clusters add exemptions of their own.
            "matchExpressions" => {
                inner.items().iter().all(|wanted| present[key].items().iter().any(|other| satisfies(other, wanted)))
            }
            _ => satisfies(&present[key], inner),
        }),
        Value::Array(items) => {
            items.len() == present.items().len()
                && present.items().iter().zip(items).all(|(present, wanted)| satisfies(present, wanted))
        }
        scalar => present == scalar,
    }
}

/// Makes our objects in a collection be `wanted`. Returns whether they already were. One failure does not stop the rest.
async fn converge(
    parent: &Parent,
    service: &Service,
    mirror: &Mirror,
    (group, plural): (&str, &str),
    wanted: Vec<Value>,
) -> Result<bool> {
    let (path, present) = (collection_path(group, "v1", "", plural), mirror.values());
    let mut writes = Vec::new();
    for object in &wanted {
        match present.iter().find(|other| other.name() == object.name()) {
            None => writes.push((Method::POST, path.clone(), object.clone())),
            Some(other) if is_ours(other, service) && !satisfies(other, object) => {
                let mut replacement = json!({ "metadata": other["metadata"] });
                api::patch::merge(&mut replacement, object);
                writes.push((Method::PUT, format!("{path}/{}", object.name()), replacement));
            }
            Some(_) => {}
        }
    }
    for unwanted in present
        .iter()
        .filter(|other| is_ours(other, service) && wanted.iter().all(|object| object.name() != other.name()))
    {
        let preconditions = json!({ "preconditions": { "resourceVersion": unwanted.meta("resourceVersion") } });
        writes.push((Method::DELETE, format!("{path}/{}", unwanted.name()), preconditions));
    }
    let mut outcome = Ok(writes.is_empty());
    for (method, path, body) in writes {
        match parent.client.send(method, &path, &body).await {
            Err(status) if status.code != 404 && outcome.is_ok() => outcome = Err(status),
            _ => {}
        }
    }
    outcome
}
