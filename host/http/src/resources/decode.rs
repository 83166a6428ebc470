//! Decodes request bodies.

use api::builtin::{Envelope, Type};
use api::encoding::{Parsed, json, media, yaml};
use api::{Result, Status, Verb, patch};

use super::ResourceRequest;
use access::headers::header;
use pipeline::Change;

fn content_type(request: &ResourceRequest) -> &str {
    media::essence(header(&request.head.headers, "content-type"))
}

fn noted(request: &ResourceRequest, format: &str, parsed: Result<Parsed, String>) -> Result<Parsed> {
    let parsed = parsed.map_err(|problem| Status::bad_request(format!("the body is not valid {format}: {problem}")))?;
    if let Some(wanted) = &mut request.context.notes.lock().body {
        *wanted = parsed.value.clone();
    }
    Ok(parsed)
}

/// An object in JSON or YAML, or in protobuf if it has a built-in type.
pub fn object(request: &ResourceRequest, bytes: &[u8], builtin_type: Option<&Type>) -> Result<Parsed> {
    match (content_type(request), builtin_type) {
        ("" | media::JSON, _) => noted(request, "JSON", json::parse(bytes)),
        (media::YAML, _) => noted(request, "YAML", yaml::parse_body(bytes)),
        (media::PROTOBUF, Some(builtin_type)) => {
            let value = Envelope::open(bytes).and_then(|envelope| envelope.decode(builtin_type));
            noted(request, "protobuf", value.map(|value| Parsed { value, duplicates: Vec::new() }))
        }
        _ => Err(media::unsupported(
            &[media::JSON, media::YAML, media::PROTOBUF][..2 + usize::from(builtin_type.is_some())],
        )),
    }
}

/// The body of a write to the request's target.
pub async fn body(request: &ResourceRequest) -> Result<Parsed> {
    let ResourceRequest { context, target, body, .. } = request;
    let resource = &target.served.resource;
    let builtin_type = match target.body_kind() {
        Some([_, _, kind]) if resource.is_builtin() || !target.subresource.is_custom() => Some(Type::named(kind)),
        _ => resource.builtin_type,
    };
    if builtin_type.is_some() || !resource.definition.strategy.protobuf || content_type(request) != media::PROTOBUF {
        return object(request, body, builtin_type);
    }
    let value = Box::pin(resource.strategy.decode(context, body)).await?;
    noted(request, "protobuf", value.map(|value| Parsed { value, duplicates: Vec::new() }))
}

pub fn is_apply(request: &ResourceRequest) -> bool {
    request.context.verb == Verb::Patch && content_type(request) == patch::APPLY_PATCH
}

pub fn patch(request: &ResourceRequest, bytes: &[u8]) -> Result<Change<'static>> {
    let map = |parsed: Parsed| {
        if parsed.value.is_object() { Ok(parsed) } else { Err(Status::bad_request("the patch must be an object")) }
    };
    let as_json = || noted(request, "JSON", json::parse(bytes));
    // A CRD has no strategic merge in Kubernetes, and clients rely on the refusal.
    let is_crd = matches!(request.target.served.resource.origin, model::Origin::Crd { .. });
    match content_type(request) {
        patch::JSON_PATCH => {
            as_json().and_then(|parsed| patch::json::check(&parsed.value).map(|()| Change::JsonPatch(parsed)))
        }
        patch::MERGE_PATCH => as_json().and_then(map).map(Change::MergePatch),
        patch::STRATEGIC_PATCH if !is_crd => as_json().and_then(map).map(Change::StrategicPatch),
        patch::APPLY_PATCH => noted(request, "YAML", yaml::parse_body(bytes)).and_then(map).map(Change::Apply),
        _ => Err(media::unsupported(
            &[patch::JSON_PATCH, patch::MERGE_PATCH, patch::APPLY_PATCH, patch::STRATEGIC_PATCH]
                [..4 - usize::from(is_crd)],
        )),
    }
}
