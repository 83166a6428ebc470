//! `serve`.

use std::sync::atomic::{AtomicBool, Ordering};

use app::Running;
use clap::Args;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::terminal::say;

#[derive(Args)]
pub struct Serve {
    /// How much to log. From 3, every request, and plugins' debug lines
    #[arg(short, long = "v", default_value_t = 0, value_name = "LEVEL")]
    verbosity: u8,
    /// The format of log lines, which go to standard error
    #[arg(long, default_value = "text", value_parser = ["text", "json"])]
    logging_format: String,
    #[command(flatten)]
    pub options: config::Options,
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<()> {
        log_to_stderr(self.verbosity, self.logging_format == "json");
        allocator::keep_releasing()?;
        let mut signals = Signals::new()?;
        let running = tokio::select! {
            running = app::start(self.options) => running?,
            () = signals.next() => return Ok(()),
        };
        tracing::info!(url = running.url, "ready");
        announce(&running)?;
        signals.next().await;
        tracing::info!("stopping");
        // A second signal does not wait.
        tokio::select! {
            () = running.stop() => {}
            () = signals.next() => {}
        }
        Ok(())
    }
}

/// SIGTERM and Ctrl-C.
pub struct Signals([Signal; 2]);

impl Signals {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

pub fn log_to_stderr(verbosity: u8, as_json: bool) {
    // Libraries stay quiet at every level: their debug lines can hold headers.
    let filter = Targets::new()
        .with_default(Level::ERROR)
        .with_target("wasm_apiserver", if verbosity >= 3 { Level::DEBUG } else { Level::INFO });
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry().with(if as_json { lines.json().boxed() } else { lines.boxed() }).with(filter).init();
}

/// What plugins log or print, and nothing of the server's own, until `is_muted` is set.
pub fn log_plugins_to_stderr(is_muted: &'static AtomicBool) {
    let writer = std::io::stderr.with_filter(|_| !is_muted.load(Ordering::Relaxed));
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false).without_time();
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("wasm_apiserver_runtime::log", Level::DEBUG))
        .init();
}

pub fn announce(running: &Running) -> std::io::Result<()> {
    let path = std::path::absolute(&running.kubeconfig)?.display().to_string();
    let kubectl = std::env::var("KUBECTL").unwrap_or("kubectl".into());
    say(format!(
        "Serving on {}. In another terminal, try:\n\n    {} --kubeconfig {} api-resources\n",
        running.url,
        quoted(&kubectl),
        quoted(&path)
    ));
    Ok(())
}

/// A word that can be pasted into a shell.
pub fn quoted(word: &str) -> String {
    if word.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
