//! Shares what is scarce, so that no user or namespace can take all of it.

mod background;
mod executor_share;
mod keyed_lock;
mod offload;
mod os_scheduler;
mod round_robin;
mod semaphore;
mod tenant;

pub use background::{background, background_threads};
pub use executor_share::{ConnectionShare, ExecutorShare};
pub use keyed_lock::KeyedLock;
pub use offload::{
    LARGE_BYTES, STACK_BYTES, blocking, blocking_if, blocking_if_large, lock, off_executor, off_executor_if, offload,
};
pub use os_scheduler::take_short_turns;
pub use round_robin::RoundRobin;
pub use semaphore::{FairSemaphore, Permit};
pub use tenant::Tenant;
