//! Slows the reconciles of an object that never settles, as when its controller writes the time into its status, or
//! fights another over a field.

use std::time::Duration;

use tokio::time::Instant;

/// A reconcile that is asked for within this time of the last one continues its streak.
pub const PROMPT: Duration = Duration::from_secs(1);
/// The busy reconciles in one streak that run at full speed. A deep chain of children needs a few for each level.
pub const FREE_STREAK: u32 = 50;
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(10);
/// While someone keeps editing the spec, the delay doubles only this often.
const DOUBLINGS_WHILE_EDITED: u32 = 3;

#[derive(Default)]
pub struct Pace {
    streak: u32,
    generation: i64,
    finished_at: Option<Instant>,
    is_held: bool,
}

impl Pace {
    fn delay(&self) -> Duration {
        let doublings = self.streak.checked_sub(FREE_STREAK);
        doublings.map_or(Duration::ZERO, |doublings| LONGEST_DELAY.min(FIRST_DELAY * (1 << doublings.min(10))))
    }

    /// How long a reconcile that was asked for at `woken_at` must still wait.
    pub fn hold(&mut self, woken_at: Instant, generation: i64) -> Option<Duration> {
        let finished_at = self.finished_at?;
        if !self.is_held && woken_at.saturating_duration_since(finished_at) >= PROMPT {
            self.streak = 0;
        }
        if generation != self.generation {
            self.streak = self.streak.min(FREE_STREAK + DOUBLINGS_WHILE_EDITED);
        }
        let left = self.delay().saturating_sub(finished_at.elapsed());
        self.is_held = !left.is_zero();
        self.is_held.then_some(left)
    }

    /// A busy reconcile has written something, or has asked to run again at once. Returns whether slowing begins now.
    pub fn finish(&mut self, generation: i64, was_busy: bool) -> bool {
        self.streak = self.streak.saturating_add(was_busy.into());
        self.generation = generation;
        self.finished_at = Some(Instant::now());
        was_busy && self.streak == FREE_STREAK
    }

    pub fn is_slowed(&self) -> bool {
        self.streak >= FREE_STREAK
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs one reconcile as soon as it may, and returns how long it was held.
    async fn reconcile(pace: &mut Pace, generation: i64, is_busy: bool) -> Duration {
        let began = Instant::now();
        while let Some(left) = pace.hold(Instant::now(), generation) {
            tokio::time::sleep(left).await;
        }
        pace.finish(generation, is_busy);
        began.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn an_object_that_never_settles_is_slowed_until_it_does() {
        let mut pace = Pace::default();
        for _ in 0..FREE_STREAK {
            assert_eq!(reconcile(&mut pace, 1, false).await + reconcile(&mut pace, 1, true).await, Duration::ZERO);
        }
        let mut delays = Vec::new();
        for _ in 0..9 {
            delays.push(reconcile(&mut pace, 1, true).await.as_millis());
        }
        assert_eq!(delays, [100, 200, 400, 800, 1600, 3200, 6400, 10_000, 10_000]);
        assert_eq!(reconcile(&mut pace, 2, true).await.as_millis(), 800);
        tokio::time::sleep(PROMPT).await;
        assert_eq!(reconcile(&mut pace, 2, true).await, Duration::ZERO);
        assert!(!pace.is_slowed());
    }

    #[tokio::test(start_paused = true)]
    async fn time_spent_in_a_long_queue_does_not_end_a_streak() {
        let mut pace = Pace::default();
        for _ in 0..FREE_STREAK {
            let woken_at = Instant::now();
            tokio::time::sleep(5 * PROMPT).await;
            pace.hold(woken_at, 1);
            pace.finish(1, true);
        }
        assert!(pace.is_slowed());
    }
}
