//! Flunders and Fischers: sample-apiserver's API, as a plugin.

mod v1alpha1;
mod v1beta1;

use wasm_apiserver_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
struct Config {
    /// The API group to serve. The default is wardle.k8s.io.
    group: Option<String>,
}

/// Not used.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Status {}

export!(|config: Config| {
    let group = config.group.as_deref().unwrap_or("wardle.k8s.io");
    plugin!()
        .serve(Api::<v1beta1::Flunder>::new(group).stored_as::<v1alpha1::Flunder>())
        .serve(Api::<v1alpha1::Fischer>::new(group))
});

/// Go clients send an unset string as an empty one.
fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

/// The rule that both versions have for `referenceType`.
fn validate_type(reference_type: &str, errors: &mut Errors) {
    if !["", "Flunder", "Fischer"].contains(&reference_type) {
        errors.invalid("spec.referenceType", reference_type, "must be Flunder or Fischer");
    }
}
