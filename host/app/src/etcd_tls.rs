//! TLS to etcd, which follows the same rules as to every other server.

use std::path::PathBuf;
use std::sync::Arc;

use config::{SetupError, StorageOptions};
use store::etcd::{Tls, TlsSource};
use transport::{ClientTls, ServerCertVerifier};

pub struct EtcdTlsFiles {
    ca: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl EtcdTlsFiles {
    /// Fails unless the files that the flags name can be read.
    pub fn check(options: &StorageOptions) -> Result<Self, SetupError> {
        transport::install_tls_provider();
        let files = Self {
            ca: options.etcd_cafile.clone(),
            certificate: options.etcd_certfile.clone(),
            key: options.etcd_keyfile.clone(),
        };
        files.read().map_err(SetupError)?;
        Ok(files)
    }
}

impl TlsSource for EtcdTlsFiles {
    fn read(&self) -> Result<Tls, String> {
        let read =
            |path: &Option<PathBuf>| path.as_deref().map(config::files::read).transpose().map_err(|error| error.0);
        Ok(Tls { ca: read(&self.ca)?, certificate_and_key: read(&self.certificate)?.zip(read(&self.key)?) })
    }

    fn verifier(&self, tls: &Tls) -> Result<Arc<dyn ServerCertVerifier>, String> {
        ClientTls::trusting(tls.ca.as_deref())?.verifier()
    }
}
