//! A component with its config and limits, which hands out instances.

use std::sync::Arc;
use std::time::Duration;

use api::manifest::Manifest;
use fairness::{FairSemaphore, Tenant};
use serde_json::Value;

use crate::imports::State;
use crate::instance::Permits;
use crate::log::Log;
use crate::sandbox::{MEMORY, Purpose, Sandbox, Surroundings};
use crate::{Caller, Component, Fault, Instance, Limits, ObjectReader};

/// Instances of one plugin alive at once, for requests and again for pure hooks. One tenant's share is 16.
const INSTANCES: usize = 20;

/// Instances of one plugin's controllers, and again of its backend. They are many, since each may be waiting for a peer.
const CALLING_INSTANCES: usize = 40;

const FEWEST_INSTANCES: usize = 4;

/// How long a call waits for an instance.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(10);

/// A component with its config and limits.
pub struct Plugin {
    component: Arc<Component>,
    pub(crate) sandbox: Arc<Sandbox>,
    tenant: Tenant,
    request_permits: Arc<FairSemaphore>,
    pure_permits: Arc<FairSemaphore>,
    controller_permits: Arc<FairSemaphore>,
    backend_permits: Arc<FairSemaphore>,
}

/// The right to one of the controllers' instances.
pub struct ControllerTurn(Permits);

impl Plugin {
    pub fn new(name: &str, component: Arc<Component>, config: &Value, limits: Limits) -> Arc<Self> {
        Self::with_log(name, component, config, limits, Log::new(name))
    }

    pub(crate) fn with_log(
        name: &str,
        component: Arc<Component>,
        config: &Value,
        limits: Limits,
        log: Log,
    ) -> Arc<Self> {
        // Calls of a large component wait for an instance, rather than fail for want of memory.
        let instances = |most: usize, memory: usize| {
            let each = component.initial_memory.saturating_add(component.initial_memory / 4).max(1);
            FairSemaphore::new((memory / each).clamp(FEWEST_INSTANCES, most), usize::MAX)
        };
        let surroundings = Surroundings {
            initial_memory: component.initial_memory,
            shared_memory: component.runtime.memory.clone(),
            server_settings: component.runtime.server_settings.get().map_or("{}", String::as_str).into(),
        };
        Arc::new(Self {
            sandbox: Arc::new(Sandbox::new(surroundings, config, limits, log)),
            tenant: Tenant::new(name, name),
            request_permits: instances(INSTANCES, MEMORY / 2),
            pure_permits: instances(INSTANCES, MEMORY / 2),
            controller_permits: instances(CALLING_INSTANCES, MEMORY),
            backend_permits: instances(CALLING_INSTANCES, MEMORY),
            component,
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

    /// Logs a line about the plugin, within the same rate limit.
    pub fn warn(&self, text: &str) {
        self.sandbox.log.write(crate::bindings::wasm_apiserver::plugin::log::Level::Warn, text);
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
        Instance::new(self.component.clone(), State::new(self.sandbox.clone(), Some(objects), None), permits).await
    }

    /// Waits for as long as it takes, since no client is waiting.
    pub async fn controller_turn(&self, tenant: Tenant) -> Result<ControllerTurn, Fault> {
        let own = self.controller_permits.acquire(tenant).await.ok_or(Fault::Busy)?;
        let shared = self.component.runtime.controller_permits.acquire(self.tenant).await.ok_or(Fault::Busy)?;
        Ok(ControllerTurn([own, shared]))
    }

    /// An instance for one reconcile.
    pub async fn for_controller(
        &self,
        turn: ControllerTurn,
        objects: Arc<dyn ObjectReader>,
        caller: Arc<dyn Caller>,
    ) -> Result<Instance, Fault> {
        let state = State::new(self.sandbox.clone(), Some(objects), Some((Purpose::Controller, caller)));
        Instance::new(self.component.clone(), state, turn.0).await
    }

    /// An instance for one hook of a computed resource.
    pub async fn for_backend(
        &self,
        tenant: Tenant,
        objects: Arc<dyn ObjectReader>,
        caller: Arc<dyn Caller>,
    ) -> Result<Instance, Fault> {
        let permits =
            acquire([(&self.backend_permits, tenant), (&self.component.runtime.backend_permits, self.tenant)]).await?;
        let state = State::new(self.sandbox.clone(), Some(objects), Some((Purpose::Backend, caller)));
        Instance::new(self.component.clone(), state, permits).await
    }

    /// An instance for one pure hook. It reads no objects, and its date and random source are fixed.
    pub async fn pure(&self, namespace: &str) -> Result<Instance, Fault> {
        // Its result is cached for every reader, so it is charged to the objects' namespace, and to the plugin itself.
        let own = (&self.pure_permits, Tenant::new(namespace, namespace));
        let permits = acquire([own, (&self.component.runtime.pure_permits, self.tenant)]).await?;
        Instance::new(self.component.clone(), State::new(self.sandbox.clone(), None, None), permits).await
    }

    /// Asks the plugin what it is, and checks the answer, the config, and every export's type.
    pub async fn manifest(&self) -> Result<Manifest, String> {
        self.manifest_from(&mut self.pure("").await.map_err(manifest_fault)?).await
    }

    pub(crate) async fn manifest_from(&self, instance: &mut Instance) -> Result<Manifest, String> {
        instance.check_exports().map_err(|error| crate::LoadError::Incompatible(format!("{error:#}")).to_string())?;
        let text = instance
            .manifest()
            .await
            .map_err(manifest_fault)?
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

fn manifest_fault(fault: Fault) -> String {
    format!("its manifest hook {fault}")
}

async fn acquire([own, shared]: [(&Arc<FairSemaphore>, Tenant); 2]) -> Result<Permits, Fault> {
    let both = async { Some([own.0.acquire(own.1).await?, shared.0.acquire(shared.1).await?]) };
    tokio::time::timeout(ACQUIRE_TIMEOUT, both).await.ok().flatten().ok_or(Fault::Busy)
}
