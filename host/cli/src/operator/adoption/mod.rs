//! Moves live objects from CRDs to a plugin, and back. `docs/operators/adoption.md` has the steps, and the reasons for their order.
//!
//! The work is done here, with the admin's credentials, so that the server needs no right over a cluster's objects.
//! Each step can be seen in the cluster, so a command that is run again goes on where it was stopped.

mod adopt;
mod cluster;
mod hand_back;
mod hold;

pub use self::adopt::{Adoption, require_consent};
pub use self::hand_back::hand_back;
