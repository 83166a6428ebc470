//! The cache and the embedded store. `tests/e2e/stores.rs` runs the same suite on a real etcd.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod cache;
mod suite;

use std::sync::Arc;

use arc_swap::ArcSwap;
use wasm_apiserver_store as store;

use self::store::encrypted::{Encrypted, Keys};
use self::store::sqlite::Sqlite;

#[tokio::test(flavor = "multi_thread")]
async fn sqlite_passes_the_store_suite() {
    let dir = tempfile::tempdir().unwrap();
    suite::run(async |name| Arc::new(Sqlite::open(&dir.path().join(name), Arc::default()).unwrap())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_encrypted_store_passes_the_store_suite() {
    let dir = tempfile::tempdir().unwrap();
    let config = b"resources: [{resources: [r.g], providers: [{aesgcm: {keys: [{name: a, secret: aaaaaaaaaaaaaaaaaaaaaw==}]}}]}]";
    let keys = Arc::new(ArcSwap::from_pointee(Keys::parse(config).unwrap()));
    suite::run(async |name| {
        let inner = Arc::new(Sqlite::open(&dir.path().join(name), Arc::default()).unwrap());
        Arc::new(Encrypted { inner, keys: keys.clone() })
    })
    .await;
}
