//! Deletes the stored components that no plugin names.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use model::{Controller, Storage};

use crate::plugins::components::chunks;
use crate::plugins::serving::Loader;

/// An unused component goes after between one and two of these, which leaves an upload time to finish.
const INTERVAL: Duration = Duration::from_secs(1800);

pub struct ComponentCollector {
    pub storage: Arc<Storage>,
    pub loader: Arc<Loader>,
}

#[async_trait]
impl Controller for ComponentCollector {
    fn name(&self) -> &str {
        "component-collector"
    }

    async fn run(&self) {
        let mut unused = HashSet::new();
        loop {
            tokio::time::sleep(INTERVAL).await;
            if let Some(plugins) = self.loader.installed() {
                unused = chunks::collect(&self.storage, &plugins, &unused).await.unwrap_or_default();
            }
        }
    }
}
