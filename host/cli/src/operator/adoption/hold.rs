//! Keeps a cluster's objects from changing while they are copied.

use std::time::Duration;

use anyhow::Result;
use api::Json;
use api::manifest::{HOST_GROUP, WEBHOOK_GROUP};
use api::plugin::adoption::{HOLD_LABEL, HOLD_PATH};
use api::status::split_qualified;
use client::{Client, Method, collection_path, object_path};
use serde_json::{Value, json};

use super::cluster::{SETTLE, crd_path, wait_for};
use crate::operator::{account, find_at};
use crate::terminal::during;

const PLURAL: &str = "validatingwebhookconfigurations";

pub fn name_of(plugin: &str) -> String {
    format!("{plugin}.adoption.{HOST_GROUP}")
}

fn path_of(plugin: &str) -> String {
    object_path(WEBHOOK_GROUP, "v1", "", PLURAL, &name_of(plugin))
}

/// Registers a webhook that refuses every write to these resources, and waits until none can still be stored. It
/// refuses them while the server is down too. Returns the uid of its configuration.
pub async fn place(client: &Client, plugin: &str, own_api_service: &Value, resources: &[&str]) -> Result<String> {
    let mut service = own_api_service["spec"]["service"].clone();
    service.set("path", HOLD_PATH);
    let webhook = |name: &str, rules: Value, selector: Value| {
        json!({
            "name": format!("{name}.adoption.{HOST_GROUP}"), "rules": rules, "objectSelector": selector,
            "clientConfig": { "service": service, "caBundle": own_api_service["spec"]["caBundle"] },
            "failurePolicy": "Fail", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        })
    };
    let rule = |name: &str| {
        let (plural, group) = split_qualified(name);
        json!({ "operations": ["*"], "apiGroups": [group], "apiVersions": ["*"], "resources": [plural, format!("{plural}/*")] })
    };
    // A dry run that gives a CRD this label shows whether the configuration is in force, even with no objects to try.
    let labels = json!({ HOLD_LABEL: plugin });
    let probe = webhook(
        "probe",
        json!([rule("customresourcedefinitions.apiextensions.k8s.io")]),
        json!({ "matchLabels": labels }),
    );
    let configuration = json!({
        "apiVersion": format!("{WEBHOOK_GROUP}/v1"), "kind": "ValidatingWebhookConfiguration",
        "metadata": { "name": name_of(plugin), "labels": labels },
        "webhooks": [webhook("hold", resources.iter().copied().map(rule).collect(), json!({})), probe],
    });
    client.apply(&path_of(plugin), account::MANAGER, &configuration).await?;
    let path = format!("{}?dryRun=All", crd_path(resources.first().unwrap_or(&"")));
    wait_for("the hold on writes", async || {
        Ok(match client.send(Method::PATCH, &path, &json!({ "metadata": { "labels": labels } })).await {
            Err(status) if status.code == 429 && status.message.contains("probe.adoption") => None,
            Err(status) => Some(status.message),
            Ok(_) => Some("the cluster does not call its webhook".into()),
        })
    })
    .await?;
    await_writes_in_progress(client, resources).await?;
    Ok(client.get(&path_of(plugin)).await?.uid().into())
}

pub async fn is_placed(client: &Client, plugin: &str) -> Result<bool> {
    Ok(!find_at(client, &path_of(plugin)).await?.is_null())
}

pub async fn lift(client: &Client, plugin: &str) -> Result<()> {
    if is_placed(client, plugin).await? {
        client.send(Method::DELETE, &path_of(plugin), &Value::Null).await?;
    }
    Ok(())
}

/// A write that began before the hold may still be waiting for other validating webhooks, which all run at once.
async fn await_writes_in_progress(client: &Client, resources: &[&str]) -> Result<()> {
    let all = client.get(&collection_path(WEBHOOK_GROUP, "v1", "", PLURAL)).await?;
    let others = all["items"].items().iter().filter(|own| own.meta("labels").get(HOLD_LABEL).is_none());
    let timeouts = others.flat_map(|own| own["webhooks"].items()).filter_map(|webhook| timeout_for(webhook, resources));
    during("Waiting for writes in progress", tokio::time::sleep(SETTLE + timeouts.max().unwrap_or_default())).await;
    Ok(())
}

/// None if the webhook is about none of the resources.
fn timeout_for(webhook: &Value, resources: &[&str]) -> Option<Duration> {
    let matches = |rule: &Value, (plural, group): (&str, &str)| {
        rule["apiGroups"].texts().any(|own| ["*", group].contains(&own))
            && rule["resources"].texts().any(|own| ["*", plural].contains(&own.split('/').next().unwrap_or(own)))
    };
    let is_called =
        webhook["rules"].items().iter().any(|rule| resources.iter().any(|name| matches(rule, split_qualified(name))));
    is_called.then(|| Duration::from_secs(webhook["timeoutSeconds"].as_u64().unwrap_or(10)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_webhook_that_sees_the_resource_is_waited_for() {
        let timeout = |group: &str, resource: &str| {
            let webhook = json!({ "timeoutSeconds": 7, "rules": [{ "apiGroups": [group], "resources": [resource] }] });
            timeout_for(&webhook, &["pages.example.com"]).map(|timeout| timeout.as_secs())
        };
        assert_eq!([timeout("*", "*/*"), timeout("example.com", "pages/status")], [Some(7); 2]);
        assert_eq!([timeout("", "*"), timeout("example.com", "books")], [None; 2]);
    }
}
