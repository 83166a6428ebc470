//! Reads a request's body, within the limit.

use api::{Result, Status, limits};
use axum::body::{Body, HttpBody};
use bytes::Bytes;
use fairness::{LARGE_BYTES, Permit, Tenant};
use http_body_util::BodyExt;

use crate::flow::FlowControl;

/// Past the limit, up to this much is read and dropped, so that a client that is still sending gets the refusal
/// rather than a broken connection.
const DRAINED_BYTES: usize = 5 * limits::BODY_BYTES;

/// The bytes, and for a large body the right to hold them.
pub async fn read(body: &mut Body, flow: &FlowControl, tenant: Tenant) -> Result<(Bytes, Option<Permit>)> {
    let too_large = || Status::too_large(format!("limit is {}", limits::BODY_BYTES));
    if body.size_hint().lower() > DRAINED_BYTES as u64 {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    let mut length = 0;
    let mut permit = None;
    while length <= DRAINED_BYTES
        && let Some(frame) = body.frame().await
    {
        let frame = frame.map_err(|error| Status::bad_request(format!("the body could not be read: {error}")))?;
        let data = frame.into_data().unwrap_or_default();
        length += data.len();
        if length > LARGE_BYTES && permit.is_none() {
            permit = Some(flow.admit_large_body(tenant).await?);
        }
        if length <= limits::BODY_BYTES {
            bytes.extend_from_slice(&data);
        }
    }
    if length > limits::BODY_BYTES { Err(too_large()) } else { Ok((bytes.into(), permit)) }
}
