//! Starts servers, and talks to them.

mod api;
pub mod peers;
pub mod probe;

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

pub fn yaml(text: &str) -> Value {
    ::api::encoding::yaml::parse(text.as_bytes()).unwrap_or_else(|problem| panic!("{problem}: {text}")).value
}

/// What a command printed: as `Ok` if it succeeded.
pub fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let (out, err) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    if output.status.success() { Ok(out.into()) } else { Err(format!("{out}{err}")) }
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
    _etcd: Option<peers::Etcd>,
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
        let etcd = (std::env::var("TEST_STORE").is_ok_and(|store| store == "etcd") && !flags.contains("--etcd"))
            .then(peers::Etcd::start);
        let flags = flags
            .split_whitespace()
            .map(String::from)
            .chain(etcd.iter().map(|etcd| format!("--etcd-servers={}", etcd.url)))
            .collect();
        let server = Self { process: None, api: Api::new(""), flags, dir: TempDir::new().unwrap(), _etcd: etcd };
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
        self.process = None;
        self.write("log", "");
        let mut command = Command::new(BINARY);
        command
            .current_dir(&self.dir)
            .args(["serve", "--secure-port=0", "--token-auth-file=tokens.csv"])
            .args(&self.flags);
        let mut process = Process::spawn(&mut command, &self.path("log"));
        eventually("the server to start", || {
            self.read("log").contains("api-resources") || process.0.try_wait().unwrap().is_some()
        });
        let log = self.read("log");
        self.api = Api::new(log.split_once("Serving on ").ok_or(&log)?.1.split_once(". ").unwrap().0);
        self.process = Some(process);
        Ok(())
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
        let mut command = Command::new(program);
        command
            .current_dir(&self.dir)
            .env("HOME", self.dir.path())
            .env("KUBECONFIG", self.path("data/admin.kubeconfig"));
        command.args(words.split_whitespace().map(|word| word.strip_prefix('@').map_or(word.into(), component)));
        command
    }

    pub fn kubectl(&self, words: &str) -> Result<String, String> {
        output(&mut self.command(&tool("kubectl"), words))
    }

    /// Runs `wasm-apiserver plugin …`. `@name` stands for a built component.
    pub fn plugin(&self, words: &str) -> Result<String, String> {
        output(&mut self.command(BINARY, &format!("plugin {words}")))
    }
}
