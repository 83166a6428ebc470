//! Watches, over a chunked reply or a WebSocket.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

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
use serde_json::json;
use store::Revision;
use store::cache::{Delivery, Event, Object, Watcher};
use tokio::time::{Instant, Sleep};

use super::Exchange;
use super::render::{Include, project};
use crate::catalog::{Filter, Served, View, batches};
use crate::http::{header, reply};
use crate::state::Server;

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);
/// A watch with no timeout of its own ends after between one and two of these, so that clients spread out.
const DEFAULT_TIMEOUT_SECONDS: u64 = 1800;
const LONGEST_TIMEOUT_SECONDS: u64 = 365 * 86_400;
const PIECE_BYTES: usize = 64 << 10;

/// The least time between two packets to a watcher, when so many get the same events. A packet costs far more than an
/// event in it, so a burst of writes to a crowd would otherwise take the CPU from requests. A lone event never waits.
fn packet_gap(crowd: usize) -> Duration {
    Duration::from_millis((crowd / 10).min(10) as u64)
}

enum Item {
    Initial(Vec<Arc<Object>>),
    Event(Arc<Event>),
    Bookmark { revision: Revision, ends_initial_events: bool },
    Error(Status),
}

struct Stream {
    server: Arc<Server>,
    served: Served,
    filter: Filter,
    format: Format,
    include: Include,
    has_sent_columns: bool,
    bookmarks: bool,
    /// None once the watch is ending, and only `pending` is left to send.
    watcher: Option<Watcher>,
    pending: VecDeque<Item>,
    last_taken: Instant,
    deadline: Instant,
    timer: Pin<Box<Sleep>>,
}

