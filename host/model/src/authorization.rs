//! The question of what a user may do. The `access` crate answers it.

use std::sync::Arc;

use api::Result;
use api::request::{Action, User};
use async_trait::async_trait;
use store::cache::Collection;

#[async_trait]
pub trait Authorizer: Send + Sync {
    /// An error means that there is no answer, as when the parent cluster cannot be reached.
    async fn authorize(&self, user: &User, action: &Action) -> Result<Decision>;

    /// The objects that its decisions follow from. None if they are not known here.
    fn inputs(&self) -> Option<Vec<Arc<Collection>>> {
        None
    }
}

impl dyn Authorizer {
    pub async fn allows(&self, user: &User, action: &Action) -> Result<bool> {
        Ok(self.authorize(user, action).await?.is_allowed)
    }

    /// Fails with a 403 unless the user may do this.
    pub async fn require(&self, user: &User, action: &Action) -> Result<()> {
        self.authorize(user, action).await?.enforce(user, action)
    }
}

#[derive(Clone, Default)]
pub struct Decision {
    pub is_allowed: bool,
    pub reason: Arc<str>,
}

impl Decision {
    pub fn allow(reason: Arc<str>) -> Self {
        Self { is_allowed: true, reason }
    }

    pub fn enforce(&self, user: &User, action: &Action) -> Result<()> {
        if self.is_allowed { Ok(()) } else { Err(action.refusal(user, &self.reason)) }
    }
}
