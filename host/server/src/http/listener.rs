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
use rustls::pki_types::CertificateDer;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;

use crate::authn::CertificateMemo;
use crate::state::{Lifecycle, Server};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(60);
/// HTTP/1 cannot say that a request was never read, so at a stop, one that is already on its way gets this long to arrive.
const LAST_CALL: Duration = Duration::from_millis(250);
const STREAMS_PER_CONNECTION: u32 = 1000;
const HEADER_BYTES: u32 = 256 << 10;

/// What answers the port. It does so from the first moment, before the store has been reached.
pub struct Front {
    pub lifecycle: Arc<Lifecycle>,
    pub server: OnceLock<Arc<Server>>,
    pub connections: TaskTracker,
    pub idle_timeout: Duration,
}

pub struct Connection {
    pub peer: SocketAddr,
    /// The client has proved that it holds this chain's key. Nothing has checked who signed it.
    pub certificates: Vec<CertificateDer<'static>>,
    pub memo: CertificateMemo,
    /// Set by each request, and cleared by each look at whether the connection is idle.
    was_used: AtomicBool,
}

/// Resolves once there has been no request for a whole `timeout`. Each in progress holds the connection.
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
    front: Arc<Front>,
    connection: Arc<Connection>,
    request: hyper::Request<hyper::body::Incoming>,
) -> Result<Response, Infallible> {
    connection.was_used.store(true, Ordering::Relaxed);
    let is_http1 = request.version() < Version::HTTP_2;
    let mut response = super::filters::handle(&front, &connection, request.map(Body::new)).await;
    // This empties a proxy's pool, so that it sends no write down a connection that is about to close.
    if is_http1 && front.lifecycle.draining.is_cancelled() && response.status() != StatusCode::SWITCHING_PROTOCOLS {
        response.headers_mut().insert("connection", HeaderValue::from_static("close"));
    }
    if response.body().size_hint().exact().is_some() {
        return Ok(response);
    }
    let holding = move |frame| {
        let _ = &connection;
        frame
    };
    Ok(response.map(|body| Body::new(body.map_frame(holding))))
}

pub async fn listen(front: Arc<Front>, listener: TcpListener, acceptor: TlsAcceptor) {
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => drop(front.connections.spawn(serve(front.clone(), socket, peer, acceptor.clone()))),
            Err(error) => {
                // Usually there are no file descriptors left, and some will be freed.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn serve(front: Arc<Front>, socket: TcpStream, peer: SocketAddr, acceptor: TlsAcceptor) {
    let idle_timeout = front.idle_timeout;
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
    let connection = Arc::new(Connection {
        peer,
        certificates: session.peer_certificates().unwrap_or_default().to_vec(),
        memo: CertificateMemo::default(),
        was_used: false.into(),
    });
    // A token of its own, so that connections do not contend for one lock at every poll.
    let stopping = front.lifecycle.stopping.child_token();
    let idling = stopping.run_until_cancelled(idle(Arc::downgrade(&connection), idle_timeout));
    let ending = async {
        let ending = idling.await;
        if ending.is_none() && !is_http2 {
            tokio::time::sleep(LAST_CALL).await;
        }
        ending
    };
    let service =
        hyper::service::service_fn(move |request| Box::pin(respond(front.clone(), connection.clone(), request)));
    macro_rules! drive {
        ($served:expr) => {{
            let mut served = std::pin::pin!($served);
            let ending = tokio::select! { biased; _ = served.as_mut() => return, ending = ending => ending };
            served.as_mut().graceful_shutdown();
            // A client that hangs up early is no news. An idle one may not even answer our goodbye.
            let _ = tokio::time::timeout(if ending.is_some() { idle_timeout } else { Duration::MAX }, served).await;
        }};
    }
    if is_http2 {
        let mut builder = hyper::server::conn::http2::Builder::new(super::executor::Eager);
        builder
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .max_concurrent_streams(STREAMS_PER_CONNECTION)
            .max_header_list_size(HEADER_BYTES);
        drive!(builder.serve_connection(TokioIo::new(stream), service));
    } else {
        let mut builder = hyper::server::conn::http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(idle_timeout).max_buf_size(HEADER_BYTES as usize);
        drive!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
    }
}
