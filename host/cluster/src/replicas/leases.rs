//! Each replica's Lease, which says that it is alive, where it listens, and which plugins it runs.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use api::{Json, Result};
use model::{CatalogSource, ObjectKind, Objects, Outage};
use serde_json::{Value, json};
use store::cache::Collection;
use tokio::sync::watch;

const IDENTITY_LABEL: &str = "apiserver.kubernetes.io/identity";
/// The label selector of the replicas' Leases.
pub const LEASE_SELECTOR: &str = "apiserver.kubernetes.io/identity=wasm-apiserver";
const PLUGINS_ANNOTATION: &str = "wasm-apiserver.io/plugins";
/// Where clients in the cluster reach the replica.
const ENDPOINT_ANNOTATION: &str = "wasm-apiserver.io/endpoint";
/// The name is kube-apiserver's.
const ADDRESS_ANNOTATION: &str = "control-plane.kubernetes.io/peer-advertise-address";
const LEASE_SECONDS: i64 = 30;
const RENEW_INTERVAL: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// The digest of each plugin that a replica runs, by name.
type Digests = BTreeMap<String, String>;

#[derive(PartialEq)]
pub struct Replica {
    pub name: String,
    pub address: Option<String>,
    pub digests: Digests,
}

pub struct Replicas {
    /// This replica's name.
    pub identity: String,
    /// Where the others reach this replica, if they forward requests.
    pub address: Option<SocketAddr>,
    pub endpoint: SocketAddr,
    pub leases: Arc<Collection>,
    /// The namespace of the Leases.
    pub namespace: String,
    pub objects: Arc<dyn Objects>,
    /// The live replicas, as of the last change.
    pub known: watch::Sender<Vec<Replica>>,
}

fn has_expired(lease: &Value) -> bool {
    let seconds = lease["spec"]["leaseDurationSeconds"].as_i64().unwrap_or_default();
    api::time::parse(lease["spec"]["renewTime"].text())
        .is_none_or(|renewed| (chrono::Utc::now() - renewed).num_seconds() > seconds)
}

impl Replicas {
    fn all_leases(&self) -> Vec<Value> {
        let snapshot = self.leases.snapshot();
        let ours =
            snapshot.range(&self.namespace, "").filter(|lease| lease.label(IDENTITY_LABEL) == Some("wasm-apiserver"));
        ours.map(|lease| lease.value()).collect()
    }

    /// Every live replica, this one included. A server on the embedded store has no Lease, and so finds none.
    pub fn live(&self) -> Vec<Replica> {
        let describe = |lease: &Value| {
            let annotations = lease.meta("annotations");
            Replica {
                name: lease.name().into(),
                address: annotations[ADDRESS_ANNOTATION].as_str().map(String::from),
                digests: serde_json::from_str(annotations[PLUGINS_ANNOTATION].text()).unwrap_or_default(),
            }
        };
        self.all_leases().iter().filter(|lease| !has_expired(lease)).map(describe).collect()
    }

    /// Resolves when a replica next comes or goes, or changes its plugins.
    pub fn next_change(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut known = self.known.subscribe();
        async move { drop(known.changed().await) }
    }

    /// Renews this replica's Lease, at once when its plugins change, and deletes the Leases that have expired.
    pub async fn keep_lease(self: Arc<Self>, catalogs: Arc<dyn CatalogSource>, running_plugins: impl Fn() -> Digests) {
        let outage = Outage::of("this replica's Lease");
        let mut announced = None::<(Instant, Digests)>;
        loop {
            let catalog = catalogs.current();
            let seen = self.leases.changed_at();
            let running = running_plugins();
            if announced
                .as_ref()
                .is_none_or(|(renewed, digests)| *digests != running || renewed.elapsed() >= RENEW_INTERVAL)
            {
                let outcome = self.renew(&running).await;
                // An outage of the store or of the parent is logged where it is noticed.
                if !outcome.as_ref().is_err_and(|status| status.code >= 500) {
                    outage.note(&outcome);
                }
                announced = outcome.ok().map(|()| (Instant::now(), running));
            }
            for lease in self.all_leases().iter().filter(|lease| has_expired(lease) && announced.is_some()) {
                // Another replica may have got there first, and otherwise this is tried again.
                let _ = self
                    .objects
                    .delete(ObjectKind::Lease, &self.namespace, lease.name(), lease.meta("resourceVersion").as_str())
                    .await;
            }
            let live = self.live();
            if *self.known.borrow() != live {
                self.known.send_replace(live);
            }
            let pause = announced
                .as_ref()
                .map_or(RETRY_INTERVAL, |(renewed, _)| RENEW_INTERVAL.saturating_sub(renewed.elapsed()));
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                () = self.leases.change_after(seen) => {}
                () = catalogs.clone().change_after(catalog) => {}
            }
        }
    }

    async fn renew(&self, running: &Digests) -> Result<()> {
        let mut annotations = json!({ PLUGINS_ANNOTATION: json!(running).to_string() });
        annotations.set(ENDPOINT_ANNOTATION, self.endpoint.to_string());
        annotations.set(ADDRESS_ANNOTATION, self.address.map(|address| address.to_string()));
        let now = api::time::micros(chrono::Utc::now());
        let lease = json!({
            "metadata": { "name": self.identity, "labels": { IDENTITY_LABEL: "wasm-apiserver" }, "annotations": annotations },
            "spec": { "holderIdentity": self.identity, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": now },
        });
        self.objects.upsert(ObjectKind::Lease, &self.namespace, &lease).await
    }

    /// If this fails, the Lease expires.
    pub async fn give_up_lease(&self) {
        let _ = self.objects.delete(ObjectKind::Lease, &self.namespace, &self.identity, None).await;
    }
}
