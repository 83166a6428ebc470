//! Feeds one input to every parser that we wrote. The seeded test and the fuzzer share it.

use wasm_apiserver_api::encoding::json;
use wasm_apiserver_api::schema::{Schema, Shape};
use wasm_apiserver_api::{apply, builtin, cel, jsonpath, options, patch, pattern, request, selector, time};

/// Panics only if a parser does, or if what it accepted does not survive a round trip.
pub fn exercise(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let object =
        serde_json::json!({"metadata": {"finalizers": ["a"], "ownerReferences": [{"uid": "a"}]}, "a": [1, {"b": "é"}]});
    let _ = (selector::LabelSelector::parse(&text), selector::FieldSelector::parse(&text), pattern::compile(&text));
    let _ = (request::Action::parse("GET", &text, &options::Query::parse(&text)), time::parse_duration(&text));
    let _ = jsonpath::JsonPath::parse(&text).map(|path| path.first(&object).is_some());
    let _ = builtin::Envelope::open(&[b"k8s\0", bytes].concat())
        .and_then(|envelope| envelope.decode(builtin::Type::named("CustomResourceDefinition")));
    if let Ok(mut program) = cel::Program::parse(&text) {
        let _ = program.check(&cel::Declarations {
            variables: vec![("self", cel::Type::Dyn)],
            strictness: cel::Strictness::New,
            sizes: None,
        });
        let scope = vec![("self", cel::Val::from_json(&object, Shape::unknown()))];
        let _ = cel::Activation::new(scope).evaluate(&program, &mut cel::Budget::default());
    }
    let Ok(parsed) = json::parse(bytes) else { return };
    let _ = patch::json::apply(&mut object.clone(), &parsed.value);
    let _ = patch::strategic::apply(
        &mut object.clone(),
        &parsed.value,
        Schema::compile_builtin(builtin::Type::named("Lease")).root(),
    );
    if let Some(fields) = apply::FieldSet::decode(&parsed.value) {
        assert_eq!(apply::FieldSet::decode(&fields.clone().encode()), Some(fields));
    }
}
