//! `KeyRotation`: replaces the server's CAs, and the key that signs tokens, in two steps.

use std::sync::Arc;

use access::ServiceAccounts;
use api::request::Action;
use api::{FieldErrors, Json, Result, Status};
use async_trait::async_trait;
use model::{Attributes, Authorizer, Storage};
use serde_json::Value;
use transport::{Certificates, RotationStep};

use super::{Handler, Kind};

pub struct KeyRotations {
    pub storage: Arc<Storage>,
    /// Whether other replicas use the store, and so take the CAs from it.
    pub is_shared: bool,
    pub certificates: Arc<Certificates>,
    pub service_accounts: Arc<ServiceAccounts>,
    pub authorizer: Arc<dyn Authorizer>,
    pub turn: tokio::sync::Mutex<()>,
}

impl KeyRotations {
    pub fn into_kind(self) -> Kind {
        Kind::review(api::plugin::API_VERSION, "KeyRotation", self)
    }
}

#[async_trait]
impl Handler for KeyRotations {
    async fn answer(&self, write: &Attributes<'_>, rotation: Value) -> Result<Value> {
        // It can lock every user out.
        self.authorizer.require(&write.context.user, &Action::on("*".into(), "*", "*", "", "")).await?;
        let mut errors = FieldErrors::default();
        errors.one_of("step", rotation["step"].text(), &["Start", "Finish"]);
        errors.finish(write.target.served.invalid_subject(rotation.name()))?;
        let step = if rotation["step"] == "Start" { RotationStep::Start } else { RotationStep::Finish };
        let _turn = self.turn.lock().await;
        let keys = &self.service_accounts.keys;
        if step == RotationStep::Finish && !keys.is_rotating() {
            return Err(Status::new(409, "no rotation has been started"));
        }
        if !write.dry_run {
            // The token key comes last, so it shows how far a rotation has surely got. After a crash, the step is taken again.
            cluster::replicas::rotate_authorities(&self.certificates, self.is_shared.then_some(&self.storage), step)
                .await?;
            keys.rotate(&self.storage, step).await?;
            tracing::info!(?step, user = write.context.user.name, "rotating the server's keys");
        }
        Ok(rotation)
    }
}
