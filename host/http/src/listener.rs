//! Accepts TLS connections, and serves HTTP/2 or HTTP/1.1 on each.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::{HeaderValue, StatusCode, Version};
use axum::response::Response;
use http_body_util::BodyExt;
use hyper_util::rt::{TokioIo, TokioTimer};

use crate::cork::Corked;
use crate::filters::{Filters, Sender};
use crate::{executor, reply};
use access::PeerCertificates;
use api::Status;
use axum::extract::Request;
use fairness::{ConnectionShare, ExecutorShare};
use model::Lifecycle;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::TaskTracker;
use transport::Acceptor;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(60);
/// HTTP/1 cannot say that a request was never read, so at a stop, one that is already on its way gets this long to arrive.
const LAST_CALL: Duration = Duration::from_millis(250);
const STREAMS_PER_CONNECTION: u32 = 1000;
const HEADER_BYTES: u32 = 256 << 10;

/// Answers the port from the moment that it is bound. Until it has its filters, it says that the server is starting.
pub struct Listener {
    lifecycle: Arc<Lifecycle>,
    filters: OnceLock<Arc<Filters>>,
    connections: TaskTracker,
    executor: Arc<ExecutorShare>,
    idle_timeout: Duration,
}

impl Listener {
    pub fn start(
        socket: TcpListener,
        acceptor: Acceptor,
        lifecycle: Arc<Lifecycle>,
        idle_timeout: Duration,
    ) -> Arc<Self> {
        let executor = ExecutorShare::new(tokio::runtime::Handle::current().metrics().num_workers());
        let listener = Arc::new(Self {
            lifecycle,
            executor,
            filters: OnceLock::new(),
            connections: TaskTracker::new(),
            idle_timeout,
        });
        listener.lifecycle.spawn(listener.clone().accept(socket, acceptor));
        listener
    }

    pub fn serve_with(&self, filters: Arc<Filters>) {
        self.filters.get_or_init(|| filters);
    }

    /// Once the server is stopping, waits until every connection has closed.
    pub async fn closed(&self) {
        self.connections.close();
        self.connections.wait().await;
    }

