//! Fills each aggregated ClusterRole with the rules of the roles that it selects.

use std::sync::Arc;
use std::time::Duration;

use api::rbac::GROUP;
use api::selector::LabelSelector;
use api::{Json, Result};
use async_trait::async_trait;
use model::{Controller, Outage};
use pipeline::Pipeline;
use serde_json::Value;
use store::cache::Collection;

pub struct RoleAggregator {
    pub pipeline: Arc<Pipeline>,
    pub cluster_roles: Arc<Collection>,
}

#[async_trait]
impl Controller for RoleAggregator {
    async fn run(&self) {
        let roles = &self.cluster_roles;
        let outage = Outage::of("the aggregation of ClusterRoles");
        loop {
            let seen = roles.changed_at();
            let all: Vec<Value> = roles.snapshot().all().map(|role| role.value()).collect();
            let outcome = aggregate(&self.pipeline, &all).await;
            outage.note(&outcome);
            match outcome {
                Ok(()) => roles.change_after(seen).await,
                Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
    }
}

async fn aggregate(pipeline: &Pipeline, all: &[Value]) -> Result<()> {
    // One role that cannot be written must not keep a revocation from reaching the others.
    let mut outcome = Ok(());
    for role in all {
        let mut rules: Vec<Value> = Vec::new();
        for selector in role["aggregationRule"]["clusterRoleSelectors"].items().iter().map(LabelSelector::from_object) {
            for rule in all
                .iter()
                .filter(|other| other.name() != role.name() && selector.matches_object(other))
                .flat_map(|other| other["rules"].items())
            {
                rules.extend((!rules.contains(rule)).then(|| rule.clone()));
            }
        }
        // Order is ignored, or two roles that select each other could trade it back and forth for ever.
        let held = role["rules"].items();
        if role["aggregationRule"].is_object()
            && (held.len() != rules.len() || !rules.iter().all(|rule| held.contains(rule)))
        {
            let context = pipeline.internal_context();
            let target = context.builtin(GROUP, "clusterroles", "", role.name())?;
            outcome = pipeline.edit(&context, &target, |latest| latest.set("rules", rules.clone())).await.and(outcome);
        }
    }
    outcome
}
