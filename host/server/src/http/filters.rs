//! A request's way in: panic recovery, request ID, timeout, authentication, audit, impersonation, in-flight limits,
//! authorization, readiness, handler.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use api::manifest::HOST_GROUP;
use api::options::Query;
use api::request::{Action, User};
use api::{Result, Status};
use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::request::Parts;
use axum::response::Response;
use futures::FutureExt;
use parking_lot::Mutex;

use super::{Connection, Front, health, reply, routes};
use crate::call::{Call, Notes};
use crate::catalog::Absence;
use crate::parent::webhook;
use crate::replicas::forward;
use crate::state::Server;
use crate::{audit, authn, rest};

const UNREAD_BODY_WAIT: Duration = Duration::from_millis(500);
const UNREAD_BODY_BYTES: usize = 256 << 10;

pub async fn handle(front: &Front, connection: &Connection, request: Request) -> Response {
    let began = Instant::now();
    let id = request_id(&request);
    let asks_readiness = request.headers().contains_key("x-kubernetes-if-ready");
    let is_ready = front.lifecycle.has_started() && !(asks_readiness && front.lifecycle.draining.is_cancelled());
    let mut response = match front.server.get().filter(|_| is_ready || !asks_readiness) {
        Some(server) => observed(server, connection, request, &id, began).await,
        None => health::unready(&front.lifecycle, request.uri().path()),
    };
    let headers = response.headers_mut();
    headers.insert("audit-id", id);
    headers.entry("cache-control").or_insert(HeaderValue::from_static("no-cache, private"));
    if asks_readiness {
        headers.insert("x-kubernetes-ready", HeaderValue::from_static(if is_ready { "true" } else { "false" }));
    }
    response
}

fn request_id(request: &Request) -> HeaderValue {
    let fresh = || {
        HeaderValue::from_str(uuid::Uuid::new_v4().hyphenated().encode_lower(&mut [0; 36]))
            .unwrap_or(HeaderValue::from_static(""))
    };
    request.headers().get("audit-id").filter(|given| given.len() <= 64).cloned().unwrap_or_else(fresh)
}

/// What the filters learn about a request, which outlives a panic or a timeout.
struct Passage<'a> {
    action: &'a Action,
    id: &'a HeaderValue,
    notes: Arc<Mutex<Notes>>,
    audit: Option<audit::Entry>,
}

async fn observed(
    server: &Arc<Server>,
    connection: &Connection,
    request: Request,
    id: &HeaderValue,
    began: Instant,
) -> Response {
    let query = Query::parse(request.uri().query().unwrap_or_default());
    // The rest of a webhook's path is a secret, which must reach no log.
    let path = Some(request.uri().path()).filter(|path| !path.starts_with(webhook::PREFIX)).unwrap_or(webhook::PREFIX);
    let action = Action::parse(request.method().as_str(), path, &query);
    if request.version() == axum::http::Version::HTTP_2
        && !(action.verb == "get" && action.is_resource() && action.subresource.is_empty())
        && !health::is_probe(path)
    {
        super::executor::leave_connection().await;
    }
    let mut passage = Passage { action: &action, id, notes: Arc::default(), audit: None };
    let limit = server.options.request_timeout;
    let (head, mut body) = request.into_parts();
    let filtered = AssertUnwindSafe(filter(server, connection, (head, &mut body), query, &mut passage)).catch_unwind();
    let outcome = match tokio::time::timeout(limit, filtered).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(Status::internal("the request caused a panic; the server's log has more")),
        Err(_) => Err(Status::new(504, format!("Timeout: the request exceeded the limit of {limit:?}"))),
    };
    if outcome.is_err() && !body.is_end_stream() {
        // A reply that overtakes its request's body resets the stream, and some clients then lose the refusal.
        let _ = tokio::time::timeout(UNREAD_BODY_WAIT, axum::body::to_bytes(body, UNREAD_BODY_BYTES)).await;
    }
    let (mut response, failure) =
        outcome.map_or_else(|status| (reply::status(&status), Some(status)), |response| (response, None));
    let notes = std::mem::take(&mut *passage.notes.lock());
    reply::add_warnings(&mut response, &notes.warnings);
    let (code, elapsed) = (response.status().as_u16(), began.elapsed());
    server.metrics.request(&server.catalog(), &action, code, elapsed);
    tracing::debug!(verb = action.verb, path = action.path, code, ?elapsed, ?id, "request");
    match passage.audit {
        Some(entry) => Box::pin(entry.complete(response, failure, notes)).await,
        None => response,
    }
}

