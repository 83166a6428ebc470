//! An etcd that is restored, full or away, and a disk that is full or cannot hold code.

use api::Json;

use crate::harness::peers::Etcd;
use crate::harness::{Api, Server, component, eventually};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const EVENTS: &str = "/api/v1/namespaces/default/events";

fn replica(etcd: &Etcd) -> Server {
    Server::start(&format!("--etcd-servers {}", etcd.url))
}

fn map_of(api: &Api, name: &str, bytes: usize) -> crate::harness::Reply {
    api.send("POST", MAPS, &serde_json::json!({"metadata": {"name": name}, "data": {"a": "x".repeat(bytes)}}))
}

#[test]
fn a_replica_notices_a_restore_although_new_writes_have_passed_its_revision() {
    let mut etcd = Etcd::start();
    let [mut awake, sleeper] = [(); 2].map(|()| replica(&etcd));
    sleeper.post(MAPS, "metadata: {name: kept}").is(201);
    etcd.process = None;
    let snapshot = etcd.copy();
    etcd.launch();
    eventually("etcd to be back", || sleeper.get(MAPS).code == 200);
    let undone = sleeper.post(MAPS, "metadata: {name: undone}").is(201);
    sleeper.post(EVENTS, "metadata: {name: undone}").is(201);
    sleeper.kubectl("create clusterrolebinding undone --clusterrole cluster-admin --user alice").unwrap();
    sleeper.token("alice").get(MAPS).is(200);

    // The other replica starts afresh, so it cannot know of the restore.
    sleeper.signal("STOP");
    awake.process = None;
    etcd.go_back_to(snapshot);
    awake.launch().unwrap();
    (0..100).for_each(|index| drop(awake.merge(&format!("{MAPS}/kept"), &format!("data: {{a: v{index}}}")).is(200)));
    sleeper.signal("CONT");

    eventually("the reload", || {
        let code = sleeper.get(&format!("{MAPS}/undone")).code;
        assert!([404, 503].contains(&code), "an undone object was answered with {code}");
        code == 404
    });
    sleeper.token("alice").get(MAPS).is(403);
    sleeper.post(EVENTS, "metadata: {name: under-a-new-lease}").is(201);
    let kept = [&awake, &sleeper].map(|server| server.get(&format!("{MAPS}/kept")).is(200));
    assert_eq!(kept[0], kept[1]);
    let from_before = format!("{MAPS}?resourceVersion={}", undone.meta("resourceVersion").text());
    for server in [&awake, &sleeper] {
        assert_eq!(server.watch(&from_before).next().unwrap()["object"]["code"], 410);
    }
}

#[test]
fn a_full_etcd_takes_deletes_and_every_replica_sees_each_at_once() {
    let etcd = Etcd::with("http", "--quota-backend-bytes=1000000");
    let [first, second] = [(); 2].map(|()| replica(&etcd));
    (0..20).for_each(|index| drop(map_of(&first, &format!("small{index}"), 1).is(201)));
    // One write trips the alarm and leaves the file under its quota. Over it, etcd 3.4 refuses every transaction.
    map_of(&first, "large", 1_000_000).is(507);
    eventually("the alarm", || map_of(&first, "tiny", 1).code == 507);
    for index in 0..20 {
        first.delete(&format!("{MAPS}/small{index}")).is(200);
        second.get(&format!("{MAPS}/small{index}")).is(404);
    }
}

#[test]
fn an_object_that_only_etcd_finds_too_large_gets_a_413() {
    let etcd = Etcd::with("http", "--max-request-bytes=500000");
    let server = replica(&etcd);
    map_of(&server, "a", 600_000).refused(413, "limit");
    map_of(&server, "a", 400_000).is(201);
}

#[test]
fn metrics_the_version_and_discovery_are_served_while_etcd_is_away() {
    let mut etcd = Etcd::start();
    let server = replica(&etcd);
    etcd.process = None;
    server.get(MAPS).is(503);
    server.get("/backup").is(503);
    for path in ["/metrics", "/version", "/api", "/apis", "/api/v1", "/openapi/v3"] {
        server.get(path).is(200);
    }
}

#[test]
fn a_server_starts_on_a_full_disk_and_serves_reads() {
    let mut server = Server::prepare_embedded("");
    server.launch().unwrap();
    server.post(MAPS, "metadata: {name: a}").is(201);
    server.stop();
    std::fs::create_dir(server.path("small")).unwrap();
    server.flags.push("--data-dir=small".into());
    server.within =
        Some("mount -t tmpfs -o size=4m none small && cp -a data/. small && ! cat /dev/zero >small/ballast".into());
    server.launch().unwrap();
    server.get(&format!("{MAPS}/a")).is(200);
    map_of(&server, "b", 100_000).is(507);
}

#[test]
fn plugins_run_from_a_data_directory_that_is_mounted_noexec() {
    let mut server = Server::prepare_embedded(&format!("--data-dir=noexec --plugin={}", component("probe")));
    std::fs::create_dir(server.path("noexec")).unwrap();
    server.within = Some("mount -t tmpfs -o noexec none noexec".into());
    server.launch().unwrap();
}
