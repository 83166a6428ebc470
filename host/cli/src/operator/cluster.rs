//! Behind kube-apiserver, a plugin that is served is of no use until the cluster has caught up.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use api::Json;
use api::encoding::media::AGGREGATED_DISCOVERY;
use api::plugin::{ConditionType, Plugin, ServedResource};
use client::Client;
use serde_json::Value;

use super::POLL_INTERVAL;

/// The cluster looks at its APIServices' discovery at least once a minute.
const TIMEOUT: Duration = Duration::from_secs(90);

pub async fn await_available(client: &Client, plugin: &Plugin) -> Result<()> {
    let began = Instant::now();
    while plugin.status.condition(ConditionType::Available).is_some()
        && let Some(problem) = problem(client, plugin.name()).await.unwrap_or_else(|error| Some(error.to_string()))
    {
        if began.elapsed() > TIMEOUT {
            bail!("{} is installed, and the server will keep trying, but {problem}", plugin.name());
        }
        tokio::time::sleep(4 * POLL_INTERVAL).await;
    }
    Ok(())
}

pub async fn problem(client: &Client, name: &str) -> Result<Option<String>> {
    let status = super::get(client, name).await?.status;
    let available = status.condition(ConditionType::Available).cloned().unwrap_or_default();
    if !available.holds() {
        return Ok(Some(available.message));
    }
    let discovery = client.get_as("/apis", AGGREGATED_DISCOVERY).await?;
    let openapi = client.get("/openapi/v3").await?;
    let unknown = status.resources.iter().find(|resource| !is_published(resource, &discovery, &openapi));
    Ok(unknown.map(|unknown| format!("the cluster's discovery or OpenAPI does not have {} yet", unknown.resource)))
}

fn is_published(served: &ServedResource, discovery: &Value, openapi: &Value) -> bool {
    let group = discovery["items"].items().iter().find(|group| group.name() == served.group);
    let lists_it =
        |version: &&Value| version["resources"].items().iter().any(|listed| listed["resource"] == *served.resource);
    let versions: Vec<&Value> =
        group.into_iter().flat_map(|group| group["versions"].items()).filter(lists_it).collect();
    let has_schemas = |version: &&Value| {
        openapi["paths"].get(format!("apis/{}/{}", served.group, version["version"].text())).is_some()
    };
    served.versions.is_empty() || (!versions.is_empty() && versions.iter().all(has_schemas))
}
