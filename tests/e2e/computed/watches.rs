//! A watch of a resource whose plugin only lists.

use super::*;
use crate::harness::{Process, tool};

const POLLED: &str = "{hooks: [list], watchIntervalSeconds: 0.1}";

fn from(revision: i64) -> String {
    format!("{THINGS}?resourceVersion={revision}")
}

#[test]
fn a_watch_sends_the_differences_in_order_and_resumes_from_any_of_them() {
    let (server, source) = serve(POLLED);
    source.put("a", "x");
    let listed = version(&server.get(THINGS).is(200));
    source.put("b", "x");
    let mut watch = server.watch(&from(listed));
    let mut selected = server.watch(&format!(
        "{THINGS}?labelSelector=a%3Dx&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan"
    ));
    let mut versions = vec![listed];
    let mut expect = |kind: &str, name: &str| {
        let event = watch.next().unwrap();
        assert_eq!([event["type"].text(), event["object"].name()], [kind, name]);
        versions.push(version(&event["object"]));
    };
    expect("ADDED", "b");
    assert_eq!([(); 3].map(|()| next(&mut selected)), ["ADDED a", "ADDED b", "BOOKMARK "]);
    for (letter, when_selected) in [("z", "DELETED a"), ("x", "ADDED a")] {
        source.put("a", letter);
        expect("MODIFIED", "a");
        assert_eq!(next(&mut selected), when_selected);
    }
    source.remove("b");
    expect("DELETED", "b");
    assert!(versions.is_sorted_by(|a, b| a < b), "{versions:?}");
    let mut resumed = server.watch(&from(versions[2]));
    assert_eq!([(); 2].map(|()| next(&mut resumed)), ["MODIFIED a", "DELETED b"]);
    for unknown in [1, versions[2] + 1, i64::MAX] {
        assert_eq!(next(&mut server.watch(&from(unknown))), "ERROR 410");
    }
    assert_eq!(next(&mut server.token("alice").watch(&from(versions[2]))), "ERROR 410");
}

#[test]
fn another_process_resumes_a_list_only_if_nothing_has_changed() {
    let (mut server, source) = serve(POLLED);
    source.put("a", "x");
    let outdated = version(&server.get(THINGS).is(200));
    source.put("b", "x");
    let [listed, object] = ["", "/b"].map(|name| version(&server.get(&format!("{THINGS}{name}")).is(200)));
    server.launch().unwrap();
    assert_eq!(next(&mut server.watch(&from(outdated))), "ERROR 410");
    let mut watches = [from(listed), from(object) + "&fieldSelector=metadata.name%3Db"].map(|path| server.watch(&path));
    source.put("b", "z");
    assert_eq!(watches.each_mut().map(next), ["MODIFIED b"; 2]);
}

#[test]
fn a_watch_follows_what_the_list_read_and_the_plugins_writes_without_polling() {
    let (server, source) = serve("{hooks: [list, create], watchIntervalSeconds: 3600}");
    let state = source.state.clone();
    source.script(move |call| {
        let mut order = state.lock().unwrap().answer(call);
        order.set("gets", json!(["switch"]));
        Some(order)
    });
    let mut watches = [(); 3].map(|()| server.watch(THINGS));
    server.post(THINGS, &thing("a", "x")).is(201);
    assert_eq!(watches.each_mut().map(next), ["ADDED a"; 3]);
    source.put("b", "x");
    let before = source.calls("list").len();
    ["other", "switch"].iter().for_each(|name| _ = server.kubectl(&format!("create configmap {name}")).unwrap());
    assert_eq!(watches.each_mut().map(next), ["ADDED b"; 3]);
    assert_eq!(source.calls("list").len(), before + 1);
    source.install(&server, POLLED).unwrap();
    assert!(watches[0].next().is_none(), "an upgrade ends a watch");
}

#[test]
fn a_source_that_fails_ends_a_watch_with_an_error_and_deletes_nothing() {
    let (server, source) = serve(POLLED);
    source.put("a", "x");
    let listed = version(&server.get(THINGS).is(200));
    let mut watch = server.watch(&from(listed));
    source.always("null");
    assert_eq!(next(&mut watch), "ERROR 503");
    assert!(watch.next().is_none());
    server.get(&format!("{THINGS}?watch=true")).refused(503, "plugin \"probe\"");
    source.put("b", "x");
    source.script(|_| None);
    assert_eq!(next(&mut server.watch(&from(listed))), "ADDED b");
}

#[test]
fn a_stated_interval_holds_in_spite_of_a_cache() {
    let (server, source) = serve("{hooks: [list], watchIntervalSeconds: 0.1, cache: {seconds: 3600}}");
    let mut watch = server.watch(THINGS);
    source.put("a", "x");
    assert_eq!(next(&mut watch), "ADDED a");
}

#[test]
fn a_shutdown_ends_every_watch() {
    let (mut server, _source) = serve("{hooks: [list], watchIntervalSeconds: 3600}");
    let watches = ["", "?fieldSelector=metadata.name%3D.."].map(|query| server.watch(&format!("{THINGS}{query}")));
    server.stop();
    assert!(!server.read("log").contains("did not finish"));
    assert_eq!(watches.map(Iterator::count), [0, 0]);
}

#[test]
fn kubectl_watches_and_waits() {
    let (server, source) = serve(POLLED);
    source.put("a", "x");
    let run = |words: &str, log: &str| Process::spawn(&mut server.command(&tool("kubectl"), words), &server.path(log));
    let _watch = run("get things.v1.probe.example.com -w --output-watch-events", "watch.log");
    eventually("the first row", || server.read("watch.log").contains("ADDED"));
    let mut wait = run("wait things.v1.probe.example.com/a --for jsonpath={.spec.a}=done --timeout 100s", "wait.log");
    eventually("kubectl wait", || {
        source.calls("list").iter().filter(|call| call["arguments"][0]["fields"] != json!({})).count() > 2
    });
    source.put("a", "done");
    assert!(wait.0.wait().unwrap().success(), "{}", server.read("wait.log"));
    eventually("the change", || server.read("watch.log").contains("DONE"));
    let mut wait = run("wait things.probe.example.com/a --for delete --timeout 100s", "wait.log");
    source.remove("a");
    assert!(wait.0.wait().unwrap().success(), "{}", server.read("wait.log"));
    eventually("the deletion", || server.read("watch.log").contains("DELETED"));
}
