//! What a webhook is sent, and what is made of the patch in its answer.

use api::{Json, Operation, Verb};
use base64::prelude::{BASE64_STANDARD, Engine};
use model::{Attributes, Served};
use serde_json::{Value, json};

pub fn patched(write: &Attributes<'_>, object: &Value, encoded: &str) -> Result<Value, String> {
    let patch = api::encoding::json::parse(&BASE64_STANDARD.decode(encoded).map_err(|error| error.to_string())?)?.value;
    let mut changed = object.clone();
    // Go encodes an empty list of operations as null.
    if patch.is_null() {
        return Ok(changed);
    }
    api::patch::json::check(&patch)
        .and_then(|()| api::patch::json::apply(&mut changed, &patch))
        .map_err(|status| status.message)?;
    // A POST has no name in its path, so a webhook may give the object one.
    let may_rename = write.operation == Operation::Create
        && write.context.verb == Verb::Create
        && write.target.subresource.is_none();
    let mut identity =
        json!({ "apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": object["metadata"] });
    if may_rename {
        identity.set_meta("name", changed.meta("name").clone());
    }
    api::metadata::keep_identity(&identity, &mut changed).map(|()| changed)
}

pub fn request(write: &Attributes<'_>, served: &Served, object: &Value, old: &Value) -> Value {
    let target = write.target;
    let kind = |served: &Served| {
        api::discovery::kind_json(target.body_kind().unwrap_or([
            served.group(),
            &served.declared().name,
            served.kind(),
        ]))
    };
    let resource = |served: &Served| json!({ "group": served.group(), "version": served.declared().name, "resource": served.plural() });
    let mut options = write.context.options.get().cloned().unwrap_or_default();
    options.set("apiVersion", "meta.k8s.io/v1");
    options.set(
        "kind",
        match write.operation {
            Operation::Create => "CreateOptions",
            Operation::Delete => "DeleteOptions",
            _ => "UpdateOptions",
        },
    );
    options.set("dryRun", write.dry_run.then(|| json!(["All"])));
    let name = if target.is_name_generated { object.name() } else { &target.name };
    let namespace = if target.served.resource.is_namespaces() { name } else { &target.namespace };
    let mut request = json!({
        "kind": kind(served), "resource": resource(served), "requestKind": kind(&target.served), "requestResource": resource(&target.served),
        "operation": write.operation.as_str(), "userInfo": write.context.user, "object": object, "oldObject": old, "dryRun": write.dry_run,
        "options": options,
    });
    for (key, value) in [
        ("name", name),
        ("namespace", namespace),
        ("subResource", target.subresource.as_str()),
        ("requestSubResource", target.subresource.as_str()),
    ] {
        request.set(key, Some(value).filter(|value| !value.is_empty()));
    }
    request
}
