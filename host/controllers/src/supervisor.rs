//! Runs the controllers, and starts one again if it panics.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use model::{Controller, Fences};
use tokio::task::JoinSet;
use tokio::time::Instant;

const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Supervisor {
    /// Each controller that is down holds a clone.
    outage: Arc<()>,
}

impl Supervisor {
    /// False while a controller is waiting to be started again.
    pub fn is_healthy(&self) -> bool {
        Arc::strong_count(&self.outage) == 1
    }

    /// Runs until it is dropped, and the controllers with it. They are under the caller's fences.
    pub async fn run(self: Arc<Self>, controllers: Vec<Arc<dyn Controller>>) {
        let supervised =
            controllers.into_iter().map(|controller| Fences::current().around(self.clone().keep_running(controller)));
        supervised.collect::<JoinSet<()>>().join_all().await;
    }

    async fn keep_running(self: Arc<Self>, controller: Arc<dyn Controller>) {
        let mut delay = FIRST_DELAY;
        loop {
            let began = Instant::now();
            // No controller returns, and a panic has already been logged.
            let _ = AssertUnwindSafe(controller.run()).catch_unwind().await;
            if began.elapsed() > LONGEST_DELAY {
                delay = FIRST_DELAY;
            }
            tracing::error!(controller = controller.name(), "a controller has stopped; starting it again in {delay:?}");
            let _down = self.outage.clone();
            tokio::time::sleep(delay).await;
            delay = LONGEST_DELAY.min(2 * delay);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    struct PanicsTwice(AtomicUsize);

    #[async_trait::async_trait]
    impl Controller for PanicsTwice {
        fn name(&self) -> &str {
            "test"
        }

        async fn run(&self) {
            assert!(self.0.fetch_add(1, Ordering::Relaxed) >= 2, "on purpose");
            std::future::pending().await
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_controller_that_panics_is_started_again_and_is_unhealthy_meanwhile() {
        let supervisor = Arc::new(Supervisor::default());
        let controller = Arc::new(PanicsTwice(0.into()));
        let began = Instant::now();
        tokio::spawn(supervisor.clone().run(vec![controller.clone()]));
        for (milliseconds, starts, is_healthy) in
            [(500, 1, false), (2500, 2, false), (3500, 3, true), (600_000, 3, true)]
        {
            tokio::time::sleep_until(began + Duration::from_millis(milliseconds)).await;
            assert_eq!((controller.0.load(Ordering::Relaxed), supervisor.is_healthy()), (starts, is_healthy));
        }
    }
}
