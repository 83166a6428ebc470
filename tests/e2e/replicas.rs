//! Several servers on one etcd, and etcd's own faults.

use std::collections::BTreeSet;

use api::Json;
use serde_json::json;

use crate::harness::peers::{Etcd, KubeApiserver, free_port, openssl};
use crate::harness::{Api, Server, component, eventually, says};
use crate::wardle::{flunder, flunders};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
const WARDLE: &str = "/apis/wasm-apiserver.io/v1alpha1/plugins/wardle";

fn replica(etcd: &Etcd, flags: &str) -> Server {
    Server::start(&format!("--etcd-servers {} {flags}", etcd.url))
}

#[test]
fn cas_that_etcds_own_replace_are_kept_aside() {
    let etcd = Etcd::start();
    let first = replica(&etcd, "");
    let copies = |server: &Server| {
        let all = std::fs::read_dir(server.path("data")).unwrap().map(|entry| entry.unwrap().path());
        all.filter(|path| path.to_string_lossy().contains("replaced-cas-")).collect::<Vec<_>>()
    };
    let mut second = replica(&etcd, "");
    second.stop();
    second.launch().unwrap();
    assert!(copies(&first).is_empty() && copies(&second).is_empty());

    second.stop();
    let other = Server::start("").read("data/client-ca.key");
    second.write("data/client-ca.key", &other);
    second.launch().unwrap();
    assert_eq!(second.read("data/client-ca.key"), first.read("data/client-ca.key"));
    let kept = copies(&second).into_iter().map(|folder| std::fs::read_to_string(folder.join("client-ca.key")).unwrap());
    assert_eq!(kept.collect::<Vec<_>>(), [other]);
}

