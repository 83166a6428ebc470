//! Installing, upgrading, migrating and removing plugins.

use std::sync::atomic::{AtomicBool, Ordering};

use api::Json;

use crate::harness::probe::{THINGS, things};
use crate::harness::{Server, eventually, says, variant};
use crate::wardle::{flunder, flunders};

const PROBE: &str = "/apis/wasm-apiserver.io/v1alpha1/plugins/probe";

#[test]
fn fifty_upgrades_under_load_fail_no_request_and_lose_no_event() {
    let server = Server::with_plugins(&["wardle"]);
    let is_done = AtomicBool::new(false);
    server.write("other.wasm", variant("wardle", 1));
    let watches = ["v1alpha1", "v1beta1"].map(|version| server.watch(&flunders(version)));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let rounds = (0..).take_while(|_| !is_done.load(Ordering::Relaxed));
            let round = |_| {
                [
                    flunder(&server, "v1beta1", "f", "{}").is(201).uid().to_owned(),
                    server.delete(&format!("{}/f", flunders("v1alpha1"))).is(200)["details"]["uid"].text().into(),
                ]
            };
            let uids: Vec<String> = rounds.flat_map(round).collect();
            flunder(&server, "v1beta1", "end", "{}").is(201);
            uids
        });
        let readers = watches.map(|watch| {
            scope.spawn(|| {
                watch
                    .take_while(|event| event["object"].name() != "end")
                    .map(|event| event["object"].uid().to_owned())
                    .collect::<Vec<_>>()
            })
        });
        let upgrades: Result<Vec<_>, _> =
            (0..50).map(|index| server.plugin(["install other.wasm", "rollback wardle"][index % 2])).collect();
        is_done.store(true, Ordering::Relaxed);
        upgrades.unwrap();
        let written = writer.join().unwrap();
        readers.into_iter().for_each(|reader| assert_eq!(reader.join().unwrap(), written));
    });
    says(server.kubectl("get events").unwrap(), "Upgraded");
}

#[test]
fn a_breaking_upgrade_is_refused_with_the_object_and_the_field() {
    let server = Server::with_things();
    let mut narrow = things("v1");
    server.thing("precious", "").is(201);
    narrow["resources"][0]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].unset("a");
    let before = server.get(PROBE).is(200);
    says(server.install_probe(&narrow, "").unwrap_err(), "default/precious: these fields would vanish: spec.a");
    says(server.install_probe(&narrow, "--dry-run --force").unwrap(), "- things.probe.example.com v1 .spec.a");
    assert_eq!(server.get(PROBE).is(200)["spec"], before["spec"]);
    server.send("MERGE", PROBE, &serde_json::json!({"spec": {"config": {"manifest": narrow}}})).is(200);
    eventually("the refusal", || server.get(PROBE).text.contains("StoredDataAtRisk"));
    assert_eq!(server.get(&format!("{THINGS}/precious")).is(200)["spec"]["a"], "x");
    let watch = server.watch(THINGS);
    server.install_probe(&narrow, "--force").unwrap();
    assert_eq!(watch.count(), 1, "a changed schema ends the watch");
}

#[test]
fn a_migration_of_10000_objects_resumes_after_kill_9() {
    let mut server = Server::with_things();
    std::thread::scope(|scope| {
        for (writer, server) in (0..20).map(|writer| (writer, &server)) {
            scope.spawn(move || {
                (0..500).for_each(|index| drop(server.thing(&format!("t{writer}-{index}"), "").is(201)))
            });
        }
    });
    server.install_probe(&things("v2"), "").unwrap();
    assert_eq!(server.get(PROBE).is(200)["status"]["resources"][0]["storageVersion"], "v1");
    server.merge(PROBE, "spec: {storageVersions: {things.probe.example.com: v2}}").is(200);
    let mut progress = server
        .watch("/apis/wasm-apiserver.io/v1alpha1/plugins")
        .filter_map(|event| event["object"]["status"]["migration"]["remaining"].as_i64());
    assert!(progress.next().unwrap() > 0);
    server.launch().unwrap();
    says(server.plugin("migrate probe").unwrap(), "stored as v2");
    let mut only_v2 = things("v2");
    only_v2["resources"][0]["versions"].as_array_mut().unwrap().remove(0);
    server.install_probe(&only_v2, "").unwrap();
    let all = server.get(&THINGS.replace("v1", "v2")).is(200);
    assert_eq!(all["items"].items().iter().filter(|thing| thing["spec"]["b"] == "x").count(), 10_000);
}

