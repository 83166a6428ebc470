//! Elects the replica that runs the controllers.
//!
//! A leader may not know that it has been replaced, as after a pause. So each one rewrites a record as its term begins,
//! and all its controllers' writes are fenced on that.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use model::{Fence, Storage, fenced};
use serde_json::{Value, json};
use store::{Revision, Write};
use tokio_util::task::AbortOnDropHandle;

const RECORDS: &str = "leaders";
/// Renewed for as long as its holder leads.
const LEADER: &str = "controllers";
/// Written once for each term.
const TERM: &str = "term";
const RENEW_INTERVAL: Duration = Duration::from_secs(1);
/// Another replica takes over once it has seen no renewal for this long, by its own clock.
const TAKEOVER_DELAY: Duration = Duration::from_secs(5);

pub struct Election {
    pub storage: Arc<Storage>,
    /// This replica's name.
    pub identity: String,
    pub is_leading: Arc<AtomicBool>,
}

struct Term {
    fence: Arc<Fence>,
    _work: AbortOnDropHandle<()>,
}

impl Election {
    /// Keeps `lead` running for as long as this replica leads.
    pub async fn run<F: Future<Output = ()> + Send + 'static>(self: Arc<Self>, lead: impl Fn() -> F) {
        let records = self.storage.records(RECORDS);
        let mut term = None::<Term>;
        let mut last_change = (0, Instant::now());
        loop {
            let stored = records.get(LEADER);
            let revision = stored.as_ref().map_or(0, |stored| stored.revision);
            if revision != last_change.0 {
                last_change = (revision, Instant::now());
            }
            let is_free = stored.is_none_or(|stored| stored.value()["holder"] == *self.identity)
                || last_change.1.elapsed() > TAKEOVER_DELAY;
            let renewed = if is_free { self.claim(LEADER, revision).await } else { Ok(None) };
            // Nobody can take over in a full store, and the controllers' deletes help to make room.
            let still_leads = renewed.as_ref().map_or_else(model::is_full, Option::is_some);
            term.take_if(|term| !still_leads || !term.fence.holds());
            if let Some(renewed) = renewed.ok().flatten().filter(|_| term.is_none()) {
                let last_term = records.get(TERM).map_or(0, |stored| stored.revision);
                let begun = fenced(Fence::new(&records, LEADER, renewed), self.claim(TERM, last_term)).await;
                term = begun.ok().flatten().map(|revision| Fence::new(&records, TERM, revision)).map(|fence| Term {
                    _work: AbortOnDropHandle::new(tokio::spawn(fenced(fence.clone(), lead()))),
                    fence,
                });
            }
            self.is_leading.store(term.is_some(), Ordering::Relaxed);
            tokio::time::sleep(RENEW_INTERVAL).await;
        }
    }

    /// Puts this replica's name in a record, and returns its new revision.  None if another got there first.
    async fn claim(&self, record: &str, expected: Revision) -> api::Result<Option<Revision>> {
        let key = self.storage.records(RECORDS).store_key(record);
        let claim = Write::put(key, json!({ "holder": self.identity }).to_string(), expected);
        self.storage.commit(claim).await
    }

    /// Lets another replica take over at once. If this fails, one does after the delay.
    pub async fn resign(&self) {
        let release =
            |record: &mut Value| *record = if record["holder"] == *self.identity { Value::Null } else { record.take() };
        let _ = self.storage.edit_record(RECORDS, LEADER, release).await;
    }
}
