//! What replicas know of each other: who is alive, what each runs, and who leads.

mod election;
mod leases;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use config::SetupError;
use model::{Outage, Storage, retry_while_unavailable};
use transport::{Certificates, RotationStep};

pub use self::election::Election;
pub use self::leases::{LEASE_SELECTOR, Replica, Replicas};

const RECORDS: &str = "keys";
const AUTHORITIES: &str = "authorities";
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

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
    let shared = retry_while_unavailable(|| storage.edit_record(RECORDS, AUTHORITIES, offer)).await?;
    certificates.join_authorities(&shared)
}

/// Takes up a rotation that any replica has been asked for.
pub async fn follow_authorities(certificates: Arc<Certificates>, storage: Arc<Storage>) {
    let records = storage.records(RECORDS);
    let outage = Outage::of("the rotation of the CAs");
    loop {
        let seen = records.changed_at();
        let shared = storage.record(RECORDS, AUTHORITIES);
        let outcome = if shared.is_object() { certificates.adopt_authorities(&shared) } else { Ok(()) };
        outage.note(&outcome);
        tokio::select! {
            () = records.change_after(seen) => {}
            () = tokio::time::sleep(RETRY_INTERVAL), if outcome.is_err() => {}
        }
    }
}

/// Takes a step with the CAs: in the store if it is `shared`, and in this server's files.
pub async fn rotate_authorities(
    certificates: &Certificates,
    shared: Option<&Storage>,
    step: RotationStep,
) -> api::Result<()> {
    let mut all = certificates.authorities().map_err(api::Status::internal)?;
    match shared {
        Some(storage) => all = storage.edit_record(RECORDS, AUTHORITIES, |record| step.apply(record)).await?,
        None => step.apply(&mut all),
    }
    certificates.adopt_authorities(&all).map_err(api::Status::internal)
}