#[test]
fn removal_keeps_the_data_less_deleted_namespaces_and_purge_does_not() {
    let server = Server::with_plugins(&["wardle"]);
    let all = "/apis/wardle.k8s.io/v1beta1/flunders";
    flunder(&server, "v1beta1", "kept", "{}").is(201);
    server.kubectl("create namespace brief").unwrap();
    server
        .post(
            &flunders("v1beta1").replace("default", "brief"),
            "{apiVersion: wardle.k8s.io/v1beta1, kind: Flunder, metadata: {name: lost}}",
        )
        .is(201);
    server.plugin("remove wardle").unwrap();
    server.get(all).is(404);
    ["delete", "create"].iter().for_each(|verb| drop(server.kubectl(&format!("{verb} namespace brief")).unwrap()));
    server.plugin("install @wardle").unwrap();
    assert_eq!(server.get(all).is(200)["items"].items().iter().map(Json::name).collect::<Vec<_>>(), ["kept"]);
    server.plugin("remove wardle --purge").unwrap();
    server.plugin("install @wardle").unwrap();
    assert_eq!(server.get(all).is(200)["items"].items().len(), 0);
}

#[test]
fn a_component_built_against_the_first_wit_still_loads() {
    let server = Server::start("");
    server.write("old.wasm", include_bytes!("../fixtures/wardle-1.0.0.wasm"));
    server.plugin("install old.wasm").unwrap();
    flunder(&server, "v1alpha1", "a", "{reference: x}").is(201);
    assert_eq!(server.get(&format!("{}/a", flunders("v1beta1"))).is(200)["spec"]["flunderReference"], "x");
    flunder(&server, "v1beta1", "b", "{referenceType: Other}").is(422);
}

#[test]
fn a_bad_source_or_config_says_what_to_do_and_changes_nothing() {
    let server = Server::with_plugins(&["wardle"]);
    let whole = variant("wardle", 0);
    let files: [(&[u8], &str); 5] = [
        (b"", "empty"),
        (b"junk", "not WebAssembly"),
        (b"\0asm\x01\0\0\0", "core WebAssembly module"),
        (b"\0asm\x0d\0\x01\0", "not a plugin"),
        (&whole[..9000], "does not compile"),
    ];
    for (bytes, message) in files {
        server.write("bad.wasm", bytes);
        says(server.plugin("install bad.wasm").unwrap_err(), message);
    }
    let down = format!("install oci://127.0.0.1:{}/wardle:1", crate::harness::peers::free_port());
    let wrong_digest = format!("install @wardle --digest sha256:{}", "0".repeat(64));
    let commands = [
        ("install @wardle --set grup=x", "grup"),
        ("install @wardle --name again", "already in use"),
        (&down, "cannot download"),
        (&wrong_digest, "digest is"),
        ("install @wardle --set group=events.k8s.io --name x", "allow that with --allow-reserved-groups"),
        ("install @wardle --set group=wasm-apiserver.io --name x --allow-reserved-groups", "belongs to the server"),
    ];
    commands.iter().for_each(|(words, message)| says(server.plugin(words).unwrap_err(), message));
    server.plugin("install @wardle --name again --set group=wardle.example.com").unwrap();
    server.get("/apis/wardle.example.com/v1beta1/flunders").is(200);
    flunder(&server, "v1beta1", "a", "{}").is(201);
}
