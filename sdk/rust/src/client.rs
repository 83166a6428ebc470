//! Kubernetes' REST API, for a controller or a backend. The usual writes are methods of [`Objects`].

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{Objects, host};

const JSON: &str = "application/json";

/// The server's refusal.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ApiError {
    /// The HTTP status.
    pub code: u16,
    /// Such as `NotFound` or `AlreadyExists`.
    pub reason: String,
    /// What went wrong, for people.
    pub message: String,
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ApiError {}

/// Any call, within the plugin's grants. `path` may have a query. A reply that is not JSON is a string.
pub fn send(method: &str, path: &str, content_type: &str, body: Option<&Value>) -> Result<Value, ApiError> {
    let (code, reply) =
        host::call_api(method, path, content_type, body.map(Value::to_string).unwrap_or_default().as_bytes());
    let reply = serde_json::from_slice(&reply).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&reply)));
    let text = |key: &str| reply[key].as_str().unwrap_or_default().into();
    if code < 300 { Ok(reply) } else { Err(ApiError { code, reason: text("reason"), message: text("message") }) }
}

/// A name from a user stays one step of the path.
fn step(text: &str) -> Result<String, ApiError> {
    if text.is_empty() || text.contains('/') {
        return Err(ApiError { code: 400, reason: "BadRequest".into(), message: format!("{text:?} is not a name") });
    }
    Ok(format!("/{}", crate::http::escape(text)))
}

fn meta<'a>(object: &'a Value, key: &str) -> &'a str {
    object["metadata"][key].as_str().unwrap_or_default()
}

/// These write at once, and only a controller or a backend may call them. Each returns the object as it then stands.
/// What lies in the object's own namespace is better returned as a child.
impl Objects {
    fn path(&self, namespace: &str, name: Option<&str>) -> Result<String, ApiError> {
        let root = if self.group.is_empty() { "/api".into() } else { format!("/apis/{}", self.group) };
        let within = if namespace.is_empty() { String::new() } else { format!("/namespaces{}", step(namespace)?) };
        Ok(format!("{root}/{}{within}/{}{}", self.version, self.plural, name.map_or(Ok(String::new()), step)?))
    }

    fn path_of(&self, object: &Value) -> Result<String, ApiError> {
        self.path(meta(object, "namespace"), Some(meta(object, "name")))
    }

    /// It fails with a 409 if the name is taken.
    pub fn create(&self, object: impl Serialize) -> Result<Value, ApiError> {
        let object = json!(object);
        send("POST", &self.path(meta(&object, "namespace"), None)?, JSON, Some(&object))
    }

    /// Replaces an object. It fails with a 409 if its `resourceVersion` is no longer the stored one.
    pub fn update(&self, object: impl Serialize) -> Result<Value, ApiError> {
        let object = json!(object);
        send("PUT", &self.path_of(&object)?, JSON, Some(&object))
    }

    /// Server-side apply, with force. It creates the object, or changes it, whoever made it.
    pub fn apply(&self, object: impl Serialize) -> Result<Value, ApiError> {
        let object = json!(object);
        send("PATCH", &(self.path_of(&object)? + "?force=true"), "application/apply-patch+yaml", Some(&object))
    }

    /// A JSON merge patch.
    pub fn patch_in(&self, namespace: &str, name: &str, patch: impl Serialize) -> Result<Value, ApiError> {
        send("PATCH", &self.path(namespace, Some(name))?, "application/merge-patch+json", Some(&json!(patch)))
    }

    /// Deletes an object that has been read. It fails with a 409 if that has changed since, and not if it has gone.
    pub fn delete(&self, object: impl Serialize) -> Result<(), ApiError> {
        let object = json!(object);
        let version = Some(meta(&object, "resourceVersion")).filter(|version| !version.is_empty());
        let options = json!({ "propagationPolicy": "Background", "preconditions": { "resourceVersion": version } });
        match send("DELETE", &self.path_of(&object)?, JSON, Some(&options)) {
            Err(error) if error.code != 404 => Err(error),
            _ => Ok(()),
        }
    }

    /// Deletes whatever has this name, if anything has.
    pub fn delete_in(&self, namespace: &str, name: &str) -> Result<(), ApiError> {
        self.delete(json!({ "metadata": { "namespace": namespace, "name": name } }))
    }
}
