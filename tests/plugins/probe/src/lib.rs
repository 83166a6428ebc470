//! A plugin for the tests, written straight against the WIT so that it can break the contract.
//!
//! Its manifest is `config.manifest`. An object's `probe` label, such as `validate.spin`, says which hook is to do what.
//! As a controller, it follows the script in an object's `script` annotation: see `controller.rs`.
//! As a backend, it does what the server at `config.source` tells it: see `backend.rs`.
//! Version `v1` has `spec.a` where every other version has `spec.b`.
#![cfg(target_arch = "wasm32")]

mod backend;
mod controller;

use std::hint::black_box;

use exports::wasm_apiserver::plugin::{admission, columns, conversion, defaults, manifest, strategy, subresources};
use serde_json::{Value, json};
use wasm_apiserver::plugin::request::Context;
use wasm_apiserver::plugin::types::{Denial, Failure};
use wasm_apiserver::plugin::{config, guards, log, objects};

wit_bindgen::generate!({
    path: "../../../wit",
    inline: "package test:probe; world probe { include wasm-apiserver:plugin/base@1.1.0; export wasm-apiserver:plugin/defaults@1.1.0;
        export wasm-apiserver:plugin/strategy@1.1.0;
        export wasm-apiserver:plugin/conversion@1.1.0; export wasm-apiserver:plugin/admission@1.1.0;
        export wasm-apiserver:plugin/subresources@1.1.0; export wasm-apiserver:plugin/columns@1.1.0;
        export wasm-apiserver:plugin/controller@1.1.0; export wasm-apiserver:plugin/backend@1.1.0; }",
    world: "test:probe/probe",
    generate_all,
});

struct Probe;
export!(Probe);

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

fn descend(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(descend(depth + 1)) + 1 }
}

/// Does what the label, or `config.always`, asks of this hook. Returns the reply that the hook should give.
fn act(hook: &str, text: &str) -> Result<Option<String>, Failure> {
    let mut object = parse(text);
    let config = parse(&config::get());
    let order =
        object["metadata"]["labels"]["probe"].as_str().or(config["always"].as_str()).unwrap_or_default().to_owned();
    match order.strip_prefix(hook).and_then(|rest| rest.strip_prefix('.')).unwrap_or_default() {
        "spin" => while black_box(true) {},
        "hog" => drop(black_box((0..1024).map(|_| vec![1_u8; 1 << 20]).collect::<Vec<_>>())),
        "recurse" => return Ok(Some(descend(0).to_string())),
        "trap" => std::process::abort(),
        "huge" => return Ok(Some(" ".repeat(4 << 20))),
        "vast" => return Ok(Some(" ".repeat(30 << 20))),
        "garble" => return Ok(Some("{not json".into())),
        "flood" => (0..10_000).for_each(|_| log::write(log::Level::Info, "flood\n\x1b[2J")),
        "deny" => return Err(Failure::Denied(Denial { code: 403, message: "the probe says no".into() })),
        "snoop" => {
            let secrets =
                objects::ResourceName { group: String::new(), version: "v1".into(), plural: "secrets".into() };
            objects::get(&secrets, "default", "x").map_err(|error| Failure::Broken(format!("{error:?}")))?;
        }
        "count" => {
            let [group, version, plural] = ["db.example.com", "v1alpha1", "databases"].map(String::from);
            let [namespace, label_selector, field_selector, after] = [""; 4].map(String::from);
            let query = objects::Query { namespace, label_selector, field_selector, limit: 0, after };
            objects::list(&objects::ResourceName { group, version, plural }, &query)
                .map_err(|error| Failure::Broken(format!("{error:?}")))?;
        }
        "await" => {
            let maps =
                objects::ResourceName { group: String::new(), version: "v1".into(), plural: "configmaps".into() };
            log::write(log::Level::Info, "awaiting the ConfigMap go");
            while matches!(objects::get(&maps, "default", "go"), Ok(None)) {}
        }
        "call" => return Err(Failure::Broken(controller::calls_from_a_hook())),
        "check" => return Err(Failure::Broken(backend::check(&json!([["get", "secrets", "default"]])))),
        "overguard" => (0..101).for_each(|index| guards::guard(&index.to_string())),
        "status" if object["status"]["phase"].is_null() => object["status"]["phase"] = "New".into(),
        key @ ("name" | "uid") => object["metadata"][key] = "forged".into(),
        "stamp" => object["metadata"]["annotations"]["stamped"] = "yes".into(),
        _ => return Ok(None),
    }
    Ok(Some(object.to_string()))
}

