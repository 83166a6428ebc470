//! Decides which jobs share a commit.
//!
//! A commit costs far more than a write in it. So when many writes are on their way, a commit waits a moment for them,
//! as PostgreSQL's `commit_delay` does. Only those who make the crowd wait for it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Job;

const LARGEST_BATCH: usize = 256;
/// This many other writes on their way are worth waiting for.
const CROWD: usize = 8;
const CROWD_DELAY: Duration = Duration::from_millis(3);

/// The jobs that wait for the database's thread. A channel would wake that thread for each write of a crowd, which
/// costs as much as the write.
pub struct Batcher {
    state: Mutex<State>,
    wake: Condvar,
    /// Counts the requests in progress that may come to write.
    writers: Arc<AtomicUsize>,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    /// The last batch's writes, by resource and namespace.
    last_batch: HashMap<String, usize>,
    /// The thread is waiting for the rest of a crowd.
    is_gathering: bool,
    is_closed: bool,
}

/// The resource and the namespace that a job writes to.
fn place(job: &Job) -> Option<&str> {
    if let Job::Commit(write, _) = job { Some(write.key.rsplit_once('/')?.0) } else { None }
}

impl State {
    fn is_of_crowd(&self, job: &Job) -> bool {
        place(job).and_then(|place| self.last_batch.get(place)).is_some_and(|writes| *writes > 1)
    }
}

impl Batcher {
    pub fn new(writers: Arc<AtomicUsize>) -> Self {
        Self { state: Mutex::default(), wake: Condvar::new(), writers }
    }

    /// Once this is closed, it drops the job, whose sender then hears so.
    pub fn add(&self, job: Job) {
        let mut state = self.state.lock();
        if state.is_closed {
            return;
        }
        let expected = self.writers.load(Ordering::Relaxed).min(LARGEST_BATCH);
        state.is_gathering &= state.is_of_crowd(&job) && state.jobs.len() + 1 < expected;
        state.jobs.push_back(job);
        let is_due = !state.is_gathering;
        drop(state);
        if is_due {
            self.wake.notify_one();
        }
    }

    /// Takes no more jobs. Those that it has can still be taken.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.wake.notify_one();
    }

    /// Empty if no job comes within `patience`, and None once none can.
    pub fn next(&self, patience: Duration) -> Option<Vec<Job>> {
        let mut state = self.state.lock();
        self.wake.wait_while_for(&mut state, |state| state.jobs.is_empty() && !state.is_closed, patience);
        if state.jobs.is_empty() {
            return (!state.is_closed).then(Vec::new);
        }
        state.is_gathering = self.writers.load(Ordering::Relaxed) >= CROWD + 2 * state.jobs.len()
            && state.jobs.len() < LARGEST_BATCH
            && state.jobs.iter().all(|job| state.is_of_crowd(job));
        self.wake.wait_while_for(&mut state, |state| state.is_gathering, CROWD_DELAY);
        state.is_gathering = false;
        let count = state.jobs.len().min(LARGEST_BATCH);
        let jobs: Vec<Job> = state.jobs.drain(..count).collect();
        state.last_batch.clear();
        for place in jobs.iter().filter_map(place) {
            *state.last_batch.entry(place.into()).or_default() += 1;
        }
        Some(jobs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Write;

    fn job(key: &str) -> Job {
        Job::Commit(Write::delete(key, 1), tokio::sync::oneshot::channel().0)
    }

    #[test]
    fn only_a_place_with_several_writes_in_the_last_batch_is_waited_for() {
        let batcher = Batcher::new(Arc::new(3.into()));
        ["g/r/noisy/a", "g/r/quiet/a", "g/r/noisy/b"].into_iter().for_each(|key| batcher.add(job(key)));
        assert_eq!(batcher.next(Duration::ZERO).unwrap().len(), 3);
        let still_waits_after = |keys: &[&str]| {
            batcher.state.lock().is_gathering = true;
            keys.iter().for_each(|key| batcher.add(job(key)));
            let mut state = batcher.state.lock();
            state.jobs.clear();
            state.is_gathering
        };
        assert!(still_waits_after(&["g/r/noisy/c", "g/r/noisy/d"]));
        assert!(!still_waits_after(&["g/r/quiet/c"]));
        assert!(!still_waits_after(&["g/other/noisy/c", "g/r/noisy/c"]));
        assert!(!still_waits_after(&["g/r/noisy/c", "g/r/noisy/d", "g/r/noisy/e"]), "every writer has arrived");
    }

    #[test]
    fn closing_keeps_the_jobs_that_are_there_and_refuses_later_ones() {
        let batcher = Batcher::new(Arc::default());
        assert!(batcher.next(Duration::ZERO).unwrap().is_empty());
        batcher.add(job("g/r/a"));
        batcher.close();
        batcher.add(job("g/r/b"));
        assert_eq!(batcher.next(Duration::MAX).unwrap().len(), 1);
        assert!(batcher.next(Duration::MAX).is_none());
    }
}
