//! Reads a request's body, within the limit.

use api::{Result, Status};
use axum::body::{Body, HttpBody};
use bytes::Bytes;
use fairness::{LARGE_BYTES, Permit, Tenant};
use http_body_util::BodyExt;

use crate::flow::FlowControl;

/// Up to this many times the limit is read and dropped, so that a client that is still sending gets the refusal
/// rather than a broken connection.
const DRAIN_FACTOR: usize = 5;

/// A parsed value takes up to 700 bytes, however short its text. A body with more than this many is huge.
const MANY_VALUES: usize = 50_000;

/// It counts too many where strings hold these characters.
fn count_values(text: &[u8]) -> usize {
    text.iter().filter(|byte| matches!(byte, b':' | b',' | b'\n')).count()
}

/// The bytes, and for a large body the rights to hold them and to parse them.
pub async fn read(
    body: &mut Body,
    limit: usize,
    flow: &FlowControl,
    tenant: Tenant,
) -> Result<(Bytes, [Option<Permit>; 2])> {
    let too_large = || Status::too_large(format!("limit is {limit}"));
    if body.size_hint().lower() > (DRAIN_FACTOR * limit) as u64 {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    let mut length = 0;
    let mut values = 0;
    let mut permit = None;
    while length <= DRAIN_FACTOR * limit
        && let Some(frame) = body.frame().await
    {
        let frame = frame.map_err(|error| Status::bad_request(format!("the body could not be read: {error}")))?;
        let data = frame.into_data().unwrap_or_default();
        length += data.len();
        if length > LARGE_BYTES && permit.is_none() {
            permit = Some(flow.admit_large_body(tenant).await?);
        }
        if length <= limit {
            values += count_values(&data);
            bytes.extend_from_slice(&data);
        }
    }
    if length > limit {
        return Err(too_large());
    }
    let parsing = if values > MANY_VALUES { Some(flow.admit_huge_body(tenant).await?) } else { None };
    Ok((bytes.into(), [permit, parsing]))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_user_parses_two_huge_bodies_at_once_and_holds_up_no_other_body() {
        let flow = FlowControl::new(0, 0);
        let [huge, long] = [r#"{"a":1},"#, "abcdefgh"].map(|part| part.repeat(100_000));
        let admit = |user, text: &String| {
            read(&mut text.clone().into(), 1 << 20, &flow, Tenant::new(user, "")).now_or_never().map(Result::unwrap)
        };
        let _held = [admit("noisy", &huge).unwrap(), admit("noisy", &huge).unwrap()];
        assert!(admit("noisy", &huge).is_none());
        assert!(admit("noisy", &long).is_some());
        assert!(admit("quiet", &huge).is_some());
    }
}
