//! An executor for work that no client is waiting for. Its threads give way to those that answer requests.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, Runtime};

/// Half the cores, so that requests have the others however busy it is.
pub fn background_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).div_ceil(2)
}

/// Its threads start when it is first asked for. If they cannot, this is the caller's own executor.
pub fn background() -> Handle {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        Builder::new_multi_thread()
            .worker_threads(background_threads())
            .thread_name("background")
            .thread_stack_size(crate::STACK_BYTES)
            .on_thread_start(crate::os_scheduler::stand_back)
            .enable_all()
            .build()
    });
    RUNTIME.as_ref().map_or_else(|_| Handle::current(), |runtime| runtime.handle().clone())
}
