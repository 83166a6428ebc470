//! The memory allocator. It has a crate of its own because `make build` does not optimise `cli`.

use std::time::Duration;

const INTERVAL: Duration = Duration::from_secs(2);

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// From now on, returns freed memory to the system. mimalloc does that only as it allocates, so never when idle.
pub fn keep_releasing() -> std::io::Result<()> {
    let release = || {
        loop {
            std::thread::sleep(INTERVAL);
            // SAFETY: neither takes a pointer, and each may be called from any thread.
            #[allow(unsafe_code)]
            unsafe {
                libmimalloc_sys::mi_collect(true);
                // SQLite uses the C library's allocator, and a large component passes through it.
                #[cfg(target_env = "gnu")]
                libc::malloc_trim(0);
            }
        }
    };
    std::thread::Builder::new().name("release-memory".into()).spawn(release).map(drop)
}
