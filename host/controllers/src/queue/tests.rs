//! The clock is paused, so each time here is exact, and none is waited for.

use super::*;

/// Runs a queue with one worker for an hour. `reconcile` gets a key and its count of earlier calls. Returns each
/// call, as `key@milliseconds`.
async fn calls<F>(added: &[(&str, &'static str, u64)], reconcile: impl Fn(&'static str, usize) -> F) -> String
where
    F: Future<Output = Result<Requeue>> + Send + 'static,
{
    let queue = WorkQueue::new();
    let began = Instant::now();
    let calls = Mutex::new(Vec::new());
    let add = async {
        for (flow, key, milliseconds) in added {
            if *milliseconds > 0 {
                tokio::time::sleep_until(began + Duration::from_millis(*milliseconds)).await;
            }
            queue.add(flow, *key);
        }
    };
    let run = queue.run(Workers { count: 1, ..Workers::default() }, |key| {
        let mut calls = calls.lock();
        let earlier = calls.iter().filter(|(own, _)| *own == key).count();
        calls.push((key, began.elapsed().as_millis()));
        reconcile(key, earlier)
    });
    let _ = tokio::time::timeout(Duration::from_secs(3600), futures::future::join(add, run)).await;
    calls.lock().iter().map(|(key, at)| format!("{key}@{at}")).collect::<Vec<_>>().join(" ")
}

async fn takes(milliseconds: u64) -> Result<Requeue> {
    tokio::time::sleep(Duration::from_millis(milliseconds)).await;
    Ok(Requeue::never())
}

#[tokio::test(start_paused = true)]
async fn changes_during_a_reconcile_bring_one_more_and_none_overlap() {
    let added = [("", "a", 0), ("", "a", 0), ("", "a", 2000), ("", "a", 3000)];
    assert_eq!(calls(&added, |_, _| takes(5000)).await, "a@0 a@5000");
}

#[tokio::test(start_paused = true)]
async fn flows_take_turns() {
    let added = [("x", "a", 0), ("x", "b", 0), ("x", "c", 0), ("y", "d", 0)];
    assert_eq!(calls(&added, |_, _| takes(10)).await, "a@0 d@10 b@20 c@30");
}

#[tokio::test(start_paused = true)]
async fn a_reconcile_that_waits_long_gives_up_its_worker() {
    assert_eq!(calls(&[("", "a", 0), ("", "b", 0)], |_, _| takes(30_000)).await, "a@0 b@1000");
}

#[tokio::test(start_paused = true)]
async fn errors_and_panics_back_off_until_a_success() {
    let reconcile = |_, earlier| async move {
        match earlier {
            1 => panic!("on purpose"),
            0 | 2 | 4 => Err(Status::internal("no")),
            _ => Ok(Requeue::never()),
        }
    };
    assert_eq!(calls(&[("", "a", 0), ("", "a", 5000)], reconcile).await, "a@0 a@100 a@300 a@700 a@5000 a@5100");
}

#[tokio::test(start_paused = true)]
async fn a_key_waits_for_its_trigger_and_an_add_cancels_the_wait() {
    let reconcile = |_, earlier| async move {
        Ok(match earlier {
            0 => Requeue::after(Duration::from_secs(60)).or_when(tokio::time::sleep(Duration::from_secs(7))),
            1 => Requeue::after(Duration::from_secs(60)),
            _ => Requeue::when(std::future::pending()),
        })
    };
    assert_eq!(calls(&[("", "a", 0), ("", "a", 9000)], reconcile).await, "a@0 a@7000 a@9000");
}

#[tokio::test(start_paused = true)]
async fn only_another_writers_change_cuts_a_backoff_short() {
    for (changed_at, expected) in [(7, 100), (8, 0)] {
        let queue = WorkQueue::new();
        let began = Instant::now();
        let last_call = Mutex::new(None);
        queue.add("", "a");
        let run = queue.run(Workers::default(), |key| {
            let is_first = last_call.lock().replace(began.elapsed().as_millis()).is_none();
            if is_first {
                queue.add_change("", key, changed_at);
            }
            std::future::ready(Ok(if is_first { Requeue::with_backoff().having_written(7) } else { Requeue::never() }))
        });
        let _ = tokio::time::timeout(Duration::from_secs(1), run).await;
        assert_eq!(*last_call.lock(), Some(expected));
    }
}
