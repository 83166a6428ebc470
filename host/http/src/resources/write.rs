//! The verbs that write: each reads its options and its body, and hands over to the pipeline.

use super::{ResourceRequest, decode, render};
use access::headers::header;
use api::builtin::Type;
use api::options::{DeleteOptions, ListOptions, WriteOptions};
use api::{Json, Result, Status, Subresource, Verb};
use axum::response::Response;
use model::{Selector, View};
use pipeline::{Change, Pipeline, scale};
use serde_json::{Value, json};

/// Keeps the options that are in the query, for webhooks.
fn note_options(request: &ResourceRequest, names: &[&str]) {
    let query = &request.query;
    let mut options = Value::Null;
    for name in names {
        match query.get(name) {
            None => {}
            Some(_) if *name == "orphanDependents" => options.set(name, query.flag(name)),
            Some(seconds) if *name == "gracePeriodSeconds" => options.set(name, seconds.parse::<i64>().ok()),
            Some(text) => options.set(name, text),
        }
    }
    request.context.options.get_or_init(|| options);
}

fn options(request: &ResourceRequest) -> Result<WriteOptions> {
    note_options(request, &["fieldManager", "fieldValidation"]);
    WriteOptions::parse(
        &request.context.verb,
        &request.query,
        header(&request.head.headers, "user-agent"),
        decode::is_apply(request),
    )
}

pub async fn create(pipeline: &Pipeline, request: &ResourceRequest) -> Result<Response> {
    let ResourceRequest { context, target, .. } = request;
    let options = options(request)?;
    let sent = decode::body(request).await?;
    {
        let mut notes = context.notes.lock();
        notes.created_name = sent.value.meta("name").as_str().filter(|_| notes.is_audited).map(String::from);
    }
    render::object(request, 201, &pipeline.create(context, target, sent, &options).await?.view).await
}

/// PUT, PATCH, and POST to a subresource.
pub async fn update(pipeline: &Pipeline, request: &ResourceRequest) -> Result<Response> {
    let ResourceRequest { context, target, .. } = request;
    let bytes = &request.body;
    let options = options(request)?;
    let change = match (&context.verb, target.has_handler()) {
        (Verb::Patch, _) => decode::patch(request, bytes)?,
        (_, true) if bytes.is_empty() => Change::Custom(None),
        (_, true) => Change::Custom(Some(decode::body(request).await?.value)),
        (_, false) => Change::Replace(decode::body(request).await?),
    };
    let written = pipeline.update(context, target, &change, &options).await?;
    let view = if target.subresource == Subresource::Scale {
        View::of(&scale::of(&target.served, &written.view.parse()?)?)
    } else {
        written.view
    };
    render::object(request, if written.created || context.verb == Verb::Create { 201 } else { 200 }, &view).await
}

fn delete_options(request: &ResourceRequest) -> Result<DeleteOptions> {
    let bytes = &request.body;
    let described = Type::named("DeleteOptions");
    if bytes.is_empty() {
        note_options(request, &["propagationPolicy", "orphanDependents", "gracePeriodSeconds"]);
        return DeleteOptions::parse(&request.query, None);
    }
    let mut sent = decode::object(request, bytes, Some(described))?.value;
    if !["", "DeleteOptions"].contains(&sent["kind"].text()) {
        return Err(Status::bad_request("the body of a delete must be DeleteOptions"));
    }
    described
        .normalize(&mut sent)
        .map_err(|problem| Status::bad_request(format!("the body is not valid DeleteOptions: {problem}")))?;
    DeleteOptions::parse(&request.query, Some(request.context.options.get_or_init(|| sent)))
}

pub async fn delete(pipeline: &Pipeline, request: &ResourceRequest) -> Result<Response> {
    let ResourceRequest { context, target, .. } = request;
    let options = delete_options(request)?;
    let deleted = pipeline.delete(context, target, &options).await?;
    if !deleted.is_gone || target.served.resource.options.return_deleted_object {
        return render::object(
            request,
            if options.wants_accepted && !deleted.is_gone { 202 } else { 200 },
            &deleted.view,
        )
        .await;
    }
    let mut details = json!({ "name": target.name, "kind": target.served.plural(), "uid": deleted.uid });
    details.set("group", Some(target.served.group()).filter(|group| !group.is_empty()));
    render::plain(
        request,
        200,
        &json!({ "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "details": details }),
    )
}

pub async fn delete_collection(pipeline: &Pipeline, request: &ResourceRequest) -> Result<Response> {
    let ResourceRequest { context, target, .. } = request;
    let selection = ListOptions::parse(&request.query, false)?;
    let options = delete_options(request)?;
    let selector =
        Selector::new(&target.served, &target.namespace, selection.labels.clone(), selection.fields.clone())?;
    let collection = target.served.resource.backend.list(context, target, &selection, 0).await?.collection;
    let limit = selection.limit.unwrap_or(usize::MAX);
    let (revision, objects) = target.served.select_in(&collection, &selector, "", limit).await?;
    let views = pipeline.delete_all(context, &target.served, &objects, &options).await?;
    render::list(request, json!({ "resourceVersion": revision.to_string() }), views).await
}
