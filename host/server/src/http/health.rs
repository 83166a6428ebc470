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

/// The answer until the store has been reached, and to whoever asks only for a server that is ready.
pub fn unready(lifecycle: &crate::state::Lifecycle, path: &str) -> Response {
    let why = if lifecycle.has_started() { "the server is stopping" } else { "the server is starting" };
    if path == "/livez" { reply::text(200, "ok") } else { reply::status(&Status::try_later(why)) }
}

pub async fn probe(Extension(context): Extension<Context>, uri: Uri) -> Response {
    let (probe, only) = uri.path()[1..].split_once('/').unwrap_or((&uri.path()[1..], ""));
    let names: &[&str] = match probe {
        "livez" => &["ping"],
        "healthz" => &["ping", "store", "startup"],
        _ if context.call.server.parent.is_some() => &["ping", "store", "parent", "startup", "plugins", "shutdown"],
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
            "parent" => server.parent.as_ref().is_none_or(|parent| parent.is_reachable()),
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
