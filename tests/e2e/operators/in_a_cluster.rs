//! Behind a real kube-apiserver and kube-controller-manager, with the chart's own account.

use super::*;
use crate::aggregation::deployed;
use crate::harness::cluster::Cluster;
use crate::harness::{root, says};

const APP: &str = "/apis/apps.example.com/v1/namespaces/default/webapps/hello";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/default/deployments/hello";
const SERVICE: &str = "/api/v1/namespaces/default/services/hello";
const PODS: &str = "/api/v1/namespaces/default/pods";
const SERVER: &str = "system:serviceaccount:wasm-apiserver:wasm-apiserver";

fn may(cluster: &Cluster, user: &str, what: &str) -> bool {
    cluster.kubectl(&format!("auth can-i {what} --as {user}")).is_ok()
}

fn is_ready(cluster: &Cluster) -> Value {
    api::object::condition(&cluster.get(APP).body, "Ready")["status"].clone()
}

#[test]
fn a_webapp_yields_a_deployment_a_service_and_pods_and_stays_so() {
    let (mut cluster, _server) = deployed(false);
    says(cluster.plugin("install @webapp").unwrap_err(), "may read, create, patch and delete deployments.apps");
    let account = "system:serviceaccount:wasm-apiserver:plugin-webapp";
    cluster.plugin("install @webapp --grant --dry-run").unwrap();
    assert!(!may(&cluster, account, "create deployments"));
    says(cluster.plugin("install @webapp --grant").unwrap(), "acts as the ServiceAccount wasm-apiserver/plugin-webapp");
    assert_eq!([account, SERVER].map(|user| may(&cluster, user, "list deployments")), [true, false]);
    assert!(!may(&cluster, account, "get secrets"));
    assert!(!may(&cluster, SERVER, "impersonate serviceaccounts/default -n wasm-apiserver"));
    cluster.start_only("garbagecollector,deployment,replicaset,serviceaccount");

    cluster.kubectl(&format!("apply -f {}/plugins/webapp/example.yaml", root().display())).unwrap();
    let first = comes_to(&cluster, DEPLOYMENT, "spec.replicas", 2);
    comes_to(&cluster, SERVICE, "spec.type", "ClusterIP");
    eventually("Pods", || cluster.get(PODS).body["items"].items().len() == 2);
    comes_to(&cluster, APP, "status.observedGeneration", 1);
    assert_eq!(is_ready(&cluster), "False");
    // There are no nodes, so the test plays the kubelet.
    for pod in cluster.get(PODS).body["items"].items() {
        let ready = "{status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}}";
        cluster.merge(&format!("{PODS}/{}/status", pod.name()), ready).is(200);
    }
    comes_to(&cluster, APP, "status.readyReplicas", 2);
    assert_eq!(is_ready(&cluster), "True");

    cluster.kubectl("scale deployment hello --replicas 5").unwrap();
    comes_to(&cluster, DEPLOYMENT, "spec.replicas", 2);
    cluster.kubectl("set image deployment/hello app=other").unwrap();
    eventually("the image", || {
        cluster.get(DEPLOYMENT).body["spec"]["template"]["spec"]["containers"][0]["image"] == "nginx:1.29"
    });
    // A selector is atomic, so a key that is added to it is an edit too.
    cluster.merge(SERVICE, "{spec: {selector: {extra: key}}}").is(200);
    comes_to(&cluster, SERVICE, "spec.selector.extra", Value::Null);
    cluster.delete(DEPLOYMENT).is(200);
    assert_ne!(comes_to(&cluster, DEPLOYMENT, "spec.replicas", 2).uid(), first.uid());
    comes_to(&cluster, APP, "status.readyReplicas", 0);
    cluster.merge(APP, "{spec: {port: null}}").is(200);
    cluster.gone(SERVICE);
    comes_to(&cluster, APP, "status.observedGeneration", 2);
    assert_eq!(cluster.kubectl("get events --field-selector involvedObject.kind=WebApp -o name").unwrap(), "");

    cluster.kubectl("create deployment theirs --image theirs").unwrap();
    let theirs = "{apiVersion: apps.example.com/v1, kind: WebApp, metadata: {name: theirs}, spec: {image: mine}}";
    cluster.post(APP.trim_end_matches("/hello"), theirs).is(201);
    event_says(&cluster, "theirs", "was not made by this controller");
    cluster.delete(APP).is(200);
    cluster.gone(DEPLOYMENT);

    // What `plugin rbac` prints is what `install` made.
    std::fs::write(cluster.path("rbac.yaml"), cluster.plugin("rbac @webapp").unwrap()).unwrap();
    cluster.kubectl("diff --server-side --field-manager wasm-apiserver -f rbac.yaml").unwrap();
    cluster.plugin("install @webapp").unwrap();
    cluster.plugin("remove webapp").unwrap();
    assert_eq!(cluster.kubectl("get -f rbac.yaml --ignore-not-found -o name").unwrap(), "");
}

#[test]
fn a_controller_for_the_clusters_own_objects_keeps_to_its_namespaces_and_lets_them_go() {
    let (cluster, _server) = deployed(false);
    let manifest = yaml(
        "{name: probe, controllers: [{name: secrets, for: {resource: secrets}, owns: [{resource: configmaps}], finalizes: true, writesStatus: false}]}",
    );
    let child = "{apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}, data: {a: $SEEN}}";
    let script =
        format!("{{reconcile: {{gets: [settings], outcome: {{children: [{child}]}}}}, finalize: {{fail: never}}}}");
    std::fs::write(cluster.path("config.json"), config(&manifest, &script)).unwrap();
    let secrets = "/api/v1/namespaces/default/secrets";
    let elsewhere = "/api/v1/namespaces/kube-public/secrets";
    [secrets, elsewhere].iter().for_each(|path| drop(cluster.post(path, "{metadata: {name: a}}").is(201)));
    cluster.plugin("install @probe --config config.json --grant --grant-namespace default").unwrap();
    let account = "system:serviceaccount:wasm-apiserver:plugin-probe";
    assert_eq!(
        ["default", "kube-public"].map(|own| may(&cluster, account, &format!("list secrets -n {own}"))),
        [true, false]
    );
    comes_to(&cluster, &format!("{MAPS}/a"), "data.a", "none");
    cluster.post(MAPS, "{metadata: {name: settings}, data: {a: one}}").is(201);
    comes_to(&cluster, &format!("{MAPS}/a"), "data.a", "one");
    assert_eq!(cluster.get(&format!("{elsewhere}/a")).is(200).meta("finalizers"), &Value::Null);

    // The host relies on this to create a child without ever taking over an object that it has yet to hear of.
    for (name, code) in [("settings", 409), ("new", 201)] {
        let config = yaml(&format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, resourceVersion: '{}'}}}}",
            i64::MAX
        ));
        cluster.send("APPLY", &format!("{MAPS}/{name}?fieldManager=test&force=true"), &config).is(code);
    }

    cluster.delete(&format!("{secrets}/a")).is(200);
    event_says(&cluster, "a", "never");
    let role = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles/wasm-apiserver:plugin-probe";
    let rules = cluster.get(role).is(200).unset("rules");
    cluster.merge(role, "{rules: []}").is(200);
    eventually("the role to change", || !may(&cluster, account, "patch secrets"));
    says(cluster.plugin("remove probe").unwrap_err(), "cannot be taken off secrets");
    cluster.send("MERGE", role, &json!({"rules": rules})).is(200);
    cluster.gone(&format!("{secrets}/a"));
    cluster.gone(PLUGIN);
}
