//! The server's side of TLS, and `admin.kubeconfig`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use api::Json;
use api::request::MASTERS;
use arc_swap::ArcSwapOption;
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use serde_json::{Value, json};
use x509_parser::extensions::GeneralName;

use config::files::{self, Reloading};
use config::{SetupError, TlsOptions};

use crate::authority::Authority;
use crate::pem::parse_identity;
use crate::provider::provider;
use crate::trust::{AnyClient, CaBundle};

const AUTHORITY_FILES: [&str; 4] = ["serving-ca.key", "serving-ca.crt", "client-ca.key", "client-ca.crt"];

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
        };
        certificates.renew()?;
        Ok(Arc::new(certificates))
    }

    pub fn kubeconfig_path(&self) -> PathBuf {
        self.data_dir.join("admin.kubeconfig")
    }

    /// The PEM by which a client can trust us.
    pub fn trusted_by_clients(&self) -> Result<Vec<u8>, SetupError> {
        files::read(self.given.as_ref().map_or(&self.data_dir.join("serving-ca.crt"), |(path, _)| path))
    }

    /// Our CAs and their keys, by file name.
    pub fn authorities(&self) -> Result<Value, SetupError> {
        let mut ours = json!({});
        for name in AUTHORITY_FILES {
            ours.set(name, String::from_utf8_lossy(&files::read(&self.data_dir.join(name))?));
        }
        Ok(ours)
    }

    /// Replaces our CAs with those that another replica got from [`Self::authorities`].
    pub fn adopt_authorities(&self, shared: &Value) -> Result<(), SetupError> {
        let ours = self.authorities()?;
        // Only the keys are compared: a CA certificate that was renewed with the same key is as good as the shared one.
        if AUTHORITY_FILES.iter().filter(|name| name.ends_with(".key")).all(|name| shared[name] == ours[name]) {
            return Ok(());
        }
        // The keys are written last, so that after a crash on the way, this is done again.
        for name in AUTHORITY_FILES.iter().rev() {
            files::write_private(&self.data_dir.join(name), shared[name].text())?;
        }
        self.renew()
    }

    fn renew(&self) -> Result<(), SetupError> {
        let serving_ca = Authority::open(&self.data_dir, "serving-ca")?;
        let client_ca = Authority::open(&self.data_dir, "client-ca")?;
        let [chain, key] = serving_ca.issue_serving(&self.names)?;
        self.own.store(Some(Arc::new(parse_identity([chain.as_bytes(), key.as_bytes()]).map_err(SetupError)?)));
        self.client_trust.store(Some(Arc::new(CaBundle::parse([client_ca.pem.as_bytes()]).map_err(SetupError)?)));
        let trusted = self.trusted_by_clients()?;
        let [certificate, key] = client_ca.issue_client("admin", MASTERS)?.map(|pem| BASE64_STANDARD.encode(pem));
        let cluster = json!({ "server": format!("https://{}", self.address), "certificate-authority-data": BASE64_STANDARD.encode(trusted) });
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "wasm-apiserver",
            "clusters": [{ "name": "wasm-apiserver", "cluster": cluster }],
            "users": [{ "name": "admin", "user": { "client-certificate-data": certificate, "client-key-data": key } }],
            "contexts": [{ "name": "wasm-apiserver", "context": { "cluster": "wasm-apiserver", "user": "admin" } }],
        });
        match files::write_private(&self.kubeconfig_path(), &api::encoding::yaml::encode(&config).map_err(SetupError)?)
        {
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

    pub fn acceptor(self: &Arc<Self>) -> Result<tokio_rustls::TlsAcceptor, SetupError> {
        let builder = rustls::ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| SetupError::about("TLS", error))?;
        let mut config =
            builder.with_client_cert_verifier(Arc::new(AnyClient::default())).with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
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
