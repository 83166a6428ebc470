use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use api::Json;
use serde_json::{Value, json};

use super::{Files, UNIT_TESTS_FAILED, run};

pub const SDK: Files = files!("/../../sdk/rust/"; "Cargo.toml", "wit/plugin.wit", "macros/Cargo.toml", "macros/src/lib.rs",
    "src/lib.rs", "src/api.rs", "src/arena.rs", "src/edit.rs", "src/error.rs", "src/guest.rs", "src/metadata.rs", "src/objects.rs",
    "src/path.rs", "src/plugin.rs", "src/policy.rs", "src/request.rs", "src/resource.rs", "src/read.rs", "src/testing.rs",
    "src/access.rs", "src/backend.rs", "src/client.rs", "src/controller.rs", "src/http.rs",
    "src/schema/mod.rs", "src/schema/defaults.rs", "src/schema/free_form.rs", "src/k8s/mod.rs", "src/k8s/condition.rs",
    "src/k8s/int_or_string.rs", "src/k8s/quantity.rs", "src/k8s/references.rs", "src/k8s/selector.rs", "src/k8s/time.rs");
pub const TEMPLATE: Files = files!("/template/rust/"; "Cargo.toml.in");

const TARGET: &str = "wasm32-unknown-unknown";

/// A small stack keeps an instance quick to make and to wipe. It lies first in memory, so overflowing it traps.
const STACK: &str = "-Clink-arg=-zstack-size=262144";

const PROFILE: [&str; 4] = ["inherits='release'", "lto=true", "codegen-units=1", "strip=true"];

pub fn unit_test(dir: &Path) -> Result<()> {
    run(tool("CARGO", "cargo", dir).arg("test"), "install Rust from https://rustup.rs", UNIT_TESTS_FAILED)
}

pub fn build(dir: &Path) -> Result<Vec<u8>> {
    let module = std::fs::read(compile(dir)?)?;
    let component = wit_component::ComponentEncoder::default()
        .validate(true)
        .module(&module)
        .and_then(|mut encoder| encoder.encode());
    component.context("the module cannot be made into a component")
}

/// The tool that `variable` names, or else `default`.
fn tool(variable: &str, default: &str, dir: &Path) -> Command {
    let mut command = Command::new(std::env::var_os(variable).unwrap_or(default.into()));
    command.current_dir(dir).stderr(Stdio::inherit());
    command
}

/// The compiler's own folder.
fn sysroot(dir: &Path) -> Result<PathBuf> {
    let printed = tool("RUSTC", "rustc", dir).args(["--print", "sysroot"]).output();
    let printed = printed.context("there is no Rust compiler: install one from https://rustup.rs")?.stdout;
    let sysroot = PathBuf::from(String::from_utf8_lossy(&printed).trim());
    if !sysroot.join("lib/rustlib").join(TARGET).exists() {
        bail!(
            "Rust's Wasm target is missing: run `rustup target add {TARGET}`, or set RUSTC to a compiler that has it"
        );
    }
    Ok(sysroot)
}

/// Flags that keep this machine's folders out of panic messages. They do not depend on where the plugin is, whose own
/// paths are relative, so plugins that share a target directory share their dependencies' builds.
fn path_remappings(dir: &Path) -> Result<Vec<String>> {
    let sysroot = sysroot(dir)?;
    let version = tool("RUSTC", "rustc", dir).args(["--version", "--verbose"]).output()?.stdout;
    let version = String::from_utf8_lossy(&version);
    // What the standard library's paths are where its source is not installed.
    let commit = version.lines().find_map(|line| line.strip_prefix("commit-hash: ")).unwrap_or_default();
    let mut folders = BTreeMap::from([(sysroot.join("lib/rustlib/src/rust"), format!("/rustc/{commit}"))]);

    let mut cargo = tool("CARGO", "cargo", dir);
    let listed = cargo.args(["metadata", "--format-version=1", "--filter-platform", TARGET]).output();
    let listed = listed.context("cannot run cargo")?;
    let metadata: Value =
        serde_json::from_slice(&listed.stdout).ok().context("cargo cannot read the plugin's Cargo.toml")?;
    for package in metadata["packages"].items() {
        let folder = Path::new(package["manifest_path"].text()).parent().unwrap_or(dir);
        if !package["source"].is_null() {
            folders.extend(folder.parent().map(|all| (all.into(), "/crates".into())));
        } else if !folder.starts_with(metadata["workspace_root"].text()) {
            folders.insert(folder.into(), format!("/crates/{}", package["name"].text()));
        }
    }
    // Build scripts write source files here.
    folders.insert(metadata["target_directory"].text().into(), "/target".into());
    Ok(folders.iter().map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display())).collect())
}

/// Returns the path of the core module.
fn compile(dir: &Path) -> Result<PathBuf> {
    let mut flags = path_remappings(dir)?;
    flags.push(STACK.into());
    let mut cargo = tool("CARGO", "cargo", dir);
    cargo.args([
        "build",
        "--lib",
        "--profile",
        "plugin",
        "--target",
        TARGET,
        "--message-format",
        "json-render-diagnostics",
    ]);
    cargo.args(PROFILE.map(|setting| format!("--config=profile.plugin.{setting}")));
    // Cargo ignores the flags in its configuration if there are any in the environment.
    let encoded =
        std::env::var("CARGO_ENCODED_RUSTFLAGS").map(|own| own.split_terminator('\x1f').map(String::from).collect());
    match encoded.or(std::env::var("RUSTFLAGS").map(|own| own.split_whitespace().map(String::from).collect())) {
        Ok(own) => cargo.env("CARGO_ENCODED_RUSTFLAGS", [flags, own].concat().join("\x1f")),
        Err(_) => cargo.arg(format!("--config=target.{TARGET}.rustflags={}", json!(flags))),
    };
    let built = cargo.output().context("cannot run cargo")?;
    if !built.status.success() {
        bail!("the plugin does not compile");
    }
    let messages: Vec<Value> =
        String::from_utf8_lossy(&built.stdout).lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let module =
        messages.iter().flat_map(|message| message["filenames"].texts()).filter(|path| path.ends_with(".wasm")).last();
    module.map(PathBuf::from).context("cargo made no .wasm: Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]")
}
