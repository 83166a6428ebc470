//! The older version, whose spec has other names. It can still be read, and approved in `v1`.

use wasm_apiserver_sdk::prelude::*;

use crate::request::{self as v1, Status};

/// Asks a signer for a certificate.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CertificateRequest {
    spec: Spec,
    status: Option<Status>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Spec {
    issuer: String,
    #[schemars(length(min = 1))]
    hosts: Vec<String>,
    subject: Option<String>,
    #[schemars(range(min = 600))]
    seconds: Option<u64>,
}

#[hooks]
impl Resource for CertificateRequest {
    const KIND: &str = "CertificateRequest";
    const PLURAL: &str = "certificaterequests";
    const VERSION: &str = "v1beta1";
    const DEPRECATED: Option<&str> = Some("v1beta1 is read-only: use certificates.example.com/v1");

    fn defaults(&mut self) {
        self.spec.subject = self.spec.subject.take().or(self.spec.hosts.first().cloned());
    }

    /// A version's own hooks run before the hub's.
    fn prepare(&mut self, _old: Option<&Self>, _: &Request) -> Result {
        Err(Error::denied(405, "write certificate requests as v1"))
    }
}

impl From<v1::CertificateRequest> for CertificateRequest {
    fn from(v1::CertificateRequest { spec, status }: v1::CertificateRequest) -> Self {
        let v1::Spec { signer: issuer, dns_names: hosts, common_name: subject, lifetime_seconds: seconds } = spec;
        Self { spec: Spec { issuer, hosts, subject, seconds }, status }
    }
}

impl From<CertificateRequest> for v1::CertificateRequest {
    fn from(CertificateRequest { spec, status }: CertificateRequest) -> Self {
        let Spec { issuer: signer, hosts: dns_names, subject: common_name, seconds: lifetime_seconds } = spec;
        Self { spec: v1::Spec { signer, dns_names, common_name, lifetime_seconds }, status }
    }
}
