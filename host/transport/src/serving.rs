//! The server's side of TLS, and `admin.kubeconfig`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use api::request::MASTERS;
use arc_swap::ArcSwapOption;
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use serde_json::{Value, json};
use x509_parser::extensions::GeneralName;

use config::files::{self, Reloading};
use config::{SetupError, TlsOptions};

use crate::authority::{Authority, YEAR};
use crate::kubeconfig::{ADMIN_KUBECONFIG, kubeconfig};
use crate::pem::parse_identity;
use crate::rotation::{self, CLIENT_CA, SERVING_CA, successor};
use crate::trust::{AnyClient, CaBundle};

/// Our certificates last a year, and are made afresh at each start and this often.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(30 * 86_400);

#[derive(Debug)]
pub struct Certificates {
    data_dir: PathBuf,
    address: SocketAddr,
    names: Vec<String>,
    own: ArcSwapOption<CertifiedKey>,
    given: Option<(PathBuf, Reloading<CertifiedKey>)>,
    by_name: Vec<(Vec<String>, Reloading<CertifiedKey>)>,
    /// Our client CA, which is not the serving CA.
    pub client_trust: ArcSwapOption<CaBundle>,
    /// Held while the CAs' files are read or written.
    files: parking_lot::Mutex<()>,
    /// The CAs' files that were there before this start.
    found: parking_lot::Mutex<Value>,
}

impl Certificates {
    /// `more_names` go into the certificate that we make, beside the loopback names and those of `--tls-san`.
    pub fn open(
        tls: &TlsOptions,
        data_dir: &Path,
        mut address: SocketAddr,
        more_names: Vec<String>,
    ) -> Result<Arc<Self>, SetupError> {
        if address.ip().is_unspecified() {
            address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
        }

        let given = tls.tls_cert_file.as_ref().zip(tls.tls_private_key_file.as_ref());
        let mut names: Vec<String> = ["localhost", "127.0.0.1", "::1"].map(String::from).into();
        names.extend(Some(address.ip().to_string()).filter(|own| !names.contains(own)));
        names.extend(tls.tls_san.iter().cloned().chain(more_names));
        let certificates = Self {
            data_dir: data_dir.into(),
            address,
            names,
            own: ArcSwapOption::empty(),
            given: given
                .map(|(chain, key)| {
                    files::reloading([chain, key], parse_identity).map(|identity| (chain.clone(), identity))
                })
                .transpose()?,
            by_name: tls.tls_sni_cert_key.iter().map(|flag| named_identity(flag)).collect::<Result<_, _>>()?,
            client_trust: ArcSwapOption::empty(),
            files: Default::default(),
            found: rotation::read_all(data_dir)?.into(),
        };
        certificates.renew()?;
        Ok(Arc::new(certificates))
    }

    pub fn kubeconfig_path(&self) -> PathBuf {
        self.data_dir.join(ADMIN_KUBECONFIG)
    }

    /// The PEM by which a client can trust us.
    pub fn trusted_by_clients(&self) -> Result<Vec<u8>, SetupError> {
        let _files = self.files.lock();
        self.read_trusted()
    }

    fn read_trusted(&self) -> Result<Vec<u8>, SetupError> {
        self.given.as_ref().map_or_else(|| self.with_successor(SERVING_CA), |(path, _)| files::read(path))
    }

    /// A CA's certificate, and during a rotation, that of the next.
    fn with_successor(&self, name: &str) -> Result<Vec<u8>, SetupError> {
        let next = Authority::open_existing(&self.data_dir, &successor(name))?.map(|next| next.pem);
        Ok((Authority::open(&self.data_dir, name)?.pem + &next.unwrap_or_default()).into())
    }

    /// When each certificate that is served expires, in seconds since 1970, by the flag that gave it.
    pub fn expirations(&self) -> Vec<(String, i64)> {
        let main = match &self.given {
            Some((_, identity)) => Some(("tls-cert-file".to_owned(), identity.load_full())),
            None => self.own.load_full().map(|own| ("own".to_owned(), own)),
        };
        let named =
            self.by_name.iter().map(|(names, own)| (format!("tls-sni-cert-key:{}", names.join(",")), own.load_full()));
        let end = |der: &[u8]| Some(x509_parser::parse_x509_certificate(der).ok()?.1.validity().not_after.timestamp());
        let first_end = |identity: &CertifiedKey| identity.cert.iter().filter_map(|der| end(der)).min();
        main.into_iter().chain(named).filter_map(|(name, identity)| Some((name, first_end(&identity)?))).collect()
    }

    /// Our CAs and their keys, by file name.
    pub fn authorities(&self) -> Result<Value, SetupError> {
        let _files = self.files.lock();
        rotation::read_all(&self.data_dir)
    }

