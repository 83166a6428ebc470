//! Each replica's Lease, which says that it is alive, where it listens, and which plugins it runs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use api::{Json, Result};
use serde_json::{Value, json};

use crate::home::{Home, LEASES};
use crate::state::{Outage, Server};

const IDENTITY_LABEL: &str = "apiserver.kubernetes.io/identity";
/// Finds the leases, in a query.
pub const SELECTOR: &str = "labelSelector=apiserver.kubernetes.io%2Fidentity%3Dwasm-apiserver";
/// The digest of each plugin that the replica runs, by name.
const PLUGINS_ANNOTATION: &str = "wasm-apiserver.io/plugins";
/// The name is kube-apiserver's.
const ADDRESS_ANNOTATION: &str = "control-plane.kubernetes.io/peer-advertise-address";
const LEASE_SECONDS: i64 = 30;
const RENEW_INTERVAL: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Replica {
    pub name: String,
    pub address: Option<String>,
    digests: Value,
}

impl Replica {
    pub fn digest(&self, plugin: &str) -> Option<&str> {
        self.digests[plugin].as_str()
    }
}

fn namespace(server: &Server) -> &str {
    server.parent.as_ref().map_or("kube-system", |parent| &parent.namespace)
}

fn leases(server: &Server) -> Vec<Value> {
    let all = server.leases.snapshot();
    all.range(namespace(server), "")
        .filter(|lease| lease.label(IDENTITY_LABEL) == Some("wasm-apiserver"))
        .map(|lease| lease.value())
        .collect()
}

fn has_expired(lease: &Value) -> bool {
    let seconds = lease["spec"]["leaseDurationSeconds"].as_i64().unwrap_or_default();
    api::time::parse(lease["spec"]["renewTime"].text())
        .is_none_or(|renewed| (chrono::Utc::now() - renewed).num_seconds() > seconds)
}

/// Every live replica, this one included. A server that is alone has no lease, and so finds none.
pub fn live(server: &Server) -> Vec<Replica> {
    let describe = |lease: &Value| {
        let annotations = lease.meta("annotations");
        Replica {
            name: lease.name().into(),
            address: annotations[ADDRESS_ANNOTATION].as_str().map(String::from),
            digests: serde_json::from_str(annotations[PLUGINS_ANNOTATION].text()).unwrap_or_default(),
        }
    };
    leases(server).iter().filter(|lease| !has_expired(lease)).map(describe).collect()
}

/// Renews this replica's lease, at once when its plugins change, and deletes the leases that have expired.
pub async fn keep_lease(server: Arc<Server>) {
    let (mut announced, outage) = (None::<(Instant, Value)>, Outage::of("this replica's Lease"));
    loop {
        let running = json!(server.plugins.digests());
        if announced
            .as_ref()
            .is_none_or(|(renewed, digests)| *digests != running || renewed.elapsed() >= RENEW_INTERVAL)
        {
            let outcome = renew(&server, &running).await;
            // An outage of the store or of the parent is logged where it is noticed.
            if !outcome.as_ref().is_err_and(|status| status.code >= 500) {
                outage.note(&outcome);
            }
            announced = outcome.ok().map(|()| (Instant::now(), running));
        }
        for lease in leases(&server).iter().filter(|lease| has_expired(lease) && announced.is_some()) {
            // Another replica may have got there first, and otherwise this is tried again.
            let _ = Home(&server)
                .delete(LEASES, namespace(&server), lease.name(), lease.meta("resourceVersion").as_str())
                .await;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn renew(server: &Arc<Server>, running: &Value) -> Result<()> {
    let mut annotations = json!({ PLUGINS_ANNOTATION: running.to_string() });
    annotations.set(ADDRESS_ANNOTATION, server.peering.as_ref().map(|peering| peering.address.to_string()));
    let lease = json!({
        "metadata": { "name": server.identity, "labels": { IDENTITY_LABEL: "wasm-apiserver" }, "annotations": annotations },
        "spec": { "holderIdentity": server.identity, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": api::time::micros(chrono::Utc::now()) },
    });
    Home(server).put(LEASES, namespace(server), &lease).await
}

/// If this fails, the lease expires.
pub async fn give_up_lease(server: &Arc<Server>) {
    let _ = Home(server).delete(LEASES, namespace(server), &server.identity, None).await;
}
