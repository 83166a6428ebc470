//! Rules over several objects, under concurrent writes.

use std::collections::BTreeMap;
use std::sync::Barrier;

use api::Json;

use crate::harness::peers::Etcd;
use crate::harness::{Api, Reply, Server, component, eventually};

pub fn databases(version: &str, namespace: &str) -> String {
    format!("/apis/db.example.com/{version}/namespaces/{namespace}/databases")
}

pub fn database(api: &Api, namespace: &str, metadata: &str, spec: &str) -> Reply {
    let body = format!("{{apiVersion: db.example.com/v1, kind: Database, metadata: {{{metadata}}}, spec: {{{spec}}}}}");
    api.post(&databases("v1", namespace), &body)
}

/// How many of `count` requests, all sent at once and spread over the servers, got each code.
fn race(servers: &[&Api], count: usize, send: impl Fn(&Api, usize) -> Reply + Sync) -> Vec<(u16, usize)> {
    let start = Barrier::new(count);
    let mut codes = BTreeMap::new();
    std::thread::scope(|scope| {
        let (start, send) = (&start, &send);
        let racer = |index: usize| {
            scope.spawn(move || {
                start.wait();
                send(servers[index % servers.len()], index).code
            })
        };
        for racer in (0..count).map(racer).collect::<Vec<_>>() {
            *codes.entry(racer.join().unwrap()).or_default() += 1;
        }
    });
    codes.into_iter().collect()
}

fn the_quota_holds(servers: &[&Api]) {
    let create = |namespace: &str, size: &str| {
        servers[0].post("/api/v1/namespaces", &format!("metadata: {{name: {namespace}}}")).is(201);
        race(servers, 100, |api, index| {
            let name = if index % 3 == 0 { "generateName: d".into() } else { format!("name: d{index}") };
            database(api, namespace, &name, &format!("storage: {{size: {size}}}"))
        })
    };
    assert_eq!(create("tight", "3Gi"), [(201, 33), (403, 67)]);
    assert_eq!(servers[0].get(&databases("v1", "tight")).is(200)["items"].items().len(), 33);
    assert_eq!(create("roomy", "1Gi"), [(201, 100)], "none fails for contention alone");

    (0..10).for_each(|index| {
        drop(database(servers[0], "default", &format!("name: d{index}"), "storage: {size: 5Gi}").is(201))
    });
    let path = databases("v1", "default");
    let scaled = race(servers, 10, |api, index| api.merge(&format!("{path}/d{index}/scale"), "spec: {replicas: 4}"));
    assert_eq!(scaled, [(200, 3), (403, 7)]);
    assert_eq!(
        race(servers, 10, |api, _| database(api, "default", "name: same", "storage: {size: 1Mi}")),
        [(201, 1), (409, 9)]
    );
}

#[test]
fn a_hundred_creates_at_once_never_pass_a_quota_on_one_server() {
    the_quota_holds(&[&Server::with_plugins(&["databases"])]);
}

#[test]
fn a_hundred_creates_at_once_never_pass_a_quota_on_two_replicas() {
    let etcd = Etcd::start();
    let flags = format!("--etcd-servers={} --plugin={}", etcd.url, component("databases"));
    let [first, second] = [(); 2].map(|()| Server::start(&flags));
    the_quota_holds(&[&first, &second]);
    let guards = || etcd.keys("/").into_iter().filter(|key| key.contains(".guards/")).count();
    assert_ne!(guards(), 0);
    eventually("the guards' keys to be swept away", || guards() == 0);
    database(&second, "tight", "name: last", "storage: {size: 1Gi}").is(201);
}

#[test]
fn a_write_may_name_only_so_many_guards() {
    Server::with_things().thing("t", "validate.overguard").refused(500, "the limit of 100 guards");
}