impl manifest::Guest for Probe {
    fn describe() -> Result<String, String> {
        let declared = parse(&config::get()).get("manifest").cloned().unwrap_or(json!({ "name": "probe" }));
        Ok(act("manifest", "{}").ok().flatten().unwrap_or(declared.to_string()))
    }
}

impl defaults::Guest for Probe {
    fn apply(objects: Vec<String>) -> Vec<Result<Option<String>, String>> {
        objects
            .iter()
            .map(|text| act("defaults", text).map_err(|_| "the probe has no defaults for this".into()))
            .collect()
    }
}

impl strategy::Guest for Probe {
    fn prepare(_: &Context, object: String, _: Option<String>) -> Result<Option<String>, Failure> {
        act("prepare", &object)
    }

    fn validate(request: &Context, object: String, _: Option<String>) -> Result<(), Failure> {
        if object.contains("validate.warn") {
            request.warn(&format!("{} did {}", request.user_name(), request.operation()));
        }
        act("validate", &object).map(drop)
    }

    fn validate_delete(_: &Context, object: String) -> Result<(), Failure> {
        act("delete", &object).map(drop)
    }
}

impl conversion::Guest for Probe {
    fn convert(objects: Vec<String>, api_version: String) -> Vec<Result<String, String>> {
        let convert = |text: &String| {
            act("convert", text).map_err(|_| "the probe will not convert this")?;
            let mut object = parse(text);
            if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut)
                && let Some(value) = spec.remove("a").or(spec.remove("b"))
            {
                spec.insert(if api_version.ends_with("/v1") { "a" } else { "b" }.into(), value);
            }
            object["apiVersion"] = api_version.as_str().into();
            Ok(object.to_string())
        };
        objects.iter().map(convert).collect()
    }
}

impl admission::Guest for Probe {
    fn mutate(_: &Context, object: String, _: Option<String>) -> Result<Option<String>, Failure> {
        act("mutate", &object)
    }

    fn validate(_: &Context, object: Option<String>, old: Option<String>) -> Result<(), Failure> {
        act("admit", &object.or(old).unwrap_or_default()).map(drop)
    }
}

impl subresources::Guest for Probe {
    fn handle(request: &Context, object: String, body: Option<String>) -> Result<subresources::Outcome, Failure> {
        let mut object = parse(&object);
        object["status"]["approvedBy"] = request.user_name().into();
        Ok(subresources::Outcome { reply: body, object: Some(object.to_string()) })
    }
}

impl columns::Guest for Probe {
    fn cells(objects: Vec<String>) -> Vec<Result<String, String>> {
        let cells = |text: &String| {
            act("cells", text).map_err(|_| "the probe has no cells for this")?;
            Ok(json!({ "Shout": parse(text)["spec"]["a"].as_str().map(str::to_uppercase) }).to_string())
        };
        objects.iter().map(cells).collect()
    }

    fn fields(objects: Vec<String>) -> Vec<Result<Vec<(String, String)>, String>> {
        let fields = |text: &String| {
            act("fields", text).map_err(|_| "the probe has no fields for this")?;
            Ok(parse(text)["spec"]["a"].as_str().map(|a| ("letter".into(), a.into())).into_iter().collect())
        };
        objects.iter().map(fields).collect()
    }
}
