//! Writes objects and lists in the form that the client asked for: whole, as a table, or as metadata alone.

use std::sync::Arc;

use super::ResourceRequest;
use crate::reply;
use api::encoding::media::{self, Format, Projection};
use api::encoding::{json, yaml};
use api::{Json, Result, Status, Subresource};
use axum::response::Response;
use bytes::Bytes;
use model::{HookResult, RequestContext, Served, View};
use pipeline::scale;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// A list is sent in pieces of about this size, copied from buffers that all readers share.
const PIECE_BYTES: usize = 56 << 10;
const ROWS_AT_ONCE: usize = 64;

/// What a table's rows carry besides their cells.
#[derive(Clone, Copy, PartialEq)]
pub enum Include {
    Nothing,
    Metadata,
    Object,
}

impl Include {
    pub fn of(request: &ResourceRequest) -> Result<Self> {
        match request.query.text("includeObject") {
            "None" => Ok(Self::Nothing),
            "Object" => Ok(Self::Object),
            "" | "Metadata" => Ok(Self::Metadata),
            _ if request.format.projection != Projection::Table => Ok(Self::Metadata),
            other => Err(Status::bad_request(format!(
                "includeObject must be 'Metadata', 'Object', 'None' or empty, not {other:?}"
            ))),
        }
    }
}

fn metadata_only(view: &View, format: Format) -> Result<Bytes> {
    #[derive(Deserialize)]
    struct Outline<'a> {
        #[serde(borrow)]
        metadata: &'a RawValue,
    }
    let outline: Outline<'_> =
        serde_json::from_slice(&view.0).map_err(|_| Status::new(406, "this reply has no metadata"))?;
    Ok(format!(
        r#"{{"kind":"PartialObjectMetadata","apiVersion":"{}","metadata":{}}}"#,
        format.meta_version, outline.metadata
    )
    .into())
}

fn row(cells: Vec<Value>, mut object: Value, format: Format, include: Include) -> Value {
    let carried = match include {
        Include::Nothing => Value::Null,
        Include::Object => object,
        Include::Metadata => {
            json!({ "kind": "PartialObjectMetadata", "apiVersion": format.meta_version, "metadata": object.unset("metadata") })
        }
    };
    Value::from_iter([("cells", cells.into()), ("object", carried)])
}

/// A plugin that breaks on one object leaves that row's computed cells empty, with a warning if there is a `context`.
/// A watch has none.
async fn rows(
    context: Option<&RequestContext>,
    served: &Served,
    views: &[Arc<View>],
    format: Format,
    include: Include,
) -> Result<Vec<Value>> {
    let objects = views.iter().map(|view| view.parse()).collect::<Result<Vec<_>>>()?;
    let computed = match (context, views) {
        _ if !served.columns().any_computed() => vec![Ok(Value::Null); objects.len()],
        (None, [view]) => vec![served.event_cells(view, &objects[0]).await],
        _ => served.strategy().cells(&objects).await,
    };
    let fill = |(object, computed): (Value, HookResult<Value>)| {
        let computed = match computed {
            Err(failure) if failure.is_broken() => {
                context.inspect(|context| context.warn(&format!("{}: {failure}", served.subject(object.name()))));
                Value::Null
            }
            other => other?,
        };
        Ok(row(served.columns().cells(&object, &computed), object, format, include))
    };
    objects.into_iter().zip(computed).map(fill).collect()
}

fn table_of_one(view: &View, definitions: Option<Value>, rows: Vec<Value>, format: Format) -> Result<Bytes> {
    let mut table =
        json!({ "kind": "Table", "apiVersion": format.meta_version, "columnDefinitions": definitions, "rows": rows });
    table.set_meta("resourceVersion", view.parse()?.meta("resourceVersion").clone());
    Ok(json::encode(&table).into())
}

/// One object as JSON, in the projection asked for. `headed` gives a table its column definitions.
pub async fn project(
    context: Option<&RequestContext>,
    served: &Served,
    view: &Arc<View>,
    format: Format,
    include: Include,
    headed: bool,
) -> Result<Bytes> {
    match format.projection {
        Projection::Whole => Ok(view.0.clone()),
        Projection::Metadata => metadata_only(view, format),
        Projection::MetadataList => {
            Err(Status::new(406, "you requested PartialObjectMetadataList, but the requested object is not a list"))
        }
        Projection::Table => {
            let rows = Box::pin(rows(context, served, std::slice::from_ref(view), format, include)).await?;
            table_of_one(view, headed.then(|| served.columns().definitions()), rows, format)
        }
    }
}

