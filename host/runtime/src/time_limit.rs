//! A call's time limit counts the CPU time that it uses, so that a busy machine fails no plugin.

use std::task::Poll;
use std::time::Duration;

use api::limits::thread_cpu_time;

/// Time that is spent waiting counts for this much less.
const WAITING_FACTOR: u32 = 5;

/// A call that has used this much since its first slice leaves the executor. One that has only waited, for an import
/// or for a core, stays: leaving costs a thread, and more threads would make more calls wait.
const LONG: Duration = Duration::from_millis(1);

/// None if the call exceeds `limit`. It must yield every few milliseconds.
pub async fn within<F: Future>(limit: Duration, call: F) -> Option<F::Output> {
    let mut call = std::pin::pin!(call);
    let mut used = None;
    let metered = std::future::poll_fn(|context| {
        // Nearly every call ends within its first slice, which is not worth reading the clock for.
        let Some(used) = &mut used else {
            used = Some(Duration::ZERO);
            return call.as_mut().poll(context).map(Some);
        };
        let step = fairness::blocking_if(*used > LONG, || {
            let before = thread_cpu_time();
            let step = call.as_mut().poll(context);
            *used += thread_cpu_time().saturating_sub(before);
            step
        });
        if step.is_pending() && *used > limit { Poll::Ready(None) } else { step.map(Some) }
    });
    tokio::time::timeout(limit * WAITING_FACTOR, metered).await.ok().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn waiting_counts_for_less_than_working() {
        let limit = Duration::from_millis(10);
        assert_eq!(within(limit, tokio::time::sleep(limit * 4)).await, Some(()));
        assert_eq!(within(limit, tokio::time::sleep(limit * 6)).await, None);
        // The paused clock stands still while this runs, so only its CPU time can end it.
        let spin = async {
            loop {
                tokio::task::yield_now().await;
            }
        };
        assert_eq!(within(limit, spin).await, None::<()>);
    }
}
