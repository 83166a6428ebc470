//! Reads a request's body, within the limit.

use api::{Result, Status, limits};
use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;

/// Past the limit, up to this much is read and dropped, so that a client that is still sending gets the refusal
/// rather than a broken connection.
const DRAINED_BYTES: usize = 5 * limits::BODY_BYTES;

pub async fn read(body: &mut Body) -> Result<Vec<u8>> {
    let too_large = || Status::too_large(format!("limit is {}", limits::BODY_BYTES));
    if body.size_hint().lower() > DRAINED_BYTES as u64 {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    let mut length = 0;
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
