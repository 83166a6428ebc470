//! Keeps the conditions of an active plugin true to what it does now.

use std::collections::BTreeSet;
use std::time::Duration;

use api::Result;
use api::plugin::{ConditionType, Plugin, reason};
use controllers::Requeue;
use model::Catalog;

use super::PluginController;
use super::activation::Refusal;

/// A parent cluster's roles and CRDs change with no word to this server.
const PARENT_CHECK_INTERVAL: Duration = Duration::from_secs(30);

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
            Health::Loading => Ok((false, Requeue::never())),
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
                Ok((false, retry.or_when(self.loader.next_trust_change())))
            }
        }
    }

    /// Behind kube-apiserver, a CRD that is made later in one of the plugin's group versions gets no requests.
    pub(super) async fn report_hidden_crds(&self, plugin: &Plugin, requeue: Requeue) -> Result<Requeue> {
        let parent = &self.activator.checker.parent;
        let resources = &plugin.status.resources;
        let mut hidden = Vec::new();
        for group in resources.iter().map(|own| own.group.as_str()).collect::<BTreeSet<_>>() {
            let ours: Vec<_> =
                resources.iter().filter(|own| own.group == group).flat_map(|own| &own.versions).collect();
            // An account from an earlier chart may not list them.
            let crds = parent.crds_in(group).await.unwrap_or_default();
            hidden.extend(
                crds.into_iter()
                    .filter(|(_, theirs)| theirs.iter().any(|own| ours.contains(&own)))
                    .map(|(name, _)| name),
            );
        }
        // An adopted CRD is served until the command that adopts it has finished.
        hidden.retain(|name| !(plugin.spec.adopt && resources.iter().any(|own| own.full_name() == *name)));
        let present = plugin.status.condition(ConditionType::CrdsVisible).map(|own| own.message.as_str());
        let (reason, message) = match hidden.join(", ") {
            names if names.is_empty() => ("NoneHidden", names),
            names => (
                "CRDHidden",
                format!(
                    "the cluster sends the plugin the requests for these CRDs: {names}. Move them to another group or version"
                ),
            ),
        };
        if present.unwrap_or_default() != message {
            if !hidden.is_empty() {
                self.record_event(plugin, "Warning", reason, &message).await;
            }
            self.edit_status(plugin, |status| {
                status.set_condition(ConditionType::CrdsVisible, hidden.is_empty(), reason, &message)
            })
            .await?;
        }
        Ok(if parent.exists() { requeue.or_when(tokio::time::sleep(PARENT_CHECK_INTERVAL)) } else { requeue })
    }
}
