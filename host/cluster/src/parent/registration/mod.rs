//! Keeps the parent's APIServices and webhook configurations in step with the plugins. It touches only what it made.

mod converge;
mod wanted;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use api::manifest::{HOST_GROUP, Phase, WEBHOOK_GROUP};
use api::object::condition;
use api::plugin::{ConditionType, Plugin, PluginStatus};
use api::{Json, Result, Status, Subresource};
use async_trait::async_trait;
use client::{Client, Reflector, object_path};
use config::{AdmissionOptions, Service};
use model::{ActivationHook, Controller, Outage, RuntimeConfig};
use pipeline::Pipeline;
use serde_json::{Value, json};
use store::cache::Collection;
use transport::Certificates;

use self::converge::converge;
use self::wanted::Wanted;
use super::{API_SERVICE_GROUP, Reflectors, WebhookSecret};

/// On whatever the server registers: the Service that it is for, as `NAMESPACE/NAME`.
const SERVICE_ANNOTATION: &str = "wasm-apiserver.io/registered-for";
/// Changes that no collection announces, such as a renewed certificate, are noticed within this.
const RESYNC_INTERVAL: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(200);

/// Whether the server behind `service` made this APIService or webhook configuration.
pub fn is_registered_for(object: &Value, service: &Service) -> bool {
    object.meta("annotations")[SERVICE_ANNOTATION].text().split_once('/') == Some((&service.namespace, &service.name))
}

/// What decides the registered objects, apart from the plugins.
pub struct RegistrationSettings {
    pub service: Service,
    /// The CA that the parent is to trust, if not that of `certificates`.
    pub ca_file: Option<PathBuf>,
    pub certificates: Arc<Certificates>,
    pub owner_cluster_role: Option<String>,
    pub secret: WebhookSecret,
    pub runtime_config: RuntimeConfig,
    pub admission: AdmissionOptions,
}

pub struct Registration {
    pub settings: RegistrationSettings,
    pub client: Client,
    pub reflectors: Arc<Reflectors>,
    pub api_services: Arc<Reflector>,
    pub plugins: Arc<Collection>,
    pub pipeline: Arc<Pipeline>,
}

#[async_trait]
impl Controller for Registration {
    async fn run(&self) {
        let outage = Outage::of("registration with the parent cluster");
        let connectivity = &self.reflectors.connectivity;
        let [mutating, validating] = Phase::ALL.map(|phase| &self.reflectors.webhook_configurations(phase).collection);
        let inputs = [&self.plugins, &self.api_services.collection, mutating, validating];
        let mut owners = None;
        loop {
            let changes = inputs.map(|collection| Box::pin(collection.change_after(collection.changed_at())));
            if connectivity.is_up() {
                let outcome = self.register(&mut owners).await;
                // A conflict only means that a reflector was a moment behind.
                if !outcome.as_ref().is_err_and(Status::is_conflict) && connectivity.is_up() {
                    outage.note(&outcome);
                }
            }
            let _ = tokio::time::timeout(RESYNC_INTERVAL, futures::future::select_all(changes)).await;
        }
    }
}

impl ActivationHook for Registration {
    fn amend_status(&self, status: &mut PluginStatus) {
        status.set_condition(ConditionType::Available, false, "Registering", "it is being registered with the cluster");
    }
}

impl Registration {
    /// `owners` keeps the owner references from one call to the next.
    async fn register(&self, owners: &mut Option<Value>) -> Result<()> {
        if let Some(name) = self.settings.owner_cluster_role.as_ref().filter(|_| owners.is_none()) {
            let role = self.client.get(&object_path(api::rbac::GROUP, "v1", "", "clusterroles", name)).await?;
            *owners = Some(
                json!([{ "apiVersion": role["apiVersion"], "kind": role["kind"], "name": name, "uid": role.uid() }]),
            );
        }
        let plugins = self.active_plugins()?;
        let wanted = Wanted::new(&self.settings, &plugins, owners.clone())?;
        let outcome = self.converge_all(&wanted).await;
        for plugin in &plugins {
            let problem = match &outcome {
                Ok(true) => wanted.api_service_names(plugin).find_map(|name| self.why_unavailable(&name)),
                Err(status) if !status.is_conflict() => Some(format!("it cannot be registered: {status}")),
                _ => continue,
            };
            self.report(plugin, problem).await?;
        }
        if outcome != Ok(true) {
            // The role may have been made again, with another uid.
            *owners = None;
            // Something else may be undoing these writes, and must not be raced at full speed.
            tokio::time::sleep(PAUSE).await;
        }
        outcome.map(drop)
    }

    /// It fails if a plugin cannot be read, since that one may need any of what is registered.
    fn active_plugins(&self) -> Result<Vec<Plugin>> {
        let snapshot = self.plugins.snapshot();
        let plugins = snapshot.all().filter(|stored| !stored.is_deleting).map(|stored| Plugin::read(&stored.parse()?));
        let mut plugins = plugins.collect::<Result<Vec<_>, String>>().map_err(Status::internal)?;
        plugins.retain(|plugin| plugin.status.active.is_some());
        Ok(plugins)
    }

    /// Returns whether everything was already as wanted.
    async fn converge_all(&self, wanted: &Wanted<'_>) -> Result<bool> {
        let service = &self.settings.service;
        let mut outcome = converge(
            &self.client,
            service,
            &self.api_services,
            (API_SERVICE_GROUP, "apiservices"),
            wanted.api_services(),
        )
        .await;
        for phase in Phase::ALL {
            let reflector = self.reflectors.webhook_configurations(phase);
            let resource = (WEBHOOK_GROUP, phase.configuration_plural());
            let next = converge(&self.client, service, reflector, resource, wanted.webhooks(phase)).await;
            outcome = outcome.and_then(|was_settled| Ok(next? && was_settled));
        }
        outcome
    }

    fn why_unavailable(&self, name: &str) -> Option<String> {
        let api_service = self.api_services.collection.get(name).map(|stored| stored.value()).unwrap_or_default();
        let available = condition(&api_service, "Available");
        let message = available["message"].as_str().unwrap_or("it has not been checked yet");
        (available["status"] != "True").then(|| format!("the APIService {name} is not available: {message}"))
    }

    /// Sets a plugin's `Available` condition.
    async fn report(&self, plugin: &Plugin, problem: Option<String>) -> Result<()> {
        let (reason, message) = problem.as_deref().map_or(("Registered", ""), |problem| ("NotReachable", problem));
        let present = plugin.status.condition(ConditionType::Available);
        if present.is_some_and(|present| present.reason == reason && present.message == message) {
            return Ok(());
        }
        let context = self.pipeline.internal_context();
        let target =
            context.builtin(HOST_GROUP, api::plugin::PLURAL, "", plugin.name())?.with_subresource(Subresource::Status);
        let set_available = |status: &mut PluginStatus| {
            if status.active == plugin.status.active {
                status.set_condition(ConditionType::Available, problem.is_none(), reason, message);
            }
        };
        self.pipeline.edit(&context, &target, |latest| api::plugin::edit_status(latest, set_available)).await
    }
}
