//! A parent cluster with no nodes: kube-apiserver, its controllers, and our server run as the pod that it describes.

use std::process::Command;

use api::Json;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::peers::{KubeApiserver, free_port, openssl};
use super::{Api, BINARY, Process, Server, eventually, output, root, tool};

pub const NAMESPACE: &str = "wasm-apiserver";
pub const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";

pub struct Cluster {
    pub kube: KubeApiserver,
    /// Where the Service leads.
    pub port: u16,
    controllers: Option<Process>,
}

impl std::ops::Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.kube.api
    }
}

/// Makes `NAME.crt` and `NAME.key`, as sample-apiserver's walkthrough does. Before OpenSSL 3.2, that gives version 1.
pub fn issue(dir: &std::path::Path, name: &str, ca: &str, subject: &str) {
    if !dir.join(format!("{ca}.crt")).exists() {
        openssl(dir, &format!("req -x509 -newkey rsa:2048 -nodes -keyout {ca}.key -out {ca}.crt -subj /CN={ca}"));
    }
    super::peers::sign(dir, name, ca, subject, 2048, "");
}

impl Cluster {
    pub fn start(has_client_ca: bool) -> Self {
        let dir = TempDir::new().unwrap();
        issue(dir.path(), "proxy", "proxy-ca", "/CN=aggregator");
        issue(dir.path(), "carol", "ca", "/CN=carol");
        let flags = "--requestheader-client-ca-file=proxy-ca.crt --requestheader-allowed-names=aggregator --requestheader-username-headers=X-Remote-User \
            --requestheader-group-headers=X-Remote-Group --requestheader-extra-headers-prefix=X-Remote-Extra- \
            --proxy-client-cert-file=proxy.crt --proxy-client-key-file=proxy.key";
        let kube = KubeApiserver::with(
            dir,
            &format!("{flags} {}", if has_client_ca { "--client-ca-file=ca.crt" } else { "" }),
        );
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": kube.api.url, "certificate-authority": "apiserver.crt"}}],
            "users": [{"name": "u", "user": {"token": "admin"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        });
        std::fs::write(kube.dir.path().join("kubeconfig"), config.to_string()).unwrap();
        Self { kube, port: free_port(), controllers: None }
    }

    /// The garbage collector looks for new resources as it starts, and then only every 30 s.
    pub fn start_controllers(&mut self) {
        self.start_only("garbagecollector,namespace");
    }

    pub fn start_only(&mut self, controllers: &str) {
        let flags =
            &format!("--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false --controllers={controllers}");
        self.controllers = Some(Process::spawn(
            &mut self.command(&tool("kube-controller-manager"), flags),
            &self.kube.dir.path().join("controllers.log"),
        ));
    }

    pub fn path(&self, name: &str) -> String {
        self.kube.dir.path().join(name).display().to_string()
    }

    pub fn command(&self, program: &str, words: &str) -> Command {
        super::command_in(self.kube.dir.path(), "kubeconfig", program, words)
    }

    pub fn kubectl(&self, words: &str) -> Result<String, String> {
        output(&mut self.command(&tool("kubectl"), words))
    }

    pub fn plugin(&self, words: &str) -> Result<String, String> {
        output(&mut self.command(BINARY, &format!("plugin {words}")))
    }

    /// Applies the plain manifests, with ports and an address that suit loopback.
    pub fn apply_manifests(&self) {
        let manifests = std::fs::read_to_string(root().join("deploy/manifests.yaml")).unwrap();
        let manifests =
            manifests.replace("8443", "443").replace("443", &self.port.to_string()).replace("0.0.0.0", "127.0.0.1");
        std::fs::write(self.path("manifests.yaml"), manifests).unwrap();
        self.kubectl("apply -f manifests.yaml").unwrap();
    }

    /// Writes the chart's ConfigMap as files, as the kubelet does.
    pub fn project_settings(&self, dir: &std::path::Path) {
        let map = self.get(&format!("/api/v1/namespaces/{NAMESPACE}/configmaps/wasm-apiserver")).is(200);
        std::fs::create_dir_all(dir).unwrap();
        let stale = std::fs::read_dir(dir)
            .unwrap()
            .flatten()
            .filter(|own| map["data"].get(own.file_name().to_str().unwrap()).is_none());
        stale.for_each(|own| std::fs::remove_file(own.path()).unwrap());
        map["data"].entries().iter().for_each(|(name, text)| std::fs::write(dir.join(name), text.text()).unwrap());
    }

    /// Writes the credentials of a pod's account.
    pub fn project_account(&self, pod_spec: &Value, dir: &std::path::Path) {
        let token =
            self.kubectl(&format!("create token {} -n {NAMESPACE}", pod_spec["serviceAccountName"].text())).unwrap();
        std::fs::create_dir_all(dir).unwrap();
        std::fs::write(dir.join("token"), token).unwrap();
        std::fs::copy(self.path("apiserver.crt"), dir.join("ca.crt")).unwrap();
        std::fs::write(dir.join("namespace"), NAMESPACE).unwrap();
    }

    /// Sends the Service to loopback, and returns the spec of the Deployment's pods.
    pub fn pod_spec(&self) -> Value {
        let to_loopback = "spec: {type: ExternalName, externalName: localhost, clusterIP: null, clusterIPs: null, ipFamilies: null, ipFamilyPolicy: null}";
        self.merge(&format!("/api/v1/namespaces/{NAMESPACE}/services/wasm-apiserver"), to_loopback).is(200);
        self.get(&format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/wasm-apiserver")).is(200)
            ["spec"]["template"]["spec"]
            .take()
    }

    /// Starts what the Deployment describes, with its account's token and a read-only root. Only the port may differ.
    pub fn pod(&self, port: u16) -> Server {
        let spec = self.pod_spec();
        let arguments: Vec<&str> = spec["containers"][0]["args"].texts().collect();
        assert_eq!(arguments[0], "serve");
        let mut server = Server::prepare_embedded(
            &arguments[1..]
                .join(" ")
                .replace("/etc/wasm-apiserver", "settings")
                .replace(&format!("--secure-port={}", self.port), &format!("--secure-port={port}")),
        );
        self.project_settings(&server.path("settings"));
        self.project_account(&spec, &server.path("account"));
        let account = "/var/run/secrets/kubernetes.io/serviceaccount";
        let volume = spec["containers"][0]["volumeMounts"][0]["mountPath"].text();
        server.within = Some(format!(
            "export KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT={}
             mount -t tmpfs none /var/run && mount -t tmpfs none /var/lib && mkdir -p {account} {volume}
             mount --bind account {account} && mount --bind data {volume} && mount --bind $(readlink data/compiled) $(readlink data/compiled)
             mount -o remount,bind,ro /",
            self.url.rsplit(':').next().unwrap()
        ));
        server.launch().unwrap();
        server
    }

    #[track_caller]
    pub fn awaits_us(&self) {
        eventually("our API to be available", || self.get("/apis/wasm-apiserver.io/v1alpha1/plugins").code == 200);
    }

    /// A request straight to our port, with a certificate from the cluster's folder. Returns the HTTP code and the body.
    pub fn direct(&self, certificate: &str, words: &str, path: &str) -> (u16, String) {
        let identity = if certificate.is_empty() {
            String::new()
        } else {
            format!("--cert {certificate}.crt --key {certificate}.key")
        };
        let text = output(&mut self.command(
            "curl",
            &format!("-sSk -w %{{http_code}} {identity} {words} https://127.0.0.1:{}{path}", self.port),
        ))
        .unwrap();
        let (body, code) = text.split_at(text.len() - 3);
        (code.parse().unwrap(), body.into())
    }
}
