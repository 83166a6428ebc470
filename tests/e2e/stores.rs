//! The suite that every `Store` must pass, on a real etcd.

#[path = "../../host/store/tests/store/suite.rs"]
mod suite;

use std::sync::Arc;
use std::time::Duration;

use ::store;

use crate::harness::peers::{Etcd, free_port};

#[test]
fn etcd_passes_the_store_suite_behind_a_dead_endpoint() {
    let etcd = Etcd::start();
    let dead = format!("http://127.0.0.1:{}", free_port());
    tokio::runtime::Runtime::new().unwrap().block_on(suite::run(async |name| {
        let settings = store::etcd::Settings {
            endpoints: vec![dead.clone(), etcd.url.clone()],
            prefix: format!("/{name}"),
            tls: None,
            compaction_interval: Duration::ZERO,
        };
        Arc::new(store::etcd::Etcd::connect(&settings).await.unwrap())
    }));
}
