//! A real OCI registry on loopback.

use std::process::Command;

use tempfile::TempDir;

use super::peers::free_port;
use super::{Api, Process, eventually, tool};

pub struct Registry {
    /// `HOST:PORT`.
    pub address: String,
    _process: Process,
    _dir: TempDir,
}

impl Registry {
    /// A private one lets in only `alice`, with the password `secret`.
    pub fn start(is_private: bool) -> Self {
        let (dir, address) = (TempDir::new().unwrap(), format!("127.0.0.1:{}", free_port()));
        let auth = if is_private { ", auth: {htpasswd: {realm: test, path: users}}" } else { "" };
        std::fs::write(
            dir.path().join("users"),
            "alice:$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW\n",
        )
        .unwrap();
        let config = format!("{{version: 0.1, storage: {{inmemory: {{}}}}, http: {{addr: '{address}'}}{auth}}}");
        std::fs::write(dir.path().join("config"), config).unwrap();
        let mut command = Command::new(tool("docker-registry"));
        let process = Process::spawn(command.current_dir(&dir).args(["serve", "config"]), &dir.path().join("log"));
        eventually("the registry", || Api::new(&format!("http://{address}")).anonymous().get("/").code == 200);
        Self { address, _process: process, _dir: dir }
    }
}
