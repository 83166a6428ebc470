//! One client for each etcd member. All traffic goes to one member until it fails, and then to the next.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;

use etcd_client::{Channel, Client, ConnectOptions};
use rustls::client::danger::ServerCertVerifier;
use tokio::sync::watch;
use tonic::transport::{ClientTlsConfig, Endpoint, Identity};

use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const PING: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(2);
const WRITE_TIMEOUT: Duration = Duration::from_secs(7);
const TOO_LARGE: &str = "request is too large";

/// PEM files' contents.
#[derive(Default, PartialEq)]
pub struct Tls {
    pub ca: Option<Vec<u8>>,
    pub certificate_and_key: Option<(Vec<u8>, Vec<u8>)>,
}

pub trait TlsSource: Send + Sync {
    /// Reads the files again, since certificates are renewed while we run.
    fn read(&self) -> std::result::Result<Tls, String>;

    /// What checks etcd's certificate.
    fn verifier(&self, tls: &Tls) -> std::result::Result<Arc<dyn ServerCertVerifier>, String>;
}

pub struct Endpoints {
    addresses: Vec<String>,
    tls: Option<Arc<dyn TlsSource>>,
    /// With the certificates that they were made with.
    clients: ArcSwap<(Tls, Vec<Client>)>,
    /// Counts failovers. The member in use is this modulo their number.
    round: watch::Sender<usize>,
}

impl Endpoints {
    pub async fn connect(addresses: &[String], tls: Option<Arc<dyn TlsSource>>) -> Result<Self> {
        let endpoints =
            Self { addresses: addresses.into(), tls, clients: ArcSwap::default(), round: watch::Sender::new(0) };
        endpoints.renew().await.map(|()| endpoints)
    }

    /// Makes the clients, unless they have been made with the present certificates.
    pub async fn renew(&self) -> Result<()> {
        let tls =
            self.tls.as_ref().map(|source| source.read()).transpose().map_err(Error::Unavailable)?.unwrap_or_default();
        let present = self.clients.load_full();
        if present.0 == tls && !present.1.is_empty() {
            return Ok(());
        }
        let mut clients = Vec::new();
        for address in &self.addresses {
            let client = self.client(address, &tls).await;
            clients.push(client.map_err(|error| Error::Unavailable(format!("{address}: {error}")))?);
        }
        self.clients.store(Arc::new((tls, clients)));
        Ok(())
    }

    /// It connects when it is first used.
    async fn client(
        &self,
        address: &str,
        tls: &Tls,
    ) -> std::result::Result<Client, Box<dyn std::error::Error + Send + Sync>> {
        let mut endpoint = Endpoint::from_shared(address.to_owned())?
            .connect_timeout(CONNECT_TIMEOUT)
            .keep_alive_while_idle(true)
            .http2_keep_alive_interval(PING)
            .keep_alive_timeout(PING / 2);
        if let Some(source) = self.tls.as_ref().filter(|_| address.starts_with("https://")) {
            let identities = tls.certificate_and_key.iter().map(|(chain, key)| Identity::from_pem(chain, key));
            let config = identities.fold(ClientTlsConfig::new(), ClientTlsConfig::identity);
            endpoint = endpoint.tls_config_with_verifier(config, source.verifier(tls)?)?;
        }
        let options = ConnectOptions::new().with_require_leader(true);
        Ok(Client::from_channel(Channel::Tonic(endpoint.connect_lazy()), Some(options)).await?)
    }

    pub fn current(&self) -> (usize, Client) {
        let round = *self.round.borrow();
        (round, self.clients.load().1[round % self.addresses.len()].clone())
    }

    /// Moves on to the next member, unless another caller already has.
    pub fn give_up_on(&self, failed: usize) {
        self.round.send_if_modified(|round| {
            let is_current = *round == failed;
            *round += usize::from(is_current);
            is_current
        });
    }

    /// Resolves once the member of this round has been given up on.
    pub async fn abandoned(&self, round: usize) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.round.subscribe().wait_for(|now| *now != round).await;
    }

    async fn attempt<T, F>(&self, timeout: Duration, call: impl FnOnce(Client) -> F) -> std::result::Result<T, String>
    where
        F: Future<Output = std::result::Result<T, etcd_client::Error>>,
    {
        let (round, client) = self.current();
        let cause = match tokio::time::timeout(timeout, call(client)).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(etcd_client::Error::GRpcStatus(status))) => status.message().to_owned(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("etcd did not answer within {timeout:?}"),
        };
        // etcd's errors share gRPC codes, so its own client tells them apart by their fixed texts, as we do here and below.
        // An `mvcc` error is about the data, and one of size about the request, so every member would give it.
        if !cause.contains("mvcc:") && !cause.contains(TOO_LARGE) {
            self.give_up_on(round);
        }
        Err(cause)
    }

    /// For calls that are safe to repeat: tries each member once.
    pub async fn read<T, F>(&self, call: impl Fn(Client) -> F) -> Result<T>
    where
        F: Future<Output = std::result::Result<T, etcd_client::Error>>,
    {
        let mut cause = String::new();
        for _ in &self.addresses {
            match self.attempt(READ_TIMEOUT, &call).await {
                Ok(reply) => return Ok(reply),
                Err(latest) => cause = latest,
            }
        }
        Err(Error::Unavailable(cause))
    }

    /// Tries once: a write that failed on its way back has still happened.
    pub async fn write<T, F>(&self, call: impl FnOnce(Client) -> F) -> Result<T>
    where
        F: Future<Output = std::result::Result<T, etcd_client::Error>>,
    {
        self.attempt(WRITE_TIMEOUT, call).await.map_err(|cause| {
            if cause.contains("database space exceeded") {
                Error::Full
            } else if cause.contains(TOO_LARGE) {
                Error::TooLarge
            } else {
                Error::Unconfirmed(cause)
            }
        })
    }
}
