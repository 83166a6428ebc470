//! Keeps the parent's APIServices and webhook configurations in step with the plugins. It touches only what it
//! made, or is to adopt.

mod adoption;
mod converge;
mod wanted;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use api::manifest::{HOST_GROUP, Phase, WEBHOOK_GROUP};
use api::object::condition;
use api::plugin::{ConditionType, Plugin, PluginStatus, reason};
use api::{Json, Result, Status, Subresource};
use async_trait::async_trait;
use client::{Client, Reflector, object_path};
use config::{AdmissionOptions, Service};
use controllers::{Requeue, WorkQueue, Workers};
use model::{ActivationHook, Controller, Outage, RuntimeConfig};
use pipeline::Pipeline;
use serde_json::{Value, json};
use store::cache::{Collection, Scope};
use transport::Certificates;

use self::converge::converge;
use self::wanted::Wanted;
use super::{API_SERVICE_GROUP, Reflectors, WebhookSecret};

/// On whatever the server registers: the Service that it is for, as `NAMESPACE/NAME`.
const SERVICE_ANNOTATION: &str = "wasm-apiserver.io/registered-for";
/// As for the server's other files, a renewed CA is noticed within this.
const CA_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// It does not grow, since an API is out of reach until it is registered.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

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

impl RegistrationSettings {
    fn ca(&self) -> Result<Vec<u8>> {
        let ca = self.ca_file.as_deref().map_or_else(|| self.certificates.trusted_by_clients(), config::files::read);
        ca.map_err(Status::internal)
    }

    async fn ca_change(self: Arc<Self>, seen: Result<Vec<u8>>) {
        while self.ca() == seen {
            tokio::time::sleep(CA_CHECK_INTERVAL).await;
        }
    }
}

#[derive(Clone)]
pub struct Registration {
    pub settings: Arc<RegistrationSettings>,
    pub client: Client,
    pub storage: Arc<model::Storage>,
    pub reflectors: Arc<Reflectors>,
    pub api_services: Arc<Reflector>,
    pub plugins: Arc<Collection>,
    pub pipeline: Arc<Pipeline>,
}

#[async_trait]
impl Controller for Registration {
    fn name(&self) -> &str {
        "registration"
    }

    async fn run(&self) {
        let outage = Arc::new(Outage::of("registration with the parent cluster"));
        let queue = WorkQueue::new();
        queue.add("", ());
        queue.run(Workers::default(), |()| self.clone().reconcile(outage.clone())).await;
    }
}

impl ActivationHook for Registration {
    fn amend_status(&self, status: &mut PluginStatus) {
        status.set_available(false, reason::REGISTERING, "it is being registered with the cluster");
    }
}

impl Registration {
    async fn reconcile(self, outage: Arc<Outage>) -> Result<Requeue> {
        let connectivity = self.reflectors.connectivity.clone();
        if !connectivity.is_up() {
            return Ok(Requeue::after(RETRY_INTERVAL));
        }
        let [mutating, validating] = Phase::ALL.map(|phase| &self.reflectors.webhook_configurations(phase).collection);
        let changes = [&self.plugins, &self.api_services.collection, mutating, validating]
            .map(|collection| collection.clone().change_in(Scope::default(), collection.revision()));
        let ca_change = self.settings.clone().ca_change(self.settings.ca());
        let outcome = self.register().await;
        // A conflict only means that a reflector was a moment behind.
        if !outcome.as_ref().is_err_and(Status::is_conflict) && connectivity.is_up() {
            outage.note(&outcome);
        }
        let requeue = if outcome.is_ok() { Requeue::never() } else { Requeue::after(RETRY_INTERVAL) };
        Ok(changes.into_iter().fold(requeue, Requeue::or_when).or_when(ca_change))
    }

    async fn owner_references(&self) -> Result<Option<Value>> {
        let Some(name) = &self.settings.owner_cluster_role else { return Ok(None) };
        let role = self.client.get(&object_path(api::rbac::GROUP, "v1", "", "clusterroles", name)).await?;
        Ok(Some(json!([{ "apiVersion": role["apiVersion"], "kind": role["kind"], "name": name, "uid": role.uid() }])))
    }

    async fn register(&self) -> Result<()> {
        let owners = self.owner_references().await?;
        let plugins = self.active_plugins()?;
        let wanted = Wanted::new(&self.settings, &plugins, owners)?;
        let adoptions = async {
            futures::future::try_join_all(plugins.iter().map(|plugin| self.adopt(plugin, &wanted))).await.map(drop)
        };
        let outcome = adoptions.await.and(self.converge_all(&wanted).await);
        for plugin in &plugins {
            let problem = match &outcome {
                Ok(true) => wanted.api_service_names(plugin).find_map(|name| self.why_unavailable(&name)),
                Err(status) if !status.is_conflict() => Some(format!("it cannot be registered: {status}")),
                _ => continue,
            };
            self.report(plugin, problem).await?;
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
        let mut api_services = wanted.api_services();
        let leaving = wanted.leaving();
        api_services
            .retain(|own| !leaving.contains(own.name()) || self.api_services.collection.get(own.name()).is_some());
        let mut outcome = converge(
            &self.client,
            &self.storage,
            service,
            &self.api_services,
            (API_SERVICE_GROUP, "apiservices"),
            api_services,
        )
        .await;
        for phase in Phase::ALL {
            let reflector = self.reflectors.webhook_configurations(phase);
            let resource = (WEBHOOK_GROUP, phase.configuration_plural());
            let next =
                converge(&self.client, &self.storage, service, reflector, resource, wanted.webhooks(phase)).await;
            outcome = outcome.and_then(|was_settled| Ok(next? && was_settled));
        }
        outcome
    }

    fn why_unavailable(&self, name: &str) -> Option<String> {
        let api_service = self.api_services.collection.get(name).map(|stored| stored.value()).unwrap_or_default();
        if api_service["spec"].is_object() && api_service["spec"]["service"].is_null() {
            return Some(format!("the cluster itself serves the APIService {name}"));
        }
        let available = condition(&api_service, "Available");
        let message = available["message"].as_str().unwrap_or("it has not been checked yet");
        (available["status"] != "True").then(|| format!("the APIService {name} is not available: {message}"))
    }

    /// Sets a plugin's `Available` condition.
    async fn report(&self, plugin: &Plugin, problem: Option<String>) -> Result<()> {
        let (reason, message) =
            problem.as_deref().map_or((reason::REGISTERED, ""), |problem| (reason::NOT_REACHABLE, problem));
        let present = plugin.status.condition(ConditionType::Available);
        if present.is_some_and(|present| present.reason == reason && present.message == message) {
            return Ok(());
        }
        let context = self.pipeline.internal_context();
        let target =
            context.builtin(HOST_GROUP, api::plugin::PLURAL, "", plugin.name())?.with_subresource(Subresource::Status);
        let set_available = |status: &mut PluginStatus| {
            if status.active == plugin.status.active {
                status.set_available(problem.is_none(), reason, message);
            }
        };
        self.pipeline.edit(&context, &target, |latest| api::plugin::edit_status(latest, set_available)).await
    }
}
