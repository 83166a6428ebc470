//! `Ready` never lies, and what is amiss shows in an Event and a metric.

use api::Json;
use api::object::condition;
use serde_json::json;

use crate::aggregation::deployed;
use crate::harness::cluster::NAMESPACE;
use crate::harness::probe::things;
use crate::harness::{Api, BINARY, Server, component, eventually, output, says, yaml};
use crate::wardle::{flunder, flunders};

const PLUGINS: &str = "/apis/wasm-apiserver.io/v1alpha1/plugins";

pub fn crd(api: &Api, kind: &str, group: &str, version: &str) {
    let plural = format!("{}s", kind.to_lowercase());
    let spec = format!(
        "{{group: {group}, scope: Namespaced, names: {{kind: {kind}, plural: {plural}}},
          versions: [{{name: {version}, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object}}}}}}]}}"
    );
    api.post(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        &format!("{{metadata: {{name: {plural}.{group}}}, spec: {spec}}}"),
    )
    .is(201);
}

fn ready_metric(server: &Server, plugin: &str, reason: &str) -> Option<f64> {
    server.metric(&format!(r#"wasm_plugin_condition{{plugin="{plugin}",condition="Ready",reason="{reason}"}}"#))
}

#[test]
fn a_plugin_is_not_ready_from_birth_and_each_state_can_be_alerted_on() {
    let mut server = Server::prepare("--plugin wardle.wasm");
    server.write("wardle.wasm", std::fs::read(component("wardle")).unwrap());
    server.launch().unwrap();
    let born = server
        .post(PLUGINS, &format!("{{metadata: {{name: absent}}, spec: {{digest: 'sha256:{}'}}}}", "1".repeat(64)))
        .is(201);
    assert_eq!(
        json!([condition(&born, "Ready")["status"], condition(&born, "Ready")["reason"]]),
        json!(["False", "Pending"])
    );
    server.awaits_reason("absent", "Ready", "LoadFailed");
    says(server.kubectl("get events").unwrap(), "LoadFailed");
    assert_eq!(
        [ready_metric(&server, "absent", "LoadFailed"), ready_metric(&server, "wardle", "Serving")],
        [Some(0.0), Some(1.0)]
    );
    assert_eq!(server.metric(r#"wasm_plugin_running{plugin="absent"}"#), Some(0.0));

    let positive = "process_cpu_seconds_total process_resident_memory_bytes process_open_fds process_max_fds process_start_time_seconds \
        apiserver_storage_size_bytes leader_election_master_status";
    positive.split_whitespace().for_each(|name| eventually(name, || server.metric(name) > Some(0.0)));
    let life = server.metric("wasm_apiserver_certificate_expiration_timestamp_seconds").unwrap()
        - server.metric("process_start_time").unwrap();
    assert_eq!((life / 86_400.0).round(), 365.0);
    let tokens = r#"wasm_apiserver_file_in_use{file="tokens.csv"}"#;
    assert_eq!(server.metric(tokens), Some(1.0));
    server.write("tokens.csv", "a-token-with-no-user");
    eventually("the failed reload", || server.metric(tokens) == Some(0.0));
}

#[test]
fn with_plugins_disabled_each_says_so_and_afterwards_each_is_as_it_was() {
    let mut server = Server::with_plugins(&["wardle", "ban-flunder", "liens"]);
    server.merge(&format!("{PLUGINS}/liens"), "spec: {grants: null}").is(200);
    server.awaits_reason("liens", "Ready", "GrantsMissing");
    server.flags = vec!["--disable-plugins".into()];
    server.launch().unwrap();
    ["wardle", "ban-flunder", "liens"]
        .iter()
        .for_each(|name| drop(server.awaits_reason(name, "Ready", "PluginsDisabled")));
    let row = server.kubectl("get plugin ban-flunder --no-headers").unwrap();
    assert!(row.contains(" False ") && row.contains(" off "), "{row}");
    server.flags.clear();
    server.launch().unwrap();
    server.awaits_reason("ban-flunder", "Ready", "Serving");
    server.awaits_reason("liens", "Ready", "GrantsMissing");
}

#[test]
fn a_compile_that_outlasts_a_request_goes_on() {
    let mut server = Server::prepare("--request-timeout 1s -v 3");
    // With no cache to find it in.
    std::fs::remove_file(server.path("data/compiled")).unwrap();
    server.launch().unwrap();
    says(server.plugin("install @certificates").unwrap(), "is being served");
    assert!(!server.read("log").contains("code=504"), "{}", server.read("log"));
}

#[test]
fn what_a_deleted_plugin_has_left_is_listed_and_can_be_purged() {
    let server = Server::with_plugins(&["wardle"]);
    flunder(&server, "v1beta1", "kept", "{}").is(201);
    assert!(!server.plugin("list").unwrap().contains("has left"));
    server.kubectl("delete plugin wardle").unwrap();
    says(server.plugin("list").unwrap(), "wardle has left objects of flunders.wardle.k8s.io (1)");
    says(server.plugin("remove other --purge").unwrap_err(), "has left no objects");
    server.plugin("remove wardle --purge").unwrap();
    assert_eq!(server.plugin("list").unwrap().trim(), "No plugins are installed.");
    server.plugin("install @wardle").unwrap();
    server.get(&format!("{}/kept", flunders("v1beta1"))).is(404);
}

#[test]
fn standalone_a_later_crd_in_a_plugins_group_is_refused_only_for_a_real_clash() {
    let server = Server::with_things();
    crd(&server, "Other", "probe.example.com", "v1");
    crd(&server, "Thing", "probe.example.com", "v1");
    eventually("the other CRD", || server.get("/apis/probe.example.com/v1/others").code == 200);
    eventually("the clash", || {
        server.kubectl("get crd things.probe.example.com -o yaml").unwrap().contains("NameConflict")
    });
    server.install_probe(&things("v2"), "").unwrap();
}

#[test]
fn in_a_cluster_a_hidden_crd_and_a_read_that_would_fail_are_reported_and_a_backup_passes() {
    let (cluster, _server) = deployed(true);
    cluster.plugin("install @wardle --set group=shared.example.com").unwrap();
    let look_again =
        |plugin: &str| drop(cluster.kubectl(&format!("annotate plugin {plugin} --overwrite a={}", fastrand::u32(..))));
    crd(&cluster, "Apart", "shared.example.com", "v7");
    crd(&cluster, "Hidden", "shared.example.com", "v1beta1");
    eventually("the report", || {
        look_again("wardle");
        cluster.plugin("list").unwrap().contains("these CRDs: hiddens.shared.example.com.")
    });
    says(cluster.kubectl("get events").unwrap(), "CRDHidden");
    // kube-apiserver may refuse a CRD's first list, while it fills its cache.
    eventually("the other version's CRD", || cluster.get("/apis/shared.example.com/v7/aparts").code == 200);
    std::fs::write(cluster.path("next.wasm"), crate::harness::variant("wardle", 1)).unwrap();
    cluster.plugin("install next.wasm").unwrap();

    let liens = json!({"metadata": {"name": "liens"}, "spec": {"digest": api::plugin::digest(&std::fs::read(component("liens")).unwrap()), "grants": yaml("[{group: '*', resource: '*'}]")}});
    says(cluster.plugin("install @liens --grant").unwrap_err(), "the chart's `readable`");
    cluster.send("POST", PLUGINS, &liens).is(201);
    cluster.awaits_reason("liens", "Ready", "CannotRead");
    cluster.kubectl("create namespace brief").unwrap();
    cluster.delete("/api/v1/namespaces/brief").is(200);
    cluster.kubectl("create clusterrole readable --verb list,watch --resource *.*").unwrap();
    cluster
        .kubectl(&format!(
            "create clusterrolebinding readable --clusterrole readable --serviceaccount {NAMESPACE}:wasm-apiserver"
        ))
        .unwrap();
    let becomes = |reason: &str| {
        eventually(reason, || {
            look_again("liens");
            condition(&cluster.get(&format!("{PLUGINS}/liens")).body, "Ready")["reason"].text() == reason
        })
    };
    becomes("Serving");
    cluster.kubectl("delete clusterrolebinding readable").unwrap();
    becomes("CannotRead");

    let piped = format!("set -o pipefail; {BINARY} backup - | {BINARY} restore - --data-dir restored");
    says(output(cluster.command("bash", "-c").arg(piped)).unwrap(), "Restored");
    assert!(!std::path::Path::new(&cluster.path("-")).exists());
    cluster.token("alice").get("/apis/wasm-apiserver.io/v1alpha1/backups?watch=true").is(403);
}
