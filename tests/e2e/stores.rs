//! The suite that every `Store` must pass, on a real etcd.

#[path = "../../host/store/tests/store/suite.rs"]
mod suite;

use std::sync::Arc;
use std::time::Duration;

use ::store::{self, Store, Write};

use crate::harness::peers::{Etcd, free_port};

async fn connect(endpoints: Vec<String>, name: &str) -> Arc<store::etcd::Etcd> {
    let settings =
        store::etcd::Settings { endpoints, prefix: format!("/{name}"), tls: None, compaction_interval: Duration::ZERO };
    Arc::new(store::etcd::Etcd::connect(&settings).await.unwrap())
}

#[test]
fn etcd_passes_the_store_suite_behind_a_dead_endpoint() {
    let etcd = Etcd::start();
    let dead = format!("http://127.0.0.1:{}", free_port());
    let open = async |name: &str| connect(vec![dead.clone(), etcd.url.clone()], name).await;
    tokio::runtime::Runtime::new().unwrap().block_on(suite::run(open));
}

#[test]
fn a_guard_that_has_been_swept_away_still_stops_a_write_from_before() {
    let etcd = Etcd::start();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let store = connect(vec![etcd.url.clone()], "swept").await;
        let put = |name: &str, seen| store.commit(suite::guarded(Write::put(name, "{}", 0), &["quota"], seen));
        let seen = store.commit(Write::put("g/r/first", "{}", 0)).await.unwrap();
        put("g/r/second", seen).await.unwrap();
        store.sweep_guards().await.unwrap();
        assert_eq!(put("g/r/late", seen).await, Err(store::Error::Conflict));
    });
    assert!(!etcd.keys("/swept").iter().any(|key| key.contains("quota")));
}
