//! Behind a real kube-apiserver, with its garbage collector and namespace controller.

use api::Json;
use serde_json::json;

use crate::harness::cluster::{API_SERVICES, Cluster, NAMESPACE, issue};
use crate::harness::peers::{Etcd, free_port};
use crate::harness::probe::{THINGS, policy, things};
use crate::harness::{Api, Process, Reply, Server, component, eventually, output, root, says, tool};
use crate::policies;
use crate::wardle::flunders;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const REGISTERED: &str = "wasm-apiserver.wasm-apiserver.wasm-apiserver.io";

pub fn deployed(has_client_ca: bool) -> (Cluster, Server) {
    let cluster = Cluster::start(has_client_ca);
    cluster.apply_manifests();
    let server = cluster.pod(cluster.port);
    cluster.awaits_us();
    (cluster, server)
}

fn flunder_in(api: &Api, namespace: &str, metadata: &str) -> Reply {
    api.post(
        &flunders("v1beta1").replace("default", namespace),
        &format!("{{apiVersion: wardle.k8s.io/v1beta1, kind: Flunder, metadata: {metadata}}}"),
    )
}

pub fn install_probe(cluster: &Cluster, manifest: &serde_json::Value, flags: &str) -> Result<String, String> {
    std::fs::write(cluster.path("config.json"), json!({"manifest": manifest}).to_string()).unwrap();
    cluster.plugin(&format!("install @probe --config config.json {flags}"))
}

/// What a new user does first.
fn wardle_works_with_kubectl(cluster: &Cluster) {
    cluster.plugin("install @wardle").unwrap();
    says(cluster.kubectl("api-resources").unwrap(), "wardle.k8s.io/v1beta1");
    says(cluster.kubectl("get apiservice v1alpha1.wardle.k8s.io").unwrap(), "True");
    says(cluster.kubectl("explain flunder.spec").unwrap(), "The name of a Fischer");
    let _watch =
        Process::spawn(&mut cluster.command(&tool("kubectl"), "get flunders -w"), cluster.path("watch.log").as_ref());
    cluster.kubectl(&format!("apply --server-side -f {}/plugins/wardle/example.yaml", root().display())).unwrap();
    eventually("kubectl get -w", || std::fs::read_to_string(cluster.path("watch.log")).unwrap().contains("first"));
    cluster.plugin("install @ban-flunder --grant").unwrap();
    flunder_in(cluster, "default", "{name: banned}").refused(403, "BanFlunder");
    says(cluster.kubectl("get events").unwrap(), "plugin/wardle");
    says(cluster.get("/openapi/v2").text, "/apis/wardle.k8s.io/v1beta1/");
}

#[test]
#[ignore = "it needs Helm, so `make test-clients` runs it"]
fn with_helm_two_replicas_on_etcd_share_a_ca_and_an_uninstall_leaves_nothing_registered() {
    let mut cluster = Cluster::start(true);
    let etcd = Etcd::start();
    let helm = |cluster: &Cluster, words: &str| {
        output(&mut cluster.command(&tool("helm"), &format!("{words} --namespace {NAMESPACE}")))
    };
    let install = format!(
        "install wasm-apiserver {}/deploy/helm/wasm-apiserver --create-namespace --set replicas=2,bindAddress=127.0.0.1,port={1},servicePort={1}",
        root().display(),
        cluster.port
    );
    says(helm(&cluster, &install).unwrap_err(), "needs etcd.servers");
    helm(
        &cluster,
        &format!("{install},etcd.servers[0]={},readable[0].apiGroups[0]=*,readable[0].resources[0]=*", etcd.url),
    )
    .unwrap();
    let other = cluster.pod(free_port());
    let behind_service = cluster.pod(cluster.port);
    cluster.awaits_us();
    wardle_works_with_kubectl(&cluster);
    says(cluster.kubectl(&format!("get poddisruptionbudgets -n {NAMESPACE}")).unwrap(), "wasm-apiserver");
    assert_eq!(cluster.kubectl(&format!("get leases -n {NAMESPACE} -o name")).unwrap().lines().count(), 2);
    eventually("both replicas in the status", || {
        cluster.get("/apis/wasm-apiserver.io/v1alpha1/plugins/wardle").body["status"]["replicas"].items().len() == 2
    });
    assert!(!cluster.plugin("install @liens --grant").unwrap().contains("warning"));
    assert!(
        [&other, &behind_service].iter().all(|server| !server.read("log").contains("WARN")),
        "{}",
        other.read("log")
    );

    cluster.start_controllers();
    helm(&cluster, "uninstall wasm-apiserver").unwrap();
    drop((other, behind_service));
    for path in [
        format!("{API_SERVICES}/v1beta1.wardle.k8s.io"),
        format!("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{REGISTERED}"),
    ] {
        cluster.gone(&path);
    }
}

