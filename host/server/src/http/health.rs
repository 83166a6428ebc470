//! `/livez`, `/readyz` and `/healthz`. Anyone may read them, so they give no reasons: the log does.

use api::Status;
use axum::Extension;
use axum::http::Uri;
use axum::response::Response;

use super::reply;
use super::routes::Context;

pub fn is_probe(path: &str) -> bool {
    matches!(path.split('/').nth(1), Some("healthz" | "livez" | "readyz"))
}

/// Until the store has been reached, we are alive and can do nothing.
pub fn before_start(path: &str) -> Response {
    if path == "/livez" { reply::text(200, "ok") } else { reply::status(&Status::try_later("the server is starting")) }
}

pub async fn probe(Extension(context): Extension<Context>, uri: Uri) -> Response {
    let (probe, only) = uri.path()[1..].split_once('/').unwrap_or((&uri.path()[1..], ""));
    let names: &[&str] = match probe {
        "livez" => &["ping"],
        "healthz" => &["ping", "store", "startup"],
        _ => &["ping", "store", "startup", "plugins", "shutdown"],
    };
    let (server, mut report, mut is_healthy) = (&context.call.server, String::new(), true);
    for name in names.iter().filter(|name| only.is_empty() || **name == only) {
        let passes = match *name {
            _ if context.query.all("exclude").any(|excluded| excluded == *name) => {
                report += &format!("[+]{name} excluded: ok\n");
                continue;
            }
            "store" => server.storage.barrier().await.is_ok(),
            "startup" => server.lifecycle.has_started(),
            "plugins" => server.plugins.has_settled(),
            "shutdown" => !server.lifecycle.draining.is_cancelled(),
            _ => true,
        };
        is_healthy &= passes;
        report += &if passes { format!("[+]{name} ok\n") } else { format!("[-]{name} failed: reason withheld\n") };
    }
    match is_healthy {
        _ if report.is_empty() => reply::status(&Status::no_route()),
        false => reply::text(500, format!("{report}{probe} check failed\n")),
        true if context.query.get("verbose").is_some() => reply::text(200, format!("{report}{probe} check passed\n")),
        true => reply::text(200, "ok"),
    }
}
