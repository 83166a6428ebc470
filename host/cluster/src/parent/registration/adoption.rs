//! Takes over the APIServices of CRDs whose objects have been copied here.

use api::manifest::Phase;
use api::plugin::Plugin;
use api::plugin::adoption::{AUTOMANAGED_LABEL, COPY_RECORDS};
use api::{Json, Result};
use client::{Method, object_path};
use model::Fences;
use serde_json::Value;

use super::wanted::Wanted;
use super::{Registration, is_registered_for};
use crate::parent::API_SERVICE_GROUP;

impl Registration {
    /// Each is changed in place, so that every request is answered by one server or the other.
    pub(super) async fn adopt(&self, plugin: &Plugin, wanted: &Wanted<'_>) -> Result<()> {
        let names = plugin.status.resources.iter().map(|resource| resource.full_name());
        let copies: Vec<_> = names
            .map(|name| (self.storage.record(COPY_RECORDS, &name), name))
            .filter(|(copy, _)| !copy.is_null())
            .collect();
        if copies.is_empty() || plugin.spec.hold.is_some() {
            return Ok(());
        }
        let ours: Vec<String> = wanted.api_service_names(plugin).collect();
        let mut others = self.api_services.values();
        others.retain(|other| {
            ours.iter().any(|name| name == other.name()) && !is_registered_for(other, &self.settings.service)
        });
        if others.is_empty() {
            for (_, name) in &copies {
                self.storage.edit_record(COPY_RECORDS, name, |record| *record = Value::Null).await?;
            }
            return Ok(());
        }
        let holds = self.reflectors.webhook_configurations(Phase::Validate).values();
        let is_current =
            |copy: &Value| copy["isComplete"].is_true() && holds.iter().any(|hold| copy["hold"] == hold.uid());
        if !copies.iter().all(|(copy, _)| is_current(copy)) {
            return Ok(());
        }
        self.storage.barrier().await?;
        Fences::current().require_holding()?;
        for mut replacement in wanted.api_services() {
            let is_replaced = |other: &&Value| {
                other.name() == replacement.name() && other.meta("labels")[AUTOMANAGED_LABEL] == "true"
            };
            let Some(other) = others.iter().find(is_replaced) else { continue };
            replacement.set_meta("resourceVersion", other.meta("resourceVersion").clone());
            let path = object_path(API_SERVICE_GROUP, "v1", "", "apiservices", other.name());
            self.client.send(Method::PUT, &path, &replacement).await?;
        }
        Ok(())
    }
}
