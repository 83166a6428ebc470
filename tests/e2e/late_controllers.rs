//! A controller that acts late, on what is no longer so, harms nothing.

use api::Json;
use serde_json::Value;

use crate::harness::peers::Etcd;
use crate::harness::webhook::{Gate, Webhook, allow};
use crate::harness::{Api, Server, eventually, says};

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const WIDGETS: &str = "/apis/example.com/v1/namespaces/team/widgets";
const NAMESPACES: &str = "/api/v1/namespaces";
const TEAM: &str = "/api/v1/namespaces/team";
const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com";

pub fn define_widgets(api: &Api, schema: &str) {
    let versions = format!("[{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {schema}}}}}]");
    let spec = format!(
        "{{group: example.com, scope: Namespaced, names: {{plural: widgets, kind: Widget}}, versions: {versions}}}"
    );
    api.post(CRDS, &format!("{{metadata: {{name: widgets.example.com}}, spec: {spec}}}")).is(201);
    eventually("the CRD to be served", || api.get(WIDGETS).code == 200);
}

fn create_team(api: &Api) {
    api.post(NAMESPACES, "metadata: {name: team}").is(201);
}

fn create_crd(api: &Api) {
    define_widgets(api, "{type: object}");
}

fn widget(api: &Api, metadata: &str) -> Value {
    api.post(WIDGETS, &format!("{{apiVersion: example.com/v1, kind: Widget, metadata: {{{metadata}}}}}")).is(201)
}

fn is_by_a_controller(request: &Value) -> bool {
    request["userInfo"]["username"].text().starts_with("system:controller:")
}

fn deletes_of(webhook: &Webhook, prefix: &str) -> usize {
    let is_meant = |request: &&Value| is_by_a_controller(request) && request["oldObject"].name().starts_with(prefix);
    webhook.requests().iter().filter(is_meant).count()
}

/// A webhook holds up the deletion of a namespace, which an admin then forces, and makes again.
#[test]
fn a_late_webhook_answer_deletes_nothing_in_a_namespace_that_was_made_again() {
    let server = Server::start("");
    create_team(&server);
    create_crd(&server);
    let [first, second] = [Gate::default(), Gate::default()];
    let gates = [first.clone(), second.clone()];
    let webhook = Webhook::start(move |request| {
        if is_by_a_controller(request) {
            gates[usize::from(request["oldObject"].name().starts_with("a-marker"))].wait();
        }
        allow()
    });
    webhook.register(&server, "Validating", "operations: [DELETE], resources: [widgets]");
    ["name: kept", "name: replaced"].iter().for_each(|name| drop(widget(&server, name)));
    server.delete(TEAM).is(200);
    eventually("the deletes to be held up", || deletes_of(&webhook, "") == 2);

    server.delete(&format!("{WIDGETS}/replaced")).is(200);
    let mut namespace = server.get(TEAM).is(200);
    namespace.unset("spec");
    server.send("PUT", &format!("{TEAM}/finalize"), &namespace).is(200);
    server.gone(TEAM);
    create_team(&server);
    widget(&server, "name: replaced");
    first.open();

    // The next deletion begins only once the late one has ended, and is held up at its first batch.
    (0..16).for_each(|index| drop(widget(&server, &format!("name: a-marker-{index}"))));
    server.delete(TEAM).is(200);
    eventually("the next deletion", || deletes_of(&webhook, "a-marker") == 16);
    server.get(&format!("{WIDGETS}/kept")).is(200);
    server.get(&format!("{WIDGETS}/replaced")).is(200);
    second.open();
    server.gone(TEAM);
}

