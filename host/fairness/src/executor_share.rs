//! Shares the executor's threads among tenants.
//!
//! The executor runs tasks in the order in which they became ready, so a request would wait for a step of each of a
//! flood's hundreds. Here a step first takes one of as many permits as there are threads, and the flood waits instead.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::semaphore::{FairSemaphore, Permit};
use crate::tenant::{Account, Tenant};

/// A tenant that has been alone for this long gets every thread.
const SOLITUDE: Duration = Duration::from_secs(3);

/// Tokio ends a step after 128 reads and writes, which take milliseconds. A shared step starts with these spent.
const SPENT_BUDGET: usize = 120;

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
    last: Option<Account>,
    /// When a request last came from another tenant than the one before it.
    changed_at: Option<Instant>,
}

pub struct ExecutorShare {
    threads: Arc<FairSemaphore>,
    arrivals: Mutex<Arrivals>,
}

impl ExecutorShare {
    pub fn new(threads: usize) -> Arc<Self> {
        Arc::new(Self { threads: FairSemaphore::new(threads, usize::MAX), arrivals: Mutex::default() })
    }

    pub fn for_connection(self: &Arc<Self>) -> Arc<ConnectionShare> {
        Arc::new(ConnectionShare { executor: self.clone(), users: Mutex::new(Users::None) })
    }

    fn note_arrival(&self, tenant: Tenant) {
        let mut arrivals = self.arrivals.lock();
        if arrivals.last.replace(tenant.flow).is_some_and(|last| last != tenant.flow) {
            arrivals.changed_at = Some(Instant::now());
        }
    }

    fn is_shared(&self) -> bool {
        self.arrivals.lock().changed_at.is_some_and(|at| at.elapsed() < SOLITUDE)
    }

    /// Runs each step of `work` in the turn of whoever pays for it, if anyone does.
    async fn run<F: Future + Unpin>(&self, payer: impl Fn() -> Option<Tenant>, mut work: F) -> F::Output {
        let mut turn = pin!(None);
        std::future::poll_fn(|context| {
            if turn.is_none() {
                turn.set(payer().filter(|_| self.is_shared()).map(|tenant| self.threads.acquire(tenant)));
            }
            let Some(waiting) = turn.as_mut().as_pin_mut() else { return Pin::new(&mut work).poll(context) };
            PERMIT.set(ready!(waiting.poll(context)));
            let _release = ReleaseOnDrop;
            turn.set(None);

            let step = Pin::new(&mut work).poll(context);
            crate::os_scheduler::offer_core();
            step
        })
        .await
    }
}

fn spend_budget(context: &mut Context<'_>) {
    for _ in 0..SPENT_BUDGET {
        let Poll::Ready(unit) = tokio::task::coop::poll_proceed(context) else { return };
        unit.made_progress();
    }
}

/// Who has sent requests over a connection.
#[derive(Clone, Copy)]
enum Users {
    None,
    /// With the namespace of their latest request.
    One(Tenant),
    /// As from a proxy or a parent cluster.
    Several,
}

/// A connection of one user is charged to that user as a whole, with its TLS and the bodies of its replies.
/// On a connection of several users, each pays for the handlers of their own requests.
pub struct ConnectionShare {
    executor: Arc<ExecutorShare>,
    users: Mutex<Users>,
}

impl ConnectionShare {
    /// Whether more than one tenant has sent requests of late, over any connection.
    pub fn is_contended(&self) -> bool {
        self.executor.is_shared()
    }

    /// Runs a whole task of the connection. Nothing less will do, since a task that is woken may hold a permit
    /// until it is polled, and a part of one, such as a reply's body, may never be.
    pub async fn run_task<F: Future + Unpin>(&self, task: F) -> F::Output {
        let sole_user = || if let Users::One(tenant) = *self.users.lock() { Some(tenant) } else { None };
        self.executor.run(sole_user, task).await
    }

    /// As [`Self::run_task`], for the task that reads and writes the socket.
    pub async fn run_socket<F: Future + Unpin>(&self, mut task: F) -> F::Output {
        let in_short_steps = std::future::poll_fn(|context| {
            if self.executor.is_shared() {
                spend_budget(context);
            }
            Pin::new(&mut task).poll(context)
        });
        self.run_task(in_short_steps).await
    }

    /// Runs a request's handler, within one of the connection's tasks.
    pub async fn run_handler<F: Future + Unpin>(&self, tenant: Tenant, handler: F) -> F::Output {
        self.executor.note_arrival(tenant);
        match self.note_user(tenant) {
            Users::Several => self.executor.run(|| Some(tenant), handler).await,
            _ => handler.await,
        }
    }

    /// `Several` is final. So a task never waits for a permit while its handler holds one.
    fn note_user(&self, tenant: Tenant) -> Users {
        let mut users = self.users.lock();
        *users = match *users {
            Users::None => Users::One(tenant),
            Users::One(known) if known.user == tenant.user => Users::One(tenant),
            _ => Users::Several,
        };
        *users
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// Whether a request's handler runs at once, on another thread than this one.
    fn starts(connection: &ConnectionShare, tenant: Tenant) -> bool {
        let step =
            || connection.run_task(pin!(connection.run_handler(tenant, pin!(async {})))).now_or_never().is_some();
        std::thread::scope(|scope| scope.spawn(step).join().unwrap())
    }

    fn during_a_step(connection: &ConnectionShare, tenant: Tenant, look: impl Fn() -> bool) -> bool {
        connection.run_task(pin!(connection.run_handler(tenant, pin!(async { look() })))).now_or_never().unwrap()
    }

    #[test]
    fn a_user_gets_every_thread_only_while_alone_and_holds_none_while_blocking() {
        let share = ExecutorShare::new(2);
        let [noisy, quiet] = ["noisy", "quiet"].map(|user| Tenant::new(user, ""));
        let [own, other] = [(); 2].map(|()| share.for_connection());
        assert!(during_a_step(&own, noisy, || starts(&own, noisy)));
        assert!(during_a_step(&own, noisy, || starts(&other, quiet)));
        assert!(during_a_step(&own, noisy, || !starts(&own, noisy) && starts(&other, quiet)));
        assert!(during_a_step(&own, noisy, || crate::blocking(|| starts(&own, noisy))));
        assert!(starts(&own, noisy));
    }

    #[test]
    fn a_proxys_connection_is_not_held_up_by_one_of_its_users() {
        let proxy = ExecutorShare::new(2).for_connection();
        let [noisy, quiet] = ["noisy", "quiet"].map(|user| Tenant::new(user, ""));
        assert!(starts(&proxy, quiet) && starts(&proxy, noisy));
        assert!(during_a_step(&proxy, noisy, || !starts(&proxy, noisy) && starts(&proxy, quiet)));
    }
}
