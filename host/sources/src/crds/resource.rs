//! The resource that a CRD defines.

use std::sync::Arc;
use std::time::Duration;

use admission::Endpoint;
use api::Json;
use api::definition::Definition;
use async_trait::async_trait;
use model::{
    HookFailure, HookResult, Origin, Resource, Storage, StoreBackend, Strategy, accept_conversion, set_api_version,
};
use serde_json::{Value, json};

use super::GROUP;

const CONVERSION_TIMEOUT: Duration = Duration::from_secs(30);

/// The resource that a CRD defines, under the names that have been accepted.
pub fn compile(storage: &Arc<Storage>, crd: &Value) -> Result<Resource, String> {
    let mut spec = crd["spec"].clone();
    spec.set("names", crd["status"]["acceptedNames"].clone());
    let definition = Definition::from_spec(&spec)?;
    let webhook = &spec["conversion"]["webhook"];
    let converter = Converter(
        webhook.get("clientConfig").map(|config| Endpoint::new(config, &webhook["conversionReviewVersions"])),
    );
    let backend = StoreBackend::new(storage, &definition.group, &definition.names.plural);
    Resource::new(definition, None, Arc::new(converter), backend, Origin::Crd { is_deleting: crd.is_deleting() })
}

/// A CRD's whole strategy: a conversion webhook, or nothing.
struct Converter(Option<Endpoint>);

#[async_trait]
impl Strategy for Converter {
    fn has_costly_conversion(&self) -> bool {
        self.0.is_some()
    }

    async fn convert(&self, objects: Vec<Value>, api_version: &str) -> Vec<HookResult<Value>> {
        let Some(endpoint) = self.0.as_ref().filter(|_| !objects.is_empty()) else {
            return set_api_version(objects, api_version);
        };
        let failed = |problem: &str| HookFailure::Broken(format!("conversion webhook failed: {problem}"));
        let request = json!({ "desiredAPIVersion": api_version, "objects": objects });
        match endpoint.review(GROUP, "ConversionReview", request, CONVERSION_TIMEOUT).await {
            Err(problem) => vec![Err(failed(&problem)); objects.len()],
            Ok(response) if response["result"]["status"] != "Success" => {
                vec![Err(failed(response["result"]["message"].text())); objects.len()]
            }
            Ok(mut response) if response["convertedObjects"].items().len() == objects.len() => {
                let pairs = objects.into_iter().zip(response.items_at("convertedObjects"));
                pairs
                    .map(|(original, converted)| {
                        accept_conversion(original, converted.take(), api_version).map_err(|problem| failed(&problem))
                    })
                    .collect()
            }
            Ok(response) => {
                let (found, wanted) = (response["convertedObjects"].items().len(), objects.len());
                vec![Err(failed(&format!("it returned {found} objects, expected {wanted}"))); wanted]
            }
        }
    }
}
