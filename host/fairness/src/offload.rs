//! Takes long computations off the executor, whose few threads every request shares.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::semaphore::FairSemaphore;
use crate::tenant::Tenant;

/// Room for the deepest nesting that a request may have. Only what is used is resident.
pub const STACK_BYTES: usize = 16 << 20;

/// Work on more JSON than this takes over a millisecond or so.
pub const LARGE_BYTES: usize = 64 << 10;

/// Offloaded computations in progress. There are enough that a tenant's share leaves some.
static RUNNING: LazyLock<Arc<FairSemaphore>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    FairSemaphore::new(cores + 2, usize::MAX)
});

/// Runs `work` here, while another thread takes over this one's other tasks.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    crate::executor_share::release_thread();
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

pub fn blocking_if<T>(is_long: bool, work: impl FnOnce() -> T) -> T {
    if is_long { blocking(work) } else { work() }
}

/// As [`blocking`], if `work` parses or encodes enough bytes to be worth that.
pub fn blocking_if_large<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    blocking_if(bytes > LARGE_BYTES, work)
}

/// Takes a lock that is nearly always held briefly, and leaves the executor if it is not.
///
/// An async lock would be worse. It is handed to a task that may then wait for its turn on the executor behind a flood,
/// and everyone who needs the lock waits with it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.try_lock_for(Duration::from_millis(1)).unwrap_or_else(|| blocking(|| mutex.lock()))
}

/// Runs each step of a future as [`blocking`] does.
pub async fn off_executor<F: Future>(work: F) -> F::Output {
    off_executor_if(true, std::pin::pin!(work)).await
}

pub async fn off_executor_if<F: Future + Unpin>(is_long: bool, mut work: F) -> F::Output {
    std::future::poll_fn(|context| blocking_if(is_long, || std::pin::Pin::new(&mut work).poll(context))).await
}

/// Runs `work` when it is the tenant's turn, on a thread that gives way to those that answer requests.
pub async fn offload<T: Send>(tenant: Tenant, work: impl FnOnce() -> T + Send) -> std::io::Result<T> {
    let _permit = RUNNING.acquire(tenant).await;
    let at_low_priority = || {
        crate::os_scheduler::give_way();
        work()
    };
    blocking(|| {
        std::thread::scope(|scope| {
            let builder = std::thread::Builder::new().name("offloaded".into()).stack_size(STACK_BYTES);
            let outcome = builder.spawn_scoped(scope, at_low_priority)?.join();
            Ok(outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn other_tasks_run_while_work_is_offloaded() {
        let (sender, receiver) = std::sync::mpsc::channel();
        let offloaded = tokio::spawn(async move {
            tokio::spawn(async move { sender.send(7) });
            offload(Tenant::new("", ""), move || receiver.recv_timeout(std::time::Duration::from_secs(60))).await
        });
        assert_eq!(offloaded.await.unwrap().unwrap(), Ok(7));
    }
}
