//! Certificate requests that a second person must approve. It uses every hook.

mod request;
mod secrets;
mod signer;
mod v1beta1;

use wasm_apiserver_sdk::prelude::*;

use crate::request::CertificateRequest;

const GROUP: &str = "certificates.example.com";

export!(|_: NoConfig| {
    plugin!()
        .serve(Api::<CertificateRequest>::new(GROUP).spoke::<v1beta1::CertificateRequest>())
        .serve(Api::<signer::Signer>::new(GROUP))
        .enforce(secrets::ApprovedSecrets)
});
