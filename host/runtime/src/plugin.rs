use std::sync::Arc;
use std::time::Duration;

use api::limits::MIB;
use api::manifest::Manifest;
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::log::Log;
use crate::memory::Pool;
use crate::{Component, Fault, Instance, Objects};

/// Instances of one plugin alive at once, for requests and again for pure hooks.
const INSTANCES: usize = 16;
/// What all of one plugin's instances may use together, unless one alone may use more.
const MEMORY: usize = 1024 * MIB;
/// How long a call waits for a place.
const PATIENCE: Duration = Duration::from_secs(10);

/// Bounds on each call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Limits {
    pub time: Duration,
    pub memory: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { time: Duration::from_secs(2), memory: 64 * MIB }
    }
}

pub(crate) type Place = [OwnedSemaphorePermit; 2];

/// A component with its config and limits.
pub struct Plugin {
    pub(crate) component: Arc<Component>,
    pub(crate) config: String,
    pub(crate) limits: Limits,
    pub(crate) log: Arc<Log>,
    pub(crate) memory: Pool,
    request_places: Arc<Semaphore>,
    pure_places: Arc<Semaphore>,
}

impl Plugin {
    pub fn new(name: &str, component: Arc<Component>, config: &Value, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            component,
            config: if config.is_null() { "{}".into() } else { config.to_string() },
            limits,
            log: Arc::new(Log::new(name)),
            memory: Pool::new(MEMORY.max(limits.memory)),
            request_places: Arc::new(Semaphore::new(INSTANCES)),
            pure_places: Arc::new(Semaphore::new(INSTANCES)),
        })
    }

    pub fn component(&self) -> &Arc<Component> {
        &self.component
    }

    /// Logs a fault, within the same rate limit as the plugin's own lines.
    pub fn report(&self, hook: &str, fault: &Fault) {
        self.log.write(
            crate::bindings::wasm_apiserver::plugin::log::Level::Error,
            &format!("in {hook}, the plugin {fault}"),
        );
    }

    /// Whether [`Self::for_request`] would wait. A caller must drop its other instances before it does, or two
    /// requests could each hold what the other waits for.
    pub fn is_saturated(&self) -> bool {
        self.request_places.available_permits() == 0 || self.component.runtime.request_places.available_permits() == 0
    }

    /// An instance for the hooks of one request.
    pub async fn for_request(self: &Arc<Self>, objects: Arc<dyn Objects>) -> Result<Instance, Fault> {
        let place = take_place(&self.request_places, &self.component.runtime.request_places).await?;
        Instance::new(self.clone(), Some(objects), place).await
    }

    /// An instance for one pure hook. It reads no objects, and its clock and random source are fixed.
    pub async fn pure(self: &Arc<Self>) -> Result<Instance, Fault> {
        let place = take_place(&self.pure_places, &self.component.runtime.pure_places).await?;
        Instance::new(self.clone(), None, place).await
    }

    /// Asks the plugin what it is, and checks the answer, the config, and every export's type.
    pub async fn manifest(self: &Arc<Self>) -> Result<Manifest, String> {
        let faulted = |fault: Fault| format!("its manifest hook {fault}");
        let mut instance = self.pure().await.map_err(faulted)?;
        instance.check_exports().map_err(|error| crate::LoadError::Incompatible(format!("{error:#}")).to_string())?;
        let text = instance
            .manifest()
            .await
            .map_err(faulted)?
            .map_err(|problem| format!("it refuses its config or cannot describe itself: {problem}"))?;
        let source = api::encoding::json::parse(text.as_bytes())
            .map_err(|problem| format!("its manifest is not JSON: {problem}"))?
            .value;
        let manifest = Manifest::read(source, &self.component.exports())
            .map_err(|problem| format!("its manifest is invalid: {problem}"))?;
        let config = serde_json::from_str(&self.config).unwrap_or_default();
        manifest.check_config(&config).map_err(|problem| format!("its config is invalid: {problem}"))?;
        Ok(manifest)
    }
}

async fn take_place(own: &Arc<Semaphore>, shared: &Arc<Semaphore>) -> Result<Place, Fault> {
    let both = async { Some([own.clone().acquire_owned().await.ok()?, shared.clone().acquire_owned().await.ok()?]) };
    tokio::time::timeout(PATIENCE, both).await.ok().flatten().ok_or(Fault::Busy)
}
