//! What replicas know of each other: who is alive, what each runs, and who leads.

mod election;
mod leases;

use std::net::SocketAddr;

use config::SetupError;
use model::{Storage, retry_while_unavailable};
use transport::Certificates;

pub use self::election::Election;
pub use self::leases::{LEASE_SELECTOR, Replica, Replicas};

/// This replica's name. It stays the same across restarts on the same host and port.
pub fn identity(address: SocketAddr) -> String {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    format!("apiserver-{}", &api::sha256(format!("{host} {address}").as_bytes())[..26])
}

/// Makes all replicas use the CAs of the one that started first.
pub async fn share_authorities(certificates: &Certificates, storage: &Storage) -> Result<(), SetupError> {
    let ours = certificates.authorities()?;
    let offer = |record: &mut serde_json::Value| {
        if record.is_null() {
            *record = ours.clone()
        }
    };
    let shared = retry_while_unavailable(|| storage.edit_record("keys", "authorities", offer)).await?;
    certificates.adopt_authorities(&shared)
}
