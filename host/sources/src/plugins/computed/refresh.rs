//! Keeps a mirror up to date while it is watched. Equal watches share one refresh.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use api::limits::MIB;
use api::{Result, Status};
use model::{Catalog, CatalogSource, Refresher};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::ComputedBackend;
use super::inquiries::Inquiry;
use super::question::Question;

/// How often a list is asked for again, unless the manifest says: if its source cannot be watched, and if it can.
const BLIND_INTERVAL: Duration = Duration::from_secs(5);
const RESYNC_INTERVAL: Duration = Duration::from_secs(60);
/// After a call, the next waits at least this long, and this many times as long as the call took.
const LEAST_PAUSE: Duration = Duration::from_millis(50);
const PAUSE_FACTOR: u32 = 2;

/// For all the watched lists of one plugin.
const WATCHED_BYTES: usize = 512 * MIB;
/// What a list counts as at least, so that there are at most 4,096.
const LEAST_CHARGE: usize = WATCHED_BYTES / 4096;
/// A user may hold this many times what is still free.
const USER_SHARE: usize = 4;

/// The bytes in all, and by user.
#[derive(Default)]
pub struct WatchBudget(Mutex<(usize, HashMap<String, usize>)>);

struct Charge {
    budget: Arc<WatchBudget>,
    user: String,
    bytes: usize,
}

impl Charge {
    /// False if that is more than the user may have. The charge is then as it was.
    fn resize(&mut self, bytes: usize) -> bool {
        let (total, by_user) = &mut *self.budget.0.lock();
        let own = by_user.get(&self.user).unwrap_or(&0) - self.bytes + bytes;
        let all = *total - self.bytes + bytes;
        if bytes > self.bytes && own > WATCHED_BYTES.saturating_sub(all) * USER_SHARE {
            return false;
        }
        _ = if own == 0 { by_user.remove(&self.user) } else { by_user.insert(self.user.clone(), own) };
        (*total, self.bytes) = (all, bytes);
        true
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(0);
    }
}

pub struct Refresh {
    outcome: Arc<OnceLock<Result<()>>>,
    _task: AbortOnDropHandle<()>,
}

impl Refresher for Refresh {
    fn outcome(&self) -> Option<Result<()>> {
        self.outcome.get().cloned()
    }
}

/// A watched list.
pub struct Watched {
    pub backend: ComputedBackend,
    pub question: Question,
    pub inquiry: Arc<Inquiry>,
    pub catalogs: Arc<dyn CatalogSource>,
    pub catalog: Arc<Catalog>,
}

impl Watched {
    /// Starts a refresh at `user`'s expense, or joins the one that is running.
    pub fn follow(self, user: &str) -> Result<Arc<Refresh>> {
        let inquiry = self.inquiry.clone();
        let mut slot = inquiry.refresh.lock();
        if let Some(running) = slot.upgrade().filter(|running| running.outcome.get().is_none()) {
            return Ok(running);
        }
        let mut charge = Charge { budget: self.backend.computation.watch_budget.clone(), user: user.into(), bytes: 0 };
        self.pay(&mut charge)?;
        let outcome = Arc::<OnceLock<_>>::default();
        let (ended, watched) = (outcome.clone(), inquiry.clone());
        let task = fairness::background().spawn(async move {
            let result = self.run(charge).await;
            ended.get_or_init(|| result);
            watched.mirror.get().iter().for_each(|mirror| mirror.collection.wake_watchers());
        });
        let refresh = Arc::new(Refresh { outcome, _task: AbortOnDropHandle::new(task) });
        *slot = Arc::downgrade(&refresh);
        Ok(refresh)
    }

    fn pay(&self, charge: &mut Charge) -> Result<()> {
        if charge.resize(self.inquiry.bytes().max(LEAST_CHARGE)) {
            return Ok(());
        }
        let (name, limit) = (&self.backend.computation.hooks.name, WATCHED_BYTES / MIB);
        Err(Status::new(429, format!("too many watches: the lists that plugin {name:?} keeps may take {limit} MiB"))
            .retry_after(5))
    }

    /// Returns once the resource is served by other code, or the list fails. A failure is never taken for a change.
    async fn run(mut self, mut charge: Charge) -> Result<()> {
        let mut earliest = Instant::now() + LEAST_PAUSE;
        loop {
            let may_reuse = self.outdated().await;
            tokio::time::sleep_until(earliest).await;
            self.catalog = self.catalogs.current();
            let served = self.question.served();
            if !self
                .catalog
                .resource(served.group(), served.plural())
                .is_some_and(|now| Arc::ptr_eq(now, &served.resource))
            {
                return Ok(());
            }
            let began = Instant::now();
            let answer = self.backend.answer_into(&self.catalog, &self.question, &self.inquiry, may_reuse).await;
            answer.items.as_ref().map_err(Clone::clone)?;
            self.pay(&mut charge)?;
            earliest = Instant::now() + LEAST_PAUSE.max(began.elapsed() * PAUSE_FACTOR);
        }
    }

    /// Resolves when what the mirror holds may be out of date. True if a cached answer will do in its place.
    async fn outdated(&self) -> bool {
        let stated = self.backend.definition.watch_interval_seconds.map(Duration::from_secs_f64);
        let mut writes = self.backend.computation.writes.subscribe();
        let mut mirrored = self.inquiry.mirrored.subscribe();
        loop {
            let Some(basis) = mirrored.borrow_and_update().clone() else { return true };
            let usual = if basis.dependencies.is_blind() { BLIND_INTERVAL } else { RESYNC_INTERVAL };
            tokio::select! {
                _ = mirrored.changed() => {}
                () = basis.dependencies.change() => return false,
                () = tokio::time::sleep(stated.unwrap_or(usual)) => return stated.is_none(),
                _ = writes.wait_for(|count| *count != basis.writes) => return false,
                () = self.catalogs.clone().change_after(self.catalog.clone()) => return true,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_user_takes_all_the_room_for_watches_and_it_is_given_back() {
        let budget = Arc::<WatchBudget>::default();
        let take_all = |user: &str| {
            let one = || {
                let mut charge = Charge { budget: budget.clone(), user: user.into(), bytes: 0 };
                charge.resize(LEAST_CHARGE).then_some(charge)
            };
            std::iter::from_fn(one).collect::<Vec<_>>()
        };
        let held = ["greedy", "other"].map(take_all);
        assert_eq!(held.each_ref().map(Vec::len), [3276, 656]);
        drop(held);
        assert_eq!(*budget.0.lock(), (0, HashMap::new()));
    }
}
