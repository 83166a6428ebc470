//! Children, status, events, and what brings a reconcile.

use api::Json;

use super::*;
use crate::harness::mock_host::{MockHost, ok};
use crate::harness::says;
use crate::harness::webhook::Gate;

#[test]
fn children_are_applied_healed_and_pruned_and_the_status_follows() {
    let server = operator(&keeps_child());
    let (owner, child) = (&format!("{THINGS}/a"), &format!("{MAPS}/a"));
    let uid = thing(&server, "a").uid().to_owned();
    let made = comes_to(&server, child, "data.a", "x");
    let reference = &made.meta("ownerReferences")[0];
    assert_eq!((reference["uid"].text(), &reference["controller"]), (uid.as_str(), &json!(true)));
    assert_eq!(made.meta("managedFields")[0]["manager"], "probe/things");
    comes_to(&server, owner, "status.a", "x");

    server.merge(child, "{data: {a: edited, theirs: kept}, metadata: {labels: null}}").is(200);
    assert_eq!(comes_to(&server, child, "data.a", "x")["data"]["theirs"], "kept");
    server.delete(child).is(200);
    assert_ne!(comes_to(&server, child, "data.a", "x").uid(), made.uid());
    server.merge(owner, "{spec: {a: w}}").is(200);
    comes_to(&server, child, "data.a", "w");

    // Another's object with copied labels, and one that only names the owner, are not its children.
    let labels = made.meta("labels");
    server.post(MAPS, &format!("{{metadata: {{name: copied, labels: {labels}}}}}")).is(201);
    server.post(MAPS, &format!("{{metadata: {{name: attached, ownerReferences: [{reference}]}}}}")).is(201);
    script(&server, "a", "{outcome: {status: {b: alone}}}");
    assert_eq!(comes_to(&server, owner, "status.b", "alone")["status"]["a"], Value::Null);
    server.get(child).is(200);
    script(&server, "a", "{outcome: {children: [], status: {b: none}}}");
    comes_to(&server, owner, "status.b", "none");
    let codes = ["a", "copied", "attached"].map(|name| server.get(&format!("{MAPS}/{name}")).code);
    assert_eq!(codes, [404, 200, 200]);
}

#[test]
fn a_settled_controller_writes_nothing_and_one_change_reconciles_one_object() {
    let script = format!(
        "{{reconcile: {{gets: [$NAME], outcome: {{children: [{CHILD}], status: {{a: $SEEN}}, events: [{{reason: Done}}]}}}}}}"
    );
    let mut server = operator(&script);
    let count = 100;
    (0..count).for_each(|index| drop(thing(&server, &format!("t{index}"))));
    (0..count).for_each(|index| drop(comes_to(&server, &format!("{THINGS}/t{index}"), "status.a", "x")));
    settle(&server);
    let writes = |server: &Server| {
        ["PATCH", "POST", "DELETE"].map(|verb| metric(server, &format!("apiserver_request_total{{verb=\"{verb}\"")))
    };
    let (reconciled, [patches, posts, deletes]) = (reconciles(&server), writes(&server));

    server.merge(&format!("{THINGS}/t7"), "{metadata: {labels: {unrelated: change}}}").is(200);
    eventually("its reconcile", || reconciles(&server) > reconciled);
    settle(&server);
    assert_eq!((reconciles(&server), writes(&server)), (reconciled + 1.0, [patches + 1.0, posts, deletes]));

    // With its memory gone, it applies each child again, and that changes nothing.
    let versions = |server: &Server| [MAPS, THINGS].map(|path| server.get(path).is(200).unset("items"));
    let before = versions(&server);
    server.launch().unwrap();
    eventually("every object's reconcile", || reconciles(&server) >= f64::from(count));
    settle(&server);
    assert_eq!((reconciles(&server), versions(&server)), (f64::from(count), before));
}

