//! Where a policy applies, with which parameters, and what follows when it fails.

use std::sync::Arc;

use api::Json;
use api::Status;
use api::selector::LabelSelector;
use model::{Attributes, Served};
use serde_json::Value;
use store::cache::{Collection, object_key};

use super::matcher::Matcher;

pub struct Binding {
    source: Value,
    pub matcher: Matcher,
    selector: LabelSelector,
}

impl Binding {
    pub fn new(source: Value, namespaces: &Arc<Collection>) -> Self {
        Self {
            matcher: Matcher::new(&source["spec"]["matchResources"], namespaces),
            selector: LabelSelector::from_object(&source["spec"]["paramRef"]["selector"]),
            source,
        }
    }

    pub fn name(&self) -> &str {
        self.source.name()
    }

    pub fn policy_name(&self) -> &str {
        self.source["spec"]["policyName"].text()
    }

    pub fn actions(&self) -> &Value {
        &self.source["spec"]["validationActions"]
    }

    /// The policy is run once for each. Without parameters, it is run once with null.
    pub async fn params(&self, served: Option<&Served>, write: &Attributes<'_>) -> Result<Vec<Value>, String> {
        let reference = &self.source["spec"]["paramRef"];
        let Some(served) = served.filter(|_| !reference.is_null()) else { return Ok(vec![Value::Null]) };
        let namespace = match (served.is_namespaced(), reference["namespace"].text()) {
            (true, "") if write.target.namespace.is_empty() => {
                return Err(
                    "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources".into()
                );
            }
            (true, "") => write.target.namespace.as_str(),
            (true, namespace) | (false, namespace @ "") => namespace,
            (false, _) => return Err("paramRef.namespace must not be provided for a cluster-scoped `paramKind`".into()),
        };
        let snapshot = served.resource.collection.snapshot();
        let found: Vec<_> = match reference["name"].text() {
            "" => {
                snapshot.range(namespace, "").filter(|stored| self.selector.matches(|key| stored.label(key))).collect()
            }
            name => snapshot.get(&object_key(namespace, name)).into_iter().collect(),
        };
        if found.is_empty() && reference["parameterNotFoundAction"] == "Deny" {
            return Err("no params found for policy binding with `Deny` parameterNotFoundAction".into());
        }
        let mut params = Vec::new();
        for stored in found {
            params.push(served.read(stored).await.map_err(|failure| Status::from(failure).message)?);
        }
        Ok(params)
    }
}