async fn filter(
    server: &Arc<Server>,
    connection: &Connection,
    (mut head, body): (Parts, &mut Body),
    query: Query,
    passage: &mut Passage<'_>,
) -> Result<Response> {
    let action = passage.action;

    let is_probe = health::is_probe(&action.path);
    if action.path == webhook::PREFIX && server.options.parent.api_service.is_some() && server.lifecycle.has_started() {
        return Box::pin(webhook::serve(server, head.uri.path(), body)).await;
    }

    // From here on, everything sees every write that was acknowledged before this request began.
    let takes_any_revision = action.is_read()
        && action.is_resource()
        && query.text("resourceVersion") == "0"
        && server.catalog().served(&action.group, &action.version, &action.resource).is_some();
    if !is_probe && !takes_any_revision {
        server.storage.barrier().await?;
    }
    let authenticated =
        confirmed(server, takes_any_revision, || server.authenticator.authenticate(server, connection, &head.headers))
            .await;
    if let Some(log) = &server.audit {
        let user = authenticated.as_deref().cloned().unwrap_or_default();
        passage.audit = log.begin(passage.id, connection, &head, action, user, &mut passage.notes.lock());
    }
    let mut user = authenticated?;
    if let Some(assumed) =
        confirmed(server, takes_any_revision, || authn::impersonated(server, &user, &head.headers)).await?
    {
        passage.audit.iter_mut().for_each(|entry| entry.impersonate(&assumed));
        user = Arc::new(assumed);
    }

    let _place = if is_probe || action.verb == "watch" {
        None
    } else {
        Some(server.flow.enter(&user.name, action.is_read()).await?)
    };

    let notes = &passage.notes;
    confirmed(server, takes_any_revision, || authorize(server, &user, action, notes)).await?;
    if let Some(peer) = better_replica(server, action, &head) {
        return Box::pin(forward::forward(server, &peer, &user, &head, body)).await;
    }

    // Plugin objects stay within reach, so that an admin can repair a bad start.
    if !server.lifecycle.has_started() && !is_probe && action.group != HOST_GROUP {
        return Err(Status::try_later("the server is starting"));
    }
    let catalog = server
        .registry
        .awaiting(server, |catalog| is_probe || !catalog.loading().any(|absence| needs(action, absence)))
        .await;

    let call = Call::new(server, catalog, user, &action.verb, passage.notes.clone());
    if action.is_resource() {
        return rest::handle(call, action, query, head, body).await;
    }
    head.extensions.insert(routes::Context { call: Arc::new(call), query });
    Box::pin(routes::handle(Request::from_parts(head, Body::empty()))).await
}

/// A request that skipped the barrier may get old objects, but is never refused for old accounts or roles.
async fn confirmed<T, F: Future<Output = Result<T>>>(
    server: &Server,
    skipped_barrier: bool,
    check: impl Fn() -> F,
) -> Result<T> {
    match check().await {
        Err(_) if skipped_barrier => {
            Box::pin(async {
                server.storage.barrier().await?;
                check().await
            })
            .await
        }
        outcome => outcome,
    }
}

async fn authorize(server: &Server, user: &User, action: &Action, notes: &Mutex<Notes>) -> Result<()> {
    let decision = server.authorize(user, action).await?;
    if server.audit.is_some() {
        let noted = [("decision", if decision.is_allowed { "allow" } else { "forbid" }), ("reason", &decision.reason)];
        notes
            .lock()
            .annotations
            .extend(noted.map(|(key, value)| (format!("authorization.k8s.io/{key}"), value.to_owned())));
    }
    decision.enforce(user, action)
}

/// A replica that runs the plugins which this request needs, if this one does not.
fn better_replica(server: &Arc<Server>, action: &Action, head: &Parts) -> Option<String> {
    let catalog = (server.peering.is_some() && action.is_resource()).then(|| server.catalog())?;
    let missing: Vec<&Absence> = catalog.absences.iter().filter(|absence| needs(action, absence)).collect();
    forward::find_peer(server, head, &missing)
}

/// Whether a request may depend on something that is absent.
fn needs(action: &Action, absence: &Absence) -> bool {
    let is_wanted = |(group, plural): &(String, String)| {
        !action.is_resource() || (*group == action.group && *plural == action.resource)
    };
    absence.resources.iter().any(is_wanted)
        || (!action.is_read() && action.group != HOST_GROUP && !absence.rules.is_empty())
}
