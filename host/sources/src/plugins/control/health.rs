//! Keeps the conditions of an active plugin true to what it does now.

use std::time::Duration;

use api::Result;
use api::plugin::{ConditionType, Plugin, reason};
use controllers::Requeue;
use model::Catalog;

use super::PluginController;
use super::activation::Refusal;

/// A plugin can stop and be loaded again between two looks at the loader, which then sees no change.
const LOADING_CHECK_INTERVAL: Duration = Duration::from_secs(1);

enum Health {
    Loading,
    Serving { signer: String },
    Ailing(Refusal),
}

impl PluginController {
    /// The spec stays as it was, observed or not.
    pub(super) async fn set_unready(&self, plugin: &Plugin, reason: &str, message: &str) -> Result<()> {
        self.announce_refusal(plugin, reason, message).await;
        self.edit_status(plugin, |status| status.set_condition(ConditionType::Ready, false, reason, message)).await
    }

    async fn health(&self, plugin: &Plugin, catalog: &Catalog) -> Result<Health> {
        let checker = &self.activator.checker;
        let ailing = |reason, message| Ok(Health::Ailing(Refusal::for_now(reason, message)));
        let active = plugin.status.active.clone().unwrap_or_default();
        let signer = match checker.signer(&active.digest, &active.spec.source).await {
            Ok(signer) => signer,
            Err(message) => return ailing(reason::NOT_TRUSTED, message),
        };
        let Some(running) = self.loader.current(plugin.name()) else {
            return self
                .loader
                .failure(plugin.name())
                .map_or(Ok(Health::Loading), |why| ailing(reason::NOT_RUNNING, why));
        };
        if let Some(refusal) = Refusal::of_grants(&running.hooks.grants.partition().1) {
            return Ok(Health::Ailing(refusal));
        }
        match checker.unreadable(catalog, &running).await? {
            None => Ok(Health::Serving { signer }),
            Some(message) => ailing(reason::CANNOT_READ, message),
        }
    }

    /// Sets `Ready`. Returns whether the plugin is serving, and if not, when to look again.
    pub(super) async fn report_health(&self, plugin: &Plugin, catalog: &Catalog) -> Result<(bool, Requeue)> {
        match self.health(plugin, catalog).await? {
            Health::Loading => Ok((false, Requeue::after(LOADING_CHECK_INTERVAL))),
            Health::Serving { signer } => {
                if !plugin.status.is_ready() || plugin.status.signer != signer {
                    self.edit_status(plugin, |status| {
                        status.signer = signer.clone();
                        status.set_serving();
                    })
                    .await?;
                }
                Ok((true, Requeue::never()))
            }
            Health::Ailing(Refusal { reason, message, retry }) => {
                if reason == reason::NOT_TRUSTED {
                    self.edit_status(plugin, |status| status.signer.clear()).await?;
                }
                self.set_unready(plugin, reason, &message).await?;
                Ok((false, retry))
            }
        }
    }
}
