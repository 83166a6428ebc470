//! The paths that are not resources. Resources come and go, so the catalog routes those.

use std::sync::{Arc, LazyLock};

use api::options::Query;
use api::{Result, Status};
use axum::extract::Request;
use axum::response::Response;
use axum::routing::{MethodRouter, get};
use axum::{Extension, Router};
use serde_json::json;
use tower_service::Service;

use super::{discovery, health, reply};
use crate::call::Call;

#[derive(Clone)]
pub struct Context {
    pub call: Arc<Call>,
    pub query: Query,
}

fn table() -> Vec<(&'static str, MethodRouter)> {
    let probes = ["/healthz", "/livez", "/readyz", "/healthz/{check}", "/livez/{check}", "/readyz/{check}"]
        .map(|path| (path, get(health::probe)));
    let documents = [
        "/api",
        "/api/{version}",
        "/apis",
        "/apis/{group}",
        "/apis/{group}/{version}",
        "/openapi/v2",
        "/openapi/v3",
        "/openapi/v3/{*path}",
    ];
    let others = [
        ("/", get(index)),
        ("/version", get(version)),
        ("/metrics", get(metrics)),
        (crate::backup::PATH, get(backup)),
        ("/.well-known/openid-configuration", get(issuer)),
        ("/openid/v1/jwks", get(keys)),
    ];
    probes.into_iter().chain(documents.map(|path| (path, get(discovery::serve)))).chain(others).collect()
}

pub async fn handle(mut request: Request) -> Result<Response> {
    static ROUTER: LazyLock<Router> = LazyLock::new(|| {
        let router = table().into_iter().fold(Router::new(), |router, (path, handler)| router.route(path, handler));
        router
            .fallback(async || reply::status(&Status::no_route()))
            .method_not_allowed_fallback(async || reply::status(&Status::wrong_method()))
    });
    if let Some(Ok(uri)) = request.uri().path().strip_suffix('/').filter(|path| !path.is_empty()).map(str::parse) {
        *request.uri_mut() = uri;
    }
    ROUTER.clone().call(request).await.map_err(Status::internal)
}

/// Lists every path, as kube-apiserver does.
async fn index(Extension(context): Extension<Context>) -> Response {
    let fixed = table().into_iter().map(|(path, _)| path.replace("{check}", "ping")).filter(|path| !path.contains('{'));
    let served = context.call.catalog.version_paths().into_iter().flat_map(|(path, group, _)| {
        [format!("/{path}"), format!("/openapi/v3/{path}"), format!("/apis/{group}").trim_end_matches('/').into()]
    });
    reply::json(&json!({ "paths": fixed.chain(served).collect::<std::collections::BTreeSet<String>>() }))
}

async fn version() -> Response {
    let platform = format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH)
        .replace("x86_64", "amd64")
        .replace("aarch64", "arm64")
        .replace("macos", "darwin");
    reply::json(&json!({
        "major": "1", "minor": "34", "platform": platform, "compiler": "rustc",
        "gitVersion": format!("{}+wasm-apiserver.{}", api::openapi::KUBERNETES_VERSION, env!("CARGO_PKG_VERSION")),
        "gitCommit": "", "gitTreeState": "", "buildDate": "", "goVersion": "",
    }))
}

async fn metrics(Extension(context): Extension<Context>) -> Response {
    reply::with_body(
        200,
        "application/openmetrics-text; version=1.0.0; charset=utf-8",
        context.call.server.metrics.encode(&context.call),
    )
}

async fn backup(Extension(context): Extension<Context>) -> Response {
    crate::backup::stream(&context.call)
        .await
        .map_or_else(|status| reply::status(&status), |body| reply::with_body(200, "application/jsonl", body))
}

async fn issuer(Extension(context): Extension<Context>) -> Response {
    reply::json(&context.call.server.authenticator.service_accounts.discovery())
}

async fn keys(Extension(context): Extension<Context>) -> Response {
    reply::with_body(
        200,
        "application/jwk-set+json",
        context.call.server.authenticator.service_accounts.key_set().to_string(),
    )
}
