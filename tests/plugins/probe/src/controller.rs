//! A controller that follows a script: JSON in the object's `script` annotation, or else in `config.script`.
//!
//! A script has a part for `reconcile`, `finalize` and `gone`. A part lists `gets`, `lists`, `calls` and `requests` to
//! make, and has the `outcome` to return, or `text`. In it, `$NAME`, `$SPEC` and `$SEEN` become the object's name, its
//! `spec.a`, and what the reads and calls gave. `$COUNT` is one more than the object's `status.count`.

use serde_json::{Value, json};

use crate::exports::wasm_apiserver::plugin::controller::Guest;
use crate::wasm_apiserver::plugin::{client, config, http, objects};
use crate::{Probe, act, parse};

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn config_maps() -> objects::ResourceName {
    objects::ResourceName { group: String::new(), version: "v1".into(), plural: "configmaps".into() }
}

pub fn request(
    method: &str,
    url: &str,
    timeout_milliseconds: Option<u32>,
) -> Result<http::HttpResponse, http::HttpError> {
    let headers = vec![("Host".into(), "forged.example".into()), ("x-probe".into(), "yes".into())];
    http::send(&http::HttpRequest {
        method: method.into(),
        url: url.into(),
        headers,
        body: Vec::new(),
        timeout_milliseconds,
    })
}

pub fn calls_from_a_hook() -> String {
    format!(
        "{} {:?}",
        client::send("GET", "/api", &[], &[]).code,
        request("GET", "http://unlisted.invalid/", None).err()
    )
}

/// Makes the part's reads and calls, and describes what each gave.
pub fn look(part: &Value, namespace: &str) -> Result<Vec<String>, String> {
    let mut seen = Vec::new();
    for name in items(&part["gets"]) {
        let found = objects::get(&config_maps(), namespace, text(name)).map_err(|error| format!("{error:?}"))?;
        seen.push(found.map_or("none".into(), |found| text(&parse(&found)["data"]["a"]).to_owned()));
    }
    for labels in items(&part["lists"]) {
        let [field_selector, after] = [""; 2].map(String::from);
        let query = objects::Query {
            namespace: namespace.into(),
            label_selector: text(labels).into(),
            field_selector,
            limit: 0,
            after,
        };
        seen.push(objects::list(&config_maps(), &query).map_err(|error| format!("{error:?}"))?.items.len().to_string());
    }
    for call in items(&part["calls"]) {
        let body = call.get(2).map(Value::to_string).unwrap_or_default();
        let kind = if call[0] == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let headers =
            [("Content-Type", kind), ("Impersonate-User", "admin")].map(|(name, own)| (name.into(), own.into()));
        seen.push(client::send(text(&call[0]), text(&call[1]), &headers, body.as_bytes()).code.to_string());
    }
    for sent in items(&part["requests"]) {
        let response = request(text(&sent[0]), text(&sent[1]), sent[2].as_u64().map(|own| own as u32))
            .map_err(|error| format!("{error:?}"))?;
        seen.push(format!("{} {}", response.code, String::from_utf8_lossy(&response.body)));
    }
    for index in 0..part["manyGets"].as_u64().unwrap_or_default() {
        let _ = objects::get(&config_maps(), namespace, &index.to_string());
    }
    for _ in 0..part["manyCalls"].as_u64().unwrap_or_default() {
        client::send("GET", "/nowhere", &[], &[]);
    }
    Ok(seen)
}

fn follow(hook: &str, call: &str, object: &str) -> Result<String, String> {
    if let Ok(Some(reply)) = act(hook, object) {
        return Ok(reply);
    }
    let (call, object) = (parse(call), parse(object));
    let script =
        object["metadata"]["annotations"]["script"].as_str().map_or(parse(&config::get())["script"].take(), parse);
    let count = object["status"]["count"].as_str().and_then(|count| count.parse::<u64>().ok()).unwrap_or_default() + 1;
    let part =
        script[hook].to_string().replace("$NAME", text(&call["name"])).replace("$SPEC", text(&object["spec"]["a"]));
    let part = part.replace("$COUNT", &count.to_string());
    let seen = look(&parse(&part), text(&call["namespace"]))?.join(",");
    let part = parse(&part.replace("$SEEN", &seen));
    if let Some(count) = part["manyChildren"].as_u64() {
        let child = |index| format!(r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"name":"c{index}"}}}}"#);
        return Ok(format!(r#"{{"children":[{}]}}"#, (0..count).map(child).collect::<Vec<_>>().join(",")));
    }
    match (part["fail"].as_str(), part["text"].as_str()) {
        (Some(error), _) => Err(error.into()),
        (_, Some(reply)) => Ok(reply.into()),
        _ => Ok(part.get("outcome").unwrap_or(&json!({})).to_string()),
    }
}

impl Guest for Probe {
    fn reconcile(call: String, object: Option<String>) -> Result<String, String> {
        follow(if object.is_some() { "reconcile" } else { "gone" }, &call, &object.unwrap_or_default())
    }

    fn finalize(call: String, object: String) -> Result<String, String> {
        follow("finalize", &call, &object)
    }
}