#[test]
fn what_a_reconcile_reads_it_watches_even_if_it_found_nothing() {
    let server = operator("{}");
    script(&server, "getter", "{gets: [settings], outcome: {status: {seen: $SEEN}}}");
    script(&server, "lister", "{lists: [tier=web], outcome: {status: {seen: $SEEN}}}");
    script(&server, "caller", &format!("{{calls: [[GET, {MAPS}/settings]], outcome: {{status: {{seen: $SEEN}}}}}}"));
    let sees = |expected: [&str; 3]| {
        for (name, value) in ["getter", "lister", "caller"].into_iter().zip(expected) {
            comes_to(&server, &format!("{THINGS}/{name}"), "status.seen", value);
        }
    };
    sees(["none", "0", "404"]);
    server.post(MAPS, "{metadata: {name: settings, labels: {tier: web}}, data: {a: one}}").is(201);
    sees(["one", "1", "200"]);
    server.merge(&format!("{MAPS}/settings"), "{metadata: {labels: null}, data: {a: two}}").is(200);
    sees(["two", "0", "200"]);
    settle(&server);

    let before = reconciles(&server);
    server.post(MAPS, "{metadata: {name: other, labels: {tier: batch}}}").is(201);
    server
        .post("/api/v1/namespaces/kube-public/configmaps", "{metadata: {name: settings, labels: {tier: web}}}")
        .is(201);
    server.post(MAPS, "{metadata: {name: last, labels: {tier: web}}}").is(201);
    sees(["two", "1", "200"]);
    settle(&server);
    // One for the list's new answer, and one for the status that this wrote.
    assert_eq!(reconciles(&server), before + 2.0);
}

#[test]
fn changes_during_a_reconcile_bring_one_more_and_its_stale_outcome_is_dropped() {
    let gate = Gate::default();
    let held = gate.clone();
    let host = MockHost::start(move |_, stream| {
        held.wait();
        ok(stream, "");
    });
    let server = Server::start("");
    let script =
        format!("{{reconcile: {{requests: [[GET, '{}']], outcome: {{children: [{CHILD}]}}}}}}", host.url("/$SPEC"));
    install(&server, &manifest("{}"), &script, &format!("--grant --allow-host {}", host.address)).unwrap();
    server.merge(PLUGIN, "{spec: {limits: {httpTimeoutMilliseconds: 120000}}}").is(200);
    comes_to(&server, PLUGIN, "status.observedGeneration", 2);
    let mut children = server.watch(MAPS);
    thing(&server, "a");
    eventually("the first call", || host.count("GET /x") == 1);
    for value in ["w", "z"] {
        server.merge(&format!("{THINGS}/a"), &format!("{{spec: {{a: {value}}}}}")).is(200);
    }
    assert_eq!(host.heads().len(), 1);
    gate.open();
    assert_eq!(children.next().unwrap()["object"]["data"]["a"], "z");
    assert_eq!([host.count("GET /x"), host.count("GET /w")], [1, 0]);
}

#[test]
fn errors_back_off_fold_into_one_event_and_show_in_the_list_until_they_end() {
    let server = operator("{}");
    script(&server, "a", "{fail: \"the disk is full\\e[2J\"}");
    eventually("a repeat", || event_says(&server, "a", "the disk is full")["count"].as_u64() >= Some(3));
    let [event] = events(&server, "a").try_into().unwrap();
    assert_eq!([&event["type"], &event["reason"]], ["Warning", "ReconcileError"]);
    says(server.kubectl("describe thing a").unwrap(), "the disk is full");
    eventually("the list to show it", || {
        server.plugin("list").unwrap().contains("probe/things fails on default/a: the disk")
    });
    assert!(!server.plugin("list").unwrap().contains('\x1b'));
    says(server.kubectl("get plugins").unwrap(), "Running,1 failing");
    for series in
        ["controller_runtime_reconcile_errors_total", "workqueue_retries_total", "wasm_plugin_controller_failing"]
    {
        assert!(metric(&server, series) >= 1.0, "{series}");
    }

    script(&server, "a", "{outcome: {error: not yet, children: [], status: {phase: Failed}}}");
    comes_to(&server, &format!("{THINGS}/a"), "status.phase", "Failed");
    event_says(&server, "a", "not yet");
    script(&server, "a", "{}");
    eventually("the list to clear", || !server.plugin("list").unwrap().contains("fail"));
}

#[test]
fn a_requeue_and_a_resync_bring_reconciles_with_no_change() {
    let server = operator("{}");
    script(&server, "a", "{outcome: {requeueAfterSeconds: 0.05}}");
    eventually("requeues", || reconciles(&server) >= 5.0);
    script(&server, "a", "{}");
    install(&server, &manifest("{resyncSeconds: 1}"), "{}", "").unwrap();
    settle(&server);
    let before = reconciles(&server);
    eventually("resyncs", || reconciles(&server) >= before + 3.0);
}

