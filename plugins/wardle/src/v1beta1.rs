//! The preferred version, which has a field for each kind of reference.

use wasm_apiserver_sdk::prelude::*;

use crate::{Status, text, validate_type};

/// An example object, which may refer to another Flunder or to a Fischer.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Flunder {
    pub spec: Option<Spec>,
    pub status: Option<Status>,
}

/// What a Flunder refers to.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The name of another Flunder. It excludes fischerReference.
    pub flunder_reference: Option<String>,
    /// The name of a Fischer. It excludes flunderReference.
    pub fischer_reference: Option<String>,
    /// Which reference is set: Flunder or Fischer.
    pub reference_type: Option<String>,
}

#[hooks]
impl Resource for Flunder {
    const KIND: &str = "Flunder";
    const PLURAL: &str = "flunders";
    const VERSION: &str = "v1beta1";

    fn validate(&self, _old: Option<&Self>, _: &Request, errors: &mut Errors) -> Result {
        let Some(spec) = &self.spec else { return Ok(()) };
        let flunder = text(&spec.flunder_reference);
        let fischer = text(&spec.fischer_reference);
        let kind = text(&spec.reference_type);
        let to_flunder = "spec.flunderReference";
        let to_fischer = "spec.fischerReference";
        match (!flunder.is_empty(), !fischer.is_empty(), kind) {
            (true, false, "Flunder") | (false, true, "Fischer") => {}
            (true, true, _) => {
                errors.invalid(to_fischer, fischer, "cannot be set with flunderReference at the same time")
            }
            (true, false, _) => errors.invalid(to_flunder, flunder, "cannot be set if referenceType is not Flunder"),
            (false, true, _) => errors.invalid(to_fischer, fischer, "cannot be set if referenceType is not Fischer"),
            (false, false, "Flunder") => errors.invalid(to_flunder, "", "cannot be empty if referenceType is Flunder"),
            (false, false, "Fischer") => errors.invalid(to_fischer, "", "cannot be empty if referenceType is Fischer"),
            (false, false, _) => {}
        }
        validate_type(kind, errors);
        Ok(())
    }
}
