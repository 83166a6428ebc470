//! The garbage collector, the namespace controller, liens and expiring events.

use api::Json;

use crate::harness::{Server, eventually};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

fn owned(server: &Server, name: &str, owner: &serde_json::Value, more: &str) -> serde_json::Value {
    let reference = format!(
        "{{apiVersion: {}, kind: {}, name: {}, uid: '{}', blockOwnerDeletion: true}}",
        owner["apiVersion"],
        owner["kind"],
        owner.name(),
        owner.uid()
    );
    server.post(MAPS, &format!("metadata: {{name: {name}, ownerReferences: [{reference}], {more}}}")).is(201)
}

#[test]
fn dependents_are_collected_orphaned_or_waited_for() {
    let server = Server::start("");
    let path = |name: &str| format!("{MAPS}/{name}");
    let [background, orphan, foreground] = ["background", "orphan", "foreground"]
        .map(|name| server.post(MAPS, &format!("metadata: {{name: {name}}}")).is(201));
    owned(&server, "grandchild", &owned(&server, "child", &background, ""), "");
    owned(&server, "freed", &orphan, "");
    owned(&server, "blocker", &foreground, "finalizers: [a/a]");
    ["background", "orphan?propagationPolicy=Orphan", "foreground?propagationPolicy=Foreground"]
        .iter()
        .for_each(|name| drop(server.delete(&path(name)).is(200)));
    ["grandchild", "orphan"].iter().for_each(|name| server.gone(&path(name)));
    assert!(server.get(&path("freed")).is(200).meta("ownerReferences").is_null());
    eventually("the blocker's deletion to begin", || server.get(&path("blocker")).body.is_deleting());
    server.get(&path("foreground")).is(200);
    server.merge(&path("blocker"), "metadata: {finalizers: null}").is(200);
    server.gone(&path("foreground"));
}

#[test]
fn a_cycle_of_owners_is_deleted_in_the_foreground() {
    let server = Server::start("");
    let first = server.post(MAPS, "metadata: {name: a}").is(201);
    let last = owned(&server, "c", &owned(&server, "b", &first, ""), "");
    let reference =
        format!("{{apiVersion: v1, kind: ConfigMap, name: c, uid: '{}', blockOwnerDeletion: true}}", last.uid());
    server.merge(&format!("{MAPS}/a"), &format!("metadata: {{ownerReferences: [{reference}]}}")).is(200);
    server.delete(&format!("{MAPS}/a?propagationPolicy=Foreground")).is(200);
    ["a", "b", "c"].iter().for_each(|name| server.gone(&format!("{MAPS}/{name}")));
}

#[test]
fn an_owner_whose_plugin_is_absent_is_unknown_not_gone() {
    let mut server = Server::with_plugins(&["wardle"]);
    let mut owner = crate::wardle::flunder(&server, "v1beta1", "owner", "{}").is(201);
    owned(&server, "purged", &owner, "");
    server.plugin("remove wardle --purge").unwrap();
    server.gone(&format!("{MAPS}/purged"));
    // Unlike that dependent, this one never saw its owner go.
    owned(&server, "kept", &owner, "");
    server.launch().unwrap();
    // Once a later orphan has gone, the collector has looked at the earlier one.
    owner.set("apiVersion", "v1");
    owner.set("kind", "Secret");
    owned(&server, "marker", &owner, "");
    server.gone(&format!("{MAPS}/marker"));
    server.get(&format!("{MAPS}/kept")).is(200);
    server.plugin("install @wardle").unwrap();
    server.gone(&format!("{MAPS}/kept"));
}

#[test]
fn a_lien_holds_against_every_way_of_deleting() {
    let server = Server::with_plugins(&["liens"]);
    let maps = "/api/v1/namespaces/team/configmaps";
    server.post("/api/v1/namespaces", "metadata: {name: team}").is(201);
    let dangling = "ownerReferences: [{apiVersion: v1, kind: Secret, name: gone, uid: x}]";
    let held = server.post(maps, &format!("{{metadata: {{name: held, {dangling}, annotations: {{liens.wasm-apiserver.io/billing: in use}}}}, data: {{a: b}}}}")).is(201);
    assert_eq!(held["data"]["a"], "b");
    server.post(maps, &format!("metadata: {{name: marker, {dangling}}}")).is(201);
    server.gone(&format!("{maps}/marker"));
    [&format!("{maps}/held"), maps, "/api/v1/namespaces/team"]
        .iter()
        .for_each(|path| server.delete(path).refused(403, "billing (in use)"));
    server.merge(&format!("{maps}/held"), "metadata: {annotations: null, ownerReferences: null}").is(200);
    server.delete("/api/v1/namespaces/team").is(200);
    server.gone("/api/v1/namespaces/team");
    server.get(&format!("{maps}/held")).is(404);
}

#[test]
fn events_expire_and_flags_turn_groups_and_admission_off() {
    let server = Server::start(
        "--event-ttl 1s --runtime-config coordination.k8s.io/v1=false --disable-admission-plugins NamespaceLifecycle",
    );
    server.post("/api/v1/namespaces/default/events", "metadata: {name: a}").is(201);
    server.gone("/api/v1/namespaces/default/events/a");
    server.get("/apis/coordination.k8s.io/v1/leases").is(404);
    server.post("/api/v1/namespaces/nowhere/configmaps", "metadata: {name: a}").is(201);
}
