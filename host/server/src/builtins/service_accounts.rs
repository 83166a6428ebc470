//! ServiceAccounts, and their `token` subresource.

use api::builtin::Type;
use api::status::Subject;
use api::{FieldErrors, Json, Result, Status};
use serde_json::{Value, json};

use super::native::{AGE, Kind, subresources};
use crate::strategy::{Habits, Outcome, Write};

pub fn kind() -> Kind {
    Kind {
        short_names: &["sa"],
        habits: Habits { returns_deleted: true, ..Habits::BUILTIN },
        subresources: subresources(false, Some(("token", "create"))),
        columns: &[("Secrets", "count", ""), AGE],
        cells: |account| json!({ "Secrets": account["secrets"].items().len() }),
        subresource: issue_token,
        ..Kind::namespaced("v1", "ServiceAccount")
    }
}

fn issue_token(write: &Write<'_>, account: &Value, mut request: Value) -> Result<Outcome> {
    let server = &write.call.server;
    Type::named("TokenRequest")
        .normalize(&mut request)
        .map_err(|problem| Status::bad_request(format!("the body cannot be handled as a TokenRequest: {problem}")))?;
    let (mut spec, mut errors) = (request.unset("spec"), FieldErrors::default());
    let asked = spec["expirationSeconds"].as_i64().unwrap_or(3600);
    if !(600..=1 << 32).contains(&asked) {
        errors.invalid(
            "spec.expirationSeconds",
            asked,
            if asked < 600 {
                "may not specify a duration less than 10 minutes"
            } else {
                "may not specify a duration larger than 2^32 seconds"
            },
        );
    }
    errors.finish(Subject { group: "authentication.k8s.io", kind: "TokenRequest", name: "" })?;
    let seconds = server
        .options
        .authentication
        .service_account_max_token_expiration
        .map_or(asked, |longest| asked.min(longest.as_secs().cast_signed()));
    spec.set("expirationSeconds", seconds);
    spec.set_default("audiences", server.authenticator.service_accounts.audiences.clone());
    let secret = bound_secret(write, &spec["boundObjectRef"])?;
    let (now, expiry) = (write.call.time, write.call.time + chrono::TimeDelta::seconds(seconds));
    let token = server.authenticator.service_accounts.issue(
        account,
        &secret,
        &spec["audiences"],
        now.timestamp(),
        expiry.timestamp(),
    )?;
    let reply = json!({
        "apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec,
        "metadata": { "name": account.name(), "namespace": account.namespace(), "creationTimestamp": api::time::seconds(now) },
        "status": { "token": if write.dry_run { "" } else { &token }, "expirationTimestamp": api::time::seconds(expiry) },
    });
    Ok(Outcome { reply: Some(reply), object: None })
}

fn bound_secret(write: &Write<'_>, reference: &Value) -> Result<Value> {
    if reference.is_null() {
        return Ok(Value::Null);
    }
    if reference["kind"] != "Secret" {
        return Err(Status::bad_request(format!(
            "cannot bind a token to an object of kind {}: only to a Secret",
            reference["kind"]
        )));
    }
    let target = write.call.builtin("", "secrets", &write.target.namespace, reference["name"].text())?;
    let secret = target.stored().ok_or_else(|| target.subject().not_found())?.value();
    if reference["uid"].as_str().is_some_and(|uid| uid != secret.uid()) {
        return Err(target
            .subject()
            .conflict("the UID in the bound object reference does not match the UID in record"));
    }
    Ok(secret)
}
