use std::sync::atomic::{AtomicBool, Ordering};

/// Logs when something goes away and when it comes back, not at every failure between.
pub struct Outage {
    what: &'static str,
    is_down: AtomicBool,
}

impl Outage {
    pub const fn of(what: &'static str) -> Self {
        Self { what, is_down: AtomicBool::new(false) }
    }

    pub fn note<T>(&self, outcome: &Result<T, impl std::fmt::Display>) {
        let is_down = outcome.is_err();
        if self.is_down.load(Ordering::Relaxed) != is_down && self.is_down.swap(is_down, Ordering::Relaxed) != is_down {
            match outcome {
                Ok(_) => tracing::info!("{} is working again", self.what),
                Err(error) => tracing::warn!(cause = error.to_string(), "{} is not working; trying again", self.what),
            }
        }
    }
}
