//! Fills each aggregated ClusterRole with the rules of the roles that it selects.

use std::sync::Arc;
use std::time::Duration;

use api::selector::LabelSelector;
use api::{Json, Result};
use serde_json::Value;

use crate::authz::GROUP;
use crate::call::Call;
use crate::pipeline;
use crate::state::Server;

pub async fn run(server: Arc<Server>) {
    let roles = server.storage.cache.resource(GROUP, "clusterroles");
    let outage = crate::state::Outage::of("the aggregation of ClusterRoles");
    loop {
        let seen = roles.changed_at();
        let all: Vec<Value> = roles.snapshot().all().map(|role| role.value()).collect();
        let outcome = aggregate(&server, &all).await;
        outage.note(&outcome);
        match outcome {
            Ok(()) => roles.change_after(seen).await,
            Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    }
}

async fn aggregate(server: &Arc<Server>, all: &[Value]) -> Result<()> {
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
            let call = Call::bookkeeping(server);
            let target = call.builtin(GROUP, "clusterroles", "", role.name())?;
            outcome = pipeline::edit(&call, &target, |latest| latest.set("rules", rules.clone())).await.and(outcome);
        }
    }
    outcome
}
