//! Sends all that one step of an HTTP/2 connection has written in one system call.
//!
//! The HTTP/2 library flushes after each frame of a body, and a flush costs more than the rest of a small request.
//! Here the frames wait in the TLS session's own buffer, which holds 64 KiB, and never beyond the end of the step.

use std::io::{self, IoSlice, Write};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

/// A connection that ignores flushes. Whatever uses it must run within [`Self::drive`].
#[derive(Clone)]
pub struct Corked(Arc<Mutex<TlsStream<TcpStream>>>);

impl Corked {
    pub fn new(stream: TlsStream<TcpStream>) -> Self {
        Self(Arc::new(Mutex::new(stream)))
    }

    /// Runs `connection` until it ends or the socket fails, and flushes after each of its steps.
    pub async fn drive(&self, connection: impl Future) {
        let mut connection = pin!(connection);
        std::future::poll_fn(|context| {
            if connection.as_mut().poll(context).is_ready() {
                return Poll::Ready(());
            }
            // The step may have used up the task's budget, and so may every later one.
            let flush = std::future::poll_fn(|context| Pin::new(&mut *self.0.lock()).poll_flush(context));
            match pin!(tokio::task::unconstrained(flush)).poll(context) {
                Poll::Ready(Err(_)) => Poll::Ready(()),
                _ => Poll::Pending,
            }
        })
        .await
    }
}

impl AsyncRead for Corked {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock()).poll_read(context, buffer)
    }
}

impl AsyncWrite for Corked {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut stream = self.0.lock();
        if let taken @ 1.. = stream.get_mut().1.writer().write_vectored(slices)? {
            return Poll::Ready(Ok(taken));
        }
        std::task::ready!(Pin::new(&mut *stream).poll_flush(context))?;
        Poll::Ready(stream.get_mut().1.writer().write_vectored(slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// This sends what is left.
    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock()).poll_shutdown(context)
    }
}
