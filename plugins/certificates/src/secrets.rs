//! A Secret that claims to hold a requested certificate must name an approved request.

use wasm_apiserver_sdk::prelude::*;

use crate::GROUP;
use crate::request::CertificateRequest;

const REQUEST: &str = "certificates.example.com/request";
const SIGNER: &str = "certificates.example.com/signer";

pub struct ApprovedSecrets;

fn claimed(secret: &AnyObject) -> Result<Option<CertificateRequest>> {
    let Some(name) = secret.metadata.annotations.get(REQUEST) else { return Ok(None) };
    let found = Objects::of::<CertificateRequest>(GROUP).get(&secret.metadata.namespace, name)?;
    found.map(Some).ok_or_else(|| Error::forbidden(format!("there is no certificate request {name:?}")))
}

#[hooks]
impl Policy for ApprovedSecrets {
    type Object = AnyObject;

    fn rules(&self) -> Vec<Rule> {
        vec![Rule::new(&[Operation::Create], "", "secrets")]
    }

    fn mutate(&self, secret: &mut AnyObject, _old: Option<&AnyObject>, _: &Request) -> Result {
        if let Some(request) = claimed(secret)? {
            secret.metadata.labels.insert(SIGNER.into(), request.spec.signer);
        }
        Ok(())
    }

    fn validate(&self, secret: &AnyObject, _old: Option<&AnyObject>, _: &Request) -> Result {
        match claimed(secret)?.map(|request| request.status.unwrap_or_default().approved_by) {
            Some(None) => Err(Error::forbidden("its certificate request has not been approved")),
            _ => Ok(()),
        }
    }
}
