//! The paths that are not resources. Each route is given only the services that it uses.

mod backup;
mod discovery;
mod health;

use std::collections::BTreeSet;
use std::sync::Arc;

use access::ServiceAccounts;
use api::options::Query;
use api::{Result, Status};
use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::{MethodRouter, get};
use axum::{Extension, Router};
use model::{Authorizer, Catalog, RequestContext, Storage};
use serde_json::json;
use tower_service::Service;

pub use self::backup::{BACKUP_PATH, BACKUP_RESOURCE_PATH};
pub use self::health::{HealthCheck, Probe};
use crate::flow::FlowControl;
use crate::metrics::RequestMetrics;
use crate::reply;

const PROBES: [&str; 6] = ["/healthz", "/livez", "/readyz", "/healthz/{check}", "/livez/{check}", "/readyz/{check}"];
const DOCUMENTS: [&str; 8] = [
    "/api",
    "/api/{version}",
    "/apis",
    "/apis/{group}",
    "/apis/{group}/{version}",
    "/openapi/v2",
    "/openapi/v3",
    "/openapi/v3/{*path}",
];

#[derive(Clone)]
struct RouteRequest {
    context: Arc<RequestContext>,
    query: Query,
}

pub struct Routes {
    router: Router,
    paths: Vec<&'static str>,
}

impl Routes {
    /// The index, the version, discovery, OpenAPI and the health checks.
    pub fn new(checks: Vec<HealthCheck>) -> Self {
        let router = Router::new().fallback(async || reply::status(&Status::no_route()));
        let mut routes = Self { router, paths: Vec::new() }.route("/", get(index)).route("/version", get(version));
        let checks: Arc<[HealthCheck]> = checks.into();
        for path in PROBES {
            routes = routes.route(path, get(health::serve).with_state(checks.clone()));
        }
        DOCUMENTS.into_iter().fold(routes, |routes, path| routes.route(path, get(discovery::serve)))
    }

    /// `more` gives further metrics in the same text format.
    pub fn with_metrics(
        self,
        requests: Arc<RequestMetrics>,
        flow: Arc<FlowControl>,
        more: impl Fn() -> String + Clone + Send + Sync + 'static,
    ) -> Self {
        let serve = move |Extension(request): Extension<RouteRequest>| async move {
            let text = requests.encode(&request.context.catalog, &flow) + &more() + "# EOF\n";
            reply::with_body(200, "application/openmetrics-text; version=1.0.0; charset=utf-8", text)
        };
        self.route("/metrics", get(serve))
    }

    pub fn with_backup(self, storage: Arc<Storage>, authorizer: Arc<dyn Authorizer>) -> Self {
        let serve = get(backup::serve).with_state(backup::Backups { storage, authorizer });
        let mut routes = self.route(BACKUP_PATH, serve.clone());
        routes.router = routes.router.route(BACKUP_RESOURCE_PATH, serve);
        routes
    }

    /// The documents with which others can check service accounts' tokens.
    pub fn with_issuer(self, service_accounts: Arc<ServiceAccounts>) -> Self {
        let discovery = service_accounts.discovery();
        self.route("/.well-known/openid-configuration", get(move || async move { reply::json(&discovery) })).route(
            "/openid/v1/jwks",
            get(move || async move {
                reply::with_body(200, "application/jwk-set+json", service_accounts.keys.key_set().to_string())
            }),
        )
    }

    fn route(mut self, path: &'static str, handler: MethodRouter) -> Self {
        self.paths.push(path);
        self.router = self.router.route(path, handler.fallback(async || reply::status(&Status::wrong_method())));
        self
    }

    pub(crate) async fn handle(&self, context: RequestContext, query: Query, mut head: Parts) -> Result<Response> {
        if let Some(Ok(uri)) = head.uri.path().strip_suffix('/').filter(|path| !path.is_empty()).map(str::parse) {
            head.uri = uri;
        }
        if head.uri.path() == "/" {
            head.extensions.insert(self.index(&context.catalog));
        }
        head.extensions.insert(RouteRequest { context: Arc::new(context), query });
        self.router.clone().call(Request::from_parts(head, Body::empty())).await.map_err(Status::internal)
    }

    fn index(&self, catalog: &Catalog) -> Index {
        let fixed = self.paths.iter().map(|path| path.replace("{check}", "ping")).filter(|path| !path.contains('{'));
        let served = catalog.version_paths().into_iter().flat_map(|(path, group, _)| {
            [format!("/{path}"), format!("/openapi/v3/{path}"), format!("/apis/{group}").trim_end_matches('/').into()]
        });
        Index(fixed.chain(served).collect())
    }
}

/// Every path, as kube-apiserver lists them at `/`.
#[derive(Clone)]
struct Index(BTreeSet<String>);

async fn index(Extension(Index(paths)): Extension<Index>) -> Response {
    reply::json(&json!({ "paths": paths }))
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