#[test]
fn a_controller_that_wakes_itself_or_fights_another_is_slowed() {
    let server = operator(&keeps_child());
    script(&server, "restless", "{outcome: {status: {count: $COUNT}}}");
    assert_eq!(event_says(&server, "restless", "being slowed")["reason"], "Throttled");
    assert!(metric(&server, "wasm_plugin_controller_throttled_total") >= 1.0);

    let rival = yaml(
        "{name: rival, controllers: [{name: maps, for: {resource: configmaps}, writesStatus: false}],
          grants: [{resource: configmaps, verbs: [patch]}]}",
    );
    let undo = format!("{{reconcile: {{calls: [[PATCH, {MAPS}/$NAME, {{data: {{a: mine}}}}]]}}}}");
    install(&server, &rival, &undo, "--grant").unwrap();
    thing(&server, "disputed");
    event_says(&server, "disputed", "fighting another");
    thing(&server, "other");
    comes_to(&server, &format!("{THINGS}/other"), "status.a", "x");
}

#[test]
fn a_controller_waits_for_its_resource_and_then_writes_a_crds_status() {
    let server = Server::start("");
    let manifest = yaml(
        "{name: probe, controllers: [{name: sites, for: {group: example.com, resource: sites}, owns: [{resource: configmaps}]}]}",
    );
    says(
        install(&server, &manifest, &keeps_child(), "--grant").unwrap(),
        "needs sites.example.com, which is not served",
    );
    eventually("it to wait", || server.kubectl("get plugins").unwrap().contains("Waiting"));
    says(server.plugin("list").unwrap(), "probe/sites: sites.example.com is not served");

    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let version = "{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}";
    let spec = format!(
        "{{group: example.com, scope: Namespaced, names: {{kind: Site, plural: sites}}, versions: [{version}]}}"
    );
    server.post(definitions, &format!("{{metadata: {{name: sites.example.com}}, spec: {spec}}}")).is(201);
    let sites = "/apis/example.com/v1/namespaces/default/sites";
    eventually("the CRD", || server.get(sites).code == 200);
    server.post(sites, "{apiVersion: example.com/v1, kind: Site, metadata: {name: s}, spec: {a: x}}").is(201);
    comes_to(&server, &format!("{MAPS}/s"), "data.a", "x");
    event_says(&server, "s", "Site has no status subresource");

    let add_status = yaml("[{op: add, path: /spec/versions/0/subresources, value: {status: {}}}]");
    server.send("JSON", &format!("{definitions}/sites.example.com"), &add_status).is(200);
    comes_to(&server, &format!("{sites}/s"), "status.a", "x");
    server.delete(&format!("{sites}/s")).is(200);
    server.gone(&format!("{MAPS}/s"));
}

#[test]
fn a_cluster_scoped_owner_fills_its_own_namespace_and_nobody_elses() {
    let server = Server::start("");
    let mut manifest =
        manifest("{owns: [{resource: namespaces}, {group: rbac.authorization.k8s.io, resource: rolebindings}]}");
    manifest["resources"][0].set("scope", "Cluster");
    manifest.set(
        "grants",
        yaml("[{group: rbac.authorization.k8s.io, resource: clusterroles, verbs: [bind], resourceNames: [edit]}]"),
    );
    let binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b, namespace: $NAME},
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $SPEC}}";
    let script = format!(
        "{{reconcile: {{outcome: {{children: [{binding}, {{apiVersion: v1, kind: Namespace, metadata: {{name: $NAME}}}}]}}}}}}"
    );
    says(
        install(&server, &manifest, &script, "--grant --monitor").unwrap(),
        "may bind clusterroles.rbac.authorization.k8s.io named edit",
    );
    let tenant = |name: &str, role: &str| {
        let thing = format!(
            "{{apiVersion: probe.example.com/v1, kind: Thing, metadata: {{name: {name}}}, spec: {{a: {role}}}}}"
        );
        server.post("/apis/probe.example.com/v1/things", &thing).is(201);
        format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{name}/rolebindings/b")
    };
    let own = tenant("team", "edit");
    eventually("the report", || {
        server.plugin("list").unwrap().contains("would create rolebindings.rbac.authorization.k8s.io team/b")
    });
    assert!(!server.plugin("list").unwrap().contains("fail"));
    install(&server, &manifest, &script, "--monitor=false").unwrap();
    comes_to(&server, &own, "roleRef.name", "edit");
    assert!(events(&server, "team").is_empty());

    let refused = [tenant("kube-public", "edit"), tenant("greedy", "cluster-admin")];
    event_says(&server, "kube-public", "was not made by this controller");
    event_says(&server, "greedy", "not currently held");
    assert_eq!(refused.map(|path| server.get(&path).code), [404, 404]);
}
