//! Accepts TLS connections, and serves HTTP/2 or HTTP/1.1 on each.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::Body;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::pki_types::CertificateDer;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;

use crate::authn::CertificateMemo;
use crate::state::{Lifecycle, Server};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// For a request's headers to arrive, which is also how long an HTTP/1.1 connection may idle.
const HEADER_TIMEOUT: Duration = Duration::from_secs(100);
const PING_INTERVAL: Duration = Duration::from_secs(60);
const STREAMS_PER_CONNECTION: u32 = 1000;
const HEADER_BYTES: u32 = 256 << 10;

/// What answers the port. It does so from the first moment, before the store has been reached.
pub struct Front {
    pub lifecycle: Arc<Lifecycle>,
    pub server: OnceLock<Arc<Server>>,
    pub connections: TaskTracker,
}

pub struct Connection {
    pub peer: SocketAddr,
    /// The client has proved that it holds this chain's key. Nothing has checked who signed it.
    pub certificates: Vec<CertificateDer<'static>>,
    pub memo: CertificateMemo,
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
    });
    // A token of its own, so that connections do not contend for one lock at every poll.
    let stopping = front.lifecycle.stopping.child_token();
    let service = hyper::service::service_fn(move |request: hyper::Request<hyper::body::Incoming>| {
        let (front, connection) = (front.clone(), connection.clone());
        Box::pin(async move {
            Ok::<_, Infallible>(super::filters::handle(&front, &connection, request.map(Body::new)).await)
        })
    });
    macro_rules! drive {
        ($served:expr) => {{
            let mut served = std::pin::pin!($served);
            if stopping.run_until_cancelled(served.as_mut()).await.is_none() {
                served.as_mut().graceful_shutdown();
                // A client that hangs up early is no news.
                let _ = served.await;
            }
        }};
    }
    if is_http2 {
        let mut builder = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        builder
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .max_concurrent_streams(STREAMS_PER_CONNECTION)
            .max_header_list_size(HEADER_BYTES);
        drive!(builder.serve_connection(TokioIo::new(stream), service));
    } else {
        let mut builder = hyper::server::conn::http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(HEADER_BYTES as usize);
        drive!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
    }
}
