//! Prometheus metrics. Those that kube-apiserver also has keep its names. No label's value comes from a client.

use std::time::Duration;

use crate::flow::FlowControl;
use api::Verb;
use api::request::Action;
use model::Catalog;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels = Vec<(&'static str, String)>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

type SeriesKey = (&'static str, Option<(usize, u32)>, u16);

const KNOWN_SERIES: usize = 4096;

fn verb_label(verb: &Verb) -> &'static str {
    match verb {
        Verb::Get => "GET",
        Verb::List => "LIST",
        Verb::Watch => "WATCH",
        Verb::Create => "POST",
        Verb::Update => "PUT",
        Verb::Patch => "PATCH",
        Verb::Delete => "DELETE",
        Verb::DeleteCollection => "DELETECOLLECTION",
        Verb::Other(_) => "other",
    }
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}

pub struct RequestMetrics {
    requests: Family<Labels, Counter>,
    request_seconds: Histograms,
    /// The two above, by verb, resource's stamp and version, and code. Making labels costs as much as answering a get.
    known_series: parking_lot::RwLock<std::collections::BTreeMap<SeriesKey, (Counter, Histogram)>>,
}

impl Default for RequestMetrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            request_seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_1, 3.0, 13))),
            known_series: Default::default(),
        }
    }
}

impl RequestMetrics {
    pub(crate) fn record(&self, catalog: &Catalog, action: &Action, code: u16, elapsed: Duration) {
        let verb = verb_label(&action.verb);
        let served = catalog.served(&action.group, &action.version, &action.resource);
        let is_served = served.is_some();
        let key = (verb, served.map(|served| served.id()), code);
        let record = |(count, seconds): &(Counter, Histogram)| {
            count.inc();
            seconds.observe(elapsed.as_secs_f64());
        };
        if action.subresource.is_none() && self.known_series.read().get(&key).map(record).is_some() {
            return;
        }
        let [group, version, resource] =
            [&action.group, &action.version, &action.resource].map(|part| if is_served { part.as_str() } else { "" });
        let subresource =
            if is_served && (code < 400 || !action.subresource.is_custom()) { action.subresource.as_str() } else { "" };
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
        if action.subresource.is_none() {
            let mut known = self.known_series.write();
            if known.len() >= KNOWN_SERIES {
                known.clear();
            }
            known.insert(key, both);
        }
    }

    /// In the text format, without its last line.
    pub(crate) fn encode(&self, catalog: &Catalog, flow: &FlowControl) -> String {
        let mut registry = Registry::default();
        registry.register("apiserver_request", "Requests, by verb, resource and HTTP code", self.requests.clone());
        registry.register(
            "apiserver_request_duration_seconds",
            "Time until a request's reply began",
            self.request_seconds.clone(),
        );
        let in_flight = Family::<Labels, Gauge>::default();
        let objects = Family::<Labels, Gauge>::default();
        let watches = Family::<Labels, Gauge>::default();
        for (kind, count) in ["readOnly", "mutating", "computed"].into_iter().zip(flow.in_progress()) {
            in_flight.get_or_create(&labels([("request_kind", kind)])).set(count as i64);
        }
        for resource in catalog.resources().filter(|resource| resource.is_stored() && !resource.is_alias()) {
            let definition = &resource.definition;
            let collection = &resource.collection;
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
        text
    }
}
