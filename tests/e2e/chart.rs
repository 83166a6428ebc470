//! The Helm chart, and the image run as the chart's pods would be. They run in `make test-clients`.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Command;

use api::Json;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::cluster::{Cluster, NAMESPACE};
use crate::harness::registry::Registry;
use crate::harness::{BINARY, Process, Server, component, eventually, output, root, says, tool, yaml};
use crate::wardle::flunders;

fn chart() -> String {
    root().join("deploy/helm/wasm-apiserver").display().to_string()
}

/// The objects, by kind.
fn render(settings: &str) -> Result<Value, String> {
    let mut helm = Command::new(tool("helm"));
    helm.args(["template", "own", &chart(), "--namespace", "there", "--kube-version", "1.34.0"]);
    let text = output(helm.args(settings.split_whitespace().flat_map(|setting| ["--set", setting])))?;
    let objects = api::encoding::yaml::parse_all(text.as_bytes()).unwrap();
    Ok(objects.into_iter().map(|own| (own.value["kind"].text().to_owned(), own.value)).collect())
}

#[test]
#[ignore = "it needs Helm, so `make test-clients` runs it"]
fn a_value_has_its_effect_or_is_refused() {
    for (settings, cause) in [
        ("replica=3", "replica"),
        ("etcd.server[0]=https://a", "server"),
        ("image.digest=abc", "digest"),
        ("backup=null", "--reset-then-reuse-values"),
        ("etcd.tlsSecret=a", "needs etcd.servers"),
        ("etcd.servers[0]=https://a volume.existingClaim=a", "embedded store"),
        ("networkPolicy.enabled=true", "kube-apiserver's addresses"),
        ("backup.enabled=true", "backup.existingClaim"),
        ("plugins[0].name=a plugins[0].spec.digest=b plugins[1].name=a plugins[1].spec.digest=b", "twice"),
        ("plugins[0].name=a plugins[0].spec.sorce.url=b", "sorce"),
        (
            "plugins[0].name=a plugins[0].spec.source.pullSecret.namespace=there plugins[0].spec.source.pullSecret.name=b",
            "add it to pluginPullSecrets",
        ),
        ("pluginTrust=cosign.pub", "--set-file"),
    ] {
        says(render(settings).unwrap_err(), cause);
    }
    let digest = format!("sha256:{}", "a".repeat(64));
    let (with_digest, image) = (format!("image.digest={digest}"), format!("wasm-apiserver@{digest}"));
    for (settings, path, expected) in [
        ("volume.storageClass=-", "/PersistentVolumeClaim/spec/storageClassName", "''"),
        ("volume.storageClass=fast", "/PersistentVolumeClaim/spec/storageClassName", "fast"),
        ("volume.existingClaim=mine", "/PersistentVolumeClaim", "null"),
        ("volume.existingClaim=mine", "POD/spec/volumes/0/persistentVolumeClaim/claimName", "mine"),
        (&with_digest, "POD/spec/containers/0/image", &image),
        ("podLabels.tier=1", "POD/metadata/labels/tier", "'1'"),
        ("podAnnotations.a=true", "POD/metadata/annotations", "{a: 'true'}"),
        ("affinity.nodeAffinity.a=b", "POD/spec/affinity", "{nodeAffinity: {a: b}}"),
        ("env[0].name=A env[0].value=b", "POD/spec/containers/0/env", "[{name: A, value: b}]"),
        ("podSecurityContext.runAsUser=null", "POD/spec/securityContext/runAsUser", "null"),
        (
            "securityContext.readOnlyRootFilesystem=false",
            "POD/spec/containers/0/securityContext/readOnlyRootFilesystem",
            "false",
        ),
        ("extraArgs[0]=--plugin-dir=/mine", "POD/spec/containers/0/args/6", "--plugin-dir=/mine"),
        ("serviceMonitor.enabled=true serviceMonitor.labels.a=b", "/ServiceMonitor/metadata/labels/a", "b"),
        (
            "networkPolicy.enabled=true networkPolicy.from[0].ipBlock.cidr=10.0.0.0/8",
            "/NetworkPolicy/spec/ingress/0/from/1/ipBlock/cidr",
            "10.0.0.0/8",
        ),
    ] {
        let found = render(settings).unwrap().pointer(&path.replace("POD", "/Deployment/spec/template")).cloned();
        assert_eq!(json!([found]), yaml(&format!("[{expected}]")), "{settings}");
    }
}

