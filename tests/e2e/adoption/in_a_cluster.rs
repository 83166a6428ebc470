//! Behind a real kube-apiserver, with its garbage collector.

use api::Json;
use serde_json::{Value, json};

use super::{CRD, MAPS, all_things, apply, own_a_map, reference, things_as_a_crd};
use crate::aggregation::{deployed, install_probe};
use crate::harness::cluster::API_SERVICES;
use crate::harness::probe::{THINGS, things};
use crate::harness::{component, eventually, says};
use crate::readiness::crd;

const PLUGINS: &str = "/apis/wasm-apiserver.io/v1alpha1/plugins";

#[test]
fn objects_keep_all_that_they_had_on_the_way_in_and_every_write_on_the_way_back() {
    let (mut cluster, server) = deployed(true);
    things_as_a_crd(&cluster);
    ["reborn", "deleted", "leaving"]
        .iter()
        .for_each(|name| drop(apply(&cluster, name, "{finalizers: [example.com/keep]}", "{}")));
    cluster.start_controllers();
    let install = |flags: &str| install_probe(&cluster, &things("v1"), flags);
    apply(&cluster, "odd", "{}", "{unknown: 1}");
    says(install("").unwrap_err(), "plugin install --adopt");
    says(install("--adopt").unwrap_err(), "default/odd: these fields would vanish: spec.unknown");
    cluster.delete(&format!("{THINGS}/odd")).is(200);
    crd(&cluster, "Other", "probe.example.com", "v1");
    eventually("the refusal", || {
        install("--adopt --dry-run").is_err_and(|error| error.contains("would hide the CRD others."))
    });
    cluster.kubectl("delete crd others.probe.example.com").unwrap();
    eventually("the plan", || install("--adopt --dry-run").is_ok_and(|plan| plan.contains("its objects (4)")));
    assert_eq!(cluster.plugin("list").unwrap().trim(), "No plugins are installed.");

    // With no copy, this would hide every object, and the garbage collector would act on that.
    let digest = api::plugin::digest(&std::fs::read(component("probe")).unwrap());
    let chunks: Vec<_> =
        std::fs::read(component("probe")).unwrap().chunks(api::limits::CHUNK_BYTES).map(api::sha256).collect();
    let spec =
        json!({"adopt": true, "digest": digest, "source": {"chunks": chunks}, "config": {"manifest": things("v1")}});
    cluster.send("POST", PLUGINS, &json!({"metadata": {"name": "probe"}, "spec": spec})).is(201);
    says(cluster.awaits_reason("probe", "Ready", "Conflict"), "have not been copied");

    let (before, listed) = (all_things(&cluster), cluster.get(THINGS).is(200));
    let old_watch = cluster.watch(&format!("{THINGS}?resourceVersion={}", listed.meta("resourceVersion").text()));
    install("--adopt").unwrap();
    assert_eq!(all_things(&server.token("admin")), before);
    assert_eq!(all_things(&cluster), before);
    assert_eq!(old_watch.collect::<Vec<_>>(), [Value::Null; 0]);
    let mut resumed = cluster.watch(&format!("{THINGS}?resourceVersion={}", listed.meta("resourceVersion").text()));
    assert_eq!(resumed.next().unwrap()["object"]["code"], 410);
    says(install("--adopt").unwrap(), "has no CRD to take over");

    apply(&cluster, "a", "{finalizers: [example.com/keep], labels: {tier: new}}", "{a: changed}");
    cluster.merge(&format!("{THINGS}/a/status"), "status: {phase: New}").is(200);
    for name in ["reborn", "deleted"] {
        cluster.merge(&format!("{THINGS}/{name}"), "metadata: {finalizers: null}").is(200);
    }
    ["reborn", "deleted", "leaving"].iter().for_each(|name| drop(cluster.delete(&format!("{THINGS}/{name}")).is(200)));
    let reborn = apply(&cluster, "reborn", "{}", "{a: again}");
    own_a_map(&cluster, &reborn);
    own_a_map(&cluster, &apply(&cluster, "inner", &json!({"ownerReferences": [reference(&reborn)]}).to_string(), "{}"));
    let before = all_things(&cluster);
    says(cluster.plugin("remove probe --to-crds --dry-run").unwrap(), "lacks its hooks");
    assert_eq!(cluster.get(CRD).is(200)["spec"]["versions"][0]["served"], false);

    let down = "{metadata: {name: v1.down.example.com}, spec: {group: down.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: absent}}}";
    cluster.post(API_SERVICES, down).is(201);
    eventually("the refusal", || {
        cluster
            .plugin("remove probe --to-crds --dry-run")
            .is_err_and(|error| error.contains("down.example.com/v1 is unavailable"))
    });

    let watch = cluster.watch(THINGS);
    says(cluster.plugin("remove probe --to-crds --ignore-api down.example.com/v1").unwrap(), "repaired in 2 objects");
    assert_eq!(watch.last().unwrap()["object"]["code"], 410);
    assert_eq!(cluster.get(&format!("{API_SERVICES}/v1.probe.example.com")).is(200)["spec"]["service"], Value::Null);
    assert_eq!(cluster.plugin("list").unwrap().trim(), "No plugins are installed.");
    let discovery = cluster.header("accept", api::encoding::media::AGGREGATED_DISCOVERY).get("/apis").is(200);
    let group = discovery["items"].items().iter().find(|own| own.name() == "probe.example.com").unwrap();
    let described =
        group["versions"][0]["resources"][0]["subresources"].items().iter().map(|own| own["subresource"].text());
    assert_eq!(described.collect::<Vec<_>>(), ["status", "scale"], "the plugin's has /approve too");
    let after = all_things(&cluster);
    let essence = |own: &Value| {
        json!([
            own.name(),
            own["spec"],
            own["status"],
            own.is_deleting(),
            (["labels", "finalizers", "managedFields"].map(|key| own.meta(key)))
        ])
    };
    assert_eq!(after.iter().map(essence).collect::<Vec<_>>(), before.iter().map(essence).collect::<Vec<_>>());
    let [a, inner, _, reborn] = &after[..] else { panic!() };
    assert_eq!(
        ["uid", "creationTimestamp"].map(|key| a.meta(key)),
        ["uid", "creationTimestamp"].map(|key| before[0].meta(key))
    );
    assert_eq!(inner.meta("ownerReferences")[0], reference(reborn));
    for owner in [a, inner, reborn] {
        assert_eq!(
            cluster.get(&format!("{MAPS}/{}", owner.name())).is(200).meta("ownerReferences")[0],
            reference(owner)
        );
    }
    cluster.delete(&format!("{THINGS}/reborn")).is(200);
    cluster.gone(&format!("{MAPS}/inner"));
    cluster.get(&format!("{MAPS}/a")).is(200);
}

