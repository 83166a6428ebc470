//! Starts servers, and talks to them.

mod api;
pub mod cluster;
pub mod mock_host;
pub mod peers;
pub mod probe;
pub mod registry;
pub mod webhook;
pub mod workshop;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub use self::api::{Api, Reply};

pub const BINARY: &str = env!("CARGO_BIN_EXE_wasm-apiserver");
pub const TOKENS: &str = "admin,admin,1,system:masters\nalice,alice,2\nbob,bob,3,\"team,other\"\n";

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub fn tool(name: &str) -> String {
    output(Command::new(root().join("scripts/tool")).arg(name)).unwrap().trim().into()
}

pub fn component(name: &str) -> String {
    let path = root().join(format!("target/plugins/{name}.wasm"));
    assert!(path.exists(), "{} is missing: run `make test`", path.display());
    path.display().to_string()
}

/// The same component with another digest: it gains a custom section.
pub fn variant(name: &str, mark: u8) -> Vec<u8> {
    [std::fs::read(component(name)).unwrap(), vec![0, 3, 1, b'x', mark]].concat()
}

pub fn yaml(text: &str) -> Value {
    ::api::encoding::yaml::parse(text.as_bytes()).unwrap_or_else(|problem| panic!("{problem}: {text}")).value
}

/// What a command printed: as `Ok` if it succeeded.
pub fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let out = String::from_utf8_lossy(&output.stdout);
    let err = String::from_utf8_lossy(&output.stderr);
    if output.status.success() { Ok(out.into()) } else { Err(format!("{out}{err}")) }
}

/// `@name` stands for a built component.
fn command_in(dir: &Path, kubeconfig: &str, program: &str, words: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(dir).env("HOME", dir).env("KUBECONFIG", dir.join(kubeconfig));
    command.args(words.split_whitespace().map(|word| word.strip_prefix('@').map_or(word.into(), component)));
    command
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn says(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in {:?}", text.as_ref());
}

/// Multiplies the length of generated runs.
pub fn rounds() -> u64 {
    std::env::var("TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())
}

/// Killed when it is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let log = std::fs::File::options().create(true).append(true).open(log).unwrap();
        Self(command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    pub fn kill(&mut self) {
        let _ = self.0.kill();
        self.0.wait().unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Server {
    pub process: Option<Process>,
    pub api: Api,
    pub flags: Vec<String>,
    pub dir: TempDir,
    /// Shell commands to run first, in a mount namespace that the server then has to itself.
    pub within: Option<String>,
    pub etcd: Option<peers::Etcd>,
}

impl std::ops::Deref for Server {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Server {
    /// Not yet started, so that files can be put in its directory, which is also its working directory.
    pub fn prepare(flags: &str) -> Self {
        let mut server = Self::prepare_embedded(flags);
        server.etcd = (std::env::var("TEST_STORE").is_ok_and(|store| store == "etcd") && !flags.contains("--etcd"))
            .then(peers::Etcd::start);
        server
    }

    /// As [`Self::prepare`], whatever `TEST_STORE` says.
    pub fn prepare_embedded(flags: &str) -> Self {
        let flags = flags.split_whitespace().map(String::from).collect();
        let server =
            Self { process: None, api: Api::new(""), flags, dir: TempDir::new().unwrap(), within: None, etcd: None };
        server.write("tokens.csv", TOKENS);
        // Tests share compiled plugins, since compiling is most of what a start costs.
        let compiled = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled");
        [&compiled, &server.path("data")].iter().for_each(|dir| std::fs::create_dir_all(dir).unwrap());
        std::os::unix::fs::symlink(compiled, server.path("data/compiled")).unwrap();
        server
    }

    pub fn start(flags: &str) -> Self {
        let mut server = Self::prepare(flags);
        server.launch().unwrap();
        server
    }

    pub fn with_plugins(names: &[&str]) -> Self {
        let mut server = Self::prepare("");
        server.flags.extend(names.iter().map(|name| format!("--plugin={}", component(name))));
        server.launch().unwrap();
        server
    }

    /// Kills any earlier process, and starts another. Fails with its log if it exits.
    pub fn launch(&mut self) -> Result<(), String> {
        self.spawn();
        self.await_start()
    }

    /// As [`Self::launch`], without waiting. With a fixed port, it can be talked to at once.
    pub fn spawn(&mut self) {
        self.process = None;
        self.write("log", "");
        let mut command = Command::new(if self.within.is_some() { "unshare" } else { BINARY });
        if let Some(setup) = &self.within {
            command.args(["--map-root-user", "--mount", "sh", "-ec", &format!("{setup}\nexec \"$@\""), "sh", BINARY]);
        }
        let has = |flag: &str| self.flags.iter().find_map(|own| own.strip_prefix(flag));
        command.current_dir(&self.dir).arg("serve").args(&self.flags);
        command.args(has("--kubeconfig").or(has("--api-service")).is_none().then_some("--token-auth-file=tokens.csv"));
        command.args(
            self.etcd
                .iter()
                .filter(|_| has("--etcd-servers").is_none())
                .map(|etcd| format!("--etcd-servers={}", etcd.url)),
        );
        match has("--secure-port=") {
            Some(port) => self.api = Api::new(&format!("https://127.0.0.1:{port}")),
            None => drop(command.arg("--secure-port=0")),
        }
        self.process = Some(Process::spawn(&mut command, &self.path("log")));
    }

    pub fn await_start(&mut self) -> Result<(), String> {
        let mut process = self.process.take().unwrap();
        eventually("the server to start", || {
            self.read("log").contains("api-resources") || process.0.try_wait().unwrap().is_some()
        });
        let log = self.read("log");
        self.api = Api::new(log.split_once("Serving on ").ok_or(&log)?.1.split_once(". ").unwrap().0);
        self.process = Some(process);
        Ok(())
    }

    pub fn signal(&self, name: &str) {
        output(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.process.as_ref().unwrap().0.id())]))
            .unwrap();
    }

    /// Stops it with SIGTERM, and waits for it to exit.
    pub fn stop(&mut self) {
        self.signal("TERM");
        assert!(self.process.take().unwrap().0.wait().unwrap().success());
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.path(name)).unwrap_or_default()).into()
    }

    pub fn command(&self, program: &str, words: &str) -> Command {
        command_in(self.dir.path(), "data/admin.kubeconfig", program, words)
    }

    pub fn kubectl(&self, words: &str) -> Result<String, String> {
        output(&mut self.command(&tool("kubectl"), words))
    }

    /// Runs `wasm-apiserver plugin` with these words.
    pub fn plugin(&self, words: &str) -> Result<String, String> {
        output(&mut self.command(BINARY, &format!("plugin {words}")))
    }
}
