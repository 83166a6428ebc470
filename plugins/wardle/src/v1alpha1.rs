//! The stored version, which has one field for both kinds of reference.

use wasm_apiserver_sdk::prelude::*;

use crate::{Status, text, v1beta1, validate_type};

/// An example object, which may refer to another Flunder or to a Fischer.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Flunder {
    spec: Option<Spec>,
    status: Option<Status>,
}

/// What a Flunder refers to.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Spec {
    /// The name of another Flunder, or of a Fischer.
    reference: Option<String>,
    /// What the reference names: Flunder (the default) or Fischer.
    reference_type: Option<String>,
}

#[hooks]
impl Resource for Flunder {
    const KIND: &str = "Flunder";
    const PLURAL: &str = "flunders";
    const VERSION: &str = "v1alpha1";

    fn defaults(&mut self) {
        if let Some(spec) = &mut self.spec
            && !text(&spec.reference).is_empty()
            && text(&spec.reference_type).is_empty()
        {
            spec.reference_type = Some("Flunder".into());
        }
    }

    fn validate(&self, _old: Option<&Self>, _: &Request, errors: &mut Errors) -> Result {
        let Some(spec) = &self.spec else { return Ok(()) };
        let kind = text(&spec.reference_type);
        if matches!(kind, "Flunder" | "Fischer") && text(&spec.reference).is_empty() {
            errors.invalid("spec.reference", "", format!("cannot be empty if referenceType is {kind}"));
        }
        validate_type(kind, errors);
        Ok(())
    }
}

impl From<Flunder> for v1beta1::Flunder {
    fn from(Flunder { spec, status }: Flunder) -> Self {
        let spec = spec.map(|Spec { reference, reference_type }| {
            let if_type = |kind| reference.clone().filter(|_| text(&reference_type) == kind);
            v1beta1::Spec {
                flunder_reference: if_type("Flunder"),
                fischer_reference: if_type("Fischer"),
                reference_type,
            }
        });
        Self { spec, status }
    }
}

impl From<v1beta1::Flunder> for Flunder {
    fn from(v1beta1::Flunder { spec, status }: v1beta1::Flunder) -> Self {
        let spec = spec.map(|spec| Spec {
            reference: if text(&spec.reference_type) == "Fischer" {
                spec.fischer_reference
            } else {
                spec.flunder_reference
            },
            reference_type: spec.reference_type,
        });
        Self { spec, status }
    }
}

/// A list of names that new Flunders may not have.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Fischer {
    /// The names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    disallowed_flunders: Vec<String>,
}

#[hooks]
impl Resource for Fischer {
    const KIND: &str = "Fischer";
    const PLURAL: &str = "fischers";
    const VERSION: &str = "v1alpha1";
    const NAMESPACED: bool = false;
    /// Lets ban-flunder ask for just the Fischers that name one Flunder.
    const SELECTABLE: &[Selectable] = &[Selectable::Computed("disallowedFlunders")];

    fn field(&self, _: &str) -> Vec<String> {
        self.disallowed_flunders.clone()
    }
}