    /// As [`Self::adopt_authorities`], at a start. What it replaces may be an admin's only copy, so that is kept.
    pub fn join_authorities(&self, shared: &Value) -> Result<(), SetupError> {
        if let Some(copies) = rotation::keep_displaced(&self.data_dir, &self.found.lock().take(), shared)? {
            tracing::warn!(?copies, "the CAs in etcd take the place of others that were in the data directory");
        }
        self.adopt_authorities(shared)
    }

    /// Replaces our CAs with what another replica, or a rotation, has made of [`Self::authorities`].
    pub fn adopt_authorities(&self, wanted: &Value) -> Result<(), SetupError> {
        let has_changed = {
            let _files = self.files.lock();
            rotation::write_all(&self.data_dir, wanted)?
        };
        if has_changed { self.renew() } else { Ok(()) }
    }

    fn renew(&self) -> Result<(), SetupError> {
        let _files = self.files.lock();
        let [chain, key] = Authority::open(&self.data_dir, SERVING_CA)?.issue_serving(&self.names)?;
        self.own.store(Some(Arc::new(parse_identity([chain.as_bytes(), key.as_bytes()]).map_err(SetupError)?)));
        self.client_trust
            .store(Some(Arc::new(CaBundle::parse([&self.with_successor(CLIENT_CA)?]).map_err(SetupError)?)));
        let trusted = BASE64_STANDARD.encode(self.read_trusted()?);
        let cluster = json!({ "server": format!("https://{}", self.address), "certificate-authority-data": trusted });
        match files::write_private(
            &self.kubeconfig_path(),
            &kubeconfig(&self.data_dir, &cluster, "admin", &[MASTERS], YEAR)?,
        ) {
            // A server on a full disk must still start, to serve reads and to take the deletes that make room.
            Err(error) if self.kubeconfig_path().exists() => {
                tracing::warn!(cause = error.0, "cannot renew admin.kubeconfig; keeping the old one");
                Ok(())
            }
            outcome => outcome,
        }
    }

    pub async fn keep_renewing(self: Arc<Self>) {
        let given = || self.given.as_ref().map(|(_, identity)| identity.load().cert.clone());
        loop {
            // `admin.kubeconfig` trusts a given certificate itself, so it must follow when that is replaced.
            let before = given();
            let began = tokio::time::Instant::now();
            while given() == before && began.elapsed() < RENEWAL_INTERVAL {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            if let Err(error) = self.renew() {
                tracing::error!(%error, "cannot renew our certificates");
            }
        }
    }

    pub fn acceptor(self: &Arc<Self>) -> Result<crate::Acceptor, SetupError> {
        let configure = |provider| {
            let builder =
                rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
            let mut config =
                builder.with_client_cert_verifier(Arc::new(AnyClient::default())).with_cert_resolver(self.clone());
            config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
            Ok(config)
        };
        crate::Acceptor::new(configure).map_err(|error| SetupError::about("TLS", error))
    }
}

fn named_identity(flag: &str) -> Result<(Vec<String>, Reloading<CertifiedKey>), SetupError> {
    let (paths, names) = flag.split_once(':').unwrap_or((flag, ""));
    let (chain, key) = paths
        .split_once(',')
        .ok_or_else(|| SetupError(format!("--tls-sni-cert-key: {flag:?} is not CERT,KEY[:NAME,...]")))?;
    let identity = files::reloading([Path::new(chain.trim()), Path::new(key.trim())], parse_identity)?;
    let mut names: Vec<String> =
        names.split(',').map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty()).collect();
    let loaded = identity.load_full();
    if let Some(Ok((_, leaf))) = names.is_empty().then(|| x509_parser::parse_x509_certificate(&loaded.cert[0])) {
        let alternatives = leaf
            .subject_alternative_name()
            .ok()
            .flatten()
            .into_iter()
            .flat_map(|extension| &extension.value.general_names);
        names.extend(
            alternatives.filter_map(|name| {
                if let GeneralName::DNSName(name) = name { Some(name.to_lowercase()) } else { None }
            }),
        );
    }
    Ok((names, identity))
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let exact = hello.server_name().unwrap_or_default().to_lowercase();
        let wildcard = format!("*.{}", exact.split_once('.').unwrap_or_default().1);
        let named = [exact, wildcard]
            .into_iter()
            .find_map(|wanted| self.by_name.iter().find(|(names, _)| names.contains(&wanted)));
        named
            .map(|(_, identity)| identity)
            .or(self.given.as_ref().map(|(_, identity)| identity))
            .map(|identity| identity.load_full())
            .or_else(|| self.own.load_full())
    }
}
