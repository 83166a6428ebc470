//! What the host does for a computed resource, so that its hooks need not.

use super::*;
use crate::harness::webhook::{Webhook, patch};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

#[test]
fn discovery_and_openapi_show_just_the_verbs_that_are_served() {
    let (server, source) = serve(ALL_HOOKS);
    source.put("a", "x");
    for (computed, verbs, methods) in [
        (
            ALL_HOOKS,
            "create delete deletecollection get list patch update watch",
            "delete get post; delete get patch put",
        ),
        ("{hooks: [list]}", "get list watch", "get; get"),
        ("{hooks: [list, delete], verbs: [list]}", "list", "get; "),
        ("{hooks: [create]}", "create", "post; "),
    ] {
        source.install(&server, computed).unwrap();
        let listed = &server.get("/apis/probe.example.com/v1").is(200)["resources"][0];
        assert_eq!(listed["verbs"].texts().collect::<Vec<_>>().join(" "), verbs);
        let paths = &server.get("/openapi/v3/apis/probe.example.com/v1").is(200)["paths"];
        let of = |path: String| {
            let keys =
                paths[path.replace("default", "{namespace}")].entries().keys().filter(|key| *key != "parameters");
            keys.cloned().collect::<Vec<_>>().join(" ")
        };
        assert_eq!([of(THINGS.into()), of(format!("{THINGS}/{{name}}"))].join("; "), methods);
        assert_eq!(server.get(&format!("{THINGS}/a")).code, if verbs.contains("get") { 200 } else { 405 });
        assert_eq!(
            server.delete(&format!("{THINGS}/a?dryRun=All")).code,
            if verbs.contains("delete") { 200 } else { 405 }
        );
    }
    says(source.install(&server, "{hooks: [get], verbs: [list]}").unwrap_err(), "computed.verbs: Unsupported value");
}

#[test]
fn a_review_needs_no_name_and_is_admitted_and_validated() {
    let (server, source) = serve("{hooks: [create]}");
    source.always("{objects: [{status: {allowed: true}}]}");
    let reply = server.post(THINGS, &thing("", "x")).is(201);
    assert_eq!((&reply["status"]["allowed"], &reply["metadata"]), (&json!(true), &json!({"namespace": "default"})));
    server.post(THINGS, &thing("", "1")).refused(422, "spec.a");
    server.thing("a", "validate.deny").refused(403, "the probe says no");
    server.post(&THINGS.replace("default", "missing"), &thing("", "x")).refused(404, "namespaces");
    server.token("alice").post(&THINGS.replace("things", "others"), &thing("", "x")).is(403);
    assert_eq!(source.calls("create").len(), 1);
}

