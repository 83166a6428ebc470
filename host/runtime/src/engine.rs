//! The Wasmtime engine, and what all plugins share.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use api::limits::MIB;
use fairness::FairSemaphore;
use tokio::sync::Semaphore;
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Strategy};

use crate::clock::Clock;
use crate::imports::State;
use crate::memory::Pool;
use crate::{LoadError, bindings};

/// Instances alive at once, over all plugins. Pure hooks have their own limit: a request's instance may wait for
/// a pure one, so the two must never compete.
const REQUEST_INSTANCES: usize = 128;
const PURE_INSTANCES: usize = 64;
const TOTAL_MEMORY: usize = 4096 * MIB;
/// Controllers have instances and memory of their own, so that no request waits for theirs.
const CONTROLLER_INSTANCES: usize = 128;
const CONTROLLER_MEMORY: usize = 2048 * MIB;
/// So have the hooks of computed resources, which may all be waiting for a source that has stalled.
const BACKEND_INSTANCES: usize = 192;
const BACKEND_MEMORY: usize = 2048 * MIB;

/// An instance's first memory is mapped from the compiled file, and so shared until it is written, up to this size.
const SHARED_IMAGE: usize = 128 * MIB;
/// Each of a Go component's functions has a place in its table, and in its instance's own data.
const TABLE_ELEMENTS: usize = 250_000;
const INSTANCE_BYTES: usize = 16 * MIB;

/// How components become machine code.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Compiler {
    /// Cranelift, for a server.
    #[default]
    Optimizing,
    /// Winch, for an author who is waiting. It is many times quicker, and its code is slower.
    Quick,
}

pub struct Runtime {
    pub(crate) compiler: Compiler,
    pub(crate) engine: Engine,
    pub(crate) linker: Linker<State>,
    pub(crate) cache_dir: PathBuf,
    pub(crate) request_permits: Arc<FairSemaphore>,
    pub(crate) pure_permits: Arc<FairSemaphore>,
    pub(crate) controller_permits: Arc<FairSemaphore>,
    pub(crate) backend_permits: Arc<FairSemaphore>,
    /// By [`crate::sandbox::Purpose`].
    pub(crate) memory: [Arc<Pool>; 3],
    /// Reconciles that compute for long take turns at these.
    pub(crate) long_turns: Semaphore,
    /// One compilation at a time: each takes every core, and may take gigabytes.
    pub(crate) compiling: Semaphore,
    pub(crate) clock: Clock,
    /// What `config.server` answers.
    pub server_settings: OnceLock<String>,
}

/// The settings that shape compiled code. The compiler's process must use the same.
pub(crate) fn base_config(compiler: Compiler) -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).wasm_backtrace_max_frames(None).native_unwind_info(cfg!(windows));
    config.memory_guaranteed_dense_image_size(SHARED_IMAGE as u64);
    if compiler == Compiler::Quick && cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        config.strategy(Strategy::Winch).generate_address_map(false);
    }
    config
}

fn pooled_config(compiler: Compiler) -> Config {
    let instances = (REQUEST_INSTANCES + PURE_INSTANCES + CONTROLLER_INSTANCES + BACKEND_INSTANCES) as u32;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(instances).total_stacks(instances).total_memories(2 * instances);
    pool.total_core_instances(32 * instances).total_tables(4 * instances).table_elements(TABLE_ELEMENTS);
    pool.max_core_instance_size(INSTANCE_BYTES).max_component_instance_size(INSTANCE_BYTES);
    pool.max_core_instances_per_component(32).max_memories_per_component(2).max_tables_per_component(4);
    // Wiping dirty pages by hand is quicker than unmapping them and faulting them back in. Where the kernel says which
    // are dirty, a large allowance costs a small plugin nothing.
    let (memory, table) =
        if PoolingAllocationConfig::is_pagemap_scan_available() { (4 * MIB, MIB) } else { (512 << 10, 64 << 10) };
    pool.linear_memory_keep_resident(memory).table_keep_resident(table).pagemap_scan(Enabled::Auto);
    pool.max_unused_warm_slots(16);
    let mut config = base_config(compiler);
    config.allocation_strategy(pool);
    config
}

impl Runtime {
    /// Compiled code is kept in `cache_dir`, which only this server's user may be able to write.
    pub fn new(cache_dir: PathBuf, compiler: Compiler) -> Result<Arc<Self>, LoadError> {
        let host = |error: wasmtime::Error| LoadError::Host(format!("{error:#}"));
        // The pool reserves terabytes of address space, which some machines refuse.
        let engine = Engine::new(&pooled_config(compiler)).or_else(|error| {
            tracing::warn!(%error, "no room for the instance pool; plugin calls will be slower");
            Engine::new(&base_config(compiler))
        });
        let engine = engine.map_err(host)?;
        let mut linker = Linker::new(&engine);
        bindings::FullPlugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state).map_err(host)?;
        wasmtime_wasi::p2::add_to_linker_async(&mut linker).map_err(host)?;
        std::fs::create_dir_all(&cache_dir).map_err(|error| host(error.into()))?;
        Ok(Arc::new(Self {
            clock: Clock::start(engine.clone()).map_err(|error| host(error.into()))?,
            server_settings: OnceLock::new(),
            compiler,
            engine,
            linker,
            cache_dir,
            request_permits: FairSemaphore::new(REQUEST_INSTANCES, usize::MAX),
            pure_permits: FairSemaphore::new(PURE_INSTANCES, usize::MAX),
            controller_permits: FairSemaphore::new(CONTROLLER_INSTANCES, usize::MAX),
            backend_permits: FairSemaphore::new(BACKEND_INSTANCES, usize::MAX),
            memory: [TOTAL_MEMORY, CONTROLLER_MEMORY, BACKEND_MEMORY].map(Pool::new),
            long_turns: Semaphore::new(fairness::background_threads()),
            compiling: Semaphore::new(1),
        }))
    }
}
