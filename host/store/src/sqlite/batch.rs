//! Decides which jobs share a commit.
//!
//! A commit costs far more than a write in it. So when many writes are on their way, a commit waits a moment for them,
//! as PostgreSQL's `commit_delay` does. Only those who make the crowd wait for it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::Job;

const LARGEST_BATCH: usize = 256;
/// This many other writes on their way are worth waiting for.
const CROWD: usize = 8;
const CROWD_DELAY: Duration = Duration::from_millis(3);

pub struct Batcher {
    queue: mpsc::Receiver<Job>,
    /// Counts the requests in progress that may come to write.
    writers: Arc<AtomicUsize>,
    /// The last batch's writes, by resource and namespace.
    last_batch: HashMap<String, usize>,
}

/// The resource and the namespace that a job writes to.
fn place(job: &Job) -> Option<&str> {
    if let Job::Commit(write, _) = job { Some(write.key.rsplit_once('/')?.0) } else { None }
}

impl Batcher {
    pub fn new(queue: mpsc::Receiver<Job>, writers: Arc<AtomicUsize>) -> Self {
        Self { queue, writers, last_batch: HashMap::new() }
    }

    /// Empty if no job comes within `patience`, and None once none can.
    pub fn next(&mut self, patience: Duration) -> Option<Vec<Job>> {
        let first = match self.queue.recv_timeout(patience) {
            Ok(job) => job,
            Err(mpsc::RecvTimeoutError::Timeout) => return Some(Vec::new()),
            Err(mpsc::RecvTimeoutError::Disconnected) => return None,
        };
        let mut jobs: Vec<Job> = std::iter::once(first).chain(self.queue.try_iter()).take(LARGEST_BATCH).collect();
        let deadline = Instant::now() + CROWD_DELAY;
        let mut may_wait = self.writers.load(Ordering::Relaxed) >= CROWD + 2 * jobs.len()
            && jobs.iter().all(|job| self.is_of_crowd(job));
        while may_wait
            && jobs.len() < LARGEST_BATCH
            && let Ok(job) = self.queue.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            may_wait = self.is_of_crowd(&job);
            jobs.push(job);
        }
        self.last_batch.clear();
        for place in jobs.iter().filter_map(place) {
            *self.last_batch.entry(place.into()).or_default() += 1;
        }
        Some(jobs)
    }

    fn is_of_crowd(&self, job: &Job) -> bool {
        place(job).and_then(|place| self.last_batch.get(place)).is_some_and(|writes| *writes > 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Write;

    #[test]
    fn only_a_place_with_several_writes_in_the_last_batch_is_of_the_crowd() {
        let job = |key: &str| Job::Commit(Write::delete(key, 1), tokio::sync::oneshot::channel().0);
        let (jobs, queue) = mpsc::channel();
        let mut batcher = Batcher::new(queue, Arc::default());
        ["g/r/noisy/a", "g/r/quiet/a", "g/r/noisy/b"].into_iter().for_each(|key| jobs.send(job(key)).unwrap());
        assert_eq!(batcher.next(Duration::ZERO).unwrap().len(), 3);
        let later = ["g/r/noisy/c", "g/r/quiet/c", "g/other/noisy/c"];
        assert_eq!(later.map(|key| batcher.is_of_crowd(&job(key))), [true, false, false]);
        drop(jobs);
        assert!(batcher.next(Duration::ZERO).is_none());
    }
}
