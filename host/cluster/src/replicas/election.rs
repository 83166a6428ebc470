//! Elects the replica that runs the controllers. Their writes are all compare-and-swaps, so the moment in which two
//! replicas both lead does no harm.

use std::sync::Arc;
use std::time::{Duration, Instant};

use model::Storage;
use serde_json::{Value, json};
use tokio::task::JoinSet;

const RECORDS: &str = "leaders";
const NAME: &str = "controllers";
const RENEW_INTERVAL: Duration = Duration::from_secs(1);
/// Another replica takes over once it has seen no renewal for this long, by its own clock.
const TERM: Duration = Duration::from_secs(5);

pub struct Election {
    pub storage: Arc<Storage>,
    /// This replica's name.
    pub identity: String,
}

impl Election {
    /// Keeps the tasks that `start` makes running for as long as this replica leads.
    pub async fn run(self: Arc<Self>, start: impl Fn() -> JoinSet<()>) {
        let records = self.storage.records(RECORDS);
        let mut tasks = None;
        let mut last_change = (0, Instant::now());
        loop {
            let stored = records.get(NAME);
            let revision = stored.as_ref().map_or(0, |stored| stored.revision);
            if revision != last_change.0 {
                last_change = (revision, Instant::now());
            }
            let is_free = stored.is_none_or(|stored| stored.value()["holder"] == *self.identity)
                || last_change.1.elapsed() > TERM;
            let claim =
                store::Write::put(records.store_key(NAME), json!({ "holder": self.identity }).to_string(), revision);
            let leads = is_free && matches!(self.storage.commit(claim).await, Ok(Some(_)));
            tasks = leads.then(|| tasks.take().unwrap_or_else(&start));
            tokio::time::sleep(RENEW_INTERVAL).await;
        }
    }

    /// Lets another replica take over at once. If this fails, it does when the term ends.
    pub async fn resign(&self) {
        let release =
            |record: &mut Value| *record = if record["holder"] == *self.identity { Value::Null } else { record.take() };
        let _ = self.storage.edit_record(RECORDS, NAME, release).await;
    }
}
