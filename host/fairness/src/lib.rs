//! Shares what is scarce, so that no user or namespace can take all of it.

mod executor_share;
mod keyed_lock;
mod offload;
mod round_robin;
mod semaphore;
mod tenant;

pub use executor_share::ExecutorShare;
pub use keyed_lock::KeyedLock;
pub use offload::{LARGE_BYTES, STACK_BYTES, blocking, blocking_if_large, off_executor, offload};
pub use round_robin::RoundRobin;
pub use semaphore::{FairSemaphore, Permit};
pub use tenant::Tenant;