#[test]
fn a_plugin_appears_in_the_cluster_and_its_controllers_look_after_the_objects() {
    let (mut cluster, server) = deployed(true);
    wardle_works_with_kubectl(&cluster);
    let log = std::fs::read_to_string(cluster.path("log")).unwrap();
    // It also logs an error when a client hangs up on a watch.
    let complaints: Vec<&str> = log
        .lines()
        .filter(|line| !line.contains("watch=true"))
        .filter(|line| line.starts_with(['E', 'W']) && (line.contains("wardle") || line.contains("wasm-apiserver.io")))
        .collect();
    assert_eq!(complaints, [""; 0]);
    ["/api/v1/namespaces", "/apis/rbac.authorization.k8s.io/v1/clusterroles"]
        .iter()
        .for_each(|path| drop(server.get(path).is(404)));

    cluster.start_controllers();
    let owner = cluster.post(MAPS, "metadata: {name: owner}").is(201);
    flunder_in(
        &cluster,
        "default",
        &format!(
            "{{name: owned, ownerReferences: [{{apiVersion: v1, kind: ConfigMap, name: owner, uid: {}}}]}}",
            owner.uid()
        ),
    )
    .is(201);
    cluster.delete(&format!("{MAPS}/owner")).is(200);
    cluster.gone(&format!("{}/owned", flunders("v1beta1")));

    flunder_in(&cluster, "brief", "{name: a}").refused(404, r#"namespaces "brief" not found"#);
    for namespace in ["brief", "reborn"] {
        cluster.post("/api/v1/namespaces", &format!("metadata: {{name: {namespace}}}")).is(201);
        flunder_in(&cluster, namespace, "{name: a}").is(201);
    }
    cluster.kubectl("delete namespace brief").unwrap();
    let all = |cluster: &Cluster| {
        cluster.get("/apis/wardle.k8s.io/v1beta1/flunders").is(200)["items"]
            .items()
            .iter()
            .map(Json::namespace)
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(all(&cluster), "default reborn");

    // No dead APIService blocks a namespace's deletion, and a new namespace of the same name inherits nothing.
    cluster.plugin("remove wardle").unwrap();
    cluster.gone(&format!("{API_SERVICES}/v1beta1.wardle.k8s.io"));
    ["delete", "create"].iter().for_each(|verb| drop(cluster.kubectl(&format!("{verb} namespace reborn")).unwrap()));
    cluster.plugin("install @wardle").unwrap();
    assert_eq!(all(&cluster), "default");
    assert!(!server.read("log").contains("WARN"), "{}", server.read("log"));
}

#[test]
fn the_clusters_users_and_rbac_decide_and_only_its_proxy_is_believed_even_after_a_rotation() {
    let (mut cluster, server) = deployed(true);
    cluster.plugin("install @wardle").unwrap();
    let path = flunders("v1beta1");
    let forged = "-H X-Remote-User:admin -H X-Remote-Group:system:masters";
    cluster.token("alice").get(&path).is(403);
    cluster.kubectl("create role reader --verb list --resource flunders.wardle.k8s.io").unwrap();
    cluster.kubectl("create rolebinding reader --role reader --user alice").unwrap();
    eventually("the binding", || cluster.token("alice").get(&path).code == 200);
    assert_eq!(["alice", "bob", "wrong"].map(|token| server.token(token).get(&path).code), [200, 403, 401]);
    server.token("bob").header("impersonate-user", "alice").get(&path).refused(403, "cannot impersonate");

    issue(cluster.kube.dir.path(), "stranger", "proxy-ca", "/CN=stranger");
    issue(cluster.kube.dir.path(), "namesake", "ca", "/CN=aggregator");
    for (certificate, code, part) in [
        ("", 403, "system:anonymous"),
        ("carol", 403, "carol"),
        ("namesake", 403, "aggregator"),
        ("stranger", 401, "Unauthorized"),
        ("proxy", 200, "FlunderList"),
    ] {
        let (got, body) = cluster.direct(certificate, forged, &path);
        assert_eq!(got, code, "{certificate}: {body}");
        says(body, part);
    }

    std::fs::remove_file(cluster.path("proxy-ca.crt")).unwrap();
    issue(cluster.kube.dir.path(), "proxy", "proxy-ca", "/CN=aggregator");
    cluster.kube.launch();
    eventually("the new proxy to be believed", || cluster.token("alice").get(&path).code == 200);
}

#[test]
fn we_wait_for_a_parent_that_is_away_say_so_once_and_need_no_client_ca() {
    let (mut cluster, mut server) = deployed(false);
    cluster.plugin("install @wardle").unwrap();
    let path = flunders("v1beta1");
    for is_restart in [false, true] {
        cluster.kube.process = None;
        if is_restart {
            server.spawn();
        }
        eventually("unreadiness", || server.anonymous().get("/readyz?verbose").text.contains("[-]parent failed"));
        server.anonymous().get("/livez").is(200);
        for token in ["alice", "unknown"] {
            assert!(
                server.token(token).get(&format!("{path}/unseen-{is_restart}")).headers.contains_key("retry-after")
            );
        }
        cluster.kube.launch();
        eventually("recovery", || server.get("/readyz").code == 200 && cluster.get(&path).code == 200);
        let log = server.read("log");
        assert_eq!((log.matches("WARN").count(), log.matches("working again").count()), (1, 1), "{log}");
    }
}

#[test]
fn no_plugin_captures_the_clusters_groups_and_no_other_api_service_is_touched() {
    let (cluster, _server) = deployed(true);
    cluster.kubectl(&format!("apply -f {}/tests/fixtures/crds.yaml", root().display())).unwrap();
    let by_hand = format!(
        "{{metadata: {{name: v9.other.example.com}}, spec: {{group: other.example.com, version: v9, groupPriorityMinimum: 1, versionPriority: 1, service: {{namespace: {NAMESPACE}, name: wasm-apiserver}}}}}}"
    );
    let by_hand = cluster.post(API_SERVICES, &by_hand).is(201);
    eventually("the CRD's APIService", || cluster.get(&format!("{API_SERVICES}/v1.ports.example.com")).code == 200);
    for group in ["ports.example.com", "networking.k8s.io"] {
        says(
            cluster.plugin(&format!("install @wardle --set group={group} --allow-reserved-groups")).unwrap_err(),
            "the cluster already serves",
        );
    }
    cluster.plugin("install @wardle --set group=apps").unwrap_err();
    let allowed = cluster.plugin("install @wardle --set group=apps --allow-reserved-groups");
    says(allowed.unwrap_err(), "the cluster already serves these groups: apps");

    cluster.plugin("install @wardle").unwrap();
    let ours = format!("{API_SERVICES}/v1beta1.wardle.k8s.io");
    cluster.merge(&ours, "spec: {caBundle: null}").is(200);
    eventually("the repair", || cluster.get(&ours).body["spec"]["caBundle"].is_string());
    assert_eq!(cluster.get(&format!("{API_SERVICES}/v9.other.example.com")).is(200)["spec"], by_hand["spec"]);
}

#[test]
fn plugins_judge_the_clusters_own_objects_and_cannot_lock_it_out() {
    let (cluster, server) = deployed(true);
    says(cluster.plugin("install @liens --grant").unwrap_err(), "own account may not list and watch");
    cluster.kubectl("create clusterrole readable --verb list,watch --resource *.*").unwrap();
    cluster
        .kubectl(&format!(
            "create clusterrolebinding readable --clusterrole readable --serviceaccount {NAMESPACE}:wasm-apiserver"
        ))
        .unwrap();
    cluster.plugin("install @liens --grant").unwrap();
    cluster.post("/api/v1/namespaces", "metadata: {name: vault}").is(201);
    let vault = MAPS.replace("default", "vault");
    let lien = "annotations: {liens.wasm-apiserver.io/audit: keep}";
    eventually("the webhook", || {
        cluster
            .post(&format!("{vault}?dryRun=All"), &format!("metadata: {{name: m, {lien}}}"))
            .text
            .contains("has-lien")
    });
    cluster.post(&vault, &format!("{{metadata: {{name: m, {lien}}}, data: {{a: b}}}}")).is(201);
    cluster.delete(&format!("{vault}/m")).refused(403, "held by audit (keep)");
    cluster.delete("/api/v1/namespaces/vault").refused(403, "in it has a lien");
    cluster.plugin("remove liens").unwrap();
    cluster.delete(&format!("{vault}/m")).is(200);

    let configuration = format!("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{REGISTERED}");
    cluster.gone(&configuration);
    install_probe(&cluster, &policy(), "--set always=admit.deny").unwrap();
    eventually("the webhook", || {
        cluster.post(&format!("{MAPS}?dryRun=All"), "metadata: {name: m}").text.contains("the probe says no")
    });
    let secret_path =
        cluster.get(&configuration).is(200)["webhooks"][0]["clientConfig"]["service"]["path"].text().to_owned();
    server.anonymous().post("/admission/guess/validate/policy", "request: {}").is(401);
    server.anonymous().post(&secret_path, "request: {}").is(400);
    server.token("alice").get("/apis").is(200);
    drop(server);
    cluster.kubectl(&format!("delete clusterrolebinding {REGISTERED}")).unwrap();
    cluster.post(MAPS, "metadata: {name: m}").refused(500, "failed calling webhook");
    ["kube-system", NAMESPACE]
        .iter()
        .for_each(|namespace| drop(cluster.post(&MAPS.replace("default", namespace), "metadata: {name: m}").is(201)));
    cluster.kubectl("auth can-i get pods").unwrap();
}

#[test]
fn the_clusters_webhooks_judge_our_objects_and_our_own_run_only_once() {
    let (cluster, server) = deployed(true);
    install_probe(&cluster, &things("v1"), "").unwrap();
    install_probe(&cluster, &policy(), "").unwrap();
    let thing = |name: &str| {
        cluster.post(THINGS, &format!("{{apiVersion: probe.example.com/v1, kind: Thing, metadata: {{name: {name}}}}}"))
    };
    let admissions = || {
        server
            .get("/metrics")
            .text
            .lines()
            .find(|line| line.contains(r#"total{plugin="policy",hook="admit""#))
            .map_or(0, |line| line.rsplit(' ').next().unwrap().parse().unwrap())
    };
    let before = admissions();
    thing("a").is(201);
    assert_eq!(admissions(), before + 1);

    let rule = "{operations: [CREATE], apiGroups: [probe.example.com], apiVersions: ['*'], resources: [things]}";
    let hook = format!(
        "{{name: down.example.com, sideEffects: None, admissionReviewVersions: [v1], rules: [{rule}], clientConfig: {{url: 'https://127.0.0.1:{}'}}}}",
        free_port()
    );
    cluster
        .post(
            "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
            &format!("{{metadata: {{name: theirs}}, webhooks: [{hook}]}}"),
        )
        .is(201);
    eventually("their webhook", || thing("a").text.contains(r#"failed calling webhook \"down.example.com\""#));
}

#[test]
fn sample_apiservers_walkthrough_works_with_only_the_program_changed() {
    let cluster = Cluster::start(false);
    let etcd = Etcd::start();
    issue(cluster.kube.dir.path(), "client", "development-ca", "/CN=development/O=system:masters");
    let ca = cluster.path("development-ca.crt");
    let kubeconfig = cluster.path("kubeconfig");
    let server = Server::start(&format!(
        "--secure-port={} --etcd-servers {} --v=7 --client-ca-file {ca} --kubeconfig {kubeconfig} --authentication-kubeconfig {kubeconfig} \
         --authorization-kubeconfig {kubeconfig} --plugin {} --plugin {}",
        cluster.port,
        etcd.url,
        component("wardle"),
        component("ban-flunder")
    ));
    flunder_in(&server, "default", "{name: my-first-flunder}").is(201);
    let (code, body) = cluster.direct("client", "", "/apis/wardle.k8s.io/v1alpha1/namespaces/default/flunders");
    assert_eq!(code, 200);
    says(body, "my-first-flunder");
    assert!(!cluster.get(API_SERVICES).text.contains("wardle"), "nothing is registered without --api-service");
}

#[test]
fn the_clusters_openapi_survives_keywords_that_no_crd_can_have_and_follows_an_upgrade() {
    let (cluster, _server) = deployed(true);
    let install = |description: &str| {
        let mut manifest = crate::harness::probe::things("v1");
        let field = serde_json::json!({
            "type": "string", "description": description, "examples": ["x"], "deprecated": true,
            "not": {"const": "y"},
        });
        manifest["resources"][0]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["a"] =
            field;
        let scale = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
        manifest["resources"][0]["versions"][0].at("subresources").set("scale", scale);
        install_probe(&cluster, &manifest, "").unwrap();
    };
    let explain = || cluster.kubectl("explain things.spec.a --api-version probe.example.com/v1");
    install("Before.");
    eventually("the cluster to have our schema", || {
        cluster.get("/openapi/v2").text.contains("Before.") && explain().is_ok()
    });
    cluster.header("accept", "application/com.github.proto-openapi.spec.v2@v1.0+protobuf").get("/openapi/v2").is(200);
    let merged = cluster.get("/openapi/v2").is(200);
    let is_scale = |schema: &&serde_json::Value| schema["x-kubernetes-group-version-kind"][0]["kind"] == "Scale";
    assert_eq!(merged["definitions"].entries().values().filter(is_scale).count(), 1);
    assert!(merged["paths"].entries().keys().any(|path| path.ends_with("/things/{name}/scale")));
    let url = cluster.get("/openapi/v3").body["paths"]["apis/probe.example.com/v1"]["serverRelativeURL"].take();
    install("After.");
    says(cluster.get(url.text()).text, "After.");
}

#[test]
fn a_namespace_that_is_made_again_while_we_are_away_inherits_nothing_unless_from_a_backup() {
    let (cluster, mut server) = deployed(true);
    cluster.plugin("install @wardle").unwrap();
    let namespaces = ["away", "disabled", "kept"];
    let mut last = serde_json::Value::Null;
    for namespace in namespaces {
        cluster.kubectl(&format!("create namespace {namespace}")).unwrap();
        last = flunder_in(&cluster, namespace, "{name: a}").is(201);
    }
    let save = format!("backup saved --kubeconfig {}", cluster.path("direct"));
    let direct = json!({
        "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": server.url, "insecure-skip-tls-verify": true}}],
        "users": [{"name": "u", "user": {"token": "admin"}}],
    });
    std::fs::write(cluster.path("direct"), direct.to_string()).unwrap();
    output(&mut server.command(crate::harness::BINARY, &save)).unwrap();
    eventually("a later second", || {
        let now = cluster.post(&format!("{MAPS}?dryRun=All"), "metadata: {name: clock}").is(201);
        now.meta("creationTimestamp") != last.meta("creationTimestamp")
    });
    let make_again = |name: &str| {
        let path = format!("/api/v1/namespaces/{name}");
        let mut namespace = cluster.delete(&path).is(200);
        namespace["spec"].set("finalizers", json!([]));
        cluster.send("PUT", &format!("{path}/finalize"), &namespace).is(200);
        cluster.gone(&path);
        cluster.kubectl(&format!("create namespace {name}")).unwrap();
    };
    let holding = |server: &Server| {
        let list = server.get("/apis/wardle.k8s.io/v1beta1/flunders").is(200);
        list["items"].items().iter().map(Json::namespace).collect::<Vec<_>>().join(" ")
    };

    server.process = None;
    make_again("away");
    server.launch().unwrap();
    assert_eq!(holding(&server), "disabled kept");

    server.flags.push("--disable-plugins".into());
    server.launch().unwrap();
    make_again("disabled");
    server.flags.pop();
    server.launch().unwrap();
    assert_eq!(holding(&server), "kept");

    server.stop();
    std::fs::remove_file(server.path("data/store.db")).ok();
    server.etcd = server.etcd.take().map(|_| Etcd::start());
    let store = server.etcd.as_ref().map_or("--data-dir=data".into(), |etcd| format!("--etcd-servers={}", etcd.url));
    output(&mut server.command(crate::harness::BINARY, &format!("restore saved {store}"))).unwrap();
    server.launch().unwrap();
    assert_eq!(holding(&server), namespaces.join(" "));
}

#[test]
fn the_clusters_policies_and_quotas_apply_to_our_objects() {
    let (mut cluster, _server) = deployed(true);
    cluster.plugin("install @wardle").unwrap();
    cluster.start_only("resourcequota");

    cluster.post(MAPS, "{metadata: {name: rules}, data: {banned: bad}}").is(201);
    let spec =
        "paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: request.name != params.data.banned}]";
    cluster.kubectl("create clusterrole maps --verb list,watch --resource configmaps").unwrap();
    cluster
        .kubectl(&format!(
            "create clusterrolebinding maps --clusterrole maps --serviceaccount {NAMESPACE}:wasm-apiserver"
        ))
        .unwrap();
    policies::policy(&cluster, "flunders", spec).is(201);
    policies::bind(&cluster, "validationActions: [Deny], paramRef: {name: rules, parameterNotFoundAction: Deny}")
        .is(201);
    let dry_run = |name: &str| {
        let body = format!("{{apiVersion: wardle.k8s.io/v1beta1, kind: Flunder, metadata: {{name: {name}}}}}");
        cluster.post(&format!("{}?dryRun=All", flunders("v1beta1")), &body)
    };
    eventually("the policy", || dry_run("bad").text.contains("denied request: failed expression"));

    let quota = "/api/v1/namespaces/default/resourcequotas/few";
    let counter = "count/flunders.wardle.k8s.io";
    let used = || cluster.get(quota).body["status"]["used"][counter].text().to_owned();
    cluster.kubectl(&format!("create quota few --hard {counter}=0")).unwrap();
    eventually("the quota", || dry_run("good").text.contains("exceeded quota: few"));
    cluster.merge(quota, &format!("spec: {{hard: {{{counter}: '3'}}}}")).is(200);
    eventually("the larger quota", || dry_run("good").code == 201);
    assert_eq!(used(), "0");
    let api: &Api = &cluster;
    let codes: Vec<u16> = std::thread::scope(|scope| {
        let creates: Vec<_> = (0..8)
            .map(|index| scope.spawn(move || flunder_in(api, "default", &format!("{{name: f{index}}}")).code))
            .collect();
        creates.into_iter().map(|create| create.join().unwrap()).collect()
    });
    assert_eq!([201, 403].map(|code| codes.iter().filter(|got| **got == code).count()), [3, 5]);
    assert_eq!(used(), "3");
    cluster.delete(&flunders("v1beta1")).is(200);
    eventually("the quota to be given back", || used() == "0");
    flunder_in(&cluster, "default", "{name: again}").is(201);
}

#[test]
fn a_server_whose_role_lacks_policies_and_quotas_starts_with_a_warning() {
    let cluster = Cluster::start(true);
    cluster.apply_manifests();
    let path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/wasm-apiserver.wasm-apiserver.wasm-apiserver.io";
    let mut role = cluster.get(path).is(200);
    role["rules"].as_array_mut().unwrap().retain(|rule| {
        !["resourcequotas", "validatingadmissionpolicies"].iter().any(|name| rule["resources"].has_text(name))
    });
    cluster.send("PUT", path, &role).is(200);
    let server = cluster.pod(cluster.port);
    cluster.awaits_us();
    says(server.read("log"), "policies or quotas do not apply");
    cluster.plugin("install @wardle").unwrap();
    flunder_in(&cluster, "default", "{name: a}").is(201);
}

#[test]
fn a_cluster_with_no_aggregation_layer_is_pointed_out_by_the_log_and_by_commands() {
    let kube = crate::harness::peers::KubeApiserver::start();
    let mut server = Server::prepare("--kubeconfig parent");
    let config = json!({
        "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": kube.api.url, "insecure-skip-tls-verify": true}}],
        "users": [{"name": "u", "user": {"token": "admin"}}],
    });
    server.write("parent", config.to_string());
    server.launch().unwrap();
    eventually("the warning", || server.read("log").contains("give it --requestheader-client-ca-file"));
    says(server.plugin("list --kubeconfig parent").unwrap_err(), "kubectl get apiservice v1alpha1.wasm-apiserver.io");
}
