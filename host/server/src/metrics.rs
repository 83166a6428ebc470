//! Prometheus metrics. Those that kube-apiserver also has keep its names. No label's value comes from a client.

use std::time::Duration;

use api::request::Action;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::call::Call;
use crate::catalog::Catalog;

type Labels = Vec<(&'static str, String)>;
type Histograms<L = Labels> = Family<L, Histogram, fn() -> Histogram>;

type SeriesKey = (&'static str, Option<(usize, u32)>, u16);

const KNOWN_SERIES: usize = 4096;
const VERBS: [(&str, &str); 8] = [
    ("get", "GET"),
    ("list", "LIST"),
    ("watch", "WATCH"),
    ("create", "POST"),
    ("update", "PUT"),
    ("patch", "PATCH"),
    ("delete", "DELETE"),
    ("deletecollection", "DELETECOLLECTION"),
];

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}

fn histograms() -> Histograms {
    Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_1, 3.0, 13)))
}

pub struct Metrics {
    requests: Family<Labels, Counter>,
    request_seconds: Histograms,
    /// The two above, by verb, resource's stamp and version, and code. Making labels costs as much as answering a get.
    known_series: parking_lot::RwLock<std::collections::BTreeMap<SeriesKey, (Counter, Histogram)>>,
    plugins: parking_lot::Mutex<std::collections::BTreeMap<String, std::sync::Arc<PluginMetrics>>>,
}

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

impl Default for Metrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            request_seconds: histograms(),
            known_series: Default::default(),
            plugins: parking_lot::Mutex::default(),
        }
    }
}

impl Metrics {
    pub fn request(&self, catalog: &Catalog, action: &Action, code: u16, elapsed: Duration) {
        let verb = VERBS.iter().find(|(verb, _)| *verb == action.verb).map_or("other", |(_, label)| *label);
        let served = catalog.served(&action.group, &action.version, &action.resource);
        let (is_served, key) = (served.is_some(), (verb, served.map(|served| served.incarnation()), code));
        let record = |(count, seconds): &(Counter, Histogram)| {
            count.inc();
            seconds.observe(elapsed.as_secs_f64());
        };
        if action.subresource.is_empty() && self.known_series.read().get(&key).map(record).is_some() {
            return;
        }
        let [group, version, resource] =
            [&action.group, &action.version, &action.resource].map(|part| if is_served { part.as_str() } else { "" });
        let subresource = if is_served && (code < 400 || matches!(action.subresource.as_str(), "status" | "scale")) {
            action.subresource.as_str()
        } else {
            ""
        };
        let mut series = labels([
            ("verb", verb),
            ("group", group),
            ("version", version),
            ("resource", resource),
            ("subresource", subresource),
        ]);
        let seconds = self.request_seconds.get_or_create_owned(&series);
        series.push(("code", code.to_string()));
        let both = (self.requests.get_or_create_owned(&series), seconds);
        record(&both);
        if action.subresource.is_empty() {
            let mut known = self.known_series.write();
            if known.len() >= KNOWN_SERIES {
                known.clear();
            }
            known.insert(key, both);
        }
    }

    pub fn plugin(&self, name: &str) -> std::sync::Arc<PluginMetrics> {
        let mut plugins = self.plugins.lock();
        plugins.retain(|_, metrics| std::sync::Arc::strong_count(metrics) > 1);
        plugins.entry(name.into()).or_default().clone()
    }

    pub fn encode(&self, call: &Call) -> String {
        let mut registry = Registry::default();
        registry.register("apiserver_request", "Requests, by verb, resource and HTTP code", self.requests.clone());
        registry.register(
            "apiserver_request_duration_seconds",
            "Time until the reply began",
            self.request_seconds.clone(),
        );
        let [in_flight, objects, watches] = [(); 3].map(|()| Family::<Labels, Gauge>::default());
        for (kind, count) in ["readOnly", "mutating"].into_iter().zip(call.server.flow.in_progress()) {
            in_flight.get_or_create(&labels([("request_kind", kind)])).set(count as i64);
        }
        for resource in call.catalog.resources().filter(|resource| resource.is_stored() && !resource.is_alias()) {
            let (definition, collection) = (&resource.definition, &resource.collection);
            objects
                .get_or_create(&labels([("resource", &definition.full_name())]))
                .set(collection.snapshot().len() as i64);
            watches
                .get_or_create(&labels([
                    ("verb", "WATCH"),
                    ("group", &definition.group),
                    ("resource", &definition.names.plural),
                ]))
                .set(collection.watchers() as i64);
        }
        registry.register("apiserver_current_inflight_requests", "Requests in progress", in_flight);
        registry.register("apiserver_storage_objects", "Stored objects", objects);
        registry.register("apiserver_longrunning_requests", "Open watches", watches);
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode_registry(&mut text, &registry);
        text + &self.encode_plugins() + "# EOF\n"
    }

    /// Each plugin has a registry of its own, and the format wants each metric's lines together, under one header.
    fn encode_plugins(&self) -> String {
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
            for (name, own) in self.plugins.lock().iter() {
                let (mut registry, mut lines) =
                    (Registry::with_labels([("plugin".into(), name.clone().into())].into_iter()), String::new());
                register(&mut registry, own);
                let _ = prometheus_client::encoding::text::encode_registry(&mut lines, &registry);
                text.extend(lines.split_inclusive('\n').filter(|line| !has_header || !line.starts_with('#')));
                has_header |= !lines.is_empty();
            }
        }
        text
    }
}
