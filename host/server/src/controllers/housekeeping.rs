//! What each replica does for itself, and the collection of components that nothing uses.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use api::{Json, Result};
use serde_json::{Value, json};

use crate::call::Call;
use crate::pipeline;
use crate::plugins::chunks;
use crate::state::Server;

const IDENTITY_LABEL: &str = "apiserver.kubernetes.io/identity";
/// On a replica's lease: the digest of each plugin that it runs.
const PLUGINS_ANNOTATION: &str = "wasm-apiserver.io/plugins";
const LEASE_SECONDS: i64 = 30;
const RENEW_INTERVAL: Duration = Duration::from_secs(10);
/// An unused component goes after between one and two of these, which leaves an upload time to finish.
const COLLECT_INTERVAL: Duration = Duration::from_secs(1800);

pub async fn run(server: Arc<Server>) {
    let (history, mut marks) = (server.options.watch_history, VecDeque::new());
    let (mut renewed, mut announced) = (None::<Instant>, Value::Null);
    loop {
        marks.push_back((Instant::now(), server.storage.cache.revision()));
        while let Some((_, revision)) = marks.pop_front_if(|(taken, _)| taken.elapsed() >= history) {
            server.storage.cache.compact(revision);
        }
        // One server alone has nobody to tell.
        let running = json!(server.plugins.digests());
        if !server.options.storage.etcd_servers.is_empty()
            && (running != announced || renewed.is_none_or(|renewed| renewed.elapsed() >= RENEW_INTERVAL))
            && renew_lease(&server, &running).await.is_ok()
        {
            (renewed, announced) = (Some(Instant::now()), running);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn identity_leases(server: &Server) -> Vec<Value> {
    let leases = server.storage.cache.resource("coordination.k8s.io", "leases").snapshot();
    leases
        .range("kube-system", "")
        .filter(|lease| lease.label(IDENTITY_LABEL) == Some("wasm-apiserver"))
        .map(|lease| lease.value())
        .collect()
}

/// Renews this replica's identity lease, and deletes those that have expired.
async fn renew_lease(server: &Arc<Server>, running: &Value) -> Result<()> {
    let call = Call::bookkeeping(server);
    let target = |name: &str| call.builtin("coordination.k8s.io", "leases", "kube-system", name);
    let lease = json!({
        "metadata": { "labels": { IDENTITY_LABEL: "wasm-apiserver" }, "annotations": { PLUGINS_ANNOTATION: running.to_string() } },
        "spec": { "holderIdentity": server.identity, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": api::time::micros(call.time) },
    });
    pipeline::ensure(&call, &target(&server.identity)?, lease.clone()).await?;
    pipeline::edit(&call, &target(&server.identity)?, |stored| api::patch::merge(stored, &lease)).await?;
    for lease in identity_leases(server) {
        if api::time::parse(lease["spec"]["renewTime"].text())
            .is_none_or(|renewed| (call.time - renewed).num_seconds() > LEASE_SECONDS)
        {
            let options = api::options::DeleteOptions {
                resource_version: Some(lease.meta("resourceVersion").text().into()),
                ..Default::default()
            };
            pipeline::delete(&call, &target(lease.name())?, &options).await?;
        }
    }
    Ok(())
}

/// What each live replica runs of one plugin, for its status.
pub fn replicas(server: &Server, plugin: &str) -> Vec<Value> {
    let describe = |lease: Value| {
        let mut replica = json!({ "name": lease.name() });
        replica.set(
            "digest",
            serde_json::from_str::<Value>(lease.meta("annotations")[PLUGINS_ANNOTATION].text())
                .unwrap_or_default()
                .unset(plugin),
        );
        replica
    };
    identity_leases(server).into_iter().map(describe).collect()
}

pub async fn collect_components(server: Arc<Server>) {
    let mut unused = HashSet::new();
    loop {
        tokio::time::sleep(COLLECT_INTERVAL).await;
        let digests = |plugin: Value| {
            [&plugin["spec"], &plugin["status"]["active"], &plugin["status"]["previous"]]
                .map(|holder| holder["digest"].text().to_owned())
        };
        // A plugin that cannot be read may want any of them.
        let Ok(plugins) =
            server.registry.plugins.snapshot().all().map(|plugin| plugin.parse()).collect::<Result<Vec<_>, _>>()
        else {
            continue;
        };
        let wanted: Vec<String> = plugins.into_iter().flat_map(digests).collect();
        server.plugins.runtime.trim_cache(&wanted, COLLECT_INTERVAL);
        unused = chunks::collect(&server.storage, &wanted, &unused).await.unwrap_or_default();
    }
}