/// Admission does not see these deletes, so a conversion webhook holds them up.
#[test]
fn a_late_webhook_answer_deletes_nothing_of_a_crd_that_was_made_again() {
    let server = Server::start("");
    create_team(&server);
    create_crd(&server);
    widget(&server, "name: kept");
    let gate = Gate::default();
    let held = gate.clone();
    let webhook = Webhook::start(move |request| {
        held.wait();
        let mut objects = request["objects"].items().to_vec();
        objects.iter_mut().for_each(|object| object.set("apiVersion", request["desiredAPIVersion"].clone()));
        serde_json::json!({"result": {"status": "Success"}, "convertedObjects": objects})
    });
    let version = |name, is_stored| {
        format!("{{name: {name}, served: true, storage: {is_stored}, schema: {{openAPIV3Schema: {{type: object}}}}}}")
    };
    let conversion =
        format!("{{strategy: Webhook, webhook: {{conversionReviewVersions: [v1], clientConfig: {}}}}}", webhook.config);
    let versions = [version("v1", false), version("v2", true)].join(", ");
    server.merge(CRD, &format!("spec: {{versions: [{versions}], conversion: {conversion}}}")).is(200);
    server.delete(CRD).is(200);
    eventually("the delete to be held up", || !webhook.requests().is_empty());

    server.merge(CRD, "metadata: {finalizers: null}").is(200);
    server.gone(CRD);
    // The new CRD is established only once the late reconcile has ended.
    std::thread::scope(|scope| {
        scope.spawn(|| create_crd(&server));
        eventually("the new CRD", || server.get(CRD).code == 200);
        gate.open();
    });
    server.get(&format!("{WIDGETS}/kept")).is(200);
}

#[test]
fn a_leader_that_wakes_from_a_pause_deletes_nothing_that_was_made_meanwhile() {
    let etcd = Etcd::start();
    let flags = format!("--etcd-servers {}", etcd.url);
    let mut leader = Server::start(&flags);
    create_team(&leader);
    create_crd(&leader);
    let other = Server::start(&flags);
    let gate = Gate::default();
    let held = gate.clone();
    let webhook = Webhook::start(move |_| {
        held.wait();
        allow()
    });
    webhook.register(&leader, "Validating", "operations: [DELETE], resources: [widgets]");
    let create_widgets = || (0..40).for_each(|index| drop(widget(&other, &format!("name: w{index}"))));
    create_widgets();
    leader.delete(TEAM).is(200);
    eventually("the deletion to begin", || deletes_of(&webhook, "") == 16);
    leader.signal("STOP");
    gate.open();
    other.gone(TEAM);
    create_team(&other);
    create_widgets();
    leader.signal("CONT");
    leader.get(WIDGETS).is(200);
    leader.stop();
    assert_eq!(other.get(WIDGETS).is(200)["items"].items().len(), 40);
}

#[test]
fn a_namespace_that_is_stuck_on_a_finalizer_is_waited_for_and_not_deleted_again() {
    let server = Server::start("");
    create_team(&server);
    create_crd(&server);
    let webhook = Webhook::start(|_| allow());
    webhook.register(&server, "Validating", "operations: [DELETE], resources: [widgets]");
    widget(&server, "name: stuck, finalizers: [example.com/a]");
    server.delete(TEAM).is(200);
    eventually("the condition", || server.get(TEAM).text.contains("SomeResourcesRemain"));
    says(server.get(TEAM).text, "has finalizers remaining: example.com/a in 1 resource instances");
    // Each change to the namespace has it reconciled.
    for index in 0..10 {
        server.merge(TEAM, &format!("metadata: {{labels: {{a: v{index}}}}}")).is(200);
    }
    server.merge(&format!("{WIDGETS}/stuck"), "metadata: {finalizers: null}").is(200);
    server.gone(TEAM);
    assert_eq!(deletes_of(&webhook, ""), 1);
}

#[test]
fn dependents_are_collected_although_their_owners_crd_has_gone() {
    let server = Server::start("");
    create_team(&server);
    create_crd(&server);
    let maps = format!("{TEAM}/configmaps");
    let owner = format!(
        "{{apiVersion: example.com/v1, kind: Widget, name: owner, uid: {}}}",
        widget(&server, "name: owner").uid()
    );
    server.post(&maps, &format!("metadata: {{name: dependent, ownerReferences: [{owner}]}}")).is(201);
    let refusing = Webhook::start(|_| serde_json::json!({"allowed": false}));
    refusing.register(&server, "Validating", "operations: [DELETE], resources: [configmaps]");
    server.delete(CRD).is(200);
    server.gone(CRD);
    server.delete("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/test").is(200);
    server.gone(&format!("{maps}/dependent"));
}
