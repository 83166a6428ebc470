//! A source that is down, slow or answers nonsense.

use super::*;
use crate::harness::webhook::Gate;

const NAMED: &str = "plugin \"probe\"";

fn set_limits(server: &Server, limits: &str) {
    let plugin = server.merge(PLUGIN, &format!("{{spec: {{limits: {limits}}}}}")).is(200);
    eventually("the limits", || server.get(PLUGIN).body["status"]["observedGeneration"] == *plugin.meta("generation"));
}

#[test]
fn nonsense_is_a_bad_gateway_that_names_the_plugin_and_the_cause() {
    let (server, source) = serve(ALL_HOOKS);
    set_limits(&server, "{memoryMiB: 256, timeoutMilliseconds: 30000}");
    let one = format!("{THINGS}/a");
    let everywhere = THINGS.replace("/namespaces/default", "");
    for (path, order, cause) in [
        (THINGS, "<html>", "expected value"),
        (THINGS, "{texts: ['{no']}", "not JSON"),
        (THINGS, "{objects: [null]}", "nothing in place of an object"),
        (THINGS, "{objects: [{kind: Pod, metadata: {name: a}}]}", "kind is \"Pod\""),
        (THINGS, "{objects: [{apiVersion: probe.example.com/v2, metadata: {name: a}}]}", "apiVersion is"),
        (THINGS, "{objects: [{metadata: {name: a, namespace: other}}]}", "namespace is \"other\""),
        (&everywhere, "{objects: [{metadata: {name: a}}]}", "whose namespace is nothing"),
        (THINGS, "{objects: [{metadata: 1}]}", "metadata is not an object"),
        (THINGS, "{objects: [{}]}", "name is nothing"),
        (THINGS, "{objects: [{metadata: {name: a/b}}]}", "name is \"a/b\""),
        (
            THINGS,
            "{objects: [{metadata: {name: a}}, {metadata: {name: b}}, {metadata: {name: a}}]}",
            "\"default/a\" twice",
        ),
        (THINGS, "{objects: [{metadata: {name: a}, spec: {a: 1}}]}", "spec.a"),
        (THINGS, "{objects: [{metadata: {name: a, labels: {b: 'c d'}}}]}", "metadata.labels"),
        (THINGS, "{many: 50001}", "the limit is 50000"),
        (THINGS, "{many: 33, padding: 1048576}", "exceeds the limit of 33554432 bytes"),
        (THINGS, "{many: 1, padding: 1600000}", "the limit for an object"),
        (THINGS, "{deny: 404}", "the source says no"),
        (THINGS, "{act: trap}", "trapped"),
        (&one, "{objects: [{metadata: {name: b}}]}", "name is \"b\""),
    ] {
        source.always(order);
        let message = server.get(path).is(502)["message"].take();
        [NAMED, cause].iter().for_each(|part| says(message.text(), part));
    }
    source.script(|call| (call["hook"] == "create").then(|| yaml("{objects: [{metadata: {name: other}}]}")));
    server.post(THINGS, &thing("a", "x")).refused(502, NAMED);
    source.always("{deny: 404}");
    server.get(&one).refused(404, "not found");
    source.always("{deny: 403}");
    server.get(THINGS).refused(403, "the source says no");
}

#[test]
fn a_source_that_is_down_or_slow_is_never_a_404_or_an_empty_list() {
    let (server, source) = serve(ALL_HOOKS);
    let one = &format!("{THINGS}/a");
    let all_fail_with = |code| {
        for reply in [server.get(THINGS), server.get(one), server.delete(one), server.post(THINGS, &thing("a", "x"))] {
            assert!(reply.headers.get("retry-after").is_none());
            reply.refused(code, NAMED);
        }
    };
    source.always("null");
    all_fail_with(503);
    let gate = Gate::default();
    let held = gate.clone();
    source.script(move |_| {
        held.wait();
        None
    });
    set_limits(&server, "{httpTimeoutMilliseconds: 100, timeoutMilliseconds: 200}");
    all_fail_with(504);
    gate.open();
    source.always("{act: spin}");
    server.get(THINGS).refused(504, "exceeded its time limit");
    server.merge(PLUGIN, "{spec: {allowedHosts: null}}").is(200);
    server.get(THINGS).refused(502, "is not in spec.allowedHosts");
}

#[test]
fn a_stalled_source_takes_no_seat_and_no_instance_from_anything_else() {
    let (server, source) =
        (Server::start("--max-requests-inflight=10 --max-mutating-requests-inflight=10"), Source::start());
    let mut config = source.config(ALL_HOOKS);
    let mut stored = things("v1")["resources"][0].take();
    stored["group"] = "stored.example.com".into();
    config["manifest"]["resources"].as_array_mut().unwrap().push(stored);
    server.write("config.json", config.to_string());
    server.plugin(&source.flags()).unwrap();
    server.plugin("install @projects --grant").unwrap();
    let gate = Gate::default();
    let held = gate.clone();
    source.script(move |_| {
        held.wait();
        None
    });
    std::thread::scope(|scope| {
        let api = &server.api;
        let stall = |index: usize| {
            scope.spawn(move || {
                if index.is_multiple_of(2) {
                    api.get(THINGS)
                } else {
                    api.post(THINGS, &thing(&format!("n{index}"), "x"))
                }
            })
        };
        let stalled: Vec<_> = (0..200).map(stall).collect();
        eventually("the source to be asked", || source.host.heads().len() >= 32);
        let stored = THINGS.replace("probe.", "stored.");
        server.post(&stored, &thing("a", "x").replace("probe.", "stored.")).is(201);
        server.get(&stored).is(200);
        server.get("/apis/projects.example.com/v1/projects").is(200);
        let was_stalled = stalled.iter().any(|thread| !thread.is_finished());
        gate.open();
        assert!(was_stalled);
        for reply in stalled.into_iter().map(|thread| thread.join().unwrap()) {
            assert!(
                reply.code < 300 || (reply.code > 502 && reply.body["message"].text().contains(NAMED)),
                "{}",
                reply.text
            );
        }
    });
}

#[test]
fn our_garbage_collector_leaves_what_a_computed_object_owns_and_never_asks_the_source() {
    let (server, source) = serve(ALL_HOOKS);
    source.always("null");
    let maps = "/api/v1/namespaces/default/configmaps";
    let owned = |name: &str, api_version: &str, kind: &str| {
        let owner = format!("{{apiVersion: {api_version}, kind: {kind}, name: a, uid: {name}}}");
        server.post(maps, &format!("{{metadata: {{name: {name}, ownerReferences: [{owner}]}}}}")).is(201);
    };
    owned("kept", "probe.example.com/v1", "Thing");
    owned("orphan", "v1", "Secret");
    server.gone(&format!("{maps}/orphan"));
    server.get(&format!("{maps}/kept")).is(200);
    assert_eq!(source.host.heads(), [""; 0]);
}
