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
const MEMORY: usize = 1024 * MIB;

const DEFAULT_MEMORY_MIB: u32 = 64;

/// Bounds on each call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Limits {
    pub time: Duration,
    pub memory: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self::from(&plugin::Limits::default())
    }
}

impl From<&plugin::Limits> for Limits {
    fn from(spec: &plugin::Limits) -> Self {
        Self { time: spec.timeout(), memory: spec.memory_mib.unwrap_or(DEFAULT_MEMORY_MIB) as usize * MIB }
    }
}

pub(crate) struct Sandbox {
    pub config: String,
    pub limits: Limits,
    pub log: Arc<Log>,
    pools: [Arc<Pool>; 2],
    controller_pools: [Arc<Pool>; 2],
    race_warning: Once,
}

impl Sandbox {
    /// All plugins draw on `shared_memory`: their hooks on the first, and their controllers on the second.
    pub fn new(name: &str, config: &Value, limits: Limits, shared_memory: [&Arc<Pool>; 2]) -> Self {
        let [pools, controller_pools] =
            shared_memory.map(|shared| [Pool::new(MEMORY.max(limits.memory)), shared.clone()]);
        Self {
            config: if config.is_null() { "{}".into() } else { config.to_string() },
            limits,
            log: Arc::new(Log::new(name)),
            pools,
            controller_pools,
            race_warning: Once::new(),
        }
    }

    pub fn warn_of_race(&self) {
        let warning = "a hook listed the resource that it was judging, and named no guard: \
            two writes that arrive together will not see each other";
        self.race_warning.call_once(|| self.log.write(Level::Warn, warning));
    }

    pub fn meter(&self, is_controller: bool) -> Meter {
        Meter::new(self.limits.memory, if is_controller { &self.controller_pools } else { &self.pools }.clone())
    }
}
