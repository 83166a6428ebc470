//! Real etcd and kube-apiserver, and certificates from real openssl.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use api::Json;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Api, Process, TOKENS, eventually, output, tool};

/// Below the range that the kernel hands out, so that no other socket takes it while its server is down.
pub fn free_port() -> u16 {
    static TAKEN: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    let next = || {
        20_000 + ((std::process::id() * 500 + TAKEN.fetch_add(1, std::sync::atomic::Ordering::Relaxed)) % 12_000) as u16
    };
    std::iter::repeat_with(next).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub fn openssl(dir: &Path, words: &str) {
    output(Command::new(tool("openssl")).current_dir(dir).args(words.split_whitespace())).unwrap();
}

/// Makes NAME.key and NAME.crt. `more` is for `openssl x509`.
pub fn sign(dir: &Path, name: &str, ca: &str, subject: &str, bits: u32, more: &str) {
    openssl(dir, &format!("req -new -newkey rsa:{bits} -nodes -keyout {name}.key -out {name}.csr -subj {subject}"));
    openssl(
        dir,
        &format!("x509 -req -in {name}.csr -CA {ca}.crt -CAkey {ca}.key -set_serial 1 -out {name}.crt {more}"),
    );
}

pub struct Etcd {
    pub url: String,
    pub process: Option<Process>,
    flags: String,
    dir: TempDir,
}

impl Etcd {
    pub fn start() -> Self {
        Self::with("http", "")
    }

    pub fn with(scheme: &str, more: &str) -> Self {
        let url = format!("{scheme}://127.0.0.1:{}", free_port());
        let peer = format!("http://127.0.0.1:{}", free_port());
        let flags = format!(
            "--data-dir=data --listen-client-urls={url} --advertise-client-urls={url} --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer} {more}"
        );
        let mut etcd = Self { url, flags, process: None, dir: TempDir::new().unwrap() };
        etcd.launch();
        etcd
    }

    /// `TEST_ETCD=etcd-3.6` picks that release.
    pub fn launch(&mut self) {
        let program = tool(&std::env::var("TEST_ETCD").unwrap_or("etcd".into()));
        self.process = Some(Process::spawn(
            Command::new(program).current_dir(&self.dir).args(self.flags.split_whitespace()),
            &self.dir.path().join("log"),
        ));
        let api = Api::new(&self.url).anonymous();
        eventually("etcd to start", || self.url.starts_with("https") || api.get("/health").body["health"] == "true");
    }

    fn call(&self, method: &str, request: Value) -> Value {
        Api::new(&self.url).anonymous().send("POST", &format!("/v3/kv/{method}"), &request).is(200)
    }

    pub fn put(&self, key: &str, value: &[u8]) {
        self.call("put", json!({"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(value)}));
    }

    pub fn value(&self, key: &str) -> Vec<u8> {
        BASE64_STANDARD
            .decode(self.call("range", json!({"key": BASE64_STANDARD.encode(key)}))["kvs"][0]["value"].text())
            .unwrap()
    }

    pub fn keys(&self, prefix: &str) -> BTreeSet<String> {
        let found = self.call("range", json!({"key": BASE64_STANDARD.encode(prefix), "range_end": BASE64_STANDARD.encode(format!("{prefix}\x7f")), "keys_only": true}));
        found["kvs"]
            .items()
            .iter()
            .map(|pair| String::from_utf8(BASE64_STANDARD.decode(pair["key"].text()).unwrap()).unwrap())
            .collect()
    }

    pub fn compact(&self, revision: &str) {
        self.call("compaction", json!({"revision": revision, "physical": true}));
    }

    /// A copy of its files. It must not be running.
    pub fn copy(&self) -> TempDir {
        let copy = TempDir::new().unwrap();
        output(Command::new("cp").arg("-R").arg(self.dir.path().join("data")).arg(copy.path())).unwrap();
        copy
    }

    pub fn go_back_to(&mut self, copy: TempDir) {
        self.process = None;
        self.dir = copy;
        self.launch();
    }
}

pub struct KubeApiserver {
    pub api: Api,
    pub process: Option<Process>,
    pub etcd: Etcd,
    pub dir: TempDir,
    flags: String,
}

impl KubeApiserver {
    /// On old etcd, it serves `sendInitialEvents` only with its watch cache off.
    pub fn start() -> Self {
        Self::with(TempDir::new().unwrap(), "--watch-cache=false")
    }

    pub fn with(dir: TempDir, more: &str) -> Self {
        let etcd = Etcd::start();
        let port = free_port();
        std::fs::write(dir.path().join("tokens.csv"), TOKENS).unwrap();
        openssl(dir.path(), "genrsa -out sa.key 2048");
        let flags = format!(
            "--etcd-servers={} --secure-port={port} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. \
             --token-auth-file=tokens.csv --authorization-mode=RBAC --service-cluster-ip-range=10.0.0.0/24 \
             --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=sa.key --service-account-signing-key-file=sa.key {more}",
            etcd.url
        );
        let mut server = Self { api: Api::new(&format!("https://127.0.0.1:{port}")), process: None, etcd, dir, flags };
        server.launch();
        server
    }

    pub fn launch(&mut self) {
        self.process = None;
        let mut command = Command::new(tool("kube-apiserver"));
        self.process = Some(Process::spawn(
            command.current_dir(&self.dir).args(self.flags.split_whitespace()),
            &self.dir.path().join("log"),
        ));
        eventually("kube-apiserver to start", || self.api.get("/readyz").code == 200);
    }
}
