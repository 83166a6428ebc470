//! `/livez`, `/healthz` and `/readyz`. Anyone may read them, so they give no reasons: the log does.

use std::sync::Arc;

use api::Status;
use axum::Extension;
use axum::extract::State;
use axum::http::Uri;
use axum::response::Response;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::RouteRequest;
use crate::reply;

/// Each probe runs the checks of those before it too.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Probe {
    Livez,
    Healthz,
    Readyz,
}

impl Probe {
    pub(crate) fn of(path: &str) -> Option<Self> {
        match path.split('/').nth(1)? {
            "livez" => Some(Self::Livez),
            "healthz" => Some(Self::Healthz),
            "readyz" => Some(Self::Readyz),
            _ => None,
        }
    }
}

pub struct HealthCheck {
    name: &'static str,
    probe: Probe,
    is_in_later_probes: bool,
    passes: Box<dyn Fn() -> BoxFuture<'static, bool> + Send + Sync>,
}

impl HealthCheck {
    pub fn new(name: &'static str, probe: Probe, passes: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self::waiting(name, probe, move || std::future::ready(passes()))
    }

    /// A check that has to wait for its answer.
    pub fn waiting<F: Future<Output = bool> + Send + 'static>(
        name: &'static str,
        probe: Probe,
        passes: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        Self { name, probe, is_in_later_probes: true, passes: Box::new(move || passes().boxed()) }
    }

    /// Leaves the check out of the probes after its own.
    pub fn alone(self) -> Self {
        Self { is_in_later_probes: false, ..self }
    }
}

pub async fn serve(
    State(checks): State<Arc<[HealthCheck]>>,
    Extension(request): Extension<RouteRequest>,
    uri: Uri,
) -> Response {
    let probe = Probe::of(uri.path());
    let path = &uri.path()[1..];
    let (probe_name, only) = path.split_once('/').unwrap_or((path, ""));
    let mut report = String::new();
    let mut is_healthy = true;
    for check in checks.iter() {
        let name = check.name;
        let is_in_probe = Some(check.probe) == probe || (Some(check.probe) < probe && check.is_in_later_probes);
        if !is_in_probe || !(only.is_empty() || name == only) {
            continue;
        }
        if request.query.all("exclude").any(|excluded| excluded == name) {
            report += &format!("[+]{name} excluded: ok\n");
        } else if (check.passes)().await {
            report += &format!("[+]{name} ok\n");
        } else {
            report += &format!("[-]{name} failed: reason withheld\n");
            is_healthy = false;
        }
    }
    match is_healthy {
        _ if report.is_empty() => reply::status(&Status::no_route()),
        false => reply::text(500, format!("{report}{probe_name} check failed\n")),
        true if request.query.get("verbose").is_some() => {
            reply::text(200, format!("{report}{probe_name} check passed\n"))
        }
        true => reply::text(200, "ok"),
    }
}
