//! Nothing acknowledged is lost, and nothing false is said, through crashes, restarts and full disks.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use api::Json;

use crate::harness::peers::{Etcd, free_port};
use crate::harness::{Server, component, eventually, says};
use crate::wardle::{flunder, flunders};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

#[test]
fn a_hundred_kills_under_load_lose_no_acknowledged_write() {
    let mut server = Server::start("");
    let mut random = fastrand::Rng::with_seed(9);
    let mut acknowledged = BTreeSet::new();
    let mut highest = 0;
    for round in 0..100 {
        let api = server.api.clone();
        let count = AtomicUsize::new(0);
        let goal = random.usize(1..30);
        let written: Vec<(String, i64)> = std::thread::scope(|scope| {
            let write = |writer| {
                let attempts =
                    (0..).map(|index| api.post(MAPS, &format!("metadata: {{name: c{round}-{writer}-{index}}}")));
                let created = attempts
                    .take_while(|reply| reply.code != 0)
                    .map(|reply| reply.is(201))
                    .inspect(|_| _ = count.fetch_add(1, Ordering::Relaxed));
                created
                    .map(|map| (map.name().to_owned(), map.meta("resourceVersion").text().parse().unwrap()))
                    .collect::<Vec<_>>()
            };
            let writers: Vec<_> = (0..4).map(|writer| scope.spawn(move || write(writer))).collect();
            eventually("some writes", || count.load(Ordering::Relaxed) >= goal);
            server.process = None;
            writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
        });
        assert!(written.iter().all(|(_, revision)| *revision > highest), "a revision was used twice");
        highest = written.iter().map(|(_, revision)| *revision).max().unwrap();
        acknowledged.extend(written);
        server.launch().unwrap();
    }
    let stored = server.get(MAPS).is(200);
    let stored = stored["items"]
        .items()
        .iter()
        .map(|map| (map.name().to_owned(), map.meta("resourceVersion").text().parse().unwrap()))
        .collect();
    assert_eq!(acknowledged.difference(&stored).next(), None);
}

#[test]
fn a_client_polling_through_restarts_and_installs_never_gets_a_false_answer() {
    let mut server = Server::start(&format!(
        "--secure-port={} --plugin={} --plugin={}",
        free_port(),
        component("wardle"),
        component("ban-flunder")
    ));
    server
        .kubectl(&format!(
            "apply -f {0}/plugins/wardle/example.yaml -f {0}/tests/fixtures/crds.yaml",
            crate::harness::root().display()
        ))
        .unwrap();
    server.kubectl("wait crd --all --for condition=Established").unwrap();
    server.kubectl("create clusterrolebinding alice --clusterrole cluster-admin --user alice").unwrap();
    let alice = server.token("alice");
    let is_done = AtomicBool::new(false);
    let banned = "{apiVersion: wardle.k8s.io/v1beta1, kind: Flunder, metadata: {name: banned}}";
    let polls: [(&(dyn Fn() -> crate::harness::Reply + Sync), u16, &str); 5] = [
        (&|| alice.get(&format!("{}/first", flunders("v1beta1"))), 200, "second"),
        (&|| alice.get(&format!("{}?resourceVersion=0", flunders("v1alpha1"))), 200, "first"),
        (&|| alice.get("/apis"), 200, "wardle.k8s.io"),
        (&|| alice.get("/apis/ports.example.com/v1/charts"), 200, "ChartList"),
        (&|| alice.post(&flunders("v1beta1"), banned), 403, "BanFlunder"),
    ];
    let put_off = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for (poll, code, part) in polls {
            let is_done = &is_done;
            let put_off = &put_off;
            scope.spawn(move || {
                for reply in std::iter::repeat_with(poll)
                    .take_while(|_| !is_done.load(Ordering::Relaxed))
                    .filter(|reply| reply.code != 0)
                {
                    if reply.code == 503 && reply.headers.contains_key("retry-after") {
                        put_off.fetch_add(1, Ordering::Relaxed);
                    } else {
                        says(&reply.text, part);
                        reply.is(code);
                    }
                }
            });
        }
        // The last start has to compile the plugins again.
        let restarts = (0..3).try_for_each(|restart| {
            if restart == 2 {
                std::fs::remove_file(server.path("data/compiled")).unwrap();
            }
            server
                .launch()
                .and_then(|()| server.plugin("install @wardle --name again --set group=again.example.com"))
                .map(drop)
        });
        is_done.store(true, Ordering::Relaxed);
        restarts.unwrap();
    });
    assert!(put_off.into_inner() > 0, "no poll fell within a start");
}