pub async fn watch(mut exchange: Exchange) -> Result<Response> {
    let Exchange { call, target, format, .. } = &exchange;
    if format.yaml || format.projection == Projection::MetadataList {
        return Err(Status::new(
            406,
            format!("only the following media types are accepted for a watch: {}", media::JSON),
        ));
    }
    let mut options = ListOptions::parse(&exchange.query, true)?;
    if !target.name.is_empty() {
        options.fields.0.push(api::selector::FieldTerm {
            field: "metadata.name".into(),
            equal: true,
            value: target.name.clone(),
        });
    }
    let seconds =
        options.timeout_seconds.unwrap_or_else(|| fastrand::u64(DEFAULT_TIMEOUT_SECONDS..2 * DEFAULT_TIMEOUT_SECONDS));
    let deadline = Instant::now() + Duration::from_secs(seconds.min(LONGEST_TIMEOUT_SECONDS));
    let mut stream = Box::new(Stream {
        server: call.server.clone(),
        served: target.served.clone(),
        filter: Filter::new(&target.served, &target.namespace, options.labels.clone(), options.fields.clone())?,
        format: *format,
        include: Include::of(&exchange)?,
        has_sent_columns: false,
        bookmarks: options.bookmarks,
        watcher: None,
        pending: VecDeque::new(),
        last_taken: Instant::now(),
        deadline,
        timer: Box::pin(tokio::time::sleep_until(deadline.min(Instant::now() + BOOKMARK_INTERVAL))),
    });
    if let Err(status) = stream.start(&options).await {
        stream.pending = [Item::Error(status)].into();
    }
    let pieces =
        futures::stream::unfold(stream, |mut stream| async { stream.lines().await.map(|piece| (piece, stream)) });
    if header(&exchange.head.headers, "upgrade").eq_ignore_ascii_case("websocket") {
        let upgrade =
            WebSocketUpgrade::from_request_parts(&mut exchange.head, &()).await.map_err(Status::bad_request)?;
        let offered = header(&exchange.head.headers, "sec-websocket-protocol")
            .split(',')
            .map(|protocol| protocol.trim().to_owned());
        let protocols: Vec<String> =
            offered.filter(|protocol| !protocol.starts_with(crate::authn::WEBSOCKET_TOKEN_PREFIX)).collect();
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

impl Stream {
    async fn start(&mut self, options: &ListOptions) -> Result<()> {
        let collection = self.served.resource.collection.clone();
        let named = options.revision.unwrap_or_default();
        self.server.storage.reach(named).await?;
        let wants_state = options.send_initial_events.unwrap_or(named == 0);
        let snapshot = collection.snapshot();
        let from = if wants_state || named == 0 { snapshot.revision } else { named };
        let expired = |expired: store::cache::Expired| {
            Status::new(410, format!("too old resource version: {from} ({})", expired.oldest))
        };
        let watcher = collection.watch(self.filter.scope.clone(), from).map_err(expired)?;
        if wants_state {
            let objects = self.served.select(&self.filter, &snapshot, "", usize::MAX).await?;
            self.pending.extend(batches(&objects).into_iter().map(|batch| Item::Initial(batch.to_vec())));
        }
        if options.send_initial_events == Some(true) && options.bookmarks {
            self.pending.push_back(Item::Bookmark { revision: from, ends_initial_events: true });
        }
        self.watcher = Some(watcher);
        Ok(())
    }

    /// The next whole lines, or None at the end.
    async fn lines(&mut self) -> Option<Bytes> {
        let mut lines = Vec::new();
        loop {
            while lines.len() < PIECE_BYTES
                && let Some(item) = self.pending.pop_front()
            {
                if let Err(status) = self.write(item, &mut lines).await {
                    line(&mut lines, "ERROR", status.to_json().to_string().as_bytes());
                    (self.watcher, self.pending) = (None, VecDeque::new());
                }
            }
            if !lines.is_empty() {
                return Some(lines.into());
            }
            self.wait().await?;
        }
    }

    async fn wait(&mut self) -> Option<()> {
        let watcher = self.watcher.as_ref()?;
        let paced = async {
            watcher.woken().await;
            let earliest = self.last_taken + packet_gap(watcher.crowd());
            if earliest > Instant::now() {
                Box::pin(tokio::time::sleep_until(earliest)).await;
            }
        };
        let is_due = tokio::select! {
            biased;
            () = &mut self.timer => true,
            () = paced => false,
        };
        self.last_taken = Instant::now();
        // Read before the events are taken, so that a bookmark never passes one that is still to come.
        let revision = self.served.resource.collection.revision();
        let Delivery::Events(events) = watcher.take() else { return None };
        let revision = events.last().map_or(revision, |last| last.revision.max(revision));
        self.pending.extend(events.into_iter().map(Item::Event));
        if !self.follow_upgrade()
            || self.server.lifecycle.stopping.is_cancelled()
            || (is_due && Instant::now() >= self.deadline)
        {
            self.watcher = None;
        }
        if is_due {
            self.timer.as_mut().reset(self.deadline.min(Instant::now() + BOOKMARK_INTERVAL));
            self.pending.extend(self.bookmarks.then_some(Item::Bookmark { revision, ends_initial_events: false }));
        }
        Some(())
    }

    /// Moves to the resource's newest incarnation. False if its version has gone, or no longer means the same.
    fn follow_upgrade(&mut self) -> bool {
        let old = &self.served;
        let Some(new) = self.server.catalog().served(old.group(), &old.declared().name, old.plural()) else {
            return false;
        };
        if Arc::ptr_eq(&new.resource, &old.resource) {
            return true;
        }
        let (before, after) = (old.declared(), new.declared());
        let is_same = before.schema == after.schema
            && old.kind() == new.kind()
            && before.selectable_fields.iter().all(|field| after.selectable_fields.contains(field))
            && (self.format.projection != Projection::Table
                || before.additional_printer_columns == after.additional_printer_columns);
        if is_same {
            self.served = new;
        }
        is_same
    }

    async fn write(&mut self, item: Item, lines: &mut Vec<u8>) -> Result<()> {
        match item {
            Item::Error(status) => return Err(status),
            Item::Initial(objects) => {
                for view in Box::pin(self.served.views(&objects)).await? {
                    self.write_view("ADDED", &view, lines).await?;
                }
            }
            Item::Event(event) => {
                let (kind, object) = match (self.matches(&event.old).await?, self.matches(&event.new).await?) {
                    (false, false) => return Ok(()),
                    (false, true) => ("ADDED", event.new.as_ref()),
                    (true, true) => ("MODIFIED", event.new.as_ref()),
                    (true, false) => ("DELETED", event.departed()),
                };
                if let Some(object) = object {
                    self.write_view(kind, &self.served.view(object).await?, lines).await?;
                }
            }
            Item::Bookmark { revision, ends_initial_events } => {
                let mut mark = match self.format.projection {
                    Projection::Whole => json!({ "apiVersion": self.served.api_version(), "kind": self.served.kind() }),
                    Projection::Table => {
                        json!({ "apiVersion": self.format.meta_version, "kind": "Table", "columnDefinitions": null, "rows": [] })
                    }
                    _ => json!({ "apiVersion": self.format.meta_version, "kind": "PartialObjectMetadata" }),
                };
                mark.set_meta("resourceVersion", revision.to_string());
                mark.set_meta(
                    "annotations",
                    ends_initial_events.then(|| json!({ "k8s.io/initial-events-end": "true" })),
                );
                line(lines, "BOOKMARK", mark.to_string().as_bytes());
            }
        }
        Ok(())
    }

    async fn matches(&self, object: &Option<Arc<Object>>) -> Result<bool> {
        match object {
            Some(object) => self.served.matches(&self.filter, object).await,
            None => Ok(false),
        }
    }

    async fn write_view(&mut self, kind: &str, view: &Arc<View>, lines: &mut Vec<u8>) -> Result<()> {
        let headed = !std::mem::replace(&mut self.has_sent_columns, true);
        line(lines, kind, &project(None, &self.served, view, self.format, self.include, headed).await?);
        Ok(())
    }
}

fn line(lines: &mut Vec<u8>, kind: &str, object: &[u8]) {
    lines.reserve(object.len() + 32);
    for part in [br#"{"type":""#, kind.as_bytes(), br#"","object":"#, object, b"}\n"] {
        lines.extend_from_slice(part);
    }
}
