//! What each replica does for itself, and the collection of components that nothing uses.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use api::Json;
use serde_json::Value;

use crate::plugins::chunks;
use crate::state::Server;

/// An unused component goes after between one and two of these, which leaves an upload time to finish.
const COLLECT_INTERVAL: Duration = Duration::from_secs(1800);

pub async fn run(server: Arc<Server>) {
    let (history, mut marks) = (server.options.watch_history, VecDeque::new());
    let mut trimmed = Instant::now();
    loop {
        marks.push_back((Instant::now(), server.storage.cache.revision()));
        while let Some((_, revision)) = marks.pop_front_if(|(taken, _)| taken.elapsed() >= history) {
            server.storage.cache.compact(revision);
        }
        if let Some(parent) = &server.parent {
            let (mut grants, catalog) = (server.plugins.grants(), server.catalog());
            grants.retain(|grant| catalog.in_group(&grant.group).next().is_none());
            parent.resources.prepare_for(&grants).await;
        }
        if let Some(wanted) = (trimmed.elapsed() > COLLECT_INTERVAL).then(|| wanted_digests(&server)).flatten() {
            server.plugins.runtime.trim_cache(&wanted, COLLECT_INTERVAL);
            trimmed = Instant::now();
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// None if a plugin cannot be read, since it may want any component.
fn wanted_digests(server: &Server) -> Option<Vec<String>> {
    let digests = |plugin: Value| {
        [&plugin["spec"], &plugin["status"]["active"], &plugin["status"]["previous"]]
            .map(|holder| holder["digest"].text().to_owned())
    };
    let plugins =
        server.registry.plugins.snapshot().all().map(|plugin| plugin.parse().ok()).collect::<Option<Vec<_>>>()?;
    Some(plugins.into_iter().flat_map(digests).collect())
}

pub async fn collect_components(server: Arc<Server>) {
    let mut unused = HashSet::new();
    loop {
        tokio::time::sleep(COLLECT_INTERVAL).await;
        if let Some(wanted) = wanted_digests(&server) {
            unused = chunks::collect(&server.storage, &wanted, &unused).await.unwrap_or_default();
        }
    }
}
