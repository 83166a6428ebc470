//! Limits the requests in progress. Those that wait take turns by user, so one noisy client cannot starve the rest.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use api::{Result, Status};
use parking_lot::Mutex;
use tokio::sync::oneshot;

const QUEUE_PER_USER: usize = 100;
const MAX_WAIT: Duration = Duration::from_secs(5);

pub struct FlowControl {
    reads: Gate,
    writes: Gate,
}

struct Gate {
    limit: usize,
    flag: &'static str,
    /// It changes only while `queues` is locked.
    in_progress: Arc<AtomicUsize>,
    queues: Mutex<VecDeque<(String, VecDeque<oneshot::Sender<()>>)>>,
}

/// The right to be in progress. It passes to the next in line when it is dropped.
pub struct Seat<'a>(&'a Gate);

/// Gives back a seat that arrives just as its request is abandoned.
struct Waiting<'a>(&'a Gate, oneshot::Receiver<()>);

impl FlowControl {
    pub fn new(reads: usize, writes: usize) -> Self {
        let gate = |limit, flag| Gate {
            limit: if limit == 0 { usize::MAX } else { limit },
            flag,
            in_progress: Arc::default(),
            queues: Mutex::default(),
        };
        Self { reads: gate(reads, "--max-requests-inflight"), writes: gate(writes, "--max-mutating-requests-inflight") }
    }

    pub async fn enter(&self, user: &str, is_read: bool) -> Result<Seat<'_>> {
        let gate = if is_read { &self.reads } else { &self.writes };
        let refusal = || {
            Status::new(429, format!("Too many requests: {} is {}. Please try again later.", gate.flag, gate.limit))
                .retry_after(1)
        };
        let mut waiting = {
            let mut queues = gate.queues.lock();
            if gate.in_progress.load(Ordering::Relaxed) < gate.limit {
                gate.in_progress.fetch_add(1, Ordering::Relaxed);
                return Ok(Seat(gate));
            }
            let index = queues.iter().position(|(name, _)| name == user).unwrap_or_else(|| {
                queues.push_back((user.into(), VecDeque::new()));
                queues.len() - 1
            });
            let queue = &mut queues[index].1;
            queue.retain(|waiter| !waiter.is_closed());
            if queue.len() >= QUEUE_PER_USER {
                return Err(refusal());
            }
            let (sender, receiver) = oneshot::channel();
            queue.push_back(sender);
            Waiting(gate, receiver)
        };
        tokio::time::timeout(MAX_WAIT, &mut waiting.1)
            .await
            .ok()
            .and_then(Result::ok)
            .map(|()| Seat(gate))
            .ok_or_else(refusal)
    }

    /// Reads, then writes.
    pub fn in_progress(&self) -> [usize; 2] {
        [&self.reads, &self.writes].map(|gate| gate.in_progress.load(Ordering::Relaxed))
    }

    /// The count of writes in progress, as it changes.
    pub fn writers(&self) -> Arc<AtomicUsize> {
        self.writes.in_progress.clone()
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut queues = self.0.queues.lock();
        while let Some((user, mut queue)) = queues.pop_front() {
            let is_passed = queue.pop_front().is_some_and(|next| next.send(()).is_ok());
            if !queue.is_empty() {
                queues.push_back((user, queue));
            }
            if is_passed {
                return;
            }
        }
        self.0.in_progress.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.1.close();
        if self.1.try_recv().is_ok() {
            drop(Seat(self.0));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};

    #[tokio::test]
    async fn a_quiet_user_goes_ahead_of_a_noisy_users_backlog_and_a_full_queue_is_refused() {
        let flow = super::FlowControl::new(1, 1);
        let first = flow.enter("noisy", true).await.unwrap();
        let mut backlog: Vec<_> = (0..super::QUEUE_PER_USER).map(|_| flow.enter("noisy", true).boxed()).collect();
        for waiter in &mut backlog {
            assert!(poll!(waiter).is_pending());
        }
        assert_eq!(flow.enter("noisy", true).await.err().unwrap().code, 429);
        let mut quiet = flow.enter("quiet", true).boxed();
        assert!(poll!(&mut quiet).is_pending());
        drop(first);
        drop(backlog.remove(0).await.unwrap());
        assert!(poll!(&mut quiet).is_ready());
        drop(backlog);
        assert_eq!(flow.in_progress(), [0, 0]);
    }
}
