//! A backend that sends each call to `config.source`, as JSON in a GET's query, and follows the reply.
//!
//! The reply has the `objects` to return, or `texts`, or `many` to make up, or a code to `deny` with, or `act` for a fault.
//! Before that, it may list reads and calls as a controller's script does, and actions to `check`. What those gave is
//! sent as a warning.

use serde_json::{Value, json};

use crate::controller::{items, look, request, text};
use crate::exports::wasm_apiserver::plugin::backend::Guest;
use crate::wasm_apiserver::plugin::request::Context;
use crate::wasm_apiserver::plugin::types::{Denial, Failure};
use crate::wasm_apiserver::plugin::{access, config};
use crate::{Probe, act, parse};

/// Each action is a verb, a plural and a namespace.
pub fn check(actions: &Value) -> String {
    let read = |action: &Value| {
        let [verb, plural, namespace, group, subresource, name] = [0, 1, 2, 3, 4, 5].map(|at| text(&action[at]).into());
        access::Action { verb, group, plural, subresource, namespace, name }
    };
    format!("{:?}", access::check(&items(actions).iter().map(read).collect::<Vec<_>>()))
}

fn follow(context: &Context, hook: &str, arguments: &[String]) -> Result<Vec<String>, Failure> {
    let mut call = parse(&context.facts());
    (call["hook"], call["arguments"]) = (json!(hook), arguments.iter().map(|own| parse(own)).collect());
    let escaped: String = call.to_string().bytes().map(|byte| format!("%{byte:02x}")).collect();
    let url = format!("{}?call={escaped}", text(&parse(&config::get())["source"]));
    let response = request("GET", &url, None).map_err(|error| Failure::Broken(format!("{error:?}")))?;
    let order: Value = serde_json::from_slice(&response.body).map_err(|error| Failure::Broken(error.to_string()))?;
    let mut seen = look(&order, &context.namespace()).map_err(Failure::Broken)?;
    seen.extend(order.get("check").map(check));
    if !seen.is_empty() {
        context.warn(&seen.join(","));
    }
    act(
        hook,
        &json!({ "metadata": { "labels": { "probe": format!("{hook}.{}", text(&order["act"])) } } }).to_string(),
    )?;
    if let Some(code) = order["deny"].as_u64() {
        return Err(Failure::Denied(Denial { code: code as u16, message: "the source says no".into() }));
    }
    let padding = "x".repeat(order["padding"].as_u64().unwrap_or_default() as usize);
    let made_up = (0..order["many"].as_u64().unwrap_or_default())
        .map(|index| format!(r#"{{"metadata":{{"name":"n{index:05}"}},"spec":{{"a":"{padding}"}}}}"#));
    let texts = items(&order["texts"]).iter().map(|own| text(own).to_owned());
    Ok(items(&order["objects"]).iter().map(Value::to_string).chain(texts).chain(made_up).collect())
}

impl Guest for Probe {
    fn get(context: &Context) -> Result<Option<String>, Failure> {
        Ok(follow(context, "get", &[])?.pop())
    }

    fn list(context: &Context, selection: String) -> Result<Vec<String>, Failure> {
        follow(context, "list", &[selection])
    }

    fn create(context: &Context, object: String) -> Result<String, Failure> {
        Ok(follow(context, "create", &[object])?.concat())
    }

    fn update(context: &Context, object: String, old: String) -> Result<String, Failure> {
        Ok(follow(context, "update", &[object, old])?.concat())
    }

    fn delete(context: &Context, object: String) -> Result<(), Failure> {
        follow(context, "delete", &[object]).map(drop)
    }
}
