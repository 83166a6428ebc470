//! Behind a real kube-apiserver and kube-controller-manager, with the chart's own account.

use super::*;
use crate::aggregation::deployed;
use crate::harness::cluster::Cluster;
use crate::harness::peers::free_port;
use crate::harness::{Process, root, tool};

const METRIC: &str = "/apis/external.metrics.k8s.io/v1beta1/namespaces/default/queue_depth";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// Scrapes `target`, and returns its own address.
fn prometheus(cluster: &Cluster, target: &MockHost) -> (Process, String) {
    let job = format!("{{job_name: queues, static_configs: [{{targets: ['{}']}}]}}", target.address);
    std::fs::write(
        cluster.path("prometheus.yml"),
        format!("{{global: {{scrape_interval: 1s}}, scrape_configs: [{job}]}}"),
    )
    .unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = cluster.command(&tool("prometheus"), &format!("--web.listen-address={address}"));
    (Process::spawn(&mut command, cluster.path("prometheus.log").as_ref()), address)
}

#[test]
fn an_autoscaler_scales_a_deployment_on_a_metric_from_prometheus() {
    let (mut cluster, _server) = deployed(false);
    let depth = Arc::new(Mutex::new(30));
    let exported = depth.clone();
    let exporter = MockHost::start(move |_, stream| {
        ok(
            stream,
            &format!(
                "queue_depth{{queue=\"orders\"}} {}\nqueue_depth{{queue=\"a.b\"}} 1000\n",
                exported.lock().unwrap()
            ),
        )
    });
    let (prometheus, address) = prometheus(&cluster, &exporter);
    let config = root().join("plugins/prometheus-metrics/config.yaml");
    let flags = format!("--config {} --set url=http://{address} --allow-host {address}", config.display());
    cluster.plugin(&format!("install @prometheus-metrics {flags}")).unwrap();
    eventually("the first scrape", || cluster.get(METRIC).body["items"].items().len() == 2);
    for (selector, count) in
        [("queue+in+(a.b,c)", 1), ("queue+in+(orders,a.b)", 2), ("queue+in+(o.ders,c)", 0), ("!queue", 0)]
    {
        assert_eq!(cluster.get(&format!("{METRIC}?labelSelector={selector}")).is(200)["items"].items().len(), count);
    }
    cluster.get(&format!("{METRIC}?labelSelector=queue%3Da%22%7D+or+up%7B")).is(400);
    cluster.get(&METRIC.replace("queue_depth", "requests_per_second")).is(200);
    says(cluster.kubectl("explain queue_depth.value").unwrap(), "ExternalMetricValue");

    cluster.start_only(
        "horizontalpodautoscaling,deployment,replicaset,serviceaccount --horizontal-pod-autoscaler-sync-period=1s",
    );
    cluster.kubectl("create deployment worker --image worker").unwrap();
    cluster.kubectl(&format!("apply -f {}/plugins/prometheus-metrics/example.yaml", root().display())).unwrap();
    let replicas =
        || cluster.get("/apis/apps/v1/namespaces/default/deployments/worker").body["spec"]["replicas"].take();
    eventually("three workers", || replicas() == 3);
    *depth.lock().unwrap() = 50;
    eventually("five workers", || replicas() == 5);
    drop(prometheus);
    cluster.get(METRIC).refused(503, "plugin \"prometheus-metrics\"");
    eventually("the autoscaler to say why", || {
        cluster.kubectl("describe hpa worker").unwrap().contains("prometheus-metrics")
    });
    assert_eq!(replicas(), 5);
}

#[test]
fn projects_follow_the_clusters_rbac_and_a_source_that_is_down_holds_up_none_of_its_controllers() {
    let (mut cluster, _server) = deployed(false);
    let source = Source::start();
    source.always("null");
    std::fs::write(cluster.path("config.json"), source.config(ALL_HOOKS).to_string()).unwrap();
    cluster.kubectl("create secret generic key --from-literal token=the-token").unwrap();
    cluster.plugin(&format!("{} --host-secret {}=default/key", source.flags(), source.host.address)).unwrap();
    cluster.plugin("install @projects --grant").unwrap();
    cluster.get(THINGS).refused(503, "plugin \"probe\"");
    says(&source.host.heads()[0], "authorization: Bearer the-token");
    cluster.start_only("garbagecollector,namespace,clusterrole-aggregation");

    let owner = "{apiVersion: v1, kind: Secret, name: gone, uid: gone}";
    cluster.post(MAPS, &format!("{{metadata: {{name: orphan, ownerReferences: [{owner}]}}}}")).is(201);
    cluster.gone(&format!("{MAPS}/orphan"));
    // This deletes a namespace too.
    projects::each_user_sees_only_their_own(&cluster, |words| cluster.kubectl(words));
    let log = std::fs::read_to_string(cluster.path("controllers.log")).unwrap();
    assert!(!log.contains("plugin \\\"probe") && source.host.heads().len() == 1, "{log}");
}
