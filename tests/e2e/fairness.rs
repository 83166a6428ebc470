//! No user, namespace or webhook takes what another needs.

use std::io::Write;
use std::process::Stdio;

use api::Json;
use serde_json::json;

use crate::harness::probe::{THINGS, things};
use crate::harness::webhook::{Gate, Webhook, allow};
use crate::harness::{Process, Server, eventually, tool};
use crate::late_controllers::{WIDGETS, define_widgets};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

#[test]
fn unfinished_bodies_take_no_seats() {
    let mut server =
        Server::prepare("--max-mutating-requests-inflight=4 --audit-log-path=audit --audit-policy-file=policy");
    server.write("policy", "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata, users: [alice]}]}");
    server.launch().unwrap();
    let stall = |_| {
        let mut client = server.command(
            &tool("openssl"),
            &format!("s_client -quiet -connect {}", server.url.trim_start_matches("https://")),
        );
        let mut client =
            Process(client.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        let head = "POST /apis/authentication.k8s.io/v1/selfsubjectreviews HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer alice\r\nContent-Length: 100";
        write!(client.0.stdin.as_mut().unwrap(), "{head}\r\n\r\n{{").unwrap();
        client
    };
    let _stalled: Vec<Process> = (0..10).map(stall).collect();
    eventually("the requests to begin", || server.read("audit").matches("RequestReceived\"").count() == 10);
    server.post(MAPS, "metadata: {name: a}").is(201);
    assert!(server.get("/metrics").text.contains("mutating\"} 0"));
}

#[test]
fn creates_that_wait_for_a_webhook_hold_up_none_in_another_namespace() {
    for (seats, waiting) in [(200, 40), (10, 8)] {
        let server = Server::start(&format!("--max-mutating-requests-inflight={seats}"));
        server.install_probe(&things("v1"), "").unwrap();
        server.kubectl("create namespace other").unwrap();
        let gate = Gate::default();
        let held = gate.clone();
        let webhook = Webhook::start(move |request| {
            if request["namespace"] == "default" {
                held.wait();
            }
            allow()
        });
        webhook.register(&server, "Validating", "operations: [CREATE], resources: [things]");
        std::thread::scope(|scope| {
            let server = &server;
            let slow: Vec<_> =
                (0..40).map(|index| scope.spawn(move || server.thing(&format!("t{index}"), "").code)).collect();
            eventually("the webhook to hold them", || {
                webhook.requests().len() >= waiting || slow.iter().any(|create| create.is_finished())
            });
            let elsewhere = server.post(
                &THINGS.replace("default", "other"),
                "{apiVersion: probe.example.com/v1, kind: Thing, metadata: {name: t}}",
            );
            let calls = webhook.requests().len();
            gate.open();
            elsewhere.is(201);
            assert_eq!(calls, waiting + 1, "with {seats} seats");
        });
    }
}

#[test]
fn heavy_validation_rules_hold_up_no_other_request() {
    let mut server = Server::start("");
    server.kubectl("create namespace team").unwrap();
    let rule = |index| format!("{{rule: 'self.all(a, self.all(b, a + b + {index} >= 0))'}}");
    let rules = (0..12).map(rule).collect::<Vec<_>>().join(", ");
    let numbers =
        format!("{{type: array, maxItems: 400, items: {{type: integer}}, x-kubernetes-validations: [{rules}]}}");
    define_widgets(&server, &format!("{{type: object, properties: {{numbers: {numbers}}}}}"));
    let widget = |name: &str, count| json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}, "numbers": vec![1; count]});
    server.send("POST", WIDGETS, &widget("offloaded", 50)).is(201);
    let mut negative = widget("refused", 50);
    negative["numbers"][49] = (-20).into();
    assert_eq!(server.send("POST", WIDGETS, &negative).is(422)["details"]["causes"].items().len(), 12);

    let count = std::thread::available_parallelism().unwrap().get() + 4;
    let process = server.process.take();
    std::thread::scope(|scope| {
        let heavy: Vec<_> =
            (0..count).map(|_| scope.spawn(|| server.send("POST", WIDGETS, &widget("heavy", 400)))).collect();
        eventually("the rules to run", || {
            server.get("/metrics").text.contains(&format!("mutating\"}} {count}"))
                || heavy.iter().any(|create| create.is_finished())
        });
        server.get("/livez").is(200);
        server.post(MAPS, "metadata: {name: a}").is(201);
        assert!(heavy.iter().all(|create| !create.is_finished()));
        drop(process);
    });
}

#[test]
fn an_object_whose_fields_fail_spoils_only_the_lists_that_cover_it() {
    let server = Server::start("");
    let mut manifest = things("v1");
    manifest["resources"][0]["versions"][0].set("selectableFields", json!([{"name": "letter"}]));
    server.install_probe(&manifest, "").unwrap();
    server.kubectl("create namespace other").unwrap();
    let other = THINGS.replace("default", "other");
    server
        .post(&other, "{apiVersion: probe.example.com/v1, kind: Thing, metadata: {name: good}, spec: {a: x}}")
        .is(201);
    server.thing("bad", "fields.trap").is(201);
    assert_eq!(server.get(&format!("{other}?fieldSelector=letter=x")).is(200)["items"][0].name(), "good");
    server.get(&format!("{THINGS}?fieldSelector=letter=x")).refused(500, "default/bad");
    server.delete(&format!("{THINGS}/bad")).is(200);
    server.get(&format!("{THINGS}?fieldSelector=letter=x")).is(200);
}

#[test]
fn large_updates_in_one_namespace_do_not_expire_a_list_in_another() {
    let server = Server::start("");
    ["a", "b"].iter().for_each(|name| drop(server.post(MAPS, &format!("metadata: {{name: {name}}}")).is(201)));
    let page = server.get(&format!("{MAPS}?limit=1")).is(200);
    let busy = "/api/v1/namespaces/kube-public/configmaps";
    server.send("POST", busy, &json!({"metadata": {"name": "large"}, "data": {"a": "x".repeat(900_000)}})).is(201);
    (0..40).for_each(|index| drop(server.merge(&format!("{busy}/large"), &format!("data: {{b: v{index}}}")).is(200)));
    let next = server.get(&format!("{MAPS}?limit=1&continue={}", page.meta("continue").text())).is(200);
    assert_eq!(next["items"][0].name(), "b");
}
