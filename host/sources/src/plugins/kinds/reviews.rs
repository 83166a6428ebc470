//! The kinds that are answered, not stored.

use std::sync::Arc;

use api::plugin::API_VERSION;
use api::plugin::adoption::{Objects, Transfer};
use api::request::Action;
use api::{FieldErrors, Json, Result, Status};
use async_trait::async_trait;
use model::{Attributes, Authorizer, Storage};
use serde_json::{Value, json};

use super::{read_spec, require_holding};
use crate::builtins::{Handler, Kind};
use crate::plugins::components::chunks;
use crate::plugins::control::{Checker, audit, transfer};
use crate::plugins::serving::Loader;

pub fn kinds(checker: &Checker, authorizer: &Arc<dyn Authorizer>) -> Vec<Kind> {
    vec![
        Kind::review(API_VERSION, "PluginChunk", Chunks(checker.storage.clone())),
        Kind::review(API_VERSION, "PluginReview", Reviews { checker: checker.clone(), authorizer: authorizer.clone() }),
        Kind {
            plural: Some("plugininventories"),
            ..Kind::review(API_VERSION, "PluginInventory", Inventories(checker.storage.clone()))
        },
        Kind::review(
            API_VERSION,
            "PluginTransfer",
            Transfers {
                storage: checker.storage.clone(),
                authorizer: authorizer.clone(),
                restart: transfer::Restart::now(&checker.storage),
            },
        ),
        Kind::review(
            API_VERSION,
            "PluginAudit",
            Audits { loader: checker.loader.clone(), authorizer: authorizer.clone() },
        ),
    ]
}

struct Chunks(Arc<Storage>);

#[async_trait]
impl Handler for Chunks {
    async fn answer(&self, write: &Attributes<'_>, chunk: Value) -> Result<Value> {
        chunks::upload(&self.0, write, chunk).await
    }
}

struct Reviews {
    checker: Checker,
    authorizer: Arc<dyn Authorizer>,
}

#[async_trait]
impl Handler for Reviews {
    async fn answer(&self, write: &Attributes<'_>, mut review: Value) -> Result<Value> {
        let spec = read_spec(&review)?;
        let mut errors = FieldErrors::default();
        spec.validate(&mut errors);
        errors.finish(write.target.served.invalid_subject(review.name()))?;
        require_holding(&self.authorizer, &write.context.user, &spec).await?;
        let previews = review["previewControllers"].is_true();
        let objects =
            Some(review.unset("objects")).filter(Value::is_object).map(|own| api::encoding::typed::<Objects>(&own));
        let objects = objects.transpose().map_err(Status::bad_request)?.unwrap_or_default();
        let report =
            self.checker.review(write.context.catalog.clone(), review.name(), &spec, previews, &objects).await?;
        review.set("status", json!(report));
        Ok(review)
    }
}

struct Audits {
    loader: Arc<Loader>,
    authorizer: Arc<dyn Authorizer>,
}

#[async_trait]
impl Handler for Audits {
    async fn answer(&self, write: &Attributes<'_>, mut review: Value) -> Result<Value> {
        let name = review.name();
        let plugin = self
            .loader
            .running(name)
            .ok_or_else(|| Status::new(404, format!("plugin {name:?} is not installed, or not running")))?;
        if plugin.hooks.manifest.admission.is_empty() {
            return Err(Status::bad_request(format!("plugin {name:?} has no admission rules")));
        }
        let report = audit::audit(write.context, &*self.authorizer, &plugin.admission).await?;
        review.set("status", json!(report));
        Ok(review)
    }
}

struct Inventories(Arc<Storage>);

#[async_trait]
impl Handler for Inventories {
    async fn answer(&self, write: &Attributes<'_>, mut inventory: Value) -> Result<Value> {
        let catalog = &write.context.catalog;
        let mut kept = crate::stored_data::of_plugins(&self.0);
        kept.retain(|own| {
            let (plural, group) = api::status::split_qualified(&own.resource);
            catalog.resource(group, plural).is_none_or(|served| !served.is_stored())
                && catalog.absence(group, plural).is_none()
        });
        inventory.set("status", json!({ "kept": kept }));
        Ok(inventory)
    }
}

struct Transfers {
    storage: Arc<Storage>,
    authorizer: Arc<dyn Authorizer>,
    restart: transfer::Restart,
}

#[async_trait]
impl Handler for Transfers {
    async fn answer(&self, write: &Attributes<'_>, mut step: Value) -> Result<Value> {
        let spec: Transfer = api::encoding::typed(&step.unset("spec")).map_err(Status::bad_request)?;
        let (plural, group) = api::status::split_qualified(&spec.objects.resource);
        // It writes what no client can, past all admission.
        self.authorizer.require(&write.context.user, &Action::on("*".into(), group, plural, "", "")).await?;
        if write.dry_run {
            return Err(Status::bad_request("a transfer has no dry run: a PluginReview checks objects"));
        }
        transfer::transfer(&self.storage, &write.context.catalog, &self.restart, step.name(), spec).await.map(|()| step)
    }
}
