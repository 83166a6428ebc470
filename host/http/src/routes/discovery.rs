//! Serves the catalog's discovery and OpenAPI documents, with ETags.

use std::sync::Arc;

use super::RouteRequest;
use crate::reply;
use access::headers::header;
use api::encoding::{json, media, yaml};
use api::{Result, Status};
use axum::Extension;
use axum::http::{HeaderMap, HeaderValue, Uri};
use axum::response::Response;
use model::Document;

const AGGREGATED: [(&str, &str); 2] = [
    ("v2", media::AGGREGATED_DISCOVERY),
    ("v2beta1", "application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList"),
];
/// Clients ask for this with an `@` before the version, which they cannot parse in a reply.
const OPENAPI_PROTOBUF: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";

pub async fn serve(Extension(request): Extension<RouteRequest>, uri: Uri, headers: HeaderMap) -> Response {
    let respond = || respond(&request, uri.path(), &headers);
    let outcome = if uri.path().starts_with("/openapi/") {
        fairness::offload(request.context.tenant, respond).await.unwrap_or_else(|error| Err(Status::try_later(error)))
    } else {
        respond()
    };
    outcome.unwrap_or_else(|status| reply::status_as(&status, header(&headers, "accept")))
}

fn respond(request: &RouteRequest, path: &str, headers: &HeaderMap) -> Result<Response> {
    let catalog = &request.context.catalog;
    // Partial discovery makes controllers believe that a resource is gone. A CRD that is loading has never been there.
    if let Some(absence) = catalog.loading().find(|absence| absence.plugin().is_some() && !absence.resources.is_empty())
    {
        return Err(absence.status());
    }
    let mut content_type = media::JSON;
    let mut is_immutable = false;
    let steps: Vec<&str> = path.split('/').skip(1).collect();
    let document: Option<Arc<Document>> = match steps[..] {
        [root @ ("api" | "apis")] => {
            let form = media::offers(header(headers, "accept"))
                .into_iter()
                .filter(|offer| offer.takes_json())
                .find_map(|offer| match offer.parameter("as") {
                    "" => Some(None),
                    kind => AGGREGATED
                        .iter()
                        .find(|(version, _)| kind == "APIGroupDiscoveryList" && *version == offer.parameter("v"))
                        .map(Some),
                });
            content_type = form.flatten().map_or(media::JSON, |form| form.1);
            catalog.root_document(root == "api", form.flatten().map(|form| form.0))
        }
        ["api", version] => catalog.version_document("", version),
        ["apis", group] => catalog.group_document(group),
        ["apis", group, version] => catalog.version_document(group, version),
        ["openapi", "v2"] if header(headers, "accept").starts_with("application/com.github.proto-openapi.spec.v2") => {
            content_type = OPENAPI_PROTOBUF;
            catalog.openapi_v2(true)
        }
        ["openapi", "v2"] => catalog.openapi_v2(false),
        ["openapi", "v3"] => catalog.openapi_index(),
        ["openapi", "v3", "api", version] | ["openapi", "v3", "apis", _, version] => {
            let group = if steps.len() == 5 { steps[3] } else { "" };
            let document = catalog.openapi_v3(group, version).ok_or_else(Status::no_route)?;
            // An old hash gets the present document, since a parent cluster's proxy follows no redirect.
            is_immutable = request.query.text("hash") == catalog.openapi_hash(group, version);
            Some(document)
        }
        _ => None,
    };
    let document = document.ok_or_else(Status::no_route)?;
    if steps[0] != "openapi" && content_type == media::JSON && reply::wants_yaml(header(headers, "accept")) {
        let text =
            json::parse(&document.body).and_then(|parsed| yaml::encode(&parsed.value)).map_err(Status::internal)?;
        return Ok(with_header(reply::with_body(200, media::YAML, text), "vary", "Accept"));
    }
    let etag = format!("\"{}\"", document.hash);
    let response = if header(headers, "if-none-match") == etag {
        reply::with_body(304, content_type, "")
    } else {
        reply::compressible(headers, 200, content_type, document.body.clone())
    };
    let response = with_header(with_header(response, "etag", &etag), "vary", "Accept");
    Ok(if is_immutable {
        with_header(response, "cache-control", "public, immutable, max-age=31536000")
    } else {
        response
    })
}

fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    if let Ok(value) = HeaderValue::from_str(value) {
        response.headers_mut().append(name, value);
    }
    response
}