#[test]
fn the_schema_of_the_values_has_every_field_of_a_plugins_spec() {
    let schema = yaml(include_str!("../../deploy/helm/wasm-apiserver/values.schema.json"));
    let allowed = &schema["properties"]["plugins"]["items"]["properties"]["spec"];
    let server = Server::start("");
    for (path, allowed) in [("spec", allowed), ("spec.source", &allowed["properties"]["source"])] {
        let explained = server.kubectl(&format!("explain plugin.{path}")).unwrap();
        let fields = explained.lines().filter_map(|line| Some(line.strip_prefix("  ")?.split_once("\t<")?.0));
        assert_eq!(json!(fields.collect::<Vec<_>>()), allowed["propertyNames"]["enum"]);
    }
}

#[test]
#[ignore = "it needs Helm, so `make test-clients` runs it"]
fn prometheus_takes_the_alert_rules_and_the_server_has_their_metrics() {
    let mut rules = render("alerts.enabled=true").unwrap()["PrometheusRule"]["spec"].take();
    let server = Server::with_plugins(&["pages"]);
    let port = crate::harness::peers::free_port();
    rules["groups"][0]["interval"] = "1s".into();
    rules["groups"][0].items_at("rules").iter_mut().for_each(|rule| drop(rule.unset("for")));
    server.write("rules.json", rules.to_string());
    let target = json!({"targets": [server.url.trim_start_matches("https://")], "labels": {"namespace": "there"}});
    let job = json!({
        "job_name": "own", "scheme": "https", "scrape_interval": "1s", "static_configs": [target],
        "authorization": {"credentials": "admin"}, "tls_config": {"ca_file": "data/serving-ca.crt"},
    });
    server.write("prometheus.yml", json!({"rule_files": ["rules.json"], "scrape_configs": [job]}).to_string());
    let words = format!("--web.listen-address=127.0.0.1:{port} --storage.tsdb.path=samples");
    let _prometheus = Process::spawn(&mut server.command(&tool("prometheus"), &words), &server.path("prometheus.log"));
    server
        .post(
            "/apis/wasm-apiserver.io/v1alpha1/plugins",
            &format!("{{metadata: {{name: absent}}, spec: {{digest: 'sha256:{}'}}}}", "1".repeat(64)),
        )
        .is(201);
    let prometheus = crate::harness::Api::new(&format!("http://127.0.0.1:{port}"));
    eventually("one alert alone", || {
        let alerts = prometheus.get("/api/v1/alerts").body["data"]["alerts"].take();
        alerts
            .items()
            .iter()
            .map(|own| json!([own["labels"]["alertname"], own["labels"]["plugin"]]))
            .eq([json!(["WasmApiserverPluginNotReady", "absent"])])
    });
    for rule in rules["groups"][0]["rules"].items() {
        let names =
            rule["expr"].text().split('{').rev().skip(1).map(|before| before.rsplit(['(', ' ']).next().unwrap());
        names.filter(|name| *name != "up").for_each(|name| assert!(server.metric(name).is_some(), "{name}"));
    }
}

/// An unpacked image.
struct Image {
    dir: TempDir,
    config: Value,
    is_root: bool,
}

impl Image {
    fn unpack() -> Self {
        let dir = TempDir::new().unwrap();
        let is_root = dir.path().metadata().unwrap().uid() == 0;
        let run = |program: &str, words: &str| {
            output(Command::new(program).current_dir(&dir).args(words.split(' ')).env("COMPRESSION", "1")).unwrap()
        };
        run(root().join("scripts/image").to_str().unwrap(), &format!("{BINARY} image.tar"));
        run("tar", "--extract --file image.tar --one-top-level");
        let rootless = if is_root { "" } else { "--rootless " };
        run(&tool("umoci"), &format!("unpack {rootless}--image image:{} bundle", env!("CARGO_PKG_VERSION")));
        let config = serde_json::from_slice(&std::fs::read(dir.path().join("bundle/config.json")).unwrap()).unwrap();
        Self { dir, config, is_root }
    }

