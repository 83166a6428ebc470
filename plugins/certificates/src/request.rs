use wasm_apiserver_sdk::prelude::*;

use crate::GROUP;
use crate::signer::Signer;

const DAY: u64 = 86_400;

/// Asks a signer for a certificate.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CertificateRequest {
    pub spec: Spec,
    pub status: Option<Status>,
}

/// It cannot be changed.
#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The name of a Signer.
    pub signer: String,
    /// The names that the certificate is for.
    #[schemars(length(min = 1))]
    pub dns_names: Vec<String>,
    /// By default, the first DNS name.
    pub common_name: Option<String>,
    /// How long the certificate lasts.
    #[schemars(range(min = 600))]
    pub lifetime_seconds: Option<u64>,
}

/// The server fills it in.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    requested_by: Option<String>,
    pub approved_by: Option<String>,
    approved_at: Option<String>,
}

impl CertificateRequest {
    fn state(&self) -> &'static str {
        if self.status.as_ref().is_some_and(|status| status.approved_by.is_some()) { "Approved" } else { "Pending" }
    }
}

#[hooks]
impl Resource for CertificateRequest {
    const KIND: &str = "CertificateRequest";
    const PLURAL: &str = "certificaterequests";
    const VERSION: &str = "v1";
    const COLUMNS: &[Column] = &[Column::string("Signer").at(".spec.signer"), Column::string("State"), Column::AGE];
    const SELECTABLE: &[Selectable] = &[Selectable::At(".spec.signer"), Selectable::Computed("state")];
    const SUBRESOURCES: &[Subresource] = &[Subresource::new("approve", &["create"], "Approves the request.")];

    fn defaults(&mut self) {
        self.spec.common_name = self.spec.common_name.take().or(self.spec.dns_names.first().cloned());
    }

    /// Whatever a client writes in `status` is ignored: only `/approve` changes it.
    fn prepare(&mut self, old: Option<&Self>, request: &Request) -> Result {
        match old {
            None => self.status = Some(Status { requested_by: Some(request.user.clone()), ..Status::default() }),
            Some(old) if request.subresource != "approve" => self.status = old.status.clone(),
            Some(_) => {}
        }
        Ok(())
    }

    fn validate(&self, old: Option<&Self>, request: &Request, errors: &mut Errors) -> Result {
        if let Some(old) = old {
            if self.spec != old.spec {
                errors.forbidden("spec", "cannot be changed");
            }
            return Ok(());
        }
        let Some(signer) = Objects::of::<Signer>(GROUP).get::<Signer>("", &self.spec.signer)? else {
            errors.invalid("spec.signer", &self.spec.signer, "there is no such Signer");
            return Ok(());
        };
        let suffix = format!(".{}", signer.spec.domain);
        for (index, name) in self.spec.dns_names.iter().enumerate().filter(|(_, name)| !name.ends_with(&suffix)) {
            errors.invalid(FieldPath::new("spec").child("dnsNames").at(index), name, format!("must end in {suffix}"));
        }
        if self.spec.common_name.as_ref().is_some_and(|name| !self.spec.dns_names.contains(name)) {
            errors.invalid("spec.commonName", &self.spec.common_name, "must be one of the DNS names");
        }
        if self.spec.lifetime_seconds > Some(398 * DAY) {
            request.warn("browsers refuse a certificate that lasts more than 398 days");
        }
        Ok(())
    }

    fn subresource(&mut self, request: &Request, _body: Option<Value>) -> Result<Option<Value>> {
        let status = self.status.get_or_insert_default();
        if status.requested_by.as_ref() == Some(&request.user) {
            return Err(Error::forbidden("nobody may approve their own request"));
        }
        status.approved_by.get_or_insert(request.user.clone());
        status.approved_at.get_or_insert(request.time.clone());
        Ok(None)
    }

    fn cell(&self, _column: &str) -> Value {
        self.state().into()
    }

    fn field(&self, _name: &str) -> Vec<String> {
        vec![self.state().into()]
    }
}
