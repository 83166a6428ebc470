//! Behind kube-apiserver, a CRD in one of a plugin's group versions gets no requests.

use std::collections::BTreeSet;
use std::time::Duration;

use api::plugin::{ConditionType, Hold, Plugin, reason};
use api::{Result, Status};
use controllers::Requeue;

use super::{Checker, PluginController};

/// A parent cluster's CRDs change with no word to this server.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default)]
struct HiddenCrds {
    /// Those of the plugin's own resources, which have its objects as they once were.
    stale: Vec<String>,
    others: Vec<String>,
}

fn about_stale(names: &[String]) -> String {
    format!(
        "these CRDs are marked as served, and have old objects: {}. Watches that began on them miss changes. If \
         `plugin remove --to-crds` was interrupted, run it again. If an adoption was, or a CRD has been applied \
         again, run `plugin install --adopt`",
        names.join(", ")
    )
}

impl Checker {
    async fn hidden_crds(&self, plugin: &Plugin) -> HiddenCrds {
        let resources = &plugin.status.resources;
        let mut hidden = HiddenCrds::default();
        for group in resources.iter().map(|own| own.group.as_str()).collect::<BTreeSet<_>>() {
            // An account from an earlier chart may not list them.
            let crds = self.parent.crds_in(group).await.unwrap_or_default();
            if crds.is_empty() {
                continue;
            }
            let elsewhere = self.parent.served_elsewhere(group).await.unwrap_or_default();
            let versions = resources.iter().filter(|own| own.group == group).flat_map(|own| &own.versions);
            let ours: Vec<_> = versions.filter(|own| elsewhere.iter().all(|other| other.version != **own)).collect();
            for (name, _) in crds.into_iter().filter(|(_, theirs)| theirs.iter().any(|own| ours.contains(&own))) {
                let is_own = resources.iter().any(|own| own.full_name() == name);
                if is_own { &mut hidden.stale } else { &mut hidden.others }.push(name);
            }
        }
        hidden
    }

    /// Without the plugin, a stale CRD would serve again, and the garbage collector would miss every newer owner.
    pub async fn require_removable(&self, plugin: &Plugin) -> Result<()> {
        let is_handed_back = plugin.spec.hold == Some(Hold::All);
        let stale = if is_handed_back { Vec::new() } else { self.hidden_crds(plugin).await.stale };
        if stale.is_empty() {
            return Ok(());
        }
        let (name, cause) = (plugin.name(), about_stale(&stale));
        Err(Status::new(403, format!("{name} stays, since its objects would go back in time: {cause}")))
    }
}

/// The command that adopts a CRD stops it a few seconds after the plugin is ready.
fn may_be_adopting(plugin: &Plugin) -> bool {
    let ready = plugin.status.condition(ConditionType::Ready);
    let since = ready.and_then(|ready| api::time::parse(ready.last_transition_time.as_deref()?));
    since.is_some_and(|since| chrono::Utc::now() < since + CHECK_INTERVAL / 2)
}

impl PluginController {
    pub(super) async fn report_hidden_crds(&self, plugin: &Plugin, requeue: Requeue) -> Result<Requeue> {
        let checker = &self.activator.checker;
        let HiddenCrds { stale, others } = checker.hidden_crds(plugin).await;
        let (reason, message) = if !stale.is_empty() && !may_be_adopting(plugin) {
            (reason::STALE_CRD, about_stale(&stale))
        } else if !others.is_empty() {
            let names = others.join(", ");
            let advice = "Move them to another group or version";
            (reason::CRD_HIDDEN, format!("the cluster sends the plugin the requests for these CRDs: {names}. {advice}"))
        } else {
            (reason::NONE_HIDDEN, String::new())
        };
        let present = plugin.status.condition(ConditionType::CrdsVisible).map(|own| own.message.as_str());
        if present.unwrap_or_default() != message {
            if !message.is_empty() {
                self.record_event(plugin, "Warning", reason, &message).await;
            }
            self.edit_status(plugin, |status| {
                status.set_condition(ConditionType::CrdsVisible, message.is_empty(), reason, &message)
            })
            .await?;
        }
        Ok(if checker.parent.exists() { requeue.or_when(tokio::time::sleep(CHECK_INTERVAL)) } else { requeue })
    }
}
