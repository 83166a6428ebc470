//! The host's own group: plugins, their bytes, and questions about them.

use api::object::condition;
use api::request::Action;
use api::{FieldErrors, Json, Result, Status, names};
use futures::FutureExt;
use serde_json::{Value, json};

use super::native::{AGE, Kind, subresources};
use crate::call::Call;
use crate::plugins::{API_VERSION, Spec, audit, check, chunks};
use crate::strategy::{Habits, Write};

pub fn kinds() -> Vec<Kind> {
    let plugin = Kind {
        habits: Habits { name: names::dns_label, ..Habits::CUSTOM },
        // Its status is what every replica runs, so only the server writes it: RBAC on the subresource would not be enough.
        subresources: subresources(true, None),
        columns: &[
            ("Ready", "string", ""),
            ("Version", "string", ""),
            ("Serves", "string", ""),
            ("Admission", "string", ""),
            AGE,
            ("+Digest", "string", ".status.active.digest"),
            ("+Message", "string", ""),
        ],
        cells,
        validate,
        permit: Some(|write, plugin| {
            require_reads(write.call, &plugin["spec"], write.old.map_or(&Value::Null, |old| &old["spec"])).boxed()
        }),
        ..Kind::cluster(API_VERSION, "Plugin")
    };
    vec![
        plugin,
        Kind::question(API_VERSION, "PluginChunk", |write, chunk| chunks::upload(write, chunk).boxed()),
        Kind::question(API_VERSION, "PluginReview", |write, review| answer_review(write, review).boxed()),
        Kind::question(API_VERSION, "PluginAudit", |write, question| audit::answer(write.call, question).boxed()),
    ]
}

fn cells(plugin: &Value) -> Value {
    let (status, ready) = (&plugin["status"], condition(plugin, "Ready"));
    let serves: Vec<String> = status["resources"]
        .items()
        .iter()
        .map(|resource| api::status::qualified(resource["resource"].text(), resource["group"].text()))
        .collect();
    let admission = match () {
        () if status["admissionRules"].items().is_empty() => "-",
        () if status["active"]["spec"]["admission"]["monitor"].is_true() => "monitor",
        () => "enforce",
    };
    json!({
        "Ready": ready["status"].as_str().unwrap_or("Unknown"), "Version": status["active"]["version"].as_str().unwrap_or("-"),
        "Serves": if serves.is_empty() { "-".into() } else { serves.join(",") }, "Admission": admission, "Message": ready["message"].text(),
    })
}

fn validate(write: &Write<'_>, plugin: &Value, errors: &mut FieldErrors) -> Result<()> {
    if write.target.subresource == "status" && !write.call.skips_admission {
        return Err(write.target.subject().forbidden("only the server writes a plugin's status"));
    }
    if write.old.is_none_or(|old| old["spec"] != plugin["spec"]) {
        Spec::read(&plugin["spec"]).map_err(Status::bad_request)?.validate(errors);
    }
    Ok(())
}

/// Nobody can grant what they cannot read. New code or config under old grants is a new use of them.
async fn require_reads(call: &Call, source: &Value, old: &Value) -> Result<()> {
    let spec = Spec::read(source).map_err(Status::bad_request)?;
    if ["source", "digest", "config", "grants"].iter().all(|key| source[key] == old[key]) {
        return Ok(());
    }
    let reads = spec
        .grants
        .iter()
        .flat_map(|grant| ["get", "list"].map(|verb| Action::on(verb, &grant.group, &grant.resource, "", "")));
    let secret =
        spec.source.pull_secret.iter().map(|secret| Action::on("get", "", "secrets", &secret.namespace, &secret.name));
    for action in reads.chain(secret).collect::<Vec<_>>() {
        if !call.may(&action).await? {
            return Err(action.refusal(&call.user, "a plugin cannot be given what you cannot read yourself"));
        }
    }
    Ok(())
}

async fn answer_review(write: &Write<'_>, mut review: Value) -> Result<Value> {
    let (spec, mut errors) = (Spec::read(&review["spec"]).map_err(Status::bad_request)?, FieldErrors::default());
    spec.validate(&mut errors);
    errors.finish(write.target.served.invalid_subject(review.name()))?;
    require_reads(write.call, &review["spec"], &Value::Null).await?;
    let report = check::review(&write.call.server, review.name(), &spec).await?;
    review.set("status", json!(report));
    Ok(review)
}