fn fill_up(server: &Server) {
    let large =
        |index| server.post(MAPS, &format!("{{metadata: {{name: c{index}}}, data: {{a: {}}}}}", "x".repeat(200_000)));
    let refusal = (0..500).map(large).find(|reply| reply.code != 201).unwrap();
    assert!(!refusal.headers.contains_key("retry-after"));
    refusal.refused(507, "out of space");
    server.get(&format!("{MAPS}/c0")).is(200);
}

#[test]
fn a_full_disk_fails_writes_clearly_while_reads_go_on_and_writes_resume_when_there_is_room() {
    let mut server = Server::prepare_embedded("--data-dir small");
    std::fs::create_dir(server.path("small")).unwrap();
    server.within = Some("mount -t tmpfs -o size=6m none small && head -c 3000000 /dev/zero >small/ballast".into());
    server.launch().unwrap();
    fill_up(&server);
    std::fs::remove_file(format!("/proc/{}/cwd/small/ballast", server.process.as_ref().unwrap().0.id())).unwrap();
    server.post(MAPS, "metadata: {name: after}").is(201);
}

#[test]
fn a_full_etcd_fails_writes_clearly_while_reads_go_on_even_after_a_restart() {
    let etcd = Etcd::with("http", "--quota-backend-bytes=2000000");
    let mut server = Server::start(&format!("--etcd-servers {}", etcd.url));
    fill_up(&server);
    server.launch().unwrap();
    server.get(&format!("{MAPS}/c0")).is(200);
}

#[test]
fn sigterm_turns_unready_serves_through_the_delay_finishes_requests_and_ends_watches() {
    let mut server = Server::with_things();
    server.flags.push("--shutdown-delay-duration=3s".into());
    server
        .merge("/apis/wasm-apiserver.io/v1alpha1/plugins/probe", "spec: {limits: {timeoutMilliseconds: 5000}}")
        .is(200);
    server.plugin("install @probe").unwrap();
    server.launch().unwrap();
    let watch = server.watch(MAPS);
    std::thread::scope(|scope| {
        let slow = scope.spawn(|| server.thing("slow", "validate.spin"));
        eventually("the slow request", || server.get("/metrics").text.contains("mutating\"} 1"));
        server.signal("TERM");
        eventually("unreadiness", || server.get("/readyz?verbose").text.contains("[-]shutdown failed"));
        server.header("x-kubernetes-if-ready", "true").get(MAPS).refused(503, "stopping");
        server.post(MAPS, "metadata: {name: during}").is(201);
        slow.join().unwrap().refused(500, "time limit");
    });
    assert_eq!(watch.count(), 1);
    assert!(server.process.as_mut().unwrap().0.wait().unwrap().success());
}

#[test]
fn idle_and_slow_connections_are_closed_and_a_quiet_watch_is_not() {
    let server = Server::start(&format!("--idle-timeout=2s --plugin={}", component("wardle")));
    let mut watch = server.watch(&flunders("v1beta1"));
    let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    for (protocol, sent) in
        [("h2", &preface[..]), ("http/1.1", b""), ("http/1.1", b"GET /version HTTP/1.1\r\nHost: a\r\n")]
    {
        let words = format!("s_client -quiet -alpn {protocol} -connect {}", server.url.trim_start_matches("https://"));
        let mut client = server.command(&crate::harness::tool("openssl"), &words);
        let piped = std::process::Stdio::piped;
        let mut client =
            crate::harness::Process(client.stdin(piped()).stdout(piped()).stderr(piped()).spawn().unwrap());
        client.0.stdin.as_mut().unwrap().write_all(sent).unwrap();
        eventually("the connection to close", || client.0.try_wait().unwrap().is_some());
        let mut report = String::new();
        client.0.stderr.as_mut().unwrap().read_to_string(&mut report).unwrap();
        says(report, "wasm-apiserver");
    }
    flunder(&server, "v1beta1", "late", "{}").is(201);
    assert_eq!(watch.next().unwrap()["type"], "ADDED");
}

#[test]
fn a_crowd_of_watchers_gets_a_whole_burst_in_order() {
    let server = Server::start("");
    let watches: Vec<_> = (0..100).map(|_| server.watch(MAPS)).collect();
    let names: Vec<String> = (0..30).map(|index| format!("m{index}")).collect();
    for name in &names {
        server.post(MAPS, &format!("{{metadata: {{name: {name}}}}}")).is(201);
    }
    for watch in watches {
        let seen: Vec<String> = watch.take(names.len()).map(|event| event["object"].name().into()).collect();
        assert_eq!(seen, names);
    }
}