    /// The directory that stands for a volume.
    fn volume(&self, name: &str) -> std::path::PathBuf {
        let path = self.dir.path().join(name);
        std::fs::create_dir_all(&path).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o777)).unwrap();
        path
    }

    /// runc, with what a kubelet would make of the pod. It shares this machine's network.
    fn pod(&self, cluster: &Cluster, spec: &Value) -> Command {
        let container = &spec["containers"][0];
        let (name, security) = (container.get("name").unwrap().text(), &container["securityContext"]);
        let mut config = self.config.clone();
        let user = spec["securityContext"]["runAsUser"].clone();
        config["root"] =
            json!({"path": self.dir.path().join("bundle/rootfs"), "readonly": security["readOnlyRootFilesystem"]});
        let port = format!("KUBERNETES_SERVICE_PORT={}", cluster.url.rsplit(':').next().unwrap());
        let process = json!({
            "args": ([&config["process"]["args"].items()[..1], container["args"].items()].concat()), "cwd": "/",
            "env": ([config["process"]["env"].items(), &[json!("KUBERNETES_SERVICE_HOST=127.0.0.1"), json!(port)]].concat()),
            "user": {"uid": user, "gid": spec["securityContext"]["runAsGroup"]}, "capabilities": {},
            "noNewPrivileges": security["allowPrivilegeEscalation"] == false,
        });
        config["process"] = process;
        config["linux"] = json!({"namespaces": [{"type": "mount"}, {"type": "pid"}]});
        config.unset("hostname");
        if !self.is_root {
            let own = self.dir.path().metadata().unwrap();
            let mapping = |id: u32| json!([{"containerID": user, "hostID": id, "size": 1}]);
            config["linux"] = json!({"namespaces": [{"type": "mount"}, {"type": "pid"}, {"type": "user"}], "uidMappings": mapping(own.uid()), "gidMappings": mapping(own.gid())});
        }
        let account = self.volume(&format!("{name}-account"));
        cluster.project_account(spec, &account);
        let bind = |source: &Path, target: &str| json!({"type": "bind", "source": source, "destination": target, "options": ["bind"]});
        let volumes = container["volumeMounts"]
            .items()
            .iter()
            .map(|own| bind(&self.volume(own["name"].text()), own["mountPath"].text()));
        let proc = json!({"type": "proc", "source": "proc", "destination": "/proc"});
        let dev = json!({"type": "tmpfs", "source": "tmpfs", "destination": "/dev"});
        config["mounts"] = [proc, dev, bind(&account, "/var/run/secrets/kubernetes.io/serviceaccount")]
            .into_iter()
            .chain(volumes)
            .collect();
        let bundle = self.volume(&format!("{name}-bundle"));
        std::fs::write(bundle.join("config.json"), config.to_string()).unwrap();
        let mut runc = self.runc();
        runc.args(["run", "--no-new-keyring", "--bundle"]).arg(bundle).arg(name);
        runc
    }

    fn runc(&self) -> Command {
        let mut runc = Command::new(tool("runc"));
        runc.arg("--root").arg(self.dir.path().join("state"));
        runc
    }
}

/// A container outlives a runc that is killed.
impl Drop for Image {
    fn drop(&mut self) {
        let _ = output(self.runc().args(["delete", "--force", "wasm-apiserver"]));
    }
}

