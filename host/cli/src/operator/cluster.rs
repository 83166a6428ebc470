//! Behind kube-apiserver, a plugin that we serve is of no use until the cluster has caught up.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use api::Json;
use api::encoding::media::AGGREGATED_DISCOVERY;
use api::object::condition;
use serde_json::Value;
use server::AVAILABLE_CONDITION;
use server::client::Client;

use super::{POLL_INTERVAL, plugin_path};

/// The cluster looks at its APIServices' discovery at least once a minute.
const PATIENCE: Duration = Duration::from_secs(90);

pub async fn await_available(client: &Client, plugin: &Value) -> Result<()> {
    let began = Instant::now();
    while !condition(plugin, AVAILABLE_CONDITION).is_null()
        && let Some(problem) = problem(client, plugin.name()).await.unwrap_or_else(|error| Some(error.to_string()))
    {
        if began.elapsed() > PATIENCE {
            bail!("{} is installed, and the server will keep trying, but {problem}", plugin.name());
        }
        tokio::time::sleep(4 * POLL_INTERVAL).await;
    }
    Ok(())
}

async fn problem(client: &Client, name: &str) -> Result<Option<String>> {
    let plugin = client.get(&plugin_path(name)?).await?;
    let available = condition(&plugin, AVAILABLE_CONDITION);
    if available["status"] != "True" {
        return Ok(Some(available["message"].text().into()));
    }
    let (discovery, openapi) = (client.get_as("/apis", AGGREGATED_DISCOVERY).await?, client.get("/openapi/v3").await?);
    let is_known = |resource: &&Value| {
        let group = discovery["items"].items().iter().find(|group| resource["group"] == group.name());
        let lists_it = |version: &&Value| {
            version["resources"].items().iter().any(|listed| listed["resource"] == resource["resource"])
        };
        let mut versions = group
            .into_iter()
            .flat_map(|group| group["versions"].items())
            .filter(lists_it)
            .map(|version| version["version"].text())
            .peekable();
        let has_schemas =
            |version: &str| openapi["paths"].get(format!("apis/{}/{version}", resource["group"].text())).is_some();
        resource["versions"].items().is_empty() || (versions.peek().is_some() && versions.all(has_schemas))
    };
    let unknown = plugin["status"]["resources"].items().iter().find(|resource| !is_known(resource));
    Ok(unknown.map(|resource| {
        format!("the cluster's discovery or OpenAPI does not have {} yet", resource["resource"].text())
    }))
}
