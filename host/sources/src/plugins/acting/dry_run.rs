//! Makes a plugin's write a dry run, whatever the plugin has put in it.

use api::encoding::{json, media};
use api::request::Action;
use api::{Json, Result, Status, Verb};
use model::RestRequest;
use serde_json::json;

/// kube-apiserver passes these on to a node or a Service, dry run or not.
const CONNECTING: [&str; 4] = ["attach", "exec", "portforward", "proxy"];

pub fn make_dry(action: &Action, request: &mut RestRequest) -> Result<()> {
    if CONNECTING.contains(&action.subresource.as_str()) {
        return Err(Status::bad_request(format!("{} has no dry run", action.full_resource())));
    }
    // It comes first, so that nothing in the plugin's query can cut it off.
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    request.path = format!("{path}?dryRun=All&{query}");
    // A delete that has a body ignores its query.
    if matches!(action.verb, Verb::Delete | Verb::DeleteCollection) && !request.body.is_empty() {
        let not_json = |_| Status::bad_request("in a dry run, a delete's options must be JSON");
        let mut options = json::parse(&request.body).map_err(not_json)?.value;
        options.set("dryRun", json!(["All"]));
        (request.body, request.content_type) = (options.to_string().into(), media::JSON.into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dry(method: &str, path: &str, body: &str) -> Option<String> {
        let mut request = RestRequest::json(method, format!("/api/v1/namespaces/a/{path}"), "", &json!(null));
        request.body = body.to_owned().into();
        make_dry(&request.action().0, &mut request).ok()?;
        Some(format!("{} {}", &request.path["/api/v1/namespaces/a/".len()..], String::from_utf8_lossy(&request.body)))
    }

    #[test]
    fn no_query_and_no_body_gets_round_it() {
        assert_eq!(dry("POST", "pods?a=#", "{}").unwrap(), "pods?dryRun=All&a=# {}");
        assert_eq!(dry("DELETE", "pods/p", r#"{"dryRun":[]}"#).unwrap(), r#"pods/p?dryRun=All& {"dryRun":["All"]}"#);
        assert_eq!(dry("DELETE", "pods/p", "dryRun: []"), None);
        assert_eq!(dry("POST", "pods/p/exec", ""), None);
    }
}
