//! A semaphore that always keeps some permits for a newcomer.
//!
//! A tenant gets a permit only while it holds fewer than a multiple of those that are free. One tenant alone can
//! therefore use most of them, and each further greedy tenant gets fewer. The last few go only to users who hold none.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::round_robin::RoundRobin;
use crate::tenant::{Account, Tenant};

/// Each of a tenant's accounts, with its multiple. They come to 80%, 89% and 92% of the permits. A namespace's is
/// the largest, so that no user can use it up alone, and shut out the namespace's other users.
fn shares(tenant: Tenant) -> [(Account, usize); 3] {
    [(tenant.flow, 4), (tenant.user, 8), (tenant.namespace, 12)]
}

#[derive(Default)]
struct Counts(HashMap<Account, usize>);

impl Counts {
    fn of(&self, account: Account) -> usize {
        self.0.get(&account).copied().unwrap_or_default()
    }

    fn add(&mut self, account: Account) {
        *self.0.entry(account).or_default() += 1;
    }

    fn subtract(&mut self, account: Account) {
        match self.of(account) {
            0 | 1 => self.0.remove(&account),
            count => self.0.insert(account, count - 1),
        };
    }
}

struct Waiter {
    tenant: Tenant,
    grant: oneshot::Sender<()>,
}

#[derive(Default)]
struct State {
    held: Counts,
    waiters: RoundRobin<Account, Waiter>,
    waiting_by_user: Counts,
}

pub struct FairSemaphore {
    permits: usize,
    /// How many of one user's calls may wait.
    queue_length: usize,
    /// It changes only while `state` is locked.
    in_use: AtomicUsize,
    state: Mutex<State>,
}

pub struct Permit {
    semaphore: Arc<FairSemaphore>,
    tenant: Tenant,
}

/// A place in the queue. If it is dropped before its permit is taken, the place or the permit is given back.
struct Waiting<'a> {
    semaphore: &'a FairSemaphore,
    tenant: Tenant,
    granted: oneshot::Receiver<()>,
}

impl FairSemaphore {
    pub fn new(permits: usize, queue_length: usize) -> Arc<Self> {
        Arc::new(Self { permits, queue_length, in_use: AtomicUsize::new(0), state: Mutex::default() })
    }

    /// The count of permits in use.
    pub fn in_use(&self) -> usize {
        self.in_use.load(Ordering::Relaxed)
    }

    fn free(&self) -> usize {
        self.permits - self.in_use()
    }

    fn allows(&self, held: &Counts, tenant: Tenant) -> bool {
        let free = self.free();
        let reserved = if held.of(tenant.user) == 0 { 0 } else { self.permits.div_ceil(20) };
        free > reserved
            && shares(tenant).into_iter().all(|(account, multiple)| held.of(account) < free.saturating_mul(multiple))
    }

    pub fn would_wait(&self, tenant: Tenant) -> bool {
        !self.allows(&self.state.lock().held, tenant)
    }

    /// None if the user's queue is full.
    pub async fn acquire(self: &Arc<Self>, tenant: Tenant) -> Option<Permit> {
        let permit = || Permit { semaphore: self.clone(), tenant };
        let mut waiting = {
            let mut state = self.state.lock();
            if self.allows(&state.held, tenant) {
                self.charge(&mut state.held, tenant);
                return Some(permit());
            }
            if state.waiting_by_user.of(tenant.user) >= self.queue_length {
                return None;
            }
            let (grant, granted) = oneshot::channel();
            state.waiting_by_user.add(tenant.user);
            state.waiters.push(tenant.flow, Waiter { tenant, grant });
            Waiting { semaphore: self, tenant, granted }
        };
        (&mut waiting.granted).await.ok().map(|()| permit())
    }

    fn charge(&self, held: &mut Counts, tenant: Tenant) {
        self.in_use.fetch_add(1, Ordering::Relaxed);
        shares(tenant).into_iter().for_each(|(account, _)| held.add(account));
    }

    fn release(&self, state: &mut State, tenant: Tenant) {
        self.in_use.fetch_sub(1, Ordering::Relaxed);
        shares(tenant).into_iter().for_each(|(account, _)| state.held.subtract(account));
        while let Some(next) = state.waiters.pop_if(|waiter| self.allows(&state.held, waiter.tenant)) {
            state.waiting_by_user.subtract(next.tenant.user);
            if next.grant.send(()).is_ok() {
                self.charge(&mut state.held, next.tenant);
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.semaphore.release(&mut self.semaphore.state.lock(), self.tenant);
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if self.granted.is_terminated() {
            return;
        }
        let mut state = self.semaphore.state.lock();
        self.granted.close();
        if self.granted.try_recv().is_ok() {
            self.semaphore.release(&mut state, self.tenant);
        } else if state.waiters.remove(&self.tenant.flow, |waiter| waiter.grant.is_closed()).is_some() {
            state.waiting_by_user.subtract(self.tenant.user);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};

    use super::*;

    fn take_all(semaphore: &Arc<FairSemaphore>, user: &str, namespace: &str) -> Vec<Permit> {
        std::iter::from_fn(|| semaphore.acquire(Tenant::new(user, namespace)).now_or_never().flatten()).collect()
    }

    #[test]
    fn no_user_and_no_namespace_takes_every_permit() {
        for (varies_user, varies_namespace, expected) in [(false, false, 160), (true, false, 185), (false, true, 178)] {
            let semaphore = FairSemaphore::new(200, 10);
            let name = |varies, index: usize| if varies { index.to_string() } else { "greedy".into() };
            let held: Vec<Permit> = (0..300)
                .flat_map(|index| take_all(&semaphore, &name(varies_user, index), &name(varies_namespace, index)))
                .collect();
            assert_eq!(held.len(), expected);
            assert!(!semaphore.would_wait(Tenant::new("quiet", "elsewhere")));
        }
    }

    #[test]
    fn a_greedy_user_shuts_nobody_out_of_a_namespace_and_several_leave_room_for_a_newcomer() {
        let semaphore = FairSemaphore::new(200, 10);
        let _held = ["shared", "other"].map(|namespace| take_all(&semaphore, "greedy", namespace));
        assert!(take_all(&semaphore, "quiet", "shared").len() > 5);
        for permits in [10, 20, 200] {
            let semaphore = FairSemaphore::new(permits, 10);
            let _held = ["a", "b"].map(|user| take_all(&semaphore, user, user));
            assert!(!semaphore.would_wait(Tenant::new("quiet", "")), "of {permits}");
        }
    }

    #[tokio::test]
    async fn waiting_tenants_take_turns_and_abandoned_places_are_given_back() {
        let semaphore = FairSemaphore::new(1, 100);
        let [noisy, quiet] = ["noisy", "quiet"].map(|user| Tenant::new(user, ""));
        let first = semaphore.acquire(noisy).await.unwrap();
        let mut backlog: Vec<_> = (0..100).map(|_| semaphore.acquire(noisy).boxed()).collect();
        for waiter in &mut backlog {
            assert!(poll!(waiter).is_pending());
        }
        assert!(semaphore.acquire(noisy).await.is_none(), "a full queue is refused");
        let mut late = semaphore.acquire(quiet).boxed();
        assert!(poll!(&mut late).is_pending());
        drop(first);
        drop(backlog.remove(0).await.unwrap());
        assert!(poll!(&mut late).is_ready());
        drop(backlog);
        let state = semaphore.state.lock();
        assert!(semaphore.free() == 1 && state.held.0.is_empty() && state.waiting_by_user.0.is_empty());
    }
}