fn send(request: &ResourceRequest, code: u16, body: Bytes) -> Result<Response> {
    let reencoded = |encode: fn(&Value) -> Result<String, String>| {
        fairness::blocking_if_large(body.len(), || json::parse_stored(&body).and_then(|value| encode(&value)))
            .map(Bytes::from)
            .map_err(Status::internal)
    };
    let (content_type, body) = match request.query.get("pretty") {
        _ if request.format.yaml => (media::YAML, reencoded(yaml::encode)?),
        Some("true" | "1") => (media::JSON, reencoded(|value| Ok(format!("{value:#}\n")))?),
        _ => (media::JSON, body),
    };
    Ok(reply::compressible(&request.head.headers, code, content_type, body))
}

pub fn plain(request: &ResourceRequest, code: u16, value: &Value) -> Result<Response> {
    send(request, code, json::encode(value).into())
}

pub async fn object(request: &ResourceRequest, code: u16, view: &Arc<View>) -> Result<Response> {
    let ResourceRequest { context, target, format, .. } = request;
    let include = Include::of(request)?;
    let is_table = format.projection == Projection::Table;
    let body = if is_table && target.subresource == Subresource::Scale {
        let columns = scale::columns();
        let scale = view.parse()?;
        let row = row(columns.cells(&scale, &Value::Null), scale, *format, include);
        table_of_one(view, Some(columns.definitions()), vec![row], *format)?
    } else if is_table && !target.subresource.is_none() && view.parse()?["kind"] != target.served.kind() {
        // The resource's columns mean nothing for a reply of another kind.
        view.0.clone()
    } else {
        project(Some(context), &target.served, view, *format, include, true).await?
    };
    send(request, code, body)
}

pub async fn list(request: &ResourceRequest, mut metadata: Value, mut views: Vec<Arc<View>>) -> Result<Response> {
    let served = &request.target.served;
    let format = request.format;
    let mut skipped = "{";
    let (mut envelope, key) = match format.projection {
        Projection::Whole => {
            // Kubernetes leaves the type out of a built-in list's items, and always writes a custom list's token.
            if served.resource.is_typed() {
                skipped = served.json_prefix()
            } else {
                metadata.set_default("continue", "")
            }
            (json!({ "apiVersion": served.api_version(), "kind": served.resource.definition.names.list_kind }), "items")
        }
        Projection::Metadata => {
            return Err(Status::new(406, "you requested PartialObjectMetadata, but the requested object is a list"));
        }
        Projection::MetadataList => {
            for view in &mut views {
                *view = Arc::new(View(metadata_only(view, format)?));
                tokio::task::consume_budget().await;
            }
            (json!({ "apiVersion": format.meta_version, "kind": "PartialObjectMetadataList" }), "items")
        }
        Projection::Table => {
            let include = Include::of(request)?;
            for batch in views.chunks_mut(ROWS_AT_ONCE) {
                let rows = rows(Some(&request.context), served, batch, format, include).await?;
                batch.iter_mut().zip(rows).for_each(|(view, row)| *view = View::of(&row));
                tokio::task::consume_budget().await;
            }
            (
                json!({ "apiVersion": format.meta_version, "kind": "Table", "columnDefinitions": served.columns().definitions() }),
                "rows",
            )
        }
    };
    envelope.set("metadata", metadata);
    let mut opening = json::encode(&envelope);
    opening.pop();
    opening.extend(format!(r#","{key}":["#).bytes());
    let is_small = views.iter().map(|view| view.0.len()).sum::<usize>() < reply::GZIP_THRESHOLD;
    let pieces = pieces(opening, views, skipped.to_owned());
    if is_small || format.yaml || request.query.get("pretty").is_some() {
        return send(request, 200, fairness::blocking_if(!is_small, || pieces.collect::<Vec<_>>().concat()).into());
    }
    Ok(reply::streamed(&request.head.headers, media::JSON, pieces))
}

fn pieces(opening: Vec<u8>, views: Vec<Arc<View>>, skipped: String) -> impl Iterator<Item = Bytes> + Send {
    let mut opening = Some(opening);
    let mut views = views.into_iter().enumerate();
    let mut is_done = false;
    std::iter::from_fn(move || {
        let mut piece = opening.take().or_else(|| (!is_done).then(|| Vec::with_capacity(PIECE_BYTES + (8 << 10))))?;
        while piece.len() < PIECE_BYTES {
            let Some((index, view)) = views.next() else {
                piece.extend_from_slice(b"]}\n");
                is_done = true;
                break;
            };
            piece.extend_from_slice(if index == 0 { b"{" } else { b",{" });
            piece.extend_from_slice(view.0.strip_prefix(skipped.as_bytes()).unwrap_or(&view.0[1..]));
        }
        Some(piece.into())
    })
}