#[test]
#[ignore = "it needs Helm and runc, so `make test-clients` runs it"]
fn the_image_runs_as_the_charts_pods_with_signed_plugins_from_its_values() {
    let (cluster, registry, image) = (Cluster::start(true), Registry::start(false), Image::unpack());
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    std::fs::write(cluster.path("key.pem"), key.serialize_pem()).unwrap();
    std::fs::copy(component("wardle"), cluster.path("wardle.wasm")).unwrap();
    let url = format!("oci://{}/wardle:1", registry.address);
    cluster.plugin("sign wardle.wasm --key key.pem").unwrap();
    cluster.plugin(&format!("push wardle.wasm {url}")).unwrap();
    let helm = |words: &str| output(&mut cluster.command(&tool("helm"), words));
    let release = |plugins: Value| {
        let values = json!({
            "bindAddress": "127.0.0.1", "port": cluster.port, "servicePort": cluster.port, "pluginTrust": key.public_key_pem(), "plugins": plugins,
            "backup": {"enabled": true, "existingClaim": "backups", "keep": 2}, "networkPolicy": {"enabled": true, "from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]},
        });
        std::fs::write(cluster.path("values.json"), values.to_string()).unwrap();
        helm(&format!("upgrade --install wasm-apiserver {} -n {NAMESPACE} --create-namespace -f values.json", chart()))
            .unwrap();
        cluster.project_settings(&image.volume("settings"));
    };
    release(json!([{"name": "wardle", "spec": {"source": {"url": url}}}]));
    let log = image.dir.path().join("log");
    let mut pod = Process::spawn(&mut image.pod(&cluster, &cluster.pod_spec()), &log);
    eventually("the plugin to be served", || {
        assert!(pod.0.try_wait().unwrap().is_none(), "{}", std::fs::read_to_string(&log).unwrap());
        cluster.get(&flunders("v1beta1")).code == 200
    });
    eventually("the signer", || {
        cluster.kubectl("get plugin wardle -o jsonpath={.status.signer}").is_ok_and(|own| own.contains("key sha256:"))
    });
    let state: Value = serde_json::from_str(&output(image.runc().args(["state", "wasm-apiserver"])).unwrap()).unwrap();
    let [status, mounts] =
        ["status", "mounts"].map(|name| std::fs::read_to_string(format!("/proc/{}/{name}", state["pid"])).unwrap());
    assert!(!status.contains("Uid:\t0\t") && status.contains("CapEff:\t0000000000000000"), "{status}");
    assert!(mounts.lines().any(|line| line.contains(" / ") && line.contains(" ro,")), "{mounts}");

    let job = cluster.get(&format!("/apis/batch/v1/namespaces/{NAMESPACE}/cronjobs/wasm-apiserver-backup")).is(200);
    (0..3).for_each(|_| {
        says(
            output(&mut image.pod(&cluster, &job["spec"]["jobTemplate"]["spec"]["template"]["spec"])).unwrap(),
            "Wrote /backups/",
        )
    });
    let archives: Vec<_> = std::fs::read_dir(image.volume("backups")).unwrap().flatten().collect();
    assert_eq!(archives.len(), 2);
    let restore = crate::manual::sample("aggregation.md", "restore.yaml");
    let restore = restore.replace("ARCHIVE", archives[0].file_name().to_str().unwrap());
    let restore = cluster.post(&format!("/api/v1/namespaces/{NAMESPACE}/pods"), &restore).is(201);
    says(output(&mut image.pod(&cluster, &restore["spec"])).unwrap(), "Restored");

    // An application's chart, laid out as the manual says.
    let plugin = json!({"apiVersion": "wasm-apiserver.io/v1alpha1", "kind": "Plugin", "metadata": {"name": "shop"}, "spec": {"source": {"url": url}, "config": {"group": "shop.example.com"}}});
    for (path, text) in [
        ("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}"),
        ("crds/plugin.yaml", &plugin.to_string()),
        ("templates/first.yaml", "apiVersion: shop.example.com/v1beta1\nkind: Flunder\nmetadata: {name: first}"),
    ] {
        let path = Path::new(&cluster.path("shop")).join(path);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, text)).unwrap();
    }
    helm("install shop ./shop --wait").unwrap();
    cluster.get("/apis/shop.example.com/v1beta1/namespaces/default/flunders/first").is(200);

    release(json!([]));
    cluster.gone("/apis/wasm-apiserver.io/v1alpha1/plugins/wardle");
    output(image.runc().args(["kill", "wasm-apiserver", "TERM"])).unwrap();
    assert!(pod.0.wait().unwrap().success());
}
