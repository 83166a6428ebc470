//! What every instance of one plugin runs within: its config, its limits and its log.

use std::sync::{Arc, Once};
use std::time::Duration;

use api::limits::MIB;
use api::plugin;
use serde_json::Value;

use crate::bindings::wasm_apiserver::plugin::log::Level;
use crate::log::Log;
use crate::memory::{Meter, Pool};

/// What all of one plugin's instances may use together, unless one alone may use more.
pub(crate) const MEMORY: usize = 1024 * MIB;

/// A call's limit, unless the operator sets one. A component that starts with much memory gets a multiple of that:
/// Go lets its heap double between collections.
const DEFAULT_MEMORY: std::ops::RangeInclusive<usize> = 64 * MIB..=384 * MIB;
const DEFAULT_GROWTH: usize = 3;

/// Bounds on each call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Limits {
    pub time: Duration,
    /// None for the default.
    pub memory: Option<usize>,
}

impl Default for Limits {
    fn default() -> Self {
        Self::from(&plugin::Limits::default())
    }
}

impl From<&plugin::Limits> for Limits {
    fn from(spec: &plugin::Limits) -> Self {
        Self { time: spec.timeout(), memory: spec.memory_mib.map(|mib| mib as usize * MIB) }
    }
}

/// What an instance is for. Each purpose has memory of its own.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// A request's hooks, or a pure one.
    Hooks,
    Controller,
    Backend,
}

/// What a sandbox takes from its component, and from the runtime.
pub(crate) struct Surroundings {
    pub initial_memory: usize,
    pub shared_memory: [Arc<Pool>; 3],
    pub server_settings: String,
}

pub(crate) struct Sandbox {
    pub config: String,
    pub server_settings: String,
    pub time_limit: Duration,
    memory_limit: usize,
    pub log: Arc<Log>,
    /// For each purpose, the plugin's own and that of all plugins.
    pools: [[Arc<Pool>; 2]; 3],
    race_warning: Once,
}

impl Sandbox {
    pub fn new(surroundings: Surroundings, config: &Value, limits: Limits, log: Log) -> Self {
        let roomy = surroundings.initial_memory.div_ceil(MIB).saturating_mul(DEFAULT_GROWTH * MIB);
        let memory_limit = limits.memory.unwrap_or(roomy.clamp(*DEFAULT_MEMORY.start(), *DEFAULT_MEMORY.end()));
        let pools = surroundings.shared_memory.map(|shared| [Pool::new(MEMORY.max(memory_limit)), shared]);
        Self {
            config: if config.is_null() { "{}".into() } else { config.to_string() },
            server_settings: surroundings.server_settings,
            time_limit: limits.time,
            memory_limit,
            log: Arc::new(log),
            pools,
            race_warning: Once::new(),
        }
    }

    pub fn warn_of_race(&self) {
        let warning = "a hook listed the resource that it was judging, and named no guard: \
            two writes that arrive together will not see each other";
        self.race_warning.call_once(|| self.log.write(Level::Warn, warning));
    }

    pub fn meter(&self, purpose: Purpose) -> Meter {
        Meter::new(self.memory_limit, self.pools[purpose as usize].clone())
    }
}
