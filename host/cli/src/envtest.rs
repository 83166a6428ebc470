//! `envtest`: programs that controller-runtime's envtest runs in place of kube-apiserver and etcd.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use runtime::{Compiler, Runtime};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::files;
use crate::serve::{Serve, quoted};
use crate::terminal::{say, step};

/// The hidden subcommand that the programs call.
pub const STAND_IN_COMMAND: &str = "envtest-stand-in";
const PLUGINS: &str = "plugins";
const COMPILED: &str = "compiled";
/// Only kube-controller-manager takes its finalizers off, so a claim would never go, and nor would its namespace.
const VOLUME_PROTECTION: &str = "StorageObjectInUseProtection";

#[derive(Args)]
pub struct Envtest {
    /// Where to write the programs kube-apiserver and etcd, and the compiled plugins
    dir: PathBuf,
    /// Serve this component in every run. Pods, Services and the like need workloads.wasm
    #[arg(long = "plugin", value_name = "FILE")]
    plugins: Vec<PathBuf>,
}

impl Envtest {
    pub async fn run(self) -> Result<()> {
        let dir = std::path::absolute(&self.dir)?;
        std::fs::create_dir_all(dir.join(PLUGINS)).with_context(|| dir.display().to_string())?;
        let runtime = Runtime::new(dir.join(COMPILED), Compiler::Optimizing)?;
        let mut digests = Vec::new();
        for path in &self.plugins {
            let name = || path.display().to_string();
            let bytes = std::fs::read(path).with_context(name)?;
            let digest = api::plugin::digest(&bytes);
            step(&format!("Compiling {}", name()), runtime.compile(&digest, &bytes)).await.with_context(name)?;
            // A new release, or another CPU, has to compile it again.
            files::write(&plugin_file(&dir, &digest), &bytes)?;
            digests.push(digest);
        }
        let prepared: String = digests.iter().map(|digest| format!(" --prepared-plugin {digest}")).collect();
        write_program(
            &dir,
            "kube-apiserver",
            &format!(r#"--assets "$(dirname "$(readlink -f "$0")")"{prepared} "$@""#),
        )?;
        if is_replaceable(&dir.join("etcd")) {
            write_program(&dir, "etcd", r#""$@""#)?;
        }
        runtime.trim_cache(&digests, std::time::Duration::ZERO);
        for path in std::fs::read_dir(dir.join(PLUGINS))?.flatten().map(|entry| entry.path()) {
            let is_ours = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("sha256-"));
            if is_ours && !digests.iter().any(|digest| plugin_file(&dir, digest) == path) {
                std::fs::remove_file(path)?;
            }
        }
        let word = quoted(&dir.to_string_lossy());
        let names: Vec<_> = self.plugins.iter().map(|path| path.to_string_lossy()).collect();
        say(format!("It serves {}.", if names.is_empty() { "no plugin".into() } else { names.join(", ") }));
        say(format!("Run your tests with:\n\n    KUBEBUILDER_ASSETS={word} go test ./...\n"));
        Ok(())
    }
}

fn plugin_file(dir: &Path, digest: &str) -> PathBuf {
    dir.join(PLUGINS).join(format!("{}.wasm", digest.replace(':', "-")))
}

/// The directory may be one in which setup-envtest keeps the real programs.
fn is_replaceable(program: &Path) -> bool {
    !program.exists() || std::fs::read_to_string(program).is_ok_and(|text| text.contains(STAND_IN_COMMAND))
}

fn write_program(dir: &Path, name: &str, arguments: &str) -> Result<()> {
    let path = dir.join(name);
    ensure!(is_replaceable(&path), "{} is another program: choose another directory", path.display());
    let binary = quoted(&std::env::current_exe()?.to_string_lossy());
    files::write(&path, format!("#!/bin/sh\nexec {binary} {STAND_IN_COMMAND} {name} {arguments}\n").as_bytes())?;
    Ok(std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755))?)
}

#[derive(Subcommand)]
pub enum StandIn {
    /// `serve`, with the flags that envtest gives kube-apiserver
    #[command(args_override_self = true)]
    KubeApiserver(Box<KubeApiserver>),
    /// Stores nothing. It only answers envtest's health check
    #[command(disable_help_flag = true)]
    Etcd {
        #[arg(allow_hyphen_values = true)]
        flags: Vec<String>,
    },
}

#[derive(Args)]
#[command(next_help_heading = "For envtest")]
pub struct KubeApiserver {
    #[arg(long, hide = true)]
    assets: PathBuf,
    #[arg(long, hide = true)]
    prepared_plugin: Vec<String>,
    /// Holds apiserver.crt and apiserver.key. The objects are stored here too, so --etcd-servers has no effect
    #[arg(long, value_name = "DIR")]
    cert_dir: PathBuf,
    /// Has no effect: tokens are signed with a key that the server makes
    #[arg(long, value_name = "FILE")]
    service_account_key_file: Vec<PathBuf>,
    /// Has no effect, for the same reason
    #[arg(long, value_name = "FILE")]
    service_account_signing_key_file: Option<PathBuf>,
    #[command(flatten)]
    serve: Serve,
}

impl StandIn {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::KubeApiserver(flags) => flags.run().await,
            Self::Etcd { flags } => answer_health_checks(&flags).await,
        }
    }
}

impl KubeApiserver {
    async fn run(mut self) -> Result<()> {
        let options = &mut self.serve.options;
        options.storage.data_dir = self.cert_dir.join("data");
        options.storage.etcd_servers.clear();
        options.tls.tls_cert_file.get_or_insert(self.cert_dir.join("apiserver.crt"));
        options.tls.tls_private_key_file.get_or_insert(self.cert_dir.join("apiserver.key"));
        options.compile_cache = Some(self.assets.join(COMPILED));
        let with_file = |digest: &String| (digest.clone(), plugin_file(&self.assets, digest));
        options.prepared_plugins = self.prepared_plugin.iter().map(with_file).collect();
        if self.prepared_plugin.is_empty() {
            // envtest always names it, and only the workloads plugin has it.
            options.admission.disable_admission_plugins.retain(|name| name != "ServiceAccount");
        } else if !options.admission.enable_admission_plugins.iter().any(|name| name == VOLUME_PROTECTION) {
            options.admission.disable_admission_plugins.push(VOLUME_PROTECTION.into());
        }
        say("--etcd-servers and the service account key files have no effect: the server has its own store and key.");
        self.serve.run().await
    }
}

async fn answer_health_checks(flags: &[String]) -> Result<()> {
    let Some(url) = flags.iter().find_map(|flag| flag.strip_prefix("--listen-client-urls=")) else {
        say("This stands in for etcd, and stores nothing. It answers health checks at --listen-client-urls=URL.");
        return Ok(());
    };
    let address = url.trim_start_matches("http://").trim_end_matches('/');
    let listener = tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen at {url}"))?;
    loop {
        let (mut socket, _) = listener.accept().await?;
        tokio::spawn(async move {
            let length = socket.read(&mut [0; 4096]).await?;
            let reply = "HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
            socket.write_all(if length > 0 { reply.as_bytes() } else { &[] }).await
        });
    }
}
