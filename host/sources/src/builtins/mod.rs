//! Kubernetes' own kinds, which a standalone server serves itself. Each is a [`Kind`]: names, and a few functions.

mod config_data;
mod escalation;
mod events;
mod expressions;
mod key_rotation;
mod kind;
mod leases;
mod namespaces;
mod policies;
mod rbac;
mod reviews;
mod service_accounts;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use access::{LocalAuthenticator, Rbac};

pub use self::key_rotation::KeyRotations;
pub use self::kind::Kind;
pub(crate) use self::kind::{AGE, Handler, with_status};
pub use self::namespaces::install as install_namespaces;

pub fn kinds(rbac: &Arc<Rbac>, authenticator: &Arc<LocalAuthenticator>, event_ttl: Duration) -> Vec<Kind> {
    let groups = [
        config_data::kinds(),
        events::kinds(event_ttl),
        vec![leases::kind()],
        vec![namespaces::kind()],
        policies::kinds(rbac.clone()),
        rbac::kinds(rbac),
        reviews::kinds(rbac, authenticator),
        vec![service_accounts::kind(authenticator.service_accounts())],
        webhooks::kinds(),
    ];
    groups.into_iter().flatten().collect()
}
