//! Fills each aggregated ClusterRole with the rules of the roles that it selects.

use std::collections::HashSet;
use std::sync::Arc;

use api::rbac::GROUP;
use api::selector::LabelSelector;
use api::{Json, Result};
use async_trait::async_trait;
use pipeline::Pipeline;
use serde_json::Value;
use store::cache::{Collection, Object, Scope};

use crate::queue::Requeue;
use crate::reconciler::Reconciler;

pub struct RoleAggregator {
    pub pipeline: Arc<Pipeline>,
    pub cluster_roles: Arc<Collection>,
}

#[async_trait]
impl Reconciler for RoleAggregator {
    fn name(&self) -> &str {
        "clusterrole-aggregation"
    }

    async fn reconcile(&self, stored: Arc<Object>) -> Result<Requeue> {
        let role = stored.value();
        if !role["aggregationRule"].is_object() {
            return Ok(Requeue::never());
        }
        let all = self.cluster_roles.snapshot();
        let mut rules: Vec<Value> = Vec::new();
        let mut seen = HashSet::new();
        for selector in role["aggregationRule"]["clusterRoleSelectors"].items().iter().map(LabelSelector::from_object) {
            for other in all.all().filter(|other| other.key != stored.key && selector.matches(|key| other.label(key))) {
                rules
                    .extend(other.value()["rules"].items().iter().filter(|rule| seen.insert((*rule).clone())).cloned());
            }
        }
        // Order is ignored, or two roles that select each other could trade it back and forth for ever.
        let held = role["rules"].items();
        if held.len() != rules.len() || held.iter().cloned().collect::<HashSet<_>>() != seen {
            let context = self.pipeline.internal_context();
            let target = context.builtin(GROUP, "clusterroles", "", stored.name())?;
            self.pipeline.edit(&context, &target, |latest| latest.set("rules", rules.clone())).await?;
        }
        Ok(Requeue::when(self.cluster_roles.clone().change_in(Scope::default(), all.revision)))
    }
}
