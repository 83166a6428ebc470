//! The paths at which the parent calls plugins as admission webhooks.
//!
//! kube-apiserver shows a webhook no credentials, so the path holds a secret. Without it, anyone who reaches the port
//! could make a plugin reveal what it reads.

use std::sync::Arc;

use api::manifest::Phase;
use api::{Json, Result, Status};
use model::Storage;

pub const WEBHOOK_PATH_PREFIX: &str = "/admission/";
const RECORDS: &str = "keys";
const NAME: &str = "admission";

/// It is kept in the store, so that every replica has the same one.
#[derive(Clone)]
pub struct WebhookSecret(pub Arc<Storage>);

impl WebhookSecret {
    pub async fn create_if_absent(&self) -> Result<()> {
        let random = ring::rand::generate(&ring::rand::SystemRandom::new()).map_err(Status::internal)?;
        let fresh = uuid::Uuid::from_bytes(random.expose()).simple().to_string();
        self.0.edit_record(RECORDS, NAME, |record| record.set_default("secret", fresh.as_str())).await.map(drop)
    }

    /// The start of every path. It fails if the secret cannot be read, as when its encryption key is missing.
    pub(super) fn prefix(&self) -> Result<String> {
        let record = self.0.record(RECORDS, NAME);
        let secret =
            record["secret"].as_str().ok_or_else(|| Status::internal("the webhooks' secret cannot be read"))?;
        Ok(format!("{WEBHOOK_PATH_PREFIX}{secret}"))
    }

    pub(super) fn path(prefix: &str, phase: Phase, plugin: &str) -> String {
        format!("{prefix}/{}/{plugin}", phase.as_str())
    }

    /// The phase and the plugin that a path names, if it holds the secret.
    pub fn verify<'p>(&self, path: &'p str) -> Option<(Phase, &'p str)> {
        let plugin = path.rsplit('/').next()?;
        let prefix = self.prefix().ok()?;
        // Hashes are compared, so that the time taken says nothing about the secret.
        let is_named =
            |phase: &Phase| api::sha256(Self::path(&prefix, *phase, plugin).as_bytes()) == api::sha256(path.as_bytes());
        Phase::ALL.into_iter().find(is_named).map(|phase| (phase, plugin))
    }
}
