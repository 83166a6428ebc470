//! What a controller with `watches` asks to have reconciled.

use std::time::Duration;

use serde::Deserialize;

use super::outcome::delay;

/// No object's namespace and name are longer together.
const KEY_BYTES: usize = 1024;

#[derive(Debug, Default, PartialEq)]
pub struct ReconcileRequest {
    pub namespace: String,
    pub name: String,
    pub after: Duration,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    requests: Option<Vec<Written>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Written {
    namespace: String,
    name: String,
    after_seconds: f64,
}

impl ReconcileRequest {
    /// An error reads well after "the reply".
    pub fn parse_all(text: &str) -> Result<Vec<Self>, String> {
        let reply: Reply = serde_json::from_str(text).map_err(|problem| format!("is malformed: {problem}"))?;
        let check = |Written { namespace, name, after_seconds }| {
            if namespace.len() + name.len() > KEY_BYTES {
                return Err(format!("has a namespace and name of more than {KEY_BYTES} bytes"));
            }
            if namespace.contains('/') {
                return Err(format!("has the namespace {namespace:?}, with a slash"));
            }
            Ok(Self { namespace, name, after: delay(after_seconds).ok_or("has an afterSeconds that is below 0")? })
        };
        reply.requests.into_iter().flatten().map(check).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_names_one_key_without_doubt() {
        let parse = |request: &str| ReconcileRequest::parse_all(&format!(r#"{{"requests": [{request}], "later": 1}}"#));
        let expected =
            ReconcileRequest { namespace: "a".into(), name: "b/c".into(), after: Duration::from_millis(500) };
        assert_eq!(parse(r#"{"namespace": "a", "name": "b/c", "afterSeconds": 0.5}"#), Ok(vec![expected]));
        assert_eq!(parse("{}"), Ok(vec![ReconcileRequest::default()]));
        let long = format!(r#"{{"name": "{}"}}"#, "a".repeat(KEY_BYTES + 1));
        for (request, problem) in [
            (r#"{"namespace": "a/b", "name": "c"}"#, "slash"),
            (r#"{"name": "a", "afterSeconds": -1}"#, "below 0"),
            (r#"{"name": 1}"#, "malformed"),
            (&long, "1024 bytes"),
        ] {
            assert!(parse(request).unwrap_err().contains(problem), "{request}");
        }
    }
}
