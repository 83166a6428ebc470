//! Each mistake gives an Event that names its cause, deletes nothing, and holds up no other object.

use std::io::Write;

use super::*;
use crate::harness::mock_host::MockHost;
use crate::harness::webhook::Gate;

fn listing(child: &str) -> String {
    format!("{{outcome: {{children: [{child}], status: {{a: wrong}}}}}}")
}

fn stays_whole(server: &Server, name: &str) {
    server.get(&format!("{MAPS}/{name}")).is(200);
    assert_eq!(server.get(&format!("{THINGS}/{name}")).is(200)["status"]["a"], "x", "{name}");
}

#[test]
fn a_bad_outcome_is_explained_and_deletes_nothing() {
    let server = operator(&keeps_child());
    let theirs = server.post(MAPS, "{metadata: {name: theirs}, data: {a: theirs}}").is(201);
    thing(&server, "neighbour");
    comes_to(&server, &format!("{MAPS}/neighbour"), "data.a", "x");
    let map = |rest: &str| listing(&format!("{{apiVersion: v1, kind: ConfigMap, {rest}}}"));
    let mistakes = [
        ("{text: '{not json'}".into(), "the outcome is not JSON"),
        (map("metadata: {}"), "has no metadata.name"),
        (
            listing("{apiVersion: v1, kind: Secret, metadata: {name: s}}"),
            "Secret \"s\" is of a kind that the controller does not own",
        ),
        (
            map("metadata: {name: c, namespace: kube-system}"),
            "is in the namespace kube-system, and its owner is in default",
        ),
        (map("metadata: {name: theirs}"), "already exists, and was not made by this controller"),
        (map("metadata: {name: attached}"), "\"attached\": it already exists, and was not made by this controller"),
        (map("metadata: {name: neighbour}"), "already exists, and belongs to Thing \"neighbour\""),
        (map("metadata: {name: c}, data: {'no spaces': x}"), "the child ConfigMap \"c\": ConfigMap \"c\" is invalid"),
        (map("metadata: {name: c}, date: {}"), "does not fit its kind's schema: .date: field not declared"),
        ("{manyChildren: 1001}".into(), "has 1001 children, and the limit is 1000"),
        ("{manyChildren: 100000}".into(), "exceeds the limit of 3145728 bytes"),
        ("{manyGets: 10001, outcome: {children: []}}".into(), "more than 10000 different reads"),
        ("{manyCalls: 10001, outcome: {children: []}}".into(), "more than 10000 calls"),
    ];
    // Those that make very many calls need the time, in a build that is not optimised.
    server.merge(PLUGIN, "{spec: {limits: {timeoutMilliseconds: 60000}}}").is(200);
    for (index, (mistake, cause)) in mistakes.iter().enumerate() {
        let name = &format!("t{index}");
        thing(&server, name);
        comes_to(&server, &format!("{THINGS}/{name}"), "status.a", "x");
        if mistake.contains("attached") {
            // As another operator for the same kind would make it.
            let owners = server.get(&format!("{MAPS}/{name}")).is(200).meta("ownerReferences").clone();
            server.post(MAPS, &format!("{{metadata: {{name: attached, ownerReferences: {owners}}}}}")).is(201);
        }
        script(&server, name, mistake);
        event_says(&server, name, cause);
        stays_whole(&server, name);
        script(&server, name, "{}");
    }
    assert_eq!(server.get(&format!("{MAPS}/theirs")).is(200), theirs);
    server.get(&format!("{MAPS}/c0")).is(404);

    // What stood in the way is watched too.
    script(&server, "t4", &mistakes[4].0);
    server.delete(&format!("{MAPS}/theirs")).is(200);
    server.gone(&format!("{MAPS}/t4"));
}

#[test]
fn a_trap_a_loop_or_a_hog_fails_its_own_object_alone() {
    let server = operator(&keeps_child());
    server.merge(PLUGIN, "{spec: {limits: {timeoutMilliseconds: 300}}}").is(200);
    comes_to(&server, PLUGIN, "status.observedGeneration", 2);
    let faults = [
        ("trap", "trapped"),
        ("spin", "exceeded its time limit of 300ms"),
        ("hog", "memory limit"),
        ("recurse", "stack"),
    ];
    for (fault, _) in faults {
        thing(&server, fault);
        comes_to(&server, &format!("{THINGS}/{fault}"), "status.a", "x");
        server
            .merge(&format!("{THINGS}/{fault}"), &format!("{{metadata: {{labels: {{probe: reconcile.{fault}}}}}}}"))
            .is(200);
    }
    for (fault, cause) in faults {
        event_says(&server, fault, cause);
        stays_whole(&server, fault);
    }
    thing(&server, "sound");
    comes_to(&server, &format!("{THINGS}/sound"), "status.a", "x");
}

