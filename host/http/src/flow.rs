//! Limits the requests in progress. No user or namespace can take every seat, and those that wait take turns.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use api::{Result, Status};
use fairness::{FairSemaphore, Permit, Tenant};

const QUEUE_PER_USER: usize = 100;
const MAX_WAIT: Duration = Duration::from_secs(5);
const LARGE_BODIES: usize = 200;
/// Each can take 250 MiB once it is parsed.
const HUGE_BODIES: usize = 3;
/// Keeps a client that ignores `Retry-After` from spending the server's time on refusals.
const REFUSAL_DELAY: Duration = Duration::from_millis(250);
const WATCHES: usize = 100_000;
const COMPUTED: usize = 1_000;

pub struct FlowControl {
    reads: Gate,
    writes: Gate,
    computed: Gate,
    large_bodies: Gate,
    huge_bodies: Gate,
    watches: Gate,
    writers: Arc<AtomicUsize>,
}

/// Counts as a write in progress until it is dropped.
pub struct Writing<'a>(&'a AtomicUsize);

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

struct Gate {
    seats: Arc<FairSemaphore>,
    /// As a refusal names it.
    limit: String,
}

impl Gate {
    fn new(name: &str, limit: usize) -> Self {
        let seats = FairSemaphore::new(if limit == 0 { usize::MAX } else { limit }, QUEUE_PER_USER);
        Self { seats, limit: format!("{name} is {limit}") }
    }

    async fn enter(&self, tenant: Tenant) -> Result<Permit> {
        match tokio::time::timeout(MAX_WAIT, self.seats.acquire(tenant)).await {
            Ok(Some(permit)) => return Ok(permit),
            Ok(None) => tokio::time::sleep(REFUSAL_DELAY).await,
            Err(_) => {}
        }
        Err(Status::new(429, format!("Too many requests: {}. Please try again later.", self.limit)).retry_after(1))
    }
}

impl FlowControl {
    pub fn new(reads: usize, writes: usize) -> Self {
        Self {
            reads: Gate::new("--max-requests-inflight", reads),
            writes: Gate::new("--max-mutating-requests-inflight", writes),
            computed: Gate::new("the limit on requests for computed resources in progress", COMPUTED),
            large_bodies: Gate::new("the limit on large request bodies in progress", LARGE_BODIES),
            huge_bodies: Gate::new("the limit on request bodies of very many values in progress", HUGE_BODIES),
            watches: Gate::new("the limit on watches", WATCHES),
            writers: Arc::default(),
        }
    }

    /// The right to be in progress. A request takes it once its client has sent it whole.
    pub async fn enter(&self, tenant: Tenant, is_read: bool) -> Result<Permit> {
        if is_read { &self.reads } else { &self.writes }.enter(tenant).await
    }

    /// As [`Self::enter`], for a computed resource, whose source may keep it waiting for long. Its group counts as its
    /// namespace, so that one slow source leaves seats for the others.
    pub async fn enter_computed(&self, user: &str, group: &str) -> Result<Permit> {
        self.computed.enter(Tenant::new(user, group)).await
    }

    /// The right to hold a large body in memory.
    pub async fn admit_large_body(&self, tenant: Tenant) -> Result<Permit> {
        self.large_bodies.enter(tenant).await
    }

    /// The right to parse a body of very many values.
    pub async fn admit_huge_body(&self, tenant: Tenant) -> Result<Permit> {
        self.huge_bodies.enter(tenant).await
    }

    /// The right to keep a watch open.
    pub async fn admit_watch(&self, tenant: Tenant) -> Result<Permit> {
        self.watches.enter(tenant).await
    }

    /// Reads, writes, and requests for computed resources.
    pub fn in_progress(&self) -> [usize; 3] {
        [&self.reads, &self.writes, &self.computed].map(|gate| gate.seats.in_use())
    }

    /// The count of clients' and plugins' writes in progress, as it changes.
    pub fn writers(&self) -> Arc<AtomicUsize> {
        self.writers.clone()
    }

    pub fn begin_write(&self) -> Writing<'_> {
        self.writers.fetch_add(1, Ordering::Relaxed);
        Writing(&self.writers)
    }
}
