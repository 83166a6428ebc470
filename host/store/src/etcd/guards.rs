//! Guards, as keys that a write's transaction compares and then touches.

use std::sync::{Arc, Weak};
use std::time::Duration;

use etcd_client::{Compare, CompareOp, DeleteOptions, Txn, TxnOp};
use tokio::sync::Notify;

use super::keyspace::{HEAD_KEY, Keyspace, fresh_token};
use crate::{Guards, Result};

const PREFIX: &str = ".guards/";
/// A key that has been swept away looks as if it had never been written. So every guarded write compares this one too.
const SWEPT_KEY: &str = ".swept";
const SWEEP_DELAY: Duration = Duration::from_secs(60);

pub fn comparisons(keyspace: &Keyspace, guards: &Guards) -> Vec<Compare> {
    let keys = guards.names.iter().map(|name| [PREFIX, name].concat());
    let swept = (!guards.names.is_empty()).then(|| SWEPT_KEY.to_owned());
    let unseen = keyspace.to_etcd(guards.seen) + 1;
    keys.chain(swept).map(|key| Compare::mod_revision(keyspace.key(&key), CompareOp::Less, unseen)).collect()
}

pub fn touches(keyspace: &Keyspace, guards: &Guards) -> impl Iterator<Item = TxnOp> {
    guards.names.iter().map(|name| TxnOp::put(keyspace.key(&[PREFIX, name].concat()), "", None))
}

/// Deletes every replica's guards, if there are any.
pub async fn sweep(keyspace: &Keyspace) -> Result<()> {
    let any = Compare::create_revision(keyspace.key(PREFIX), CompareOp::Greater, 0).with_prefix();
    let transaction = Txn::new().when([any]).and_then([
        TxnOp::delete(keyspace.key(PREFIX), Some(DeleteOptions::new().with_prefix())),
        TxnOp::put(keyspace.key(SWEPT_KEY), "", None),
        TxnOp::put(keyspace.key(HEAD_KEY), fresh_token(), None),
    ]);
    keyspace.endpoints.write(|client| async move { client.kv_client().txn(transaction).await }).await.map(drop)
}

/// Sweeps a while after each time that guards are `used`, and after the start, for those that a crash has left.
pub async fn keep_sweeping(keyspace: Weak<Keyspace>, used: Arc<Notify>) {
    loop {
        tokio::time::sleep(SWEEP_DELAY).await;
        let Some(keyspace) = keyspace.upgrade() else { return };
        if sweep(&keyspace).await.is_ok() {
            drop(keyspace);
            used.notified().await;
        }
    }
}