#[test]
fn replicas_agree_and_recover_from_an_outage() {
    let mut etcd = Etcd::start();
    let [first, second] = [(); 2].map(|()| replica(&etcd, ""));
    second.plugin("install @wardle").unwrap();
    let path = flunders("v1alpha1");
    eventually("both to run it", || {
        first.get(WARDLE).body["status"]["replicas"].items().iter().filter(|own| own["digest"].is_string()).count() == 2
    });
    for (index, (writer, reader)) in [(&first, &second), (&second, &first)].into_iter().cycle().take(20).enumerate() {
        let created = flunder(writer, "v1beta1", &format!("f{index}"), "{}").is(201);
        reader.get(&format!("{path}/f{index}")).is(200);
        writer.delete(&format!("{path}/f{index}")).is(200);
        let mut resumed = reader.watch(&format!("{path}?resourceVersion={}", created.meta("resourceVersion").text()));
        assert_eq!(resumed.next().unwrap()["type"], "DELETED");
    }
    for index in 0..10 {
        let binding = format!(
            "{{metadata: {{name: b}}, roleRef: {{kind: ClusterRole, name: cluster-admin}}, subjects: [{{kind: User, name: u{index}}}]}}"
        );
        first.send("PUT", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/b", &crate::harness::yaml(&binding));
        second.header("impersonate-user", &format!("u{index}")).get(&format!("{path}?resourceVersion=0")).is(200);
    }
    first.kubectl("create serviceaccount robot").unwrap();
    second.token(first.kubectl("create token robot").unwrap().trim()).get("/api").is(200);
    first.kubectl(&format!("get flunders --server {}", second.url)).unwrap();

    let mut watch = first.watch(&path);
    etcd.process = None;
    (0..5).for_each(|_| assert!(first.get(&format!("{path}/missing")).headers.contains_key("retry-after")));
    assert_eq!(
        [first.get("/readyz").code, first.get("/livez").code, first.get("/readyz?exclude=store").code],
        [500, 200, 200]
    );
    etcd.launch();
    eventually("recovery", || [&first, &second].iter().all(|server| server.get("/readyz").code == 200));
    flunder(&second, "v1beta1", "later", "{}").is(201);
    assert_eq!(watch.next().unwrap()["type"], "ADDED");
    assert_eq!(first.read("log").matches("is not working").count(), 1);
}

#[test]
fn a_server_waits_for_an_etcd_that_is_not_there_yet() {
    let mut etcd = Etcd::start();
    etcd.process = None;
    let mut server = Server::prepare(&format!("--etcd-servers {} --secure-port={}", etcd.url, free_port()));
    server.spawn();
    eventually("the complaint", || server.read("log").contains("is not working"));
    let reply = server.header("x-kubernetes-if-ready", "true").get("/api/v1/namespaces/default");
    assert_eq!(
        (reply.code, reply.headers["x-kubernetes-ready"].as_bytes(), reply.headers["retry-after"].as_bytes()),
        (503, &b"false"[..], &b"1"[..])
    );
    server.get("/livez").is(200);
    etcd.launch();
    server.await_start().unwrap();
    assert_eq!(
        server.header("x-kubernetes-if-ready", "true").get("/api/v1/namespaces/default").headers["x-kubernetes-ready"],
        "true"
    );
    assert_eq!(server.read("log").matches("is not working").count(), 1);
}

#[test]
fn when_the_leader_dies_another_runs_the_controllers_and_collects_its_lease() {
    let etcd = Etcd::start();
    let mut leader = replica(&etcd, "");
    eventually("a leader", || {
        leader.get(LEASES).body["items"].items().len() == 1
            && !etcd.keys("/wasm-apiserver/internal.wasm-apiserver.io/leaders/").is_empty()
    });
    let lease = format!("{LEASES}/{}", leader.get(LEASES).is(200)["items"][0].name());
    let other = replica(&etcd, "");
    leader.process = None;
    other.kubectl("create namespace brief").unwrap();
    other.kubectl("delete namespace brief").unwrap();
    other.merge(&lease, "spec: {leaseDurationSeconds: 1}").is(200);
    other.gone(&lease);
    assert_eq!(
        other.get(&format!("{LEASES}?labelSelector=apiserver.kubernetes.io/identity")).is(200)["items"].items().len(),
        1
    );
}

#[test]
fn a_replica_without_the_plugin_forwards_as_the_user_and_otherwise_says_503() {
    let etcd = Etcd::start();
    let mut able = Server::prepare("");
    openssl(able.dir.path(), "req -x509 -newkey rsa:2048 -nodes -keyout ca.key -out ca.crt -subj /CN=ca");
    openssl(
        able.dir.path(),
        "req -x509 -newkey rsa:2048 -nodes -keyout proxy.key -out proxy.crt -subj /CN=proxy -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:false",
    );
    let flags = format!(
        "--etcd-servers {} --peer-ca-file data/serving-ca.crt --proxy-client-cert-file {1}/proxy.crt --proxy-client-key-file {1}/proxy.key \
         --requestheader-client-ca-file {1}/ca.crt --requestheader-username-headers X-Remote-User --requestheader-group-headers X-Remote-Group",
        etcd.url,
        able.dir.path().display()
    );
    able.flags = flags.split_whitespace().map(String::from).collect();
    able.launch().unwrap();
    able.install_probe(&crate::harness::probe::things("v1"), "").unwrap();
    able.kubectl("create clusterrolebinding team --clusterrole cluster-admin --group team").unwrap();
    let unable = Server::start(&format!("{flags} --disable-plugins"));
    let things = crate::harness::probe::THINGS;
    eventually("forwarding", || unable.get(things).code == 200);

    let mut watch = unable.watch(things);
    let thing = "{apiVersion: probe.example.com/v1, kind: Thing, metadata: {name: t, labels: {probe: validate.warn}}}";
    says(&unable.token("bob").header("x-remote-user", "admin").post(things, thing).warnings()[0], "bob did CREATE");
    assert_eq!(watch.next().unwrap()["object"].name(), "t");
    unable.token("alice").header("x-remote-group", "team").get(things).is(403);
    able.process = None;
    assert!(unable.post(things, thing).headers.contains_key("retry-after"));
}

#[test]
fn a_migration_waits_for_a_replica_that_runs_the_old_component() {
    let etcd = Etcd::start();
    let server = replica(&etcd, "");
    let probe = "/apis/wasm-apiserver.io/v1alpha1/plugins/probe";
    server.install_probe(&crate::harness::probe::things("v1"), "").unwrap();
    server.thing("t", "").is(201);
    let metadata = json!({"name": "slow", "labels": {"apiserver.kubernetes.io/identity": "wasm-apiserver"}, "annotations": {"wasm-apiserver.io/plugins": r#"{"probe":"sha256:old"}"#}});
    let renewed = api::time::now().replace('Z', ".000000Z");
    server
        .send(
            "POST",
            LEASES,
            &json!({"metadata": metadata, "spec": {"leaseDurationSeconds": 3600, "renewTime": renewed}}),
        )
        .is(201);
    server.merge(probe, "spec: {storageVersions: {things.probe.example.com: v2}}").is(200);
    // The same controller installs this, so it has had its turn at the migration.
    server.plugin("install @wardle").unwrap();
    assert_eq!(server.get(probe).is(200)["status"]["resources"][0]["storageVersion"], "v1");
    server.delete(&format!("{LEASES}/slow")).is(200);
    eventually("the migration", || server.get(probe).body["status"]["migration"]["remaining"] == 0);
}

#[test]
fn sample_apiservers_data_opens_in_place_on_the_etcd_of_a_kube_apiserver() {
    let kube = KubeApiserver::start();
    let etcd = &kube.etcd;
    let prefix = "/registry/wardle.kubernetes.io";
    let metadata = |name: &str| json!({"name": name, "uid": format!("uid-{name}"), "creationTimestamp": "2018-01-02T03:04:05Z", "selfLink": "/old"});
    let mut old = json!({"kind": "Flunder", "apiVersion": "wardle.k8s.io/v1alpha1", "metadata": metadata("old"), "spec": {"reference": "x"}, "status": {}});
    old.set_meta("namespace", "default");
    etcd.put(&format!("{prefix}/wardle.k8s.io/flunders/default/old"), format!("{old}\n").as_bytes());
    let fischer = json!({"kind": "Fischer", "apiVersion": "wardle.k8s.io/v1alpha1", "metadata": metadata("f"), "disallowedFlunders": ["bad"]});
    etcd.put(&format!("{prefix}/wardle.k8s.io/fischers/f"), fischer.to_string().as_bytes());
    let theirs = || etcd.keys("/registry/namespaces/");
    let before: BTreeSet<String> = theirs();

    let flags = format!(
        "--etcd-prefix {prefix} --etcd-compaction-interval 100ms --plugin {} --plugin {}",
        component("wardle"),
        component("ban-flunder")
    );
    let [first, second] = [(); 2].map(|()| replica(etcd, &flags));
    let served = first.get(&format!("{}/old", flunders("v1beta1"))).is(200);
    assert_eq!((served.uid(), served["spec"]["flunderReference"].text()), ("uid-old", "x"));
    flunder(&first, "v1beta1", "bad", "{}").is(403);
    for index in 0..10 {
        kube.api.post("/api/v1/namespaces/default/configmaps", &format!("metadata: {{name: c{index}}}")).is(201);
        let version = first.get(&flunders("v1beta1")).is(200).meta("resourceVersion").text().to_owned();
        let mut watch = second.watch(&format!("{}?resourceVersion={version}", flunders("v1beta1")));
        flunder(&first, "v1beta1", &format!("f{index}"), "{}").is(201);
        assert_eq!(watch.next().unwrap()["object"].name(), format!("f{index}"));
    }
    assert!(etcd.keys(prefix).contains(&format!("{prefix}/wardle.k8s.io/flunders/default/f9")) && theirs() == before);
}

#[test]
fn a_replica_reloads_when_etcd_has_compacted_what_it_missed_or_gone_back_in_time() {
    let mut etcd = Etcd::start();
    let sleeper = replica(&etcd, "");
    let maps = "/api/v1/namespaces/default/configmaps";
    let names = |api: &Api| api.get(maps).body["items"].items().iter().map(Json::name).collect::<Vec<_>>().join(" ");
    sleeper.post(maps, "metadata: {name: early}").is(201);
    let watch = sleeper.watch(maps);
    sleeper.signal("STOP");
    etcd.process = None;
    let snapshot = etcd.copy();
    etcd.launch();
    let awake = replica(&etcd, "");
    awake.delete(&format!("{maps}/early")).is(200);
    etcd.compact(awake.post(maps, "metadata: {name: late}").is(201).meta("resourceVersion").text());
    sleeper.signal("CONT");
    eventually("the reload", || names(&sleeper) == "late");
    assert_eq!(watch.count(), 1, "a watch that would have missed the delete is ended");

    (0..50).for_each(|index| drop(awake.merge(&format!("{maps}/late"), &format!("data: {{a: v{index}}}")).is(200)));
    etcd.go_back_to(snapshot);
    eventually("the restored state", || {
        let seen = names(&sleeper);
        assert_ne!(seen, "late");
        seen == "early"
    });
}

#[test]
fn etcd_is_reached_over_mutual_tls_through_a_change_of_certificates() {
    let mut server = Server::prepare("--etcd-cafile ca.crt --etcd-certfile leaf.crt --etcd-keyfile leaf.key");
    let dir = server.dir.path().to_owned();
    let issue = || {
        openssl(&dir, "req -x509 -newkey rsa:2048 -nodes -keyout ca.key -out ca.crt -subj /CN=ca");
        let extensions = "-addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1";
        openssl(
            &dir,
            &format!(
                "req -x509 -newkey rsa:2048 -nodes -keyout leaf.key -out leaf.crt -subj /CN=leaf -CA ca.crt -CAkey ca.key {extensions}"
            ),
        );
    };
    issue();
    let mut etcd = Etcd::with(
        "https",
        &format!(
            "--cert-file={0}/leaf.crt --key-file={0}/leaf.key --trusted-ca-file={0}/ca.crt --client-cert-auth",
            dir.display()
        ),
    );
    server.flags.push(format!("--etcd-servers={}", etcd.url));
    server.launch().unwrap();
    server.kubectl("create configmap c").unwrap();
    etcd.process = None;
    issue();
    etcd.launch();
    eventually("the new certificates to be used", || server.get("/api/v1/namespaces/default/configmaps/c").code == 200);
}
