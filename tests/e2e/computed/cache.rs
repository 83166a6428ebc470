//! The cache that a manifest can ask for.

use super::*;
use crate::harness::webhook::Gate;

#[test]
fn each_user_has_answers_of_their_own_until_a_write_or_a_change_to_what_was_read() {
    let (server, source) = serve("{hooks: [get, list, create], cache: {seconds: 3600}}");
    source.script(|call| {
        let own = json!({"gets": ["switch"], "objects": [{"metadata": {"name": call["user"]}}]});
        (call["hook"] == "list").then_some(own)
    });
    let calls_after_lists = || {
        for user in ["alice", "bob", "alice"] {
            let reply = server.token(user).get(THINGS);
            assert_eq!((reply.warnings().len(), names(&reply.is(200))), (1, vec![user.to_owned()]));
        }
        source.calls("list").len()
    };
    assert_eq!([calls_after_lists(), calls_after_lists()], [2, 2]);
    server.kubectl("create configmap other").unwrap();
    assert_eq!(calls_after_lists(), 2);
    server.kubectl("create configmap switch").unwrap();
    assert_eq!(calls_after_lists(), 4);

    let one = &format!("{THINGS}/a");
    server.get(one).is(404);
    source.put("a", "x");
    server.get(one).is(404);
    // A write starts from the source, and not from the cache.
    server.post(THINGS, &thing("a", "x")).is(409);
    server.post(THINGS, &thing("b", "x")).is(201);
    server.get(one).is(200);
    assert_eq!(calls_after_lists(), 6);
}

#[test]
fn a_shared_answer_knows_no_user_expires_and_is_never_a_failure() {
    let (server, source) = serve("{hooks: [list], cache: {seconds: 3600, shared: true}}");
    source.always("null");
    server.get(THINGS).is(503);
    source.always("{check: [[get, secrets]]}");
    ["alice", "bob"]
        .iter()
        .for_each(|user| says(server.token(user).get(THINGS).warnings().concat(), "no user to ask about"));
    let calls = source.calls("list");
    assert_eq!((calls.len(), &calls[1]["user"], &calls[1]["groups"]), (2, &json!(""), &json!([])));
    server.anonymous().get(THINGS).is(403);

    source.install(&server, "{hooks: [list], cache: {seconds: 0.2, shared: true}}").unwrap();
    source.script(|_| None);
    server.get(THINGS).is(200);
    source.put("a", "x");
    eventually("the answer to expire", || names(&server.get(THINGS).is(200)) == ["a"]);
}

#[test]
fn equal_requests_in_flight_share_one_call() {
    let (server, source) = serve("{hooks: [list], cache: {seconds: 3600, shared: true}}");
    source.put("a", "x");
    let gate = Gate::default();
    let held = gate.clone();
    source.script(move |_| {
        held.wait();
        None
    });
    std::thread::scope(|scope| {
        let api = &server.api;
        let lists: Vec<_> = (0..20).map(|_| scope.spawn(move || names(&api.get(THINGS).is(200)))).collect();
        let in_progress = || server.get("/metrics").text.contains("request_kind=\"computed\"} 20");
        eventually("the requests to arrive", in_progress);
        gate.open();
        lists.into_iter().for_each(|list| assert_eq!(list.join().unwrap(), ["a"]));
    });
    assert_eq!(source.calls("list").len(), 1);
}
