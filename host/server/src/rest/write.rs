//! The verbs that write: each reads its options and its body, and hands over to the pipeline.

use api::builtin::Type;
use api::options::{DeleteOptions, ListOptions, WriteOptions};
use api::{Json, Result, Status};
use axum::body::Body;
use axum::response::Response;
use serde_json::json;

use super::{Exchange, body, render};
use crate::catalog::{Filter, View};
use crate::http::header;
use crate::pipeline::{self, Change, scale};

fn options(exchange: &Exchange) -> Result<WriteOptions> {
    let kind = match exchange.call.verb.as_str() {
        "create" => "CreateOptions",
        "update" => "UpdateOptions",
        _ => "PatchOptions",
    };
    WriteOptions::parse(kind, &exchange.query, header(&exchange.head.headers, "user-agent"), body::is_apply(exchange))
}

pub async fn create(exchange: &Exchange, body: &mut Body) -> Result<Response> {
    let Exchange { call, target, .. } = exchange;
    let bytes = body::read(body).await?;
    let options = options(exchange)?;
    let mut sent = body::object(exchange, &bytes, target.served.resource.native)?;
    call.notes.lock().created_name = call.server.audit.as_ref().and(sent.value.meta("name").as_str()).map(String::from);
    pipeline::conform(call, target, &mut sent.value, &sent.duplicates, options.validation).await?;
    render::object(exchange, 201, &pipeline::create(call, target, sent.value, &options).await?.view).await
}

/// PUT, PATCH, and POST to a subresource.
pub async fn update(exchange: &Exchange, body: &mut Body) -> Result<Response> {
    let Exchange { call, target, .. } = exchange;
    let bytes = body::read(body).await?;
    let options = options(exchange)?;
    let native = target.served.resource.native;
    let change = match target.subresource.as_str() {
        _ if call.verb == "patch" => body::patch(exchange, &bytes)?,
        "" | "status" => Change::Replace(body::object(exchange, &bytes, native)?),
        "scale" => Change::Replace(body::object(exchange, &bytes, Some(Type::named("Scale")))?),
        _ if bytes.is_empty() => Change::Custom(None),
        name => Change::Custom(Some(
            body::object(
                exchange,
                &bytes,
                native.map(|own| if name == "token" { Type::named("TokenRequest") } else { own }),
            )?
            .value,
        )),
    };
    let written = pipeline::update(call, target, &change, &options).await?;
    let view = if target.subresource == "scale" {
        View::of(&scale::of(&target.served, &written.view.parse()?)?)
    } else {
        written.view
    };
    render::object(exchange, if written.created || call.verb == "create" { 201 } else { 200 }, &view).await
}

async fn delete_options(exchange: &Exchange, body: &mut Body) -> Result<DeleteOptions> {
    let (bytes, described) = (body::read(body).await?, Type::named("DeleteOptions"));
    if bytes.is_empty() {
        return DeleteOptions::parse(&exchange.query, None);
    }
    let mut sent = body::object(exchange, &bytes, Some(described))?.value;
    if !["", "DeleteOptions"].contains(&sent["kind"].text()) {
        return Err(Status::bad_request("the body of a delete must be DeleteOptions"));
    }
    described
        .normalize(&mut sent)
        .map_err(|problem| Status::bad_request(format!("the body is not valid DeleteOptions: {problem}")))?;
    DeleteOptions::parse(&exchange.query, Some(&sent))
}

pub async fn delete(exchange: &Exchange, body: &mut Body) -> Result<Response> {
    let Exchange { call, target, .. } = exchange;
    let options = delete_options(exchange, body).await?;
    let deleted = pipeline::delete(call, target, &options).await?;
    if !deleted.is_gone || target.served.resource.habits.returns_deleted {
        return render::object(
            exchange,
            if options.wants_accepted && !deleted.is_gone { 202 } else { 200 },
            &deleted.view,
        )
        .await;
    }
    let mut details = json!({ "name": target.name, "kind": target.served.plural(), "uid": deleted.uid });
    details.set("group", Some(target.served.group()).filter(|group| !group.is_empty()));
    render::plain(
        exchange,
        200,
        &json!({ "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "details": details }),
    )
}

pub async fn delete_collection(exchange: &Exchange, body: &mut Body) -> Result<Response> {
    let Exchange { call, target, .. } = exchange;
    let selection = ListOptions::parse(&exchange.query, false)?;
    let options = delete_options(exchange, body).await?;
    let filter = Filter::new(&target.served, &target.namespace, selection.labels, selection.fields)?;
    let (revision, objects) = target.served.select_latest(&filter, "", selection.limit.unwrap_or(usize::MAX)).await?;
    let views = pipeline::delete_all(call, &target.served, &objects, &options).await?;
    render::list(exchange, json!({ "resourceVersion": revision.to_string() }), views).await
}
