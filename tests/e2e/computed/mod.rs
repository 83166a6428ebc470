//! Computed resources. Most tests use the probe, whose backend does what a mock source says.

mod cache;
mod faults;
mod in_a_cluster;
mod projects;
mod secrets;
mod verbs;
mod watches;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use api::Json;
use api::options::Query;
use serde_json::{Value, json};

use crate::harness::mock_host::{MockHost, ok};
use crate::harness::probe::{THINGS, things};
use crate::harness::{Api, Server, eventually, says, yaml};

const PLUGIN: &str = "/apis/wasm-apiserver.io/v1alpha1/plugins/probe";
const ALL_HOOKS: &str = "{hooks: [get, list, create, update, delete]}";

type Script = Arc<dyn Fn(&Value) -> Option<Value> + Send + Sync>;

/// Another system, which keeps Things. It drops nothing for a selector, and gives each write a version of its own.
struct Source {
    host: MockHost,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    objects: BTreeMap<(String, String), Value>,
    calls: Vec<Value>,
    script: Option<Script>,
}

impl State {
    fn answer(&mut self, call: &Value) -> Value {
        let key = (call["namespace"].text().to_owned(), call["name"].text().to_owned());
        let mut sent = call["arguments"][0].clone();
        sent.set_meta("resourceVersion", format!("etag-{}", self.calls.len()));
        let objects: Vec<Value> = match (call["hook"].text(), call["dryRun"].is_true()) {
            ("get", _) => self.objects.get(&key).cloned().into_iter().collect(),
            ("list", _) => {
                let within = self.objects.iter().filter(|(own, _)| key.0.is_empty() || own.0 == key.0);
                within.map(|(_, object)| object.clone()).collect()
            }
            ("delete", is_dry) => {
                self.objects.retain(|own, _| is_dry || *own != key);
                Vec::new()
            }
            (_, is_dry) => {
                self.objects.extend((!is_dry).then(|| (key, sent.clone())));
                vec![sent]
            }
        };
        json!({ "objects": objects })
    }
}

impl Source {
    fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let host = MockHost::start(move |path, stream| {
            let call: Value = serde_json::from_str(Query::parse(&path[2..]).text("call")).unwrap();
            shared.lock().unwrap().calls.push(call.clone());
            let script = shared.lock().unwrap().script.clone();
            let order = script.and_then(|script| script(&call)).unwrap_or_else(|| shared.lock().unwrap().answer(&call));
            // Null stands for a source that hangs up.
            if !order.is_null() {
                ok(stream, &api::object::plain(&order));
            }
        });
        Self { host, state }
    }

    /// Where this gives nothing, the source answers as usual.
    fn script(&self, script: impl Fn(&Value) -> Option<Value> + Send + Sync + 'static) {
        self.state.lock().unwrap().script = Some(Arc::new(script));
    }

    fn always(&self, order: &str) {
        let order = yaml(order);
        self.script(move |_| Some(order.clone()));
    }

    fn put(&self, name: &str, letter: &str) {
        let object =
            json!({"metadata": {"namespace": "default", "name": name, "labels": {"a": letter}}, "spec": {"a": letter}});
        self.state.lock().unwrap().objects.insert(("default".into(), name.into()), object);
    }

    fn remove(&self, name: &str) {
        self.state.lock().unwrap().objects.remove(&("default".into(), name.into())).unwrap();
    }

    fn calls(&self, hook: &str) -> Vec<Value> {
        self.state.lock().unwrap().calls.iter().filter(|call| call["hook"] == hook).cloned().collect()
    }

    /// The probe's config, for Things with this `computed`.
    fn config(&self, computed: &str) -> Value {
        let mut manifest = things("v1");
        let (computed, resource) = (yaml(computed), &mut manifest["resources"][0]);
        for version in resource.items_at("versions") {
            version.set("selectableFields", json!([{"name": "letter"}]));
            if !computed["hooks"].has_text("update") {
                version.unset("subresources");
            }
        }
        resource.set("computed", computed);
        manifest.set("grants", yaml("[{resource: configmaps, verbs: [get, create, delete]}]"));
        json!({"manifest": manifest, "source": self.host.url("/")})
    }

    fn flags(&self) -> String {
        format!("install @probe --config config.json --grant --allow-host {}", self.host.address)
    }

    fn install(&self, server: &Server, computed: &str) -> Result<String, String> {
        server.write("config.json", self.config(computed).to_string());
        server.plugin(&self.flags())
    }
}

fn serve(computed: &str) -> (Server, Source) {
    let (server, source) = (Server::start(""), Source::start());
    source.install(&server, computed).unwrap();
    server.kubectl("create clusterrole things --verb * --resource things.probe.example.com").unwrap();
    server.kubectl("create clusterrolebinding things --clusterrole things --group system:authenticated").unwrap();
    (server, source)
}

fn thing(name: &str, letter: &str) -> String {
    format!("{{apiVersion: probe.example.com/v1, kind: Thing, metadata: {{name: '{name}'}}, spec: {{a: {letter}}}}}")
}

fn names(list: &Value) -> Vec<String> {
    list["items"].items().iter().map(|item| item.name().into()).collect()
}

fn version(object: &Value) -> i64 {
    object.meta("resourceVersion").text().parse().unwrap()
}

/// Such as `ADDED a`, or `ERROR 410`.
fn next(watch: &mut impl Iterator<Item = Value>) -> String {
    let event = watch.next().unwrap();
    format!("{} {}{}", event["type"].text(), event["object"].name(), api::object::plain(&event["object"]["code"]))
}
