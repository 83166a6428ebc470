//! The plugins' Prometheus metrics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Histograms<Labels> = Family<Labels, Histogram, fn() -> Histogram>;

/// One plugin's series. They go when the plugin does.
pub struct PluginMetrics {
    /// By hook and result: `ok`, `refused`, `trap`, `timeout` and so on.
    calls: Family<[(&'static str, &'static str); 2], Counter>,
    seconds: Histograms<[(&'static str, &'static str); 1]>,
    /// Writes that a plugin in monitor mode would have refused or changed.
    pub monitored: Counter,
}

impl PluginMetrics {
    pub fn call(&self, hook: &'static str, result: &'static str, elapsed: Duration) {
        self.calls.get_or_create(&[("hook", hook), ("result", result)]).inc();
        self.seconds.get_or_create(&[("hook", hook)]).observe(elapsed.as_secs_f64());
    }
}

impl Default for PluginMetrics {
    fn default() -> Self {
        Self {
            calls: Family::default(),
            seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_01, 4.0, 10))),
            monitored: Counter::default(),
        }
    }
}

#[derive(Default)]
pub struct MetricsByPlugin(Mutex<BTreeMap<String, Arc<PluginMetrics>>>);

impl MetricsByPlugin {
    pub fn plugin(&self, name: &str) -> Arc<PluginMetrics> {
        let mut plugins = self.0.lock();
        plugins.retain(|_, metrics| Arc::strong_count(metrics) > 1);
        plugins.entry(name.into()).or_default().clone()
    }

    /// Each plugin has a registry of its own, and the format wants each metric's lines together, under one header.
    pub fn encode(&self) -> String {
        let registrations: [fn(&mut Registry, &PluginMetrics); 3] = [
            |registry, own| registry.register("wasm_plugin_calls", "Hook calls, by result", own.calls.clone()),
            |registry, own| {
                registry.register("wasm_plugin_call_duration_seconds", "Time in each hook", own.seconds.clone())
            },
            |registry, own| {
                registry.register(
                    "wasm_plugin_monitored",
                    "Writes that monitor mode let through",
                    own.monitored.clone(),
                )
            },
        ];
        let mut text = String::new();
        for register in registrations {
            let mut has_header = false;
            for (name, own) in self.0.lock().iter() {
                let mut registry = Registry::with_labels([("plugin".into(), name.clone().into())].into_iter());
                let mut lines = String::new();
                register(&mut registry, own);
                let _ = prometheus_client::encoding::text::encode_registry(&mut lines, &registry);
                text.extend(lines.split_inclusive('\n').filter(|line| !has_header || !line.starts_with('#')));
                has_header |= !lines.is_empty();
            }
        }
        text
    }
}
