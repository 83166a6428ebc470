//! Elects the replica that runs the controllers. Their writes are all compare-and-swaps, so the moment in which two
//! replicas both lead does no harm.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::state::Server;

const RECORDS: &str = "leaders";
const NAME: &str = "controllers";
const RENEW_INTERVAL: Duration = Duration::from_secs(1);
/// Another replica takes over once it has seen no renewal for this long, by its own clock.
const TERM: Duration = Duration::from_secs(5);

/// Keeps the tasks that `start` makes running for as long as this replica leads.
pub async fn while_leading(server: Arc<Server>, start: impl Fn(&Arc<Server>) -> JoinSet<()>) {
    if !server.options.storage.is_shared() {
        start(&server).join_all().await;
        return;
    }
    let records = server.storage.records(RECORDS);
    let (mut tasks, mut last_change) = (None, (0, Instant::now()));
    loop {
        let stored = records.get(NAME);
        let revision = stored.as_ref().map_or(0, |stored| stored.revision);
        if revision != last_change.0 {
            last_change = (revision, Instant::now());
        }
        let is_free =
            stored.is_none_or(|stored| stored.value()["holder"] == *server.identity) || last_change.1.elapsed() > TERM;
        let claim =
            store::Write::put(records.store_key(NAME), json!({ "holder": server.identity }).to_string(), revision);
        let leads = is_free && matches!(server.storage.commit(claim).await, Ok(Some(_)));
        tasks = leads.then(|| tasks.take().unwrap_or_else(|| start(&server)));
        tokio::time::sleep(RENEW_INTERVAL).await;
    }
}

/// Lets another replica take over at once. If this fails, it does when the term ends.
pub async fn resign(server: &Server) {
    let release =
        |record: &mut Value| *record = if record["holder"] == *server.identity { Value::Null } else { record.take() };
    let _ = server.storage.edit_record(RECORDS, NAME, release).await;
}
