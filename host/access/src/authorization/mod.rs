//! What a user may do. A standalone server decides by its own RBAC, and an aggregated one asks its parent.

mod bindings;
mod defaults;
mod delegating;
mod plugins;
mod rbac;

use api::request::{AUTHENTICATED, MASTERS, User};
use config::AuthorizationMode;

pub use self::defaults::install_default_roles;
pub use self::delegating::DelegatingAuthorizer;
pub use self::rbac::Rbac;

/// The users who may do anything: members of `system:masters`, and in `AlwaysAllow` mode all who have authenticated.
#[derive(Clone, Copy)]
pub struct Superusers(pub AuthorizationMode);

impl Superusers {
    fn include(self, user: &User) -> bool {
        user.is_in(MASTERS) || (self.0 == AuthorizationMode::AlwaysAllow && user.is_in(AUTHENTICATED))
    }
}
