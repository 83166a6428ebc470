//! The plugins' Prometheus metrics.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use controllers::QueueMetrics;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::slot::Slot;

type Histograms<Labels> = Family<Labels, Histogram, fn() -> Histogram>;

/// One plugin's series. They go when the plugin does.
pub struct PluginMetrics {
    /// By hook and result: `ok`, `refused`, `trap`, `timeout` and so on.
    calls: Family<[(&'static str, &'static str); 2], Counter>,
    seconds: Histograms<[(&'static str, &'static str); 1]>,
    /// Writes that a plugin in monitor mode would have refused or changed.
    pub monitored: Counter,
    controllers: Mutex<BTreeMap<String, Arc<ControllerMetrics>>>,
}

pub struct ControllerMetrics {
    reconciles: Family<[(&'static str, &'static str); 1], Counter>,
    errors: Counter,
    seconds: Histogram,
    active_workers: Gauge,
    pub max_workers: Gauge,
    pub queue: QueueMetrics,
    pub throttled: Counter,
    pub failing: Gauge,
}

impl Default for ControllerMetrics {
    fn default() -> Self {
        let reconciles = Family::default();
        for result in ["error", "requeue", "requeue_after", "success"] {
            reconciles.get_or_create_owned(&[("result", result)]);
        }
        Self {
            reconciles,
            errors: Counter::default(),
            seconds: Histogram::new(exponential_buckets(0.000_1, 4.0, 11)),
            active_workers: Gauge::default(),
            max_workers: Gauge::default(),
            queue: QueueMetrics::default(),
            throttled: Counter::default(),
            failing: Gauge::default(),
        }
    }
}

/// A reconcile in progress.
pub struct ActiveWorker<'a>(&'a ControllerMetrics, Instant);

impl ControllerMetrics {
    pub fn begin(&self) -> ActiveWorker<'_> {
        self.active_workers.inc();
        ActiveWorker(self, Instant::now())
    }
}

impl ActiveWorker<'_> {
    pub fn end(self, result: &'static str) {
        self.0.reconciles.get_or_create(&[("result", result)]).inc();
        self.0.errors.inc_by((result == "error").into());
        self.0.seconds.observe(self.1.elapsed().as_secs_f64());
    }
}

impl Drop for ActiveWorker<'_> {
    fn drop(&mut self) {
        self.0.active_workers.dec();
    }
}

impl PluginMetrics {
    pub fn controller(&self, name: &str) -> Arc<ControllerMetrics> {
        self.controllers.lock().entry(name.into()).or_default().clone()
    }

    pub fn retain_controllers(&self, exists: impl Fn(&str) -> bool) {
        self.controllers.lock().retain(|name, _| exists(name));
    }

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
            controllers: Mutex::default(),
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

    pub fn encode(&self) -> String {
        let plugins = self.0.lock().clone();
        let label = |key: &'static str, value: &String| (key.into(), value.clone().into());
        let mut of_controllers = Vec::new();
        for (plugin, own) in &plugins {
            let labels = |name| vec![label("plugin", plugin), label("controller", name), label("name", name)];
            of_controllers.extend(own.controllers.lock().iter().map(|(name, own)| (labels(name), own.clone())));
        }
        let of_plugins: Vec<_> = plugins.iter().map(|(name, own)| (vec![label("plugin", name)], own.clone())).collect();
        encode_all(&of_plugins, PLUGIN_SERIES) + &encode_all(&of_controllers, CONTROLLER_SERIES)
    }
}

/// What each Plugin's status says, and whether this replica runs it.
pub fn encode_conditions(slots: &BTreeMap<String, Slot>) -> String {
    let [conditions, running] = [(); 2].map(|()| Family::<Vec<(&str, String)>, Gauge>::default());
    for (name, slot) in slots {
        let plugin = ("plugin", name.clone());
        for own in &slot.status.conditions {
            let labels = vec![plugin.clone(), ("condition", own.kind.clone()), ("reason", own.reason.clone())];
            conditions.get_or_create(&labels).set(own.holds().into());
        }
        running.get_or_create(&vec![plugin]).set(slot.servable().is_some().into());
    }
    let mut registry = Registry::default();
    registry.register("wasm_plugin_condition", "1 if the Plugin's condition is true", conditions);
    registry.register("wasm_plugin_running", "1 if this replica runs the plugin", running);
    let mut text = String::new();
    let _ = prometheus_client::encoding::text::encode_registry(&mut text, &registry);
    text
}

type Labels = Vec<(Cow<'static, str>, Cow<'static, str>)>;
type Registration<T> = fn(&mut Registry, &T);

macro_rules! series {
    ($($name:literal, $help:literal, $($field:ident).+;)*) => {
        &[$(|registry, own| registry.register($name, $help, own.$($field).+.clone())),*]
    };
}

const PLUGIN_SERIES: &[Registration<PluginMetrics>] = series! {
    "wasm_plugin_calls", "Hook calls, by result", calls;
    "wasm_plugin_call_duration_seconds", "Time in each hook", seconds;
    "wasm_plugin_monitored", "Writes that monitor mode let through, or kept a controller from making", monitored;
};

/// Those that controller-runtime and client-go also have keep their names.
const CONTROLLER_SERIES: &[Registration<ControllerMetrics>] = series! {
    "controller_runtime_reconcile", "Reconciles, by result", reconciles;
    "controller_runtime_reconcile_errors", "Reconciles that failed", errors;
    "controller_runtime_reconcile_time_seconds", "Time for a reconcile, with its writes", seconds;
    "controller_runtime_active_workers", "Reconciles in progress", active_workers;
    "controller_runtime_max_concurrent_reconciles", "Reconciles that may start at once", max_workers;
    "workqueue_depth", "Objects that are waiting for a worker", queue.depth;
    "workqueue_adds", "Objects that have joined the queue", queue.adds;
    "workqueue_retries", "Reconciles that are to be repeated with backoff", queue.retries;
    "workqueue_queue_duration_seconds", "Time that an object waited for its reconcile", queue.queue_duration;
    "workqueue_work_duration_seconds", "Time that an object spent with a worker", queue.work_duration;
    "wasm_plugin_controller_throttled", "Reconciles of objects that are being slowed", throttled;
    "wasm_plugin_controller_failing_objects", "Objects whose last reconcile failed", failing;
};

/// Each owner has a registry of its own, and the format wants each metric's lines together, under one header.
fn encode_all<T>(owners: &[(Labels, Arc<T>)], series: &[Registration<T>]) -> String {
    let mut text = String::new();
    for register in series {
        let mut has_header = false;
        for (labels, own) in owners {
            let mut registry = Registry::with_labels(labels.iter().cloned());
            let mut lines = String::new();
            register(&mut registry, own);
            let _ = prometheus_client::encoding::text::encode_registry(&mut lines, &registry);
            text.extend(lines.split_inclusive('\n').filter(|line| !has_header || !line.starts_with('#')));
            has_header |= !lines.is_empty();
        }
    }
    text
}
