//! Bad input gets a quick refusal that names the limit, and old revisions expire.

use api::Json;

use crate::harness::{Server, eventually, says, yaml};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

#[test]
fn each_limit_is_named_in_its_refusal() {
    let server = Server::with_things();
    let json = "application/json";
    server.raw("POST", MAPS, json, " ".repeat(3 * 1024 * 1024 + 1)).refused(413, "3145728");
    server.raw("POST", MAPS, json, "[".repeat(100_000)).refused(400, "256 levels");
    server.raw("POST", MAPS, "application/yaml", "[".repeat(100_000)).is(400);
    let bomb: String =
        (0..30).map(|level| format!("a{}: &a{0} [*a{level}, *a{level}, *a{level}]\n", level + 1)).collect();
    server.raw("POST", MAPS, "application/yaml", format!("a0: &a0 [x]\n{bomb}")).refused(400, "limit");
    server.thing("t", "").is(201);
    let thing = format!("{}/t", crate::harness::probe::THINGS);
    let copies: Vec<_> =
        (0..40).map(|index| yaml(&format!("{{op: copy, from: /spec, path: /spec/c{index}}}"))).collect();
    server.send("JSON", &thing, &copies.into()).refused(422, "copies exceed the limit");
    server
        .send("JSON", &thing, &vec![yaml("{op: test, path: /kind, value: Thing}"); 10_001].into())
        .refused(413, "10000");
    server.send("MERGE", &thing, &serde_json::json!({"spec": {"a": "x".repeat(2 << 20)}})).refused(413, "1572864");
    server.merge(&thing, "spec: {tree: {child: {child: {size: x}}}}").refused(422, "spec.tree.child.child.size");
    server.get("/livez").is(200);
}

#[test]
fn a_tightened_schema_spares_unchanged_values_and_a_runaway_rule_is_stopped() {
    let server = Server::start("");
    let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let xs = "/apis/example.com/v1/xs";
    let versions = |more: &str| {
        format!(
            "[{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, properties: {{a: {{type: integer, {more}}}, b: {{type: integer}}}}}}}}}}]"
        )
    };
    let redefine = |more: &str| {
        server.merge(&format!("{crds}/xs.example.com"), &format!("spec: {{versions: {}}}", versions(more))).is(200)
    };
    server.post(crds, &format!("{{metadata: {{name: xs.example.com}}, spec: {{group: example.com, scope: Cluster, names: {{plural: xs, kind: X}}, versions: {}}}}}", versions(""))).is(201);
    server.post(xs, "{apiVersion: example.com/v1, kind: X, metadata: {name: x}, a: 9}").is(201);
    redefine("maximum: 5, x-kubernetes-validations: [{rule: self < 5}]");
    server.merge(&format!("{xs}/x"), "b: 1").is(200);
    let watch = server.watch(xs);
    server.merge(&format!("{crds}/xs.example.com"), "spec: {names: {shortNames: [ex]}}").is(200);
    assert_eq!(watch.count(), 1, "any change to a CRD's spec ends its watches");
    server.merge(&format!("{xs}/x"), "a: 8").refused(422, "less than or equal to 5");
    // Its estimate is within the limit for a new rule, and its cost is over that for a running one.
    let digits = format!("{:?}", (0..80).collect::<Vec<_>>());
    let rule = format!("{digits}.all(a, {digits}.all(b, {digits}.all(c, self > a)))");
    redefine(&format!("x-kubernetes-validations: [{{rule: '{rule}'}}]"));
    server.merge(&format!("{xs}/x"), "a: 100000").refused(422, "exceeds limit");
}

#[test]
fn a_revision_expires_with_410_and_a_future_one_is_504() {
    let server = Server::start("--watch-history 1s");
    let old = server.post(MAPS, "metadata: {name: a}").is(201).meta("resourceVersion").text().to_owned();
    server.post(MAPS, "metadata: {name: b}").is(201);
    eventually("compaction", || {
        server.get(&format!("{MAPS}?resourceVersion={old}&resourceVersionMatch=Exact")).code == 410
    });
    assert_eq!(server.watch(&format!("{MAPS}?resourceVersion={old}")).next().unwrap()["object"]["code"], 410);
    assert_eq!(
        server.get(&format!("{MAPS}?resourceVersion=99999&resourceVersionMatch=Exact")).is(504)["details"]["causes"][0]
            ["reason"],
        "ResourceVersionTooLarge"
    );
}

#[test]
fn initial_events_end_with_a_bookmark_and_a_watch_ends_on_time() {
    let server = Server::start("");
    for count in [0, 1] {
        let events: Vec<_> = server.watch(&format!("{MAPS}?sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true&timeoutSeconds=1")).collect();
        assert!(events[..count].iter().all(|event| event["type"] == "ADDED"));
        assert_eq!(events[count]["object"].meta("annotations")["k8s.io/initial-events-end"], "true");
        server.post(MAPS, "{metadata: {generateName: a}, data: {b: 'yes'}}").is(201);
    }
    says(server.header("accept", "application/yaml").get(MAPS).text, "b: \"yes\"");
}