#[test]
fn a_crd_that_is_applied_again_is_reported_and_never_brings_old_objects_back() {
    let (cluster, _server) = deployed(true);
    things_as_a_crd(&cluster);
    let install = |flags: &str| install_probe(&cluster, &things("v1"), flags);
    let set_served = |is_served: bool| {
        let patch = json!([{"op": "replace", "path": "/spec/versions/0/served", "value": is_served}]);
        cluster.send("JSON", CRD, &patch).is(200);
    };
    install("--adopt").unwrap();
    apply(&cluster, "newer", "{}", "{}");
    set_served(true);
    cluster.delete(&format!("{PLUGINS}/probe")).refused(403, "would go back in time");
    says(cluster.plugin("remove probe --purge").unwrap_err(), "would go back in time");
    assert_eq!(cluster.get(&format!("{PLUGINS}/probe")).is(200).meta("finalizers"), &Value::Null);
    says(install("").unwrap_err(), "pass --adopt to finish");
    says(cluster.awaits_reason("probe", "CRDsVisible", "StaleCRD"), "things.probe.example.com");
    install("--adopt").unwrap();
    cluster.plugin("remove probe").unwrap();
    says(cluster.plugin("remove probe --to-crds").unwrap_err(), "install it again");

    set_served(true);
    eventually("the advice", || install("--adopt --dry-run").is_err_and(|error| error.contains("may be newer")));
    set_served(false);
    eventually("the plugin to be back", || install("").is_ok());
    assert_eq!(all_things(&cluster).len(), 2);
}
