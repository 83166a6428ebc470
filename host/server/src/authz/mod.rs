//! What a user may do.

mod defaults;
mod rbac;

use std::sync::Arc;

use api::Result;
use api::request::{AUTHENTICATED, Action, MASTERS, User};

pub use defaults::install_defaults;
pub use rbac::{GROUP, Rbac};

use crate::call::Call;
use crate::state::Server;

impl Server {
    /// Why the user may do this, or None if they may not.
    pub fn authorize(&self, user: &User, action: &Action) -> Option<Arc<str>> {
        if user.is_in(MASTERS)
            || (self.options.authentication.authorization_mode == "AlwaysAllow" && user.is_in(AUTHENTICATED))
        {
            return Some(Arc::default());
        }
        self.rbac.policy().allows(user, action)
    }
}

impl Call {
    pub fn may(&self, action: &Action) -> bool {
        self.server.authorize(&self.user, action).is_some()
    }

    pub fn require(&self, action: &Action) -> Result<()> {
        if self.may(action) { Ok(()) } else { Err(action.refusal(&self.user, "")) }
    }
}
