//! A component with its config and limits, which hands out instances.

use std::sync::Arc;
use std::time::Duration;

use api::manifest::Manifest;
use fairness::{FairSemaphore, Tenant};
use serde_json::Value;

use crate::instance::Permits;
use crate::sandbox::Sandbox;
use crate::{Component, Fault, Instance, Limits, ObjectReader};

/// Instances of one plugin alive at once, for requests and again for pure hooks. One tenant's share is 16.
const INSTANCES: usize = 20;

/// How long a call waits for an instance.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(10);

/// A component with its config and limits.
pub struct Plugin {
    component: Arc<Component>,
    sandbox: Arc<Sandbox>,
    tenant: Tenant,
    request_permits: Arc<FairSemaphore>,
    pure_permits: Arc<FairSemaphore>,
}

impl Plugin {
    pub fn new(name: &str, component: Arc<Component>, config: &Value, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            sandbox: Arc::new(Sandbox::new(name, config, limits, component.runtime.memory.clone())),
            component,
            tenant: Tenant::new(name, name),
            request_permits: FairSemaphore::new(INSTANCES, usize::MAX),
            pure_permits: FairSemaphore::new(INSTANCES, usize::MAX),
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
    pub fn is_saturated(&self, tenant: Tenant) -> bool {
        self.request_permits.would_wait(tenant) || self.component.runtime.request_permits.would_wait(tenant)
    }

    /// An instance for the hooks of one request.
    pub async fn for_request(&self, tenant: Tenant, objects: Arc<dyn ObjectReader>) -> Result<Instance, Fault> {
        let permits =
            acquire([(&self.request_permits, tenant), (&self.component.runtime.request_permits, tenant)]).await?;
        Instance::new(self.component.clone(), self.sandbox.clone(), Some(objects), permits).await
    }

    /// An instance for one pure hook. It reads no objects, and its clock and random source are fixed.
    pub async fn pure(&self, namespace: &str) -> Result<Instance, Fault> {
        // Its result is cached for every reader, so it is charged to the objects' namespace, and to the plugin itself.
        let own = (&self.pure_permits, Tenant::new(namespace, namespace));
        let permits = acquire([own, (&self.component.runtime.pure_permits, self.tenant)]).await?;
        Instance::new(self.component.clone(), self.sandbox.clone(), None, permits).await
    }

    /// Asks the plugin what it is, and checks the answer, the config, and every export's type.
    pub async fn manifest(&self) -> Result<Manifest, String> {
        let faulted = |fault: Fault| format!("its manifest hook {fault}");
        let mut instance = self.pure("").await.map_err(faulted)?;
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

async fn acquire([own, shared]: [(&Arc<FairSemaphore>, Tenant); 2]) -> Result<Permits, Fault> {
    let both = async { Some([own.0.acquire(own.1).await?, shared.0.acquire(shared.1).await?]) };
    tokio::time::timeout(ACQUIRE_TIMEOUT, both).await.ok().flatten().ok_or(Fault::Busy)
}
