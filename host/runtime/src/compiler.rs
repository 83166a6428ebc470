//! Compiles components in a child process, since Cranelift can be neither cancelled nor bounded in memory,
//! and keeps the results on disk.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use api::limits::{COMPONENT_BYTES, MIB};
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::AsyncWriteExt;

use crate::{Compiler, Component, LoadError, Runtime};

/// The hidden subcommand of this program that calls [`compile_in_this_process`] with its argument, and `--quick`.
pub const COMPILE_COMMAND: &str = "compile-component";

/// Over all the cores that it uses. Wall time would blame the file for a busy machine.
const CPU_TIME_LIMIT: Duration = Duration::from_secs(1200);
/// Only for a child that has hung.
const WAIT_LIMIT: Duration = Duration::from_secs(4 * 3600);
const MEMORY_LIMIT: usize = 4096 * MIB;

/// The child's side: compiles standard input into `output`.
pub fn compile_in_this_process(output: &Path, compiler: Compiler) -> Result<(), String> {
    let limit = Some(MEMORY_LIMIT as u64);
    // Either call fails only where its limit is already lower, or is not supported.
    let _ = setrlimit(Resource::Data, Rlimit { current: limit, maximum: limit });
    let seconds = CPU_TIME_LIMIT.as_secs();
    let _ = setrlimit(Resource::Cpu, Rlimit { current: Some(seconds), maximum: Some(seconds) });
    let _ = rustix::process::nice(10);
    let compile = || -> wasmtime::Result<()> {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes)?;
        let compiled = wasmtime::Engine::new(&crate::engine::base_config(compiler))?.precompile_component(&bytes)?;
        // The file is mapped and run as it is, so it must never be seen half written.
        let partial = output.with_extension(format!("{}.partial", std::process::id()));
        let mut file = std::fs::File::create(&partial)?;
        file.write_all(&compiled)?;
        file.sync_all()?;
        Ok(std::fs::rename(partial, output)?)
    };
    compile().map_err(|error| format!("{error:#}"))
}

/// Tells at a glance what cannot be a component.
pub fn check_header(bytes: &[u8]) -> Result<(), LoadError> {
    match bytes {
        [] => Err(LoadError::Empty),
        _ if bytes.len() > COMPONENT_BYTES => Err(LoadError::TooLarge),
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => Err(LoadError::CoreModule),
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ => Err(LoadError::NotWasm),
    }
}

impl Runtime {
    /// The name covers the component, Wasmtime's version, its settings and the CPU.
    fn cache_path(&self, digest: &str) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        self.engine.precompile_compatibility_hash().hash(&mut hasher);
        let hex: String = digest.trim_start_matches("sha256:").chars().filter(char::is_ascii_hexdigit).collect();
        self.cache_dir.join(format!("{hex}-{:016x}.cwasm", hasher.finish()))
    }

    /// The component with this digest, if it has been compiled before.
    pub fn cached(self: &Arc<Self>, digest: &str) -> Option<Arc<Component>> {
        self.open(digest).ok()
    }

    #[expect(unsafe_code, reason = "Wasmtime cannot verify compiled code")]
    fn open(self: &Arc<Self>, digest: &str) -> Result<Arc<Component>, LoadError> {
        let path = self.cache_path(digest);
        // SAFETY: only `compile_in_this_process` writes these files, whole, and nothing changes them afterwards.
        let compiled = unsafe {
            use wasmtime::component::Component as Compiled;
            // A file cannot be mapped as code where its filesystem is mounted `noexec`. A copy in memory can.
            Compiled::deserialize_file(&self.engine, &path)
                .or_else(|_| Compiled::deserialize(&self.engine, std::fs::read(&path)?))
        };
        Component::link(self.clone(), &compiled.map_err(|error| LoadError::Host(format!("{error:#}")))?).map(Arc::new)
    }

    /// `digest` is that of `bytes`.
    pub async fn compile(self: &Arc<Self>, digest: &str, bytes: &[u8]) -> Result<Arc<Component>, LoadError> {
        check_header(bytes)?;
        let _permit = self.compiling.acquire().await;
        if let Some(component) = self.cached(digest) {
            return Ok(component);
        }
        let run = tokio::time::timeout(WAIT_LIMIT, run_child(bytes, self.cache_path(digest), self.compiler)).await;
        let output = run.map_err(|_| LoadError::Host(format!("the compiler did not finish within {WAIT_LIMIT:?}")))?;
        let output = output.map_err(|error| LoadError::Host(format!("cannot run the compiler: {error}")))?;
        match output.status.code() {
            Some(0) => self.open(digest),
            Some(_) => Err(LoadError::Invalid(
                String::from_utf8_lossy(&output.stderr)
                    .trim()
                    .trim_start_matches("error: ")
                    .chars()
                    .take(500)
                    .collect(),
            )),
            None => Err(LoadError::Invalid(format!(
                "the compiler was killed; it may use at most {} MiB and {CPU_TIME_LIMIT:?} of CPU time",
                MEMORY_LIMIT / MIB
            ))),
        }
    }

    /// Deletes compiled code that is not for one of `digests`, and is older than `age`.
    pub fn trim_cache(&self, digests: &[String], age: Duration) {
        let kept: Vec<PathBuf> = digests.iter().map(|digest| self.cache_path(digest)).collect();
        let is_old = |path: &Path| {
            path.metadata()
                .and_then(|metadata| metadata.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
        };
        for path in std::fs::read_dir(&self.cache_dir).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if !kept.contains(&path)
                && is_old(&path)
                && let Err(error) = std::fs::remove_file(&path)
            {
                tracing::warn!(?path, %error, "cannot delete unused compiled code");
            }
        }
    }
}

async fn run_child(bytes: &[u8], output: PathBuf, compiler: Compiler) -> std::io::Result<std::process::Output> {
    // This name still works after the binary has been replaced on disk.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = tokio::process::Command::new(program);
    command
        .arg(COMPILE_COMMAND)
        .arg(output)
        .args((compiler == Compiler::Quick).then_some("--quick"))
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn()?;
    if let Some(mut input) = child.stdin.take() {
        input.write_all(bytes).await?;
    }
    child.wait_with_output().await
}
