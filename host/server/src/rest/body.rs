//! Reads and decodes request bodies.

use api::builtin::{Envelope, Type};
use api::encoding::{Parsed, json, media, yaml};
use api::{Result, Status, limits, patch};
use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;

use super::Exchange;
use crate::http::header;
use crate::pipeline::Change;

/// Past the limit, up to this much is read and dropped, so that a client that is still sending gets the refusal
/// rather than a broken connection.
const DRAINED_BYTES: usize = 5 * limits::BODY_BYTES;

pub async fn read(body: &mut Body) -> Result<Vec<u8>> {
    let too_large = || Status::too_large(format!("limit is {}", limits::BODY_BYTES));
    if body.size_hint().lower() > DRAINED_BYTES as u64 {
        return Err(too_large());
    }
    let (mut bytes, mut length) = (Vec::new(), 0);
    while length <= DRAINED_BYTES
        && let Some(frame) = body.frame().await
    {
        let frame = frame.map_err(|error| Status::bad_request(format!("the body could not be read: {error}")))?;
        length += frame.data_ref().map_or(0, Bytes::len);
        if length <= limits::BODY_BYTES {
            bytes.extend_from_slice(frame.data_ref().map_or(&[][..], |data| data));
        }
    }
    if length > limits::BODY_BYTES { Err(too_large()) } else { Ok(bytes) }
}

fn content_type(exchange: &Exchange) -> &str {
    media::essence(header(&exchange.head.headers, "content-type"))
}

fn noted(exchange: &Exchange, format: &str, parsed: Result<Parsed, String>) -> Result<Parsed> {
    let parsed = parsed.map_err(|problem| Status::bad_request(format!("the body is not valid {format}: {problem}")))?;
    if let Some(wanted) = &mut exchange.call.notes.lock().body {
        *wanted = parsed.value.clone();
    }
    Ok(parsed)
}

/// An object in JSON or YAML, or in protobuf if it has a built-in type.
pub fn object(exchange: &Exchange, bytes: &[u8], native: Option<&Type>) -> Result<Parsed> {
    match (content_type(exchange), native) {
        ("" | media::JSON, _) => noted(exchange, "JSON", json::parse(bytes)),
        (media::YAML, _) => noted(exchange, "YAML", yaml::parse(bytes)),
        (media::PROTOBUF, Some(native)) => {
            let value = Envelope::open(bytes).and_then(|envelope| envelope.decode(native));
            noted(exchange, "protobuf", value.map(|value| Parsed { value, duplicates: Vec::new() }))
        }
        _ => Err(media::unsupported(&[media::JSON, media::YAML, media::PROTOBUF][..2 + usize::from(native.is_some())])),
    }
}

pub fn is_apply(exchange: &Exchange) -> bool {
    exchange.call.verb == "patch" && content_type(exchange) == patch::APPLY_PATCH
}

pub fn patch(exchange: &Exchange, bytes: &[u8]) -> Result<Change<'static>> {
    let map = |parsed: Parsed| {
        if parsed.value.is_object() { Ok(parsed) } else { Err(Status::bad_request("the patch must be an object")) }
    };
    let as_json = || noted(exchange, "JSON", json::parse(bytes));
    // A CRD has no strategic merge in Kubernetes, and clients rely on the refusal.
    let is_crd = matches!(exchange.target.served.resource.origin, crate::catalog::Origin::Crd { .. });
    match content_type(exchange) {
        patch::JSON_PATCH => {
            as_json().and_then(|parsed| patch::json::check(&parsed.value).map(|()| Change::JsonPatch(parsed)))
        }
        patch::MERGE_PATCH => as_json().and_then(map).map(Change::MergePatch),
        patch::STRATEGIC_PATCH if !is_crd => as_json().and_then(map).map(Change::StrategicPatch),
        patch::APPLY_PATCH => noted(exchange, "YAML", yaml::parse(bytes)).and_then(map).map(Change::Apply),
        _ => Err(media::unsupported(
            &[patch::JSON_PATCH, patch::MERGE_PATCH, patch::APPLY_PATCH, patch::STRATEGIC_PATCH]
                [..4 - usize::from(is_crd)],
        )),
    }
}
