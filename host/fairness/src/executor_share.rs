//! Shares the executor's threads among users.
//!
//! The executor runs tasks in the order in which they became ready, so a request would wait for a step of each of a
//! flood's hundreds. Here a step first takes one of as many permits as there are threads, and the flood waits instead.

use std::cell::Cell;
use std::sync::Arc;
use std::task::ready;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::semaphore::{FairSemaphore, Permit};
use crate::tenant::{Account, Tenant};

/// A user who has been alone for this long gets every thread.
const SOLITUDE: Duration = Duration::from_secs(10);

thread_local! {
    /// That of the step which this thread is running.
    static PERMIT: Cell<Option<Permit>> = const { Cell::new(None) };
}

/// Gives up the running step's permit, as the step leaves the executor.
pub(crate) fn release_thread() {
    PERMIT.take();
}

struct ReleaseOnDrop;

impl Drop for ReleaseOnDrop {
    fn drop(&mut self) {
        release_thread();
    }
}

#[derive(Default)]
struct Arrivals {
    last_user: Option<Account>,
    /// When a request last came from another user than the one before it.
    changed_at: Option<Instant>,
}

pub struct ExecutorShare {
    threads: Arc<FairSemaphore>,
    arrivals: Mutex<Arrivals>,
}

impl ExecutorShare {
    pub fn new(threads: usize) -> Self {
        Self { threads: FairSemaphore::new(threads, usize::MAX), arrivals: Mutex::default() }
    }

    fn has_company(&self, tenant: Tenant) -> bool {
        let mut arrivals = self.arrivals.lock();
        if arrivals.last_user.replace(tenant.user).is_some_and(|last| last != tenant.user) {
            arrivals.changed_at = Some(Instant::now());
        }
        arrivals.changed_at.is_some_and(|at| at.elapsed() < SOLITUDE)
    }

    /// Runs each step of `work` in the tenant's turn. The result must be polled whenever it is woken, since it may
    /// then hold a permit. A reply's body is not, so it must not be run here.
    pub async fn run<F: Future + Unpin>(&self, tenant: Tenant, mut work: F) -> F::Output {
        if !self.has_company(tenant) {
            return work.await;
        }
        let mut turn = std::pin::pin!(self.threads.acquire(tenant));
        std::future::poll_fn(|context| {
            PERMIT.set(ready!(turn.as_mut().poll(context)));
            let _release = ReleaseOnDrop;
            turn.set(self.threads.acquire(tenant));
            std::pin::Pin::new(&mut work).poll(context)
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_user_gets_every_thread_only_while_alone_and_holds_none_while_blocking() {
        let share = ExecutorShare::new(2);
        let [noisy, quiet] = ["noisy", "quiet"].map(|user| Tenant::new(user, ""));
        // The step of another thread, which begins while this thread's is running.
        let starts = |tenant| {
            let step = || share.run(tenant, std::future::ready(())).now_or_never().is_some();
            std::thread::scope(|scope| scope.spawn(step).join().unwrap())
        };
        let in_a_noisy_step =
            |look: &dyn Fn() -> bool| share.run(noisy, pin!(async { look() })).now_or_never().unwrap();
        assert!(in_a_noisy_step(&|| starts(noisy)));
        assert!(in_a_noisy_step(&|| starts(quiet)));
        assert!(in_a_noisy_step(&|| !starts(noisy) && starts(quiet)));
        assert!(in_a_noisy_step(&|| crate::blocking(|| starts(noisy))));
        assert!(starts(noisy));
    }
}
