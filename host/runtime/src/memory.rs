//! Bounds memory for one call, for one plugin, and for all plugins together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use api::limits::MIB;
use wasmtime::ResourceLimiter;

/// Memory that several instances share.
pub(crate) struct Pool {
    size: usize,
    used: AtomicUsize,
}

impl Pool {
    pub fn new(size: usize) -> Arc<Self> {
        Arc::new(Self { size, used: AtomicUsize::new(0) })
    }
}

/// What one instance has taken. It gives it back when dropped.
pub(crate) struct Meter {
    limit: usize,
    /// The plugin's, and the one that all plugins share.
    pools: [Arc<Pool>; 2],
    used: usize,
    /// The limit that refused it, if one has.
    pub exceeded: Option<String>,
}

impl Meter {
    pub fn new(limit: usize, pools: [Arc<Pool>; 2]) -> Self {
        Self { limit, pools, used: 0, exceeded: None }
    }

    fn give_back(&self, bytes: usize) {
        for pool in &self.pools {
            pool.used.fetch_sub(bytes, Ordering::Relaxed);
        }
    }

    fn take(&mut self, bytes: usize) -> bool {
        let limit = self.limit;
        if self.used.saturating_add(bytes) > limit {
            self.exceeded = Some(format!("its memory limit of {} MiB", limit / MIB));
            return false;
        }
        let overdrawn = self
            .pools
            .each_ref()
            .map(|pool| (pool.used.fetch_add(bytes, Ordering::Relaxed) + bytes > pool.size).then_some(pool.size));
        if let Some(size) = overdrawn.into_iter().flatten().next() {
            self.give_back(bytes);
            self.exceeded = Some(format!("the memory limit of {} MiB that concurrent calls share", size / MIB));
            return false;
        }
        self.used += bytes;
        true
    }
}

impl ResourceLimiter for Meter {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        Ok(self.take(desired.saturating_sub(current)))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        Ok(self.take(desired.saturating_sub(current).saturating_mul(size_of::<usize>())))
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.give_back(self.used);
    }
}
