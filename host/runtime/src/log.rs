//! A plugin's lines in the host's log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::bindings::wasm_apiserver::plugin::log::Level;

const LINE_BYTES: usize = 4 << 10;
const LINES_PER_WINDOW: u32 = 100;
const KEPT_LINES: usize = 1000;
const WINDOW: Duration = Duration::from_secs(10);

pub(crate) fn shorten(message: &str) -> &str {
    api::shorten(message, LINE_BYTES)
}

pub(crate) struct Log {
    plugin: String,
    /// When the window began, and the lines written in it.
    window: Mutex<(Instant, u32)>,
    /// For a plugin that is being built, whose lines are for its author.
    kept: Option<Mutex<Vec<String>>>,
}

impl Log {
    pub fn new(plugin: &str) -> Self {
        Self { plugin: plugin.into(), window: Mutex::new((Instant::now(), 0)), kept: None }
    }

    /// A log that writes nothing, and keeps the first lines for [`Self::take`].
    pub fn keeping() -> Self {
        Self { kept: Some(Mutex::default()), ..Self::new("") }
    }

    pub fn is_for_author(&self) -> bool {
        self.kept.is_some()
    }

    pub fn take(&self) -> Vec<String> {
        self.kept.as_ref().map(|kept| std::mem::take(&mut *kept.lock())).unwrap_or_default()
    }

    /// The text goes in as a quoted field, so that it cannot forge a line or drive a terminal.
    pub fn write(&self, level: Level, text: &str) {
        if level == Level::Debug && !tracing::enabled!(tracing::Level::DEBUG) {
            return;
        }
        if let Some(mut kept) = self.kept.as_ref().map(Mutex::lock) {
            if kept.len() < KEPT_LINES {
                kept.push(shorten(text).into());
            }
            return;
        }
        let mut window = self.window.lock();
        if window.0.elapsed() > WINDOW {
            *window = (Instant::now(), 0);
        }
        window.1 = window.1.saturating_add(1);
        let plugin = self.plugin.as_str();
        let text = shorten(text);
        match level {
            _ if window.1 == LINES_PER_WINDOW + 1 => {
                tracing::warn!(plugin, "dropping log lines past {LINES_PER_WINDOW} in {WINDOW:?}")
            }
            _ if window.1 > LINES_PER_WINDOW => {}
            Level::Debug => tracing::debug!(plugin, text, "plugin log"),
            Level::Info => tracing::info!(plugin, text, "plugin log"),
            Level::Warn => tracing::warn!(plugin, text, "plugin log"),
            Level::Error => tracing::error!(plugin, text, "plugin log"),
        }
    }
}
