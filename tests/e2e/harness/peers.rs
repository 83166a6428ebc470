//! Real etcd and kube-apiserver, and certificates from real openssl.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{Api, Process, TOKENS, eventually, output, tool};

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn openssl(dir: &Path, words: &str) {
    output(Command::new(tool("openssl")).current_dir(dir).args(words.split_whitespace())).unwrap();
}

pub struct Etcd {
    pub url: String,
    pub process: Option<Process>,
    peer: String,
    dir: TempDir,
}

impl Etcd {
    pub fn start() -> Self {
        let [url, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = Self { url, peer, process: None, dir: TempDir::new().unwrap() };
        etcd.launch();
        etcd
    }

    pub fn launch(&mut self) {
        let (url, peer) = (&self.url, &self.peer);
        let flags = format!(
            "--listen-client-urls={url} --advertise-client-urls={url} --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        );
        self.process = Some(Process::spawn(
            Command::new(tool("etcd")).current_dir(&self.dir).args(flags.split(' ')),
            &self.dir.path().join("log"),
        ));
        let api = Api::new(url).anonymous();
        eventually("etcd to start", || api.get("/health").body["health"] == "true");
    }
}

pub struct KubeApiserver {
    pub api: Api,
    _parts: (Process, Etcd, TempDir),
}

impl KubeApiserver {
    pub fn start() -> Self {
        let (etcd, dir, port) = (Etcd::start(), TempDir::new().unwrap(), free_port());
        std::fs::write(dir.path().join("tokens.csv"), TOKENS).unwrap();
        openssl(dir.path(), "genrsa -out sa.key 2048");
        // On old etcd, it serves `sendInitialEvents` only with its watch cache off.
        let flags = format!(
            "--etcd-servers={} --secure-port={port} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. \
             --token-auth-file=tokens.csv --authorization-mode=RBAC --watch-cache=false --service-cluster-ip-range=10.0.0.0/24 \
             --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=sa.key --service-account-signing-key-file=sa.key",
            etcd.url
        );
        let process = Process::spawn(
            Command::new(tool("kube-apiserver")).current_dir(&dir).args(flags.split_whitespace()),
            &dir.path().join("log"),
        );
        let api = Api::new(&format!("https://127.0.0.1:{port}"));
        eventually("kube-apiserver to start", || api.get("/readyz").code == 200);
        Self { api, _parts: (process, etcd, dir) }
    }
}
