//! An empty WASI, for components whose language runtime imports it: no files, sockets or environment.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};
use wasmtime_wasi::{Deterministic, HostWallClock, WasiCtx, WasiCtxView};

use crate::bindings::wasm_apiserver::plugin::log::Level;

use crate::log::{Log, shorten};

const MAX_HANDLES: usize = 1024;
const LARGEST_WRITE: usize = 64 << 10;
/// Programs take it for granted that they have a first argument.
const PROGRAM_NAME: &str = "plugin";
/// How Go's runtime begins the line that says why it is about to stop.
const LAST_WORDS: [&str; 2] = ["panic: ", "fatal error: "];

pub(crate) struct Wasi {
    context: WasiCtx,
    table: ResourceTable,
}

impl Wasi {
    /// A pure hook's date and random bytes are fixed. Its monotonic clock runs, or Go's scheduler would wait for ever.
    pub fn new(log: &Arc<Log>, last_error: &Arc<Mutex<Option<String>>>, is_pure: bool) -> Self {
        let printer = |level| {
            let (log, last_error) = (log.clone(), last_error.clone());
            Printer(Arc::new(Lines { log, level, last_error, pending: Mutex::default() }))
        };
        let mut builder = WasiCtx::builder();
        builder
            .arg(PROGRAM_NAME)
            .stdout(printer(Level::Info))
            .stderr(printer(Level::Warn))
            .allow_tcp(false)
            .allow_udp(false)
            .max_random_size(LARGEST_WRITE as u64);
        if is_pure {
            let fixed = || Deterministic::new((0..=u8::MAX).map(|byte| byte.wrapping_mul(167)).collect());
            builder.wall_clock(Stopped).secure_random(fixed()).insecure_random(fixed()).insecure_random_seed(0);
        }
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        Self { context: builder.build(), table }
    }

    pub fn view(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.context, table: &mut self.table }
    }
}

/// A pure hook's date.
struct Stopped;

impl HostWallClock for Stopped {
    fn resolution(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}

/// Sends what is printed to the log, a line at a time.
struct Lines {
    log: Arc<Log>,
    level: Level,
    last_error: Arc<Mutex<Option<String>>>,
    pending: Mutex<String>,
}

impl Lines {
    fn print(&self, bytes: &[u8]) {
        let mut pending = self.pending.lock();
        for piece in String::from_utf8_lossy(bytes).split_inclusive('\n') {
            pending.push_str(piece);
            if piece.ends_with('\n') || shorten(&pending).len() < pending.len() {
                let line = std::mem::take(&mut *pending);
                if LAST_WORDS.iter().any(|start| line.starts_with(start)) {
                    *self.last_error.lock() = Some(shorten(line.trim_end()).into());
                }
                self.log.write(self.level, line.trim_end());
            }
        }
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        if !self.pending.lock().is_empty() {
            self.print(b"\n");
        }
    }
}

#[derive(Clone)]
struct Printer(Arc<Lines>);

impl IsTerminal for Printer {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Printer {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[async_trait::async_trait]
impl Pollable for Printer {
    async fn ready(&mut self) {}
}

impl OutputStream for Printer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.print(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(LARGEST_WRITE)
    }
}

impl AsyncWrite for Printer {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<std::io::Result<usize>> {
        self.0.print(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