#[test]
fn kubectl_and_every_kind_of_write_work_through_get_and_update() {
    let (server, source) = serve(ALL_HOOKS);
    let webhook = Webhook::start(|_| patch(r#"[{"op": "add", "path": "/spec/replicas", "value": 3}]"#));
    webhook.register(&server, "Mutating", "operations: [CREATE], resources: [things]");
    let path = &format!("{THINGS}/a");
    for (letter, flags, outcome) in [
        ("x", "", "created"),
        ("x", "", "unchanged"),
        ("y", "", "configured"),
        ("z", "--server-side", "serverside-applied"),
    ] {
        server.write("thing.yaml", yaml(&thing("a", &format!("'{letter}'"))).to_string());
        says(server.kubectl(&format!("apply -f thing.yaml {flags}")).unwrap(), outcome);
        server.kubectl(&format!("diff -f thing.yaml {flags}")).unwrap();
    }
    let object = server.get(path).is(200);
    assert_eq!((&object["spec"], object.meta("managedFields")), (&json!({"a": "z", "replicas": 3}), &Value::Null));
    server.post(THINGS, &thing("a", "x")).refused(409, "already exists");
    server.kubectl("scale things.v1.probe.example.com a --replicas 5").unwrap();
    server.merge(&format!("{path}/status"), "{status: {phase: Done}, spec: {a: ignored}}").is(200);
    server.post(&format!("{path}/approve"), "{}").is(201);
    server
        .send("JSON", path, &yaml("[{op: test, path: /spec/replicas, value: 5}, {op: add, path: /spec/a, value: j}]"))
        .is(200);
    let in_v2 = server.merge(&path.replace("/v1/", "/v2/"), "{spec: {b: converted}}").is(200);
    assert_eq!(
        (&in_v2["spec"]["b"], &in_v2["status"]),
        (&json!("converted"), &json!({"phase": "Done", "approvedBy": "admin"}))
    );
    let update = source.calls("update").pop().unwrap();
    let [new, old] = [0, 1].map(|at| &update["arguments"][at]);
    assert_eq!([&update["version"], &new["spec"]["a"], &old["spec"]["a"]], ["v1", "converted", "j"]);
    says(new.meta("resourceVersion").text(), "etag-");

    server.send("PUT", path, &object).refused(409, "has been modified");
    let stale = json!({"preconditions": {"resourceVersion": object.meta("resourceVersion")}});
    server.send("DELETE", path, &stale).is(409);
    server.merge(path, "{spec: {a: 1}}").refused(422, "spec.a");
    server.merge(&format!("{THINGS}/missing"), "{spec: {a: b}}").is(404);
    server.kubectl("delete things.probe.example.com a --cascade=foreground").unwrap();
    server.get(path).refused(404, "things.probe.example.com \"a\" not found");
    (0..40).for_each(|index| source.put(&format!("n{index}"), if index == 0 { "kept" } else { "x" }));
    server.delete(&format!("{THINGS}?labelSelector=a%3Dx")).is(200);
    assert_eq!(names(&server.get(THINGS).is(200)), ["n0"]);
}

#[test]
fn of_writes_from_one_version_only_one_succeeds_also_after_a_restart() {
    let (mut server, source) = serve(ALL_HOOKS);
    source.put("a", "x");
    let path = &format!("{THINGS}/a");
    let object = server.get(path).is(200);
    assert_eq!(server.get(path).is(200), object);
    assert_eq!(server.get(THINGS).is(200)["items"][0], object);
    server.launch().unwrap();
    assert_eq!(server.get(path).is(200).uid(), object.uid());
    let codes: Vec<u16> = std::thread::scope(|scope| {
        let (api, object) = (&server.api, &object);
        let write = |index: usize| {
            scope.spawn(move || {
                let mut changed = object.clone();
                changed["spec"]["a"] = index.to_string().into();
                api.send("PUT", path, &changed).code
            })
        };
        (0..8).map(write).collect::<Vec<_>>().into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!([200, 409].map(|code| codes.iter().filter(|own| **own == code).count()), [1, 7]);
}

#[test]
fn a_write_whose_request_has_ended_keeps_its_turn_until_its_hook_does() {
    let (mut server, source) = serve(ALL_HOOKS);
    server.flags.push("--request-timeout=4s".into());
    server.launch().unwrap();
    source.put("a", "x");
    let path = &format!("{THINGS}/a");
    let mut object = server.get(path).is(200);
    let gate = Arc::new(Mutex::new(()));
    let (closed, shared) = (gate.lock().unwrap(), gate.clone());
    source.script(move |call| {
        drop((call["arguments"][0]["spec"]["a"] == "first").then(|| shared.lock()));
        None
    });
    for letter in ["first", "second"] {
        object["spec"]["a"] = letter.into();
        says(server.send("PUT", path, &object).is(504)["message"].text(), "waiting for plugin \"probe\"");
        assert_eq!(source.calls("update").len(), 1);
    }
    drop(closed);
    server.send("PUT", path, &object).is(409);
    assert_eq!(server.get(path).is(200)["spec"]["a"], "first");
}

#[test]
fn a_deletecollection_gives_the_hook_the_sources_latest_version() {
    let (server, source) = serve(ALL_HOOKS);
    source.put("a", "x");
    for etag in ["first", "second"] {
        source.state.lock().unwrap().objects.values_mut().for_each(|own| own.set_meta("resourceVersion", etag));
        server.get(THINGS).is(200);
    }
    server.delete(THINGS).is(200);
    assert_eq!(source.calls("delete")[0]["arguments"][0].meta("resourceVersion"), "second");
}

#[test]
fn a_field_selector_brings_the_hook_no_name_that_an_object_could_not_have() {
    let (server, source) = serve(ALL_HOOKS);
    for term in ["name%3D../admin", "name%3D..", "name%3Da%0A", "name%3D", "namespace%3Da/b"] {
        assert_eq!(server.get(&format!("{THINGS}?fieldSelector=metadata.{term}")).is(200)["items"], json!([]));
    }
    assert!(source.calls("list").is_empty());
}

#[test]
fn the_host_selects_pages_converts_and_prints_and_the_hook_sees_the_selectors() {
    let (server, source) = serve("{hooks: [list]}");
    [("c", "x"), ("a", "x"), ("b", "z"), ("d", "x")].iter().for_each(|(name, letter)| source.put(name, letter));
    let list = |query: &str| server.get(&format!("{THINGS}?{query}")).is(200);
    assert_eq!(names(&list("labelSelector=a+in+(z,w),!b&fieldSelector=letter%3Dz,metadata.name!%3Da")), ["b"]);
    let told = "{labelSelector: 'a in (w,z),!b', fields: {letter: z},
        labels: {matchExpressions: [{key: a, operator: In, values: [w, z]}, {key: b, operator: DoesNotExist}]}}";
    assert_eq!(source.calls("list")[0]["arguments"][0], yaml(told));
    server.get(&format!("{THINGS}?fieldSelector=spec.other%3D1")).refused(400, "field label not supported");

    let first = list("limit=2");
    source.remove("c");
    assert_eq!(names(&list("")), ["a", "b", "d"]);
    let calls = source.calls("list").len();
    let second = list(&format!("limit=2&continue={}", first.meta("continue").text()));
    assert_eq!([names(&first), names(&second)], [["a", "b"], ["c", "d"]]);
    assert_eq!((version(&second), source.calls("list").len()), (version(&first), calls));
    let others_page =
        server.token("alice").get(&format!("{THINGS}?limit=2&continue={}", first.meta("continue").text()));
    others_page.is(410);

    assert_eq!(server.get(&format!("{THINGS}/b").replace("/v1/", "/v2/")).is(200)["spec"], json!({"b": "z"}));
    assert_eq!(server.kubectl("get things.v1.probe.example.com b --no-headers").unwrap(), "b     Z\n");
    assert_eq!(server.kubectl("get things.probe.example.com -A -o name").unwrap().lines().count(), 3);
    let calls = source.calls("list").len();
    [THINGS.replace("default", "a%3Fb") + "/a", format!("{THINGS}/a%0Ab")]
        .iter()
        .for_each(|path| _ = server.get(path).is(404));
    assert_eq!(source.calls("list").len(), calls);
}

#[test]
fn a_dry_run_and_a_read_change_nothing_through_the_client() {
    let (server, source) = serve(ALL_HOOKS);
    server.post(MAPS, "{metadata: {name: old}}").is(201);
    let elsewhere = source.host.url("/");
    source.script(move |call| {
        let calls = format!("[[POST, {MAPS}, {{metadata: {{name: new}}}}], [DELETE, {MAPS}/old, {{kind: DeleteOptions}}], [GET, {THINGS}]]");
        match (call["hook"].text(), call["name"].text()) {
            ("create", "posts") => Some(json!({"requests": [["POST", elsewhere]]})),
            ("create", _) => Some(json!({"calls": yaml(&calls), "objects": [{}]})),
            ("list", _) => Some(json!({"calls": yaml(&calls)})),
            _ => None,
        }
    });
    let exists = || ["old", "new"].map(|name| server.get(&format!("{MAPS}/{name}")).code == 200);
    says(server.get(THINGS).warnings().concat(), "403,403,403");
    let dry = server.post(&format!("{THINGS}?dryRun=All"), &thing("a", "x"));
    says(dry.warnings().concat(), "201,200,403");
    assert_eq!((dry.is(201).meta("resourceVersion"), exists()), (&Value::Null, [true, false]));
    assert!(source.calls("create")[0]["dryRun"].is_true());
    server.post(&format!("{THINGS}?dryRun=All"), &thing("posts", "x")).refused(502, "was not sent");

    server.plugin(&format!("{} --monitor", source.flags())).unwrap();
    server.post(THINGS, &thing("a", "x")).refused(403, "is in monitor mode");
    server.plugin(&format!("{} --monitor=false", source.flags())).unwrap();
    server.post(THINGS, &thing("a", "x")).is(201);
    assert_eq!(exists(), [false, true]);
}

#[test]
fn every_hook_of_a_request_can_ask_what_its_user_may_do() {
    let (server, source) = serve(ALL_HOOKS);
    server.kubectl("create role r --verb get --resource secrets").unwrap();
    server.kubectl("create rolebinding r --role r --user alice").unwrap();
    source.always("{check: [[get, secrets, default], [get, secrets, kube-system], [delete, secrets, default]]}");
    says(server.token("alice").get(THINGS).warnings().concat(), "Ok([true, false, false])");
    let asking = thing("a", "x").replace("name:", "labels: {probe: validate.check}, name:");
    server.token("alice").post(THINGS, &asking).refused(500, "Ok([true])");
    server.token("bob").post(THINGS, &asking).refused(500, "Ok([false])");
}

#[test]
fn stored_objects_are_never_hidden_by_an_upgrade_or_deleted_through_the_hooks() {
    let (server, source) = (Server::with_things(), Source::start());
    server.kubectl("create namespace doomed").unwrap();
    let doomed = THINGS.replace("default", "doomed");
    server.post(&doomed, &thing("a", "x")).is(201);
    says(source.install(&server, ALL_HOOKS).unwrap_err(), "would no longer be served, and has objects (1)");
    server.plugin(&format!("{} --force", source.flags())).unwrap();
    source.always("null");
    server.kubectl("delete namespace doomed").unwrap();
    assert_eq!(source.host.heads(), [""; 0]);
    server.plugin("rollback probe").unwrap();
    assert_eq!(names(&server.get(&doomed).is(200)), [""; 0]);
}
