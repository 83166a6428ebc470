//! A call's time limit counts the CPU time that it uses, so that a busy machine fails no plugin.

use std::task::Poll;
use std::time::Duration;

use api::limits::thread_cpu_time;
use tokio::sync::Semaphore;

/// Time that is spent waiting counts for this much less.
const WAITING_FACTOR: u32 = 5;

/// A call that has used this much since its first slice leaves the executor. One that has only waited, for an import
/// or for a core, stays: leaving costs a thread, and more threads would make more calls wait.
const LONG: Duration = Duration::from_millis(1);

/// A reconcile that has used this much runs each further slice only in its turn.
const LONG_RECONCILE: Duration = Duration::from_millis(20);

/// None if the call exceeds `limit`. It must yield every few milliseconds.
pub async fn within<F: Future>(limit: Duration, call: F) -> Option<F::Output> {
    tokio::time::timeout(limit * WAITING_FACTOR, metered(limit, call)).await.ok().flatten()
}

/// As [`within`], and waiting costs nothing.
pub async fn metered<F: Future>(limit: Duration, call: F) -> Option<F::Output> {
    let mut call = std::pin::pin!(call);
    let mut used = None;
    std::future::poll_fn(|context| {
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
    })
    .await
}

/// As [`within`], for a controller. Waiting costs it nothing, and it stays on its executor. However many reconciles
/// compute for long, a short one waits for only as many slices as there are `long_turns`.
pub async fn in_background<F: Future>(limit: Duration, long_turns: &Semaphore, call: F) -> Option<F::Output> {
    let mut call = std::pin::pin!(call);
    let mut used = Duration::ZERO;
    while used <= limit {
        let turn = if used > LONG_RECONCILE { long_turns.acquire().await.ok() } else { None };
        if turn.is_some() {
            // Every other task that is ready goes first, and the long ones among them then queue for the turn.
            tokio::task::yield_now().await;
        }
        let slice = std::future::poll_fn(|context| {
            let before = thread_cpu_time();
            let step = call.as_mut().poll(context);
            used += thread_cpu_time().saturating_sub(before);
            Poll::Ready(step)
        });
        let step = slice.await;
        drop(turn);
        match step {
            Poll::Ready(output) => return Some(output),
            // The call has arranged to wake this task.
            Poll::Pending => pending_once().await,
        }
    }
    None
}

async fn pending_once() {
    let mut has_waited = false;
    std::future::poll_fn(|_| if std::mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending })
        .await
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

    #[tokio::test(start_paused = true)]
    async fn a_reconcile_may_wait_without_limit_and_holds_no_turn_meanwhile() {
        let limit = 3 * LONG_RECONCILE;
        let turns = Semaphore::new(1);
        let spin_until = async |time| {
            let began = thread_cpu_time();
            while thread_cpu_time() - began < time {
                tokio::task::yield_now().await;
            }
        };
        let works_and_waits = async {
            spin_until(2 * LONG_RECONCILE).await;
            tokio::time::sleep(1000 * limit).await;
        };
        let looks = async {
            tokio::time::sleep(limit).await;
            turns.available_permits()
        };
        assert_eq!(tokio::join!(in_background(limit, &turns, works_and_waits), looks), (Some(()), 1));
        assert_eq!(in_background(limit, &turns, spin_until(Duration::MAX)).await, None);
    }
}
