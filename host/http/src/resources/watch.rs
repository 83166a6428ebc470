//! Watches, over a chunked reply or a WebSocket.

use std::convert::Infallible;
use std::sync::Arc;

use access::headers::header;
use api::encoding::media::{self, Format, Projection};
use api::options::ListOptions;
use api::{Json, Result, Status};
use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::HeaderValue;
use axum::response::Response;
use bytes::Bytes;
use futures::StreamExt;
use model::Lifecycle;
use pipeline::{Pipeline, Watch, WatchEvent};
use serde_json::{Value, json};
use store::Revision;

use super::ResourceRequest;
use super::render::{Include, project};
use crate::reply;

const PIECE_BYTES: usize = 64 << 10;

pub async fn watch(pipeline: &Pipeline, lifecycle: Arc<Lifecycle>, mut request: ResourceRequest) -> Result<Response> {
    let format = request.format;
    if format.yaml || format.projection == Projection::MetadataList {
        return Err(Status::new(
            406,
            format!("only the following media types are accepted for a watch: {}", media::JSON),
        ));
    }
    let options = ListOptions::parse(&request.query, true)?;
    let include = Include::of(&request)?;
    let watch = pipeline
        .watch(&request.context, &request.target, options, format.projection == Projection::Table, lifecycle)
        .await?;
    let _permit = request.head.extensions.remove();
    let encoder = Box::new(Encoder { watch, format, include, has_sent_columns: false, _permit });
    let pieces =
        futures::stream::unfold(encoder, |mut encoder| async { encoder.lines().await.map(|piece| (piece, encoder)) });
    if header(&request.head.headers, "upgrade").eq_ignore_ascii_case("websocket") {
        let upgrade =
            WebSocketUpgrade::from_request_parts(&mut request.head, &()).await.map_err(Status::bad_request)?;
        let offered = header(&request.head.headers, "sec-websocket-protocol")
            .split(',')
            .map(|protocol| protocol.trim().to_owned());
        let protocols: Vec<String> =
            offered.filter(|protocol| !protocol.starts_with(access::WEBSOCKET_TOKEN_PREFIX)).collect();
        return Ok(upgrade
            .max_message_size(PIECE_BYTES)
            .protocols(protocols)
            .on_upgrade(|socket| pump(pieces, socket)));
    }
    let mut response = reply::with_body(200, media::JSON, Body::from_stream(pieces.map(Ok::<_, Infallible>)));
    // Without this, nginx holds small events back until the watch ends.
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    Ok(response)
}

/// Sends each event as one text message, until either side ends.
async fn pump(pieces: impl futures::Stream<Item = Bytes>, mut socket: WebSocket) {
    let mut pieces = std::pin::pin!(pieces);
    loop {
        let piece = tokio::select! {
            piece = pieces.next() => piece,
            message = socket.recv() => if matches!(message, Some(Ok(_))) { continue } else { return },
        };
        let Some(piece) = piece else { return drop(socket.send(Message::Close(None)).await) };
        for line in String::from_utf8_lossy(&piece).split_inclusive('\n') {
            if socket.send(Message::text(line)).await.is_err() {
                return;
            }
        }
    }
}

/// Writes a watch's events as lines of JSON.
struct Encoder {
    watch: Watch,
    format: Format,
    include: Include,
    has_sent_columns: bool,
    _permit: Option<Arc<fairness::Permit>>,
}

impl Encoder {
    /// The next whole lines, or None at the end.
    async fn lines(&mut self) -> Option<Bytes> {
        let mut lines = Vec::new();
        loop {
            if let Err(status) = self.write_ready_events(&mut lines).await {
                line(&mut lines, "ERROR", status.to_json().to_string().as_bytes());
                self.watch.close();
            }
            if !lines.is_empty() {
                return Some(lines.into());
            }
            self.watch.wait().await?;
        }
    }

    async fn write_ready_events(&mut self, lines: &mut Vec<u8>) -> Result<()> {
        while lines.len() < PIECE_BYTES
            && let Some(event) = self.watch.next_ready().await?
        {
            let (kind, view) = match event {
                WatchEvent::Added(view) => ("ADDED", view),
                WatchEvent::Modified(view) => ("MODIFIED", view),
                WatchEvent::Deleted(view) => ("DELETED", view),
                WatchEvent::Bookmark { revision, ends_initial_events } => {
                    line(lines, "BOOKMARK", self.bookmark(revision, ends_initial_events).to_string().as_bytes());
                    continue;
                }
            };
            let with_columns = !std::mem::replace(&mut self.has_sent_columns, true);
            line(
                lines,
                kind,
                &project(None, self.watch.served(), &view, self.format, self.include, with_columns).await?,
            );
        }
        Ok(())
    }

    fn bookmark(&self, revision: Revision, ends_initial_events: bool) -> Value {
        let served = self.watch.served();
        let meta_version = self.format.meta_version;
        let mut bookmark = match self.format.projection {
            Projection::Whole => json!({ "apiVersion": served.api_version(), "kind": served.kind() }),
            Projection::Table => {
                json!({ "apiVersion": meta_version, "kind": "Table", "columnDefinitions": null, "rows": [] })
            }
            _ => json!({ "apiVersion": meta_version, "kind": "PartialObjectMetadata" }),
        };
        bookmark.set_meta("resourceVersion", revision.to_string());
        bookmark.set_meta("annotations", ends_initial_events.then(|| json!({ "k8s.io/initial-events-end": "true" })));
        bookmark
    }
}

fn line(lines: &mut Vec<u8>, kind: &str, object: &[u8]) {
    lines.reserve(object.len() + 32);
    for part in [br#"{"type":""#, kind.as_bytes(), br#"","object":"#, object, b"}\n"] {
        lines.extend_from_slice(part);
    }
}
