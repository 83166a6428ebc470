//! What a user may do: by our own RBAC, or by the parent cluster's word.

mod defaults;
mod rbac;

use std::sync::Arc;

use api::Result;
use api::request::{AUTHENTICATED, Action, MASTERS, User};

pub use defaults::install_defaults;
pub use rbac::{GROUP, Rbac};

use crate::call::Call;
use crate::state::Server;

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

impl Server {
    /// An error means that the parent cluster could not be asked.
    pub async fn authorize(&self, user: &User, action: &Action) -> Result<Decision> {
        match &self.parent {
            Some(parent) if !self.is_unrestricted(user) => {
                Box::pin(parent.delegation.review_access(user, action)).await
            }
            _ => Ok(self.authorize_here(user, action)),
        }
    }

    /// For the kinds that only a standalone server has.
    pub fn authorize_here(&self, user: &User, action: &Action) -> Decision {
        if self.is_unrestricted(user) {
            return Decision::allow(Arc::default());
        }
        self.rbac.policy().allows(user, action).map(Decision::allow).unwrap_or_default()
    }

    fn is_unrestricted(&self, user: &User) -> bool {
        user.is_in(MASTERS)
            || (self.options.authentication.authorization_mode == "AlwaysAllow" && user.is_in(AUTHENTICATED))
    }
}

impl Call {
    pub async fn may(&self, action: &Action) -> Result<bool> {
        Ok(self.server.authorize(&self.user, action).await?.is_allowed)
    }

    pub async fn require(&self, action: &Action) -> Result<()> {
        self.server.authorize(&self.user, action).await?.enforce(&self.user, action)
    }
}
