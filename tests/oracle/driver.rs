//! Answers the Go tests beside it with our own code: a line of JSON for each line of JSON.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::io::BufRead;

use futures::FutureExt;
use serde_json::{Value, json};
use wasm_apiserver_api::apply::{Ownership, Versions, Writer};
use wasm_apiserver_api::cel::{Activation, Budget, Declarations, Program, Strictness, Type, Val};
use wasm_apiserver_api::definition::{self, Definition, Dialect};
use wasm_apiserver_api::schema::check::Findings;
use wasm_apiserver_api::schema::{Nulls, Schema, Shape};
use wasm_apiserver_api::{FieldErrors, Json, Result, encoding, pattern};

fn main() {
    let mut schema = Schema::compile(&Value::Null, Dialect::Crd);
    for line in std::io::stdin().lock().lines() {
        let request = encoding::json::parse(line.unwrap().as_bytes()).unwrap().value;
        if let Some(source) = request.get("schema") {
            schema = Schema::compile(source, Dialect::Crd);
        }
        let text = request["text"].text();
        let reply = match request["op"].text() {
            "schema" => Ok(Value::Null),
            "cel" => cel(&schema, &request),
            "pattern" => pattern::compile(text).map(|pattern| {
                request["subjects"].texts().map(|subject| pattern.find_all(subject).collect::<Value>()).collect()
            }),
            "yaml" => encoding::yaml::parse_body(text.as_bytes()).map(|parsed| parsed.value),
            "json" => encoding::json::parse(text.as_bytes()).map(|parsed| parsed.value),
            "definition" => check_definition(&request["spec"]),
            "object" => check_object(&schema, request["object"].clone(), request.get("old")),
            "write" => write(&schema, &request).map_err(|status| status.to_json().to_string()),
            other => panic!("unknown op {other}"),
        };
        println!("{}", reply.map_or_else(|error| json!({ "error": error }), |value| json!({ "value": value })));
    }
}

fn cel(schema: &Schema, request: &Value) -> Result<Value, String> {
    let shape = schema.root().child("spec");
    let names = ["self", "oldSelf"];
    let declarations = Declarations {
        variables: names.map(|name| (name, Type::of(shape, "selfType"))).into(),
        strictness: if request["stored"].is_true() { Strictness::Stored } else { Strictness::New },
        sizes: Some(shape),
    };
    let mut program = Program::parse(request["text"].text()).map_err(|refusal| refusal.to_string())?;
    let checked = program.check(&declarations).map_err(|refusal| refusal.to_string())?;
    let mut budget = Budget::default();
    let scope = names.map(|name| (name, Val::from_json(&request[name], shape)));
    let result = Activation::new(scope.into()).evaluate(&program, &mut budget);
    Ok(json!({
        "type": checked.result.to_string(),
        "estimate": checked.cost.to_string(),
        "cost": budget.cost(),
        "result": result.as_ref().map_or("error".into(), show),
        "failure": result.err().map(|failure| failure.to_string()),
    }))
}

fn show(value: &Val<'_>) -> String {
    let content = match (value, value.pairs()) {
        (Val::Optional(inner), _) => inner.as_deref().map(show).unwrap_or_default(),
        (Val::Bytes(bytes), _) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        (Val::Type(name), _) => (*name).into(),
        (Val::JsonMap(_, shape), _) if shape.values().is_none() => String::new(),
        (_, Ok(pairs)) => {
            let mut pairs: Vec<String> = pairs.map(|(key, part)| format!("{}:{}", show(&key), show(&part))).collect();
            pairs.sort();
            pairs.join(",")
        }
        _ => value.to_text().unwrap_or_default(),
    };
    format!("{}({content})", value.type_name())
}

fn listed(errors: &FieldErrors) -> Value {
    let described = |error: &wasm_apiserver_api::FieldError| {
        let cause = error.cause();
        json!({ "field": cause.field, "reason": cause.reason, "detail": error.detail })
    };
    errors.0.iter().map(described).collect()
}

fn check_definition(spec: &Value) -> Result<Value, String> {
    let mut findings = Findings::default();
    definition::validate("spec", &Definition::from_spec(spec)?, Dialect::Crd, &mut findings);
    Ok(listed(&findings.all()))
}

fn check_object(schema: &Schema, mut object: Value, old: Option<&Value>) -> Result<Value, String> {
    let mut unknown = schema.prune(&mut object, Nulls::Drop)?;
    unknown.sort();
    schema.apply_defaults(&mut object);
    let mut errors = FieldErrors::default();
    schema.validate(&object, old, &mut errors);
    let verdict = schema.validate_rules(&object, old, &errors, &mut Budget::default());
    errors.extend(verdict.errors);
    Ok(
        json!({ "object": object, "unknown": unknown, "errors": listed(&errors), "warnings": listed(&verdict.warnings) }),
    )
}

/// Every version has the same schema.
struct Alike<'a>(&'a Schema);

impl Versions for Alike<'_> {
    fn shape(&self, _: &str) -> Option<Shape<'_>> {
        Some(self.0.root())
    }

    async fn convert(&self, mut object: Value, api_version: &str) -> Result<Value> {
        object.set("apiVersion", api_version);
        Ok(object)
    }
}

fn write(schema: &Schema, request: &Value) -> Result<Value> {
    let (mut live, sent, versions) = (request["live"].clone(), &request["sent"], Alike(schema));
    let mut ownership = Ownership::decode(&live.at("metadata").unset("managedFields")).unwrap();
    let api_version = sent["apiVersion"].text();
    let writer = Writer { manager: request["manager"].text(), api_version, subresource: "", ignored: &[] };
    let mut object = match request["verb"].text() {
        "update" => {
            ownership.record_update(&live, sent, writer, &versions).now_or_never().unwrap().map(|()| sent.clone())?
        }
        verb => ownership.apply(&live, sent, writer, verb == "force", &versions).now_or_never().unwrap()?,
    };
    object.at("metadata").set_list("managedFields", ownership.encode());
    Ok(object)
}
