//! A component with its config and limits, which hands out instances.

use std::sync::Arc;
use std::time::Duration;

use api::manifest::Manifest;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::instance::Permits;
use crate::sandbox::Sandbox;
use crate::{Component, Fault, Instance, Limits, ObjectReader};

/// Instances of one plugin alive at once, for requests and again for pure hooks.
const INSTANCES: usize = 16;

/// How long a call waits for an instance.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(10);

/// A component with its config and limits.
pub struct Plugin {
    component: Arc<Component>,
    sandbox: Arc<Sandbox>,
    request_permits: Arc<Semaphore>,
    pure_permits: Arc<Semaphore>,
}

impl Plugin {
    pub fn new(name: &str, component: Arc<Component>, config: &Value, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            sandbox: Arc::new(Sandbox::new(name, config, limits, component.runtime.memory.clone())),
            component,
            request_permits: Arc::new(Semaphore::new(INSTANCES)),
            pure_permits: Arc::new(Semaphore::new(INSTANCES)),
        })
    }

    pub fn component(&self) -> &Arc<Component> {
        &self.component
    }

    pub fn owns(&self, instance: &Instance) -> bool {
        Arc::ptr_eq(&self.sandbox, &instance.store.data().sandbox)
    }

    /// Logs a fault, within the same rate limit as the plugin's own lines.
    pub fn report(&self, hook: &str, fault: &Fault) {
        self.sandbox.log.write(
            crate::bindings::wasm_apiserver::plugin::log::Level::Error,
            &format!("in {hook}, the plugin {fault}"),
        );
    }

    /// Whether [`Self::for_request`] would wait. A caller must drop its other instances before it does, or two
    /// requests could each hold what the other waits for.
    pub fn is_saturated(&self) -> bool {
        self.request_permits.available_permits() == 0 || self.component.runtime.request_permits.available_permits() == 0
    }

    /// An instance for the hooks of one request.
    pub async fn for_request(&self, objects: Arc<dyn ObjectReader>) -> Result<Instance, Fault> {
        let permits = acquire(&self.request_permits, &self.component.runtime.request_permits).await?;
        Instance::new(self.component.clone(), self.sandbox.clone(), Some(objects), permits).await
    }

    /// An instance for one pure hook. It reads no objects, and its clock and random source are fixed.
    pub async fn pure(&self) -> Result<Instance, Fault> {
        let permits = acquire(&self.pure_permits, &self.component.runtime.pure_permits).await?;
        Instance::new(self.component.clone(), self.sandbox.clone(), None, permits).await
    }

    /// Asks the plugin what it is, and checks the answer, the config, and every export's type.
    pub async fn manifest(&self) -> Result<Manifest, String> {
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
        let manifest = Manifest::read(source, |interface| self.component.exports(interface))
            .map_err(|problem| format!("its manifest is invalid: {problem}"))?;
        let config = serde_json::from_str(&self.sandbox.config).unwrap_or_default();
        manifest.check_config(&config).map_err(|problem| format!("its config is invalid: {problem}"))?;
        Ok(manifest)
    }
}

async fn acquire(own: &Arc<Semaphore>, shared: &Arc<Semaphore>) -> Result<Permits, Fault> {
    let both = async { Some([own.clone().acquire_owned().await.ok()?, shared.clone().acquire_owned().await.ok()?]) };
    tokio::time::timeout(ACQUIRE_TIMEOUT, both).await.ok().flatten().ok_or(Fault::Busy)
}
