//! A small, valid object of a kind.

use api::cel::Budget;
use api::definition::{Definition, Dialect};
use api::schema::Schema;
use api::schema::generate::Generator;
use api::{FieldErrors, Json};
use serde_json::{Value, json};

/// How many made-up objects are tried.
const ATTEMPTS: usize = 300;

/// The best that was found, and whether it is valid.
pub fn example(definition: &Definition) -> (Value, bool) {
    let version = definition.versions.iter().find(|version| version.served).unwrap_or(&definition.versions[0]);
    let source = &version.schema.parse();
    let schema = Schema::compile(source, Dialect::Plugin);
    let wants_spec = source["properties"]["spec"].is_object();
    let faults = |object: &Value| {
        let mut errors = FieldErrors::default();
        let mut defaulted = object.clone();
        schema.apply_defaults(&mut defaulted);
        schema.validate(&defaulted, None, &mut errors);
        errors.extend(schema.validate_rules(&defaulted, None, &errors, &mut Budget::default()).errors);
        errors.0.len() + usize::from(wants_spec && object["spec"].is_null())
    };
    let mut generator = Generator::tidy(source);
    let candidates = (0..ATTEMPTS).map(|_| {
        let mut object = generator.object();
        object.unset("status");
        object.set("apiVersion", api::object::api_version(&definition.group, &version.name));
        object.set("kind", definition.names.kind.as_str());
        object.set("metadata", json!({ "name": "first" }));
        object
    });
    let mut best = candidates.min_by_key(|object| (faults(object), object.to_string().len())).unwrap_or_default();
    if wants_spec {
        trim(&mut best, "/spec", &faults);
    }
    let is_valid = faults(&best) == 0;
    (best, is_valid)
}

/// Takes out each field under `pointer` that the object is no worse without.
fn trim(object: &mut Value, pointer: &str, faults: &dyn Fn(&Value) -> usize) {
    let part = object.pointer(pointer).cloned().unwrap_or_default();
    for key in part.entries().keys() {
        let mut without = object.clone();
        without.pointer_mut(pointer).map(|part| part.unset(key));
        if faults(&without) <= faults(object) {
            *object = without;
        } else {
            trim(object, &format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), faults);
        }
    }
    (0..part.items().len()).for_each(|index| trim(object, &format!("{pointer}/{index}"), faults));
}
