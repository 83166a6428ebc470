//! Holds this server's objects to the `count/RESOURCE` limits of the parent's ResourceQuotas.
//!
//! A create adds itself to the quota's usage, with a write that fails if another got in first. The parent's quota
//! controller counts again after a delete, and from time to time, which also mends a create that failed later.

use std::sync::Arc;

use api::status::qualified;
use api::{Json, Operation, Result, Status};
use async_trait::async_trait;
use client::{Client, Method, Reflector, collection_path, parent_failure};
use model::{Admission, Attributes};
use serde_json::Value;

/// Only other replicas and the quota controller can cause a conflict.
const ATTEMPTS: usize = 10;

pub struct Quotas {
    client: Client,
    quotas: Arc<Reflector>,
    /// Held by namespace, so that this replica's creates do not conflict with each other.
    charging: fairness::KeyedLock<String>,
}

impl Quotas {
    pub fn new(client: Client, quotas: Arc<Reflector>) -> Self {
        Self { client, quotas, charging: fairness::KeyedLock::default() }
    }

    async fn charge(&self, write: &Attributes<'_>, names: Vec<String>, counter: &str) -> Result<()> {
        let namespace = &write.target.namespace;
        write.context.release_held();
        let _turn = self.charging.lock(namespace.clone()).await;
        let path = |name: &str| format!("{}/{name}", collection_path("", "v1", namespace, "resourcequotas"));
        // None is charged until all are known to have room.
        let mut charged = Vec::new();
        for name in &names {
            charged.push(self.read_and_add(write, &path(name), counter).await?);
        }
        for (name, quota) in names.iter().zip(charged).filter(|_| !write.dry_run) {
            self.save(write, &path(name), quota, counter).await?;
        }
        Ok(())
    }

    async fn save(&self, write: &Attributes<'_>, path: &str, mut charged: Option<Value>, counter: &str) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let Some(quota) = &charged else { return Ok(()) };
            match self.client.send(Method::PUT, &format!("{path}/status"), quota).await {
                Err(status) if status.is_conflict() => charged = self.read_and_add(write, path, counter).await?,
                Err(status) if !status.is_not_found() => return Err(parent_failure("update a ResourceQuota", &status)),
                _ => return Ok(()),
            }
        }
        Err(Status::try_later("a ResourceQuota of this namespace keeps changing"))
    }

    /// The quota as it is now, with one more object counted. None if it no longer sets that limit.
    async fn read_and_add(&self, write: &Attributes<'_>, path: &str, counter: &str) -> Result<Option<Value>> {
        let mut quota = match self.client.get(path).await {
            Ok(quota) if limits(&quota, counter) => quota,
            Err(status) if !status.is_not_found() => return Err(parent_failure("read a ResourceQuota", &status)),
            _ => return Ok(None),
        };
        let used = with_one_more(&quota, counter).map_err(|why| write.target.subject().forbidden(why))?;
        quota.at("status").at("used").set(counter, used.to_string());
        Ok(Some(quota))
    }
}

#[async_trait]
impl Admission for Quotas {
    fn name(&self) -> &str {
        "ResourceQuota"
    }

    async fn validate(&self, write: &Attributes<'_>, _: &Value) -> Result<()> {
        let (target, quotas) = (write.target, &self.quotas.collection);
        let is_counted =
            write.operation == Operation::Create && target.subresource.is_none() && target.served.is_namespaced();
        if !is_counted || quotas.is_empty() {
            return Ok(());
        }
        let counter = format!("count/{}", qualified(target.served.plural(), target.served.group()));
        let snapshot = quotas.snapshot();
        let limiting = snapshot.range(&target.namespace, "").filter(|quota| limits(&quota.value(), &counter));
        let names: Vec<String> = limiting.map(|quota| quota.name().into()).collect();
        // A create that will find its name taken must not use up the quota.
        if names.is_empty() || target.stored().is_some() || target.served.resource.is_computed() {
            return Ok(());
        }
        // Of a guarded create's attempts, only the first to go on to the store is counted.
        write.context.release_held();
        if let Some(guards) = write.guards.filter(|_| !write.dry_run)
            && (guards.has_reached_store() || !guards.take_turns().await)
        {
            return Ok(());
        }
        Box::pin(self.charge(write, names, &counter)).await
    }
}

/// Scopes select among Pods and claims, so a quota that has any counts nothing else.
fn limits(quota: &Value, counter: &str) -> bool {
    let spec = &quota["spec"];
    quota["status"]["hard"][counter].is_string()
        && spec["scopes"].is_null()
        && spec["scopeSelector"]["matchExpressions"].is_null()
}

fn with_one_more(quota: &Value, counter: &str) -> Result<i64, String> {
    let [used, hard] = ["used", "hard"].map(|key| quota["status"][key][counter].text());
    let name = quota.name();
    match [used, hard].map(api::cel::whole_quantity) {
        [Some(count), Some(most)] if count < most => Ok(count + 1),
        [Some(_), Some(_)] => Err(format!(
            "exceeded quota: {name}, requested: {counter}=1, used: {counter}={used}, limited: {counter}={hard}"
        )),
        _ => Err(format!("status unknown for quota: {name}, resources: {counter}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn there_is_room_only_while_a_known_count_is_below_the_limit() {
        let after = |used: Value, hard: &str| {
            with_one_more(&json!({"status": {"used": {"n": used}, "hard": {"n": hard}}}), "n")
        };
        assert_eq!(after("999".into(), "1k"), Ok(1000));
        assert!(after("1k".into(), "1000").unwrap_err().starts_with("exceeded quota"));
        assert!(after(Value::Null, "3").unwrap_err().starts_with("status unknown"));
    }
}
