use wasm_apiserver_sdk::prelude::*;

use crate::GROUP;
use crate::request::CertificateRequest;

/// A certificate authority, and what it may sign.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Signer {
    pub spec: Spec,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Spec {
    /// It signs only names under this domain.
    pub domain: String,
}

#[hooks]
impl Resource for Signer {
    const KIND: &str = "Signer";
    const PLURAL: &str = "signers";
    const VERSION: &str = "v1";
    const NAMESPACED: bool = false;

    fn validate_delete(&self, request: &Request) -> Result {
        let waiting = Query::all().field("spec.signer", &request.name).field("state", "Pending");
        match Objects::of::<CertificateRequest>(GROUP).first::<AnyObject>(&waiting)? {
            Some(pending) => {
                Err(Error::denied(409, format!("the request {:?} is waiting for it", pending.metadata.name)))
            }
            None => Ok(()),
        }
    }
}
