//! Go compiles a module, with the help of the SDK's tool. This binary makes it a component, starts it, and keeps a
//! snapshot.

mod component;
mod sdk;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use api::limits::{COMPONENT_BYTES, MIB};
use api::manifest::Manifest;
use runtime::{Compiler, Runtime};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::component::is_marked as has_built;
pub use self::sdk::SDK;
use super::{BUILD_DIR, Files, Language, UNIT_TESTS_FAILED, make_once, run, write};
use crate::author::{scratch, sources};
use crate::terminal::{complain, step};

pub const TEMPLATE: Files = files!("/template/go/"; "go.mod.in");

const OLDEST_GO: [u32; 2] = [1, 26];
const HINT: &str = "install Go 1.26 or later from https://go.dev/dl";

/// What a snapshot said of itself.
#[derive(Serialize, Deserialize)]
struct Findings {
    manifest: Value,
    warnings: Vec<String>,
}

fn go(dir: &Path) -> Command {
    let mut command = Command::new("go");
    command.current_dir(dir);
    command
}

/// The first two numbers in `go1.26.3`, `go1.27rc1` or `devel go1.27-abc`.
fn release(version: &str) -> Option<[u32; 2]> {
    let mut numbers = version.split_once("go")?.1.split(|c: char| !c.is_ascii_digit()).map(str::parse);
    Some([numbers.next()?.ok()?, numbers.next()?.ok()?])
}

/// `module` asks for the Go that is needed, so one that is allowed to fetches it.
fn require_go(module: &Path) -> Result<()> {
    let printed = go(module).env("GOWORK", "off").args(["env", "GOVERSION"]).output();
    let printed =
        printed.map_err(|error| anyhow::anyhow!("cannot run go ({error}): {HINT}, and put it on the PATH"))?;
    let [version, problem] =
        [&printed.stdout, &printed.stderr].map(|text| String::from_utf8_lossy(text).trim().to_owned());
    ensure!(printed.status.success(), "this Go cannot build plugins ({problem}): {HINT}");
    ensure!(release(&version).is_some_and(|own| own >= OLDEST_GO), "this Go is too old ({version}): {HINT}");
    Ok(())
}

/// Builds the SDK's tool, which is the same for every plugin.
fn tool(dir: &Path) -> Result<PathBuf> {
    Language::Go.write_sdk(dir)?;
    let source = dir.join(BUILD_DIR).join("sdk/tool");
    require_go(&source)?;
    let program = dir.join(BUILD_DIR).join("tool");
    let mut build = go(&source);
    build.env("GOWORK", "off").env_remove("GOOS").env_remove("GOARCH");
    build.args(["build", "-mod=readonly", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o"]).arg(&program);
    run(&mut build, HINT, "the SDK's tool cannot be built. The first time, Go has to download controller-tools")?;
    Ok(program)
}

/// `dir` is absolute.
async fn run_tool(dir: &Path, what: &str, arguments: [String; 2]) -> Result<()> {
    let own = dir.to_owned();
    let program = step("Preparing the SDK", tokio::task::spawn_blocking(move || tool(&own))).await??;
    let mut command = tokio::process::Command::new(program);
    command.current_dir(dir).args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true);
    let ended = step(what, command.spawn()?.wait_with_output()).await?;
    ensure!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stdout).trim());
    Ok(())
}

/// Writes a kubebuilder project's `plugin.go`.
pub async fn write_entry(dir: &Path, name: &str) -> Result<()> {
    run_tool(dir, "Reading the project", ["entry".into(), name.into()]).await
}

pub fn unit_test(dir: &Path) -> Result<()> {
    run(go(dir).args(["test", "./..."]), HINT, UNIT_TESTS_FAILED)
}

pub async fn build(dir: &Path) -> Result<(Vec<u8>, Manifest)> {
    let place = dir.join(BUILD_DIR);
    let arguments = ["build".into(), place.to_string_lossy().into()];
    run_tool(dir, "Compiling and linking", arguments).await.context("the plugin cannot be built")?;
    let output = place.join("component.wasm");
    let findings = place.join("findings.json");
    let (product, report) = (output.clone(), findings.clone());
    let handle = tokio::runtime::Handle::current();
    // No two snapshots have the same bytes, and new bytes must be compiled again, so one that is current is kept.
    let work = tokio::task::spawn_blocking(move || {
        let module = std::fs::read(place.join("module.wasm"))?;
        let markers = std::fs::read_to_string(place.join("markers.json"))?;
        let inputs = format!("{:?} {} {markers}", sources::stamp(std::env::current_exe()?).1, api::sha256(&module));
        make_once(&product, &inputs, || handle.block_on(snapshot(&module, &markers, &product, &report)))
    });
    step("Starting it, and taking a snapshot", work).await??;
    let Findings { manifest, warnings } = serde_json::from_slice(&std::fs::read(findings)?)?;
    warnings.iter().for_each(|warning| complain(format!("warning: {warning}")));
    Ok((std::fs::read(output)?, Manifest::read(manifest, |_| true).map_err(anyhow::Error::msg)?))
}

async fn snapshot(module: &[u8], markers: &str, output: &Path, findings: &Path) -> Result<()> {
    let runtime = Runtime::new(scratch::compile_cache()?, Compiler::Quick)?;
    let started = runtime::snapshot(runtime, &component::encode(module)?, markers).await;
    let runtime::Snapshot { mut component, manifest, warnings } =
        started.map_err(anyhow::Error::msg).context("the plugin would not work")?;
    component::finish(&mut component)?;
    if component.len() > COMPONENT_BYTES {
        let [size, limit] = [component.len(), COMPONENT_BYTES].map(|bytes| bytes / MIB);
        bail!("the plugin has {size} MiB, and the limit is {limit} MiB: do without its largest dependencies");
    }
    write(findings, &serde_json::to_vec(&Findings { manifest: manifest.source, warnings })?)?;
    write(output, &component)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_read_from_any_form_of_version() {
        let versions = ["go1.26.8", "go1.27rc1", "devel go1.28-abc Mon", "go1.9", "go1.26.0-X:jsonv2", "go", ""];
        let expected = [Some([1, 26]), Some([1, 27]), Some([1, 28]), Some([1, 9]), Some([1, 26]), None, None];
        assert_eq!(versions.map(release), expected);
    }

    #[test]
    fn the_binary_carries_every_file_of_the_sdk() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../sdk/go");
        for (path, _) in sources::stamps(&root) {
            let path = path.strip_prefix(&root).unwrap().to_str().unwrap();
            let is_for_us = path.ends_with("_test.go") || path == "kubebuilder/go.sum";
            assert!(is_for_us || SDK.iter().flat_map(|files| *files).any(|(own, _)| *own == path), "{path}");
        }
    }
}