#[test]
fn a_peer_that_stalls_or_never_ends_costs_no_cpu_time_and_holds_up_nobody() {
    let gate = Gate::default();
    let held = gate.clone();
    let host = MockHost::start(move |path, stream| {
        let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
        while path == "/endless" && stream.write_all(&[b'x'; 1 << 16]).is_ok() {}
        held.wait();
    });
    let server = Server::start("");
    install(&server, &manifest("{}"), &keeps_child(), &format!("--grant --allow-host {}", host.address)).unwrap();
    let limit_to = |limits: &str| {
        let generation =
            server.merge(PLUGIN, &format!("{{spec: {{limits: {limits}}}}}")).is(200).meta("generation").clone();
        comes_to(&server, PLUGIN, "status.observedGeneration", generation);
    };
    let calling = |path| format!("{{requests: [[GET, '{}']], outcome: {{children: []}}}}", host.url(path));
    limit_to("{httpTimeoutMilliseconds: 120000}");
    thing(&server, "stalled0");
    comes_to(&server, &format!("{THINGS}/stalled0"), "status.a", "x");
    (0..25).for_each(|index| script(&server, &format!("stalled{index}"), &calling("/stall")));
    eventually("all to stall", || host.count("GET /stall") >= 25);

    // More are waiting than requests have instances, and both a request's hooks and a reconcile still run.
    thing(&server, "sound");
    comes_to(&server, &format!("{THINGS}/sound"), "status.a", "x");
    script(&server, "sound", &calling("/endless"));
    event_says(&server, "sound", "exceeds the limit of 8388608 bytes");
    assert!(events(&server, "stalled0").is_empty());
    script(&server, "hasty", &format!("{{requests: [[GET, '{}', 50]]}}", host.url("/stall")));
    event_says(&server, "hasty", "no whole response came within 50ms");

    // The wait is far longer than a hook could take on the clock.
    limit_to("{timeoutMilliseconds: 200, httpTimeoutMilliseconds: 1500}");
    event_says(&server, "stalled0", "no whole response came within 1.5s");
    ["sound", "stalled0"].iter().for_each(|name| stays_whole(&server, name));
    gate.open();
}

#[test]
fn a_failing_object_that_is_mended_does_not_queue_behind_the_retries_of_others() {
    let gate = Gate::default();
    let (held, seen) = (gate.clone(), std::sync::Mutex::new(std::collections::HashSet::new()));
    // Each object's first call fails at once, and its retry stalls.
    let host = MockHost::start(move |path, _| {
        let is_retry = !seen.lock().unwrap().insert(path.to_owned());
        is_retry.then(|| held.wait());
    });
    let server = Server::start("");
    install(&server, &manifest("{}"), "{}", &format!("--grant --allow-host {}", host.address)).unwrap();
    server.merge(PLUGIN, "{spec: {limits: {httpTimeoutMilliseconds: 240000}}}").is(200);
    comes_to(&server, PLUGIN, "status.observedGeneration", 2);
    let fail = |name: &str| script(&server, name, &format!("{{requests: [[GET, '{}']]}}", host.url("/$NAME")));
    (0..8).for_each(|index| fail(&format!("early{index}")));
    eventually("their retries", || host.count("GET /early") == 16);
    fail("late");
    event_says(&server, "late", "GET to");
    script(&server, "late", "{outcome: {status: {a: mended}}}");
    comes_to(&server, &format!("{THINGS}/late"), "status.a", "mended");
    assert_eq!([host.count("GET /late"), host.count("GET /early")], [1, 16]);
    gate.open();
}

#[test]
fn beyond_the_budget_for_reads_any_change_to_the_resource_counts() {
    let server = operator("{}");
    server.merge(PLUGIN, "{spec: {limits: {timeoutMilliseconds: 60000}}}").is(200);
    comes_to(&server, PLUGIN, "status.observedGeneration", 2);
    // The reads of seven fit.
    let names: Vec<String> = (0..8).map(|index| format!("t{index}")).collect();
    for name in &names {
        script(&server, name, "{manyGets: 9990, gets: [settings], outcome: {status: {seen: $SEEN}}}");
        comes_to(&server, &format!("{THINGS}/{name}"), "status.seen", "none");
        settle(&server);
    }
    let before = reconciles(&server);
    server.post(MAPS, "{metadata: {name: unread}}").is(201);
    eventually("the reconcile of the one that found the budget spent", || reconciles(&server) > before);
    settle(&server);
    assert_eq!(reconciles(&server), before + 1.0);
}
