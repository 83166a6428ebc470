//! Builds responses.

use std::io::Write;

use api::Status;
use api::encoding::{media, yaml};
use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use fairness::LARGE_BYTES;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::StreamExt;

/// Smaller replies are not worth compressing.
pub const GZIP_THRESHOLD: usize = 128 << 10;

pub fn with_body(code: u16, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert("content-type", HeaderValue::from_static(content_type));
    response
}

pub fn text(code: u16, body: impl Into<Body>) -> Response {
    let mut response = with_body(code, "text/plain; charset=utf-8", body);
    response.headers_mut().insert("x-content-type-options", HeaderValue::from_static("nosniff"));
    response
}

pub fn json(value: &serde_json::Value) -> Response {
    with_body(200, media::JSON, value.to_string())
}

/// The one place where an error becomes a reply.
pub fn status_as(status: &Status, accept: &str) -> Response {
    let body = status.to_json();
    let mut response = match wants_yaml(accept).then(|| yaml::encode(&body)) {
        Some(Ok(text)) => with_body(status.code, media::YAML, text),
        _ => with_body(status.code, media::JSON, body.to_string()),
    };
    if let Some(seconds) = status.details.as_ref().and_then(|details| details.retry_after_seconds) {
        response.headers_mut().insert("retry-after", seconds.into());
    }
    response
}

pub fn status(status: &Status) -> Response {
    status_as(status, media::JSON)
}

pub fn wants_yaml(accept: &str) -> bool {
    media::Format::negotiate(accept).is_ok_and(|format| format.yaml)
}

pub fn add_warnings(response: &mut Response, warnings: &[String]) {
    let quoted = warnings.iter().map(|text| format!("299 - \"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")));
    for value in quoted.filter_map(|text| HeaderValue::try_from(text.into_bytes()).ok()) {
        response.headers_mut().append("warning", value);
    }
}

pub fn compressible(request: &HeaderMap, code: u16, content_type: &'static str, body: Bytes) -> Response {
    if body.len() < GZIP_THRESHOLD || code != 200 || !wants_gzip(request) {
        with_body(code, content_type, body)
    } else {
        let starts = (0..body.len()).step_by(LARGE_BYTES);
        streamed(request, content_type, starts.map(move |start| body.slice(start..body.len().min(start + LARGE_BYTES))))
    }
}

fn wants_gzip(request: &HeaderMap) -> bool {
    access::headers::header(request, "accept-encoding").split(',').any(|coding| coding.trim() == "gzip")
}

/// A large reply, made piece by piece as the client takes it.
pub fn streamed(
    request: &HeaderMap,
    content_type: &'static str,
    mut pieces: impl Iterator<Item = Bytes> + Send + 'static,
) -> Response {
    if !wants_gzip(request) {
        return with_body(200, content_type, taking_turns(pieces.map(Ok)));
    }
    let mut encoder = Some(GzEncoder::new(Vec::new(), Compression::fast()));
    let compressed = std::iter::from_fn(move || match pieces.next() {
        Some(piece) => {
            encoder.as_mut().map(|encoder| encoder.write_all(&piece).map(|()| std::mem::take(encoder.get_mut())))
        }
        None => encoder.take().map(GzEncoder::finish),
    });
    let mut response = with_body(200, content_type, taking_turns(compressed));
    response.headers_mut().insert("content-encoding", HeaderValue::from_static("gzip"));
    response.headers_mut().insert("vary", HeaderValue::from_static("Accept-Encoding"));
    response
}

/// Lets other requests run between the pieces, however fast the client takes them.
fn taking_turns<T: Into<Bytes> + Send + 'static>(
    pieces: impl Iterator<Item = std::io::Result<T>> + Send + 'static,
) -> Body {
    Body::from_stream(futures::stream::iter(pieces).then(|piece| async {
        tokio::task::yield_now().await;
        piece
    }))
}
