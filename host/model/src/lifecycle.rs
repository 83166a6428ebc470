//! The stages of the server's life, and the work that runs in the background during it.

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

/// Background work that runs on the elected replica alone.
#[async_trait]
pub trait Controller: Send + Sync {
    /// For logs.
    fn name(&self) -> &str;

    /// Runs until it is dropped, which happens when this replica stops leading. It may then be started again, as it is
    /// after a panic.
    async fn run(&self);
}

#[derive(Default)]
pub struct Lifecycle {
    /// The built-in objects and the plugins of the command line are in place.
    pub started: AtomicBool,
    /// The server reports that it is not ready, and still serves requests.
    pub draining: CancellationToken,
    /// Watches end, and connections close once their requests have.
    pub stopping: CancellationToken,
}

impl Lifecycle {
    pub fn has_started(&self) -> bool {
        self.started.load(Ordering::Acquire)
    }

    pub async fn start_finished(&self) {
        while !self.has_started() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    }

    /// Runs `task` in the background until the server stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }
}