    async fn accept(self: Arc<Self>, socket: TcpListener, acceptor: Acceptor) {
        loop {
            match socket.accept().await {
                Ok((stream, peer)) => drop(self.connections.spawn(serve(self.clone(), stream, peer, acceptor.clone()))),
                Err(error) => {
                    // Usually there are no file descriptors left, and some will be freed.
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    /// Hands a request to the filters, and adds the headers that every reply has.
    async fn handle(&self, connection: &Connection, request: Request) -> Response {
        let mut audit_id = audit_id(&request);
        let wants_ready = request.headers().contains_key("x-kubernetes-if-ready");
        let is_ready = self.lifecycle.has_started() && !(wants_ready && self.lifecycle.draining.is_cancelled());
        let sender = Sender {
            address: connection.peer.ip().to_canonical(),
            certificates: &connection.certificates,
            audit_id: &audit_id,
            share: &connection.share,
        };
        let mut response = match self.filters.get().filter(|_| is_ready || !wants_ready) {
            Some(filters) => filters.handle(sender, request).await,
            None if request.uri().path() == "/livez" => reply::text(200, "ok"),
            None if self.lifecycle.has_started() => reply::status(&Status::try_later("the server is stopping")),
            None => reply::status(&Status::try_later("the server is starting")),
        };
        let headers = response.headers_mut();
        // No two replies share one, so HTTP/2 should not index it, at the cost of headers that do repeat.
        audit_id.set_sensitive(true);
        headers.insert("audit-id", audit_id);
        headers.entry("cache-control").or_insert(HeaderValue::from_static("no-cache, private"));
        if wants_ready {
            headers.insert("x-kubernetes-ready", HeaderValue::from_static(if is_ready { "true" } else { "false" }));
        }
        response
    }
}

fn audit_id(request: &Request) -> HeaderValue {
    let fresh = || {
        HeaderValue::from_str(uuid::Uuid::new_v4().hyphenated().encode_lower(&mut [0; 36]))
            .unwrap_or(HeaderValue::from_static(""))
    };
    request.headers().get("audit-id").filter(|given| given.len() <= 64).cloned().unwrap_or_else(fresh)
}

struct Connection {
    peer: SocketAddr,
    certificates: PeerCertificates,
    share: Arc<ConnectionShare>,
    /// Set by each request, and cleared by each look at whether the connection is idle.
    was_used: AtomicBool,
}

/// Resolves once there has been no request for a whole `timeout`. A request in progress holds an `Arc` of it.
async fn idle(connection: Weak<Connection>, timeout: Duration) {
    loop {
        tokio::time::sleep(timeout).await;
        let is_busy = connection.strong_count() > 1;
        if !connection
            .upgrade()
            .is_some_and(|connection| connection.was_used.swap(is_busy, Ordering::Relaxed) || is_busy)
        {
            return;
        }
    }
}

async fn respond(
    listener: Arc<Listener>,
    connection: Arc<Connection>,
    request: hyper::Request<hyper::body::Incoming>,
) -> Result<Response, Infallible> {
    connection.was_used.store(true, Ordering::Relaxed);
    let is_http1 = request.version() < Version::HTTP_2;
    let mut response = listener.handle(&connection, request.map(Body::new)).await;
    // This empties a proxy's pool, so that it sends no write down a connection that is about to close.
    if is_http1 && listener.lifecycle.draining.is_cancelled() && response.status() != StatusCode::SWITCHING_PROTOCOLS {
        response.headers_mut().insert("connection", HeaderValue::from_static("close"));
    }
    if response.body().size_hint().exact().is_some() {
        return Ok(response);
    }
    // A streamed reply holds the connection too, so that it does not count as idle.
    let holding = move |frame| {
        let _ = &connection;
        frame
    };
    Ok(response.map(|body| Body::new(body.map_frame(holding))))
}

async fn serve(listener: Arc<Listener>, socket: TcpStream, peer: SocketAddr, acceptor: Acceptor) {
    let idle_timeout = listener.idle_timeout;
    // The kernel then drops a client that takes none of what we send. Elsewhere, only HTTP/2's pings find one.
    #[cfg(target_os = "linux")]
    let _ = rustix::net::sockopt::set_tcp_user_timeout(
        &socket,
        u32::try_from(idle_timeout.as_millis()).unwrap_or(u32::MAX),
    );
    let handshake = async { socket.set_nodelay(true).and(acceptor.accept(socket).await) };
    let stream = match tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await {
        Ok(Ok(stream)) => stream,
        outcome => return tracing::debug!(%peer, error = ?outcome.map(Result::err), "TLS handshake failed"),
    };
    let session = stream.get_ref().1;
    let is_http2 = session.alpn_protocol() == Some(b"h2");
    let share = listener.executor.for_connection();
    let connection = Arc::new(Connection {
        share: share.clone(),
        peer,
        certificates: PeerCertificates::new(session.peer_certificates().unwrap_or_default().to_vec()),
        was_used: false.into(),
    });
    // A token of its own, so that connections do not contend for one lock at every poll.
    let stopping = listener.lifecycle.stopping.child_token();
    let idling = stopping.run_until_cancelled(idle(Arc::downgrade(&connection), idle_timeout));
    let ending = async {
        let ending = idling.await;
        if ending.is_none() && !is_http2 {
            tokio::time::sleep(LAST_CALL).await;
        }
        ending
    };
    let service =
        hyper::service::service_fn(move |request| Box::pin(respond(listener.clone(), connection.clone(), request)));
    macro_rules! drive {
        ($served:expr, $run:expr) => {{
            let mut served = std::pin::pin!($served);
            let ending = {
                let running = std::pin::pin!($run(served.as_mut()));
                tokio::select! { biased; _ = share.run_socket(running) => return, ending = ending => ending }
            };
            served.as_mut().graceful_shutdown();
            // A client that hangs up early is no news. An idle one may not even answer our goodbye.
            let _ =
                tokio::time::timeout(if ending.is_some() { idle_timeout } else { Duration::MAX }, $run(served)).await;
        }};
    }
    if is_http2 {
        let mut builder = hyper::server::conn::http2::Builder::new(executor::Eager(share.clone()));
        builder
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .max_concurrent_streams(STREAMS_PER_CONNECTION)
            .max_header_list_size(HEADER_BYTES);
        let stream = Corked::new(stream);
        drive!(builder.serve_connection(TokioIo::new(stream.clone()), service), |served| stream.drive(served));
    } else {
        let mut builder = hyper::server::conn::http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(idle_timeout).max_buf_size(HEADER_BYTES as usize);
        drive!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades(), std::convert::identity);
    }
}
