//! Takes long computations off the executor, whose few threads every request shares.

use std::sync::{Arc, LazyLock};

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

/// As [`blocking`], if `work` parses or encodes enough bytes to be worth that.
pub fn blocking_if_large<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > LARGE_BYTES { blocking(work) } else { work() }
}

/// Runs each step of a future as [`blocking`] does.
pub async fn off_executor<F: Future>(work: F) -> F::Output {
    let mut work = std::pin::pin!(work);
    std::future::poll_fn(|context| blocking(|| work.as_mut().poll(context))).await
}

/// Lowers this thread's priority, which only Linux can do. If that is refused, it stays as it is.
fn give_way() {
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "no safe crate of ours has this call")]
    // SAFETY: zeroes are a valid `sched_attr`, and the kernel only reads it.
    unsafe {
        let attributes = libc::sched_attr {
            size: size_of::<libc::sched_attr>() as u32,
            sched_nice: 10,
            // Since Linux 6.12, a thread with a shorter time slice than this interrupts this one as soon as it wakes.
            sched_runtime: 100_000_000,
            ..std::mem::zeroed()
        };
        libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
    }
}

/// Runs `work` when it is the tenant's turn, on a thread that gives way to those that answer requests.
pub async fn offload<T: Send>(tenant: Tenant, work: impl FnOnce() -> T + Send) -> std::io::Result<T> {
    let _permit = RUNNING.acquire(tenant).await;
    let at_low_priority = || {
        give_way();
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
