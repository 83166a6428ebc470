use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use api::Json;
use serde_json::Value;

use super::Files;

pub const SDK: Files = files!("/../../sdk/rust/": "Cargo.toml", "wit/plugin.wit", "macros/Cargo.toml", "macros/src/lib.rs",
    "src/lib.rs", "src/api.rs", "src/arena.rs", "src/edit.rs", "src/error.rs", "src/guest.rs", "src/metadata.rs", "src/objects.rs",
    "src/path.rs", "src/plugin.rs", "src/policy.rs", "src/request.rs", "src/resource.rs", "src/schema.rs", "src/testing.rs");
pub const TEMPLATE: Files = files!("/template/rust/": "Cargo.toml.in", "src/lib.rs");

const TARGET: &str = "wasm32-unknown-unknown";

/// A small stack keeps an instance quick to make and to wipe. It lies first in memory, so overflowing it traps.
const FLAGS: &str = r#"target.wasm32-unknown-unknown.rustflags=["-Clink-arg=-zstack-size=262144"]"#;

pub fn build(dir: &Path) -> Result<Vec<u8>> {
    let module = std::fs::read(compile(dir)?)?;
    let component = wit_component::ComponentEncoder::default()
        .validate(true)
        .module(&module)
        .and_then(|mut encoder| encoder.encode());
    component.context("the module cannot be made into a component")
}

/// Returns the path of the core module.
fn compile(dir: &Path) -> Result<PathBuf> {
    let tool = |variable, default: &str| Command::new(std::env::var_os(variable).unwrap_or(default.into()));
    let libraries =
        tool("RUSTC", "rustc").current_dir(dir).args(["--print", "target-libdir", "--target", TARGET]).output();
    let libraries = libraries.context("there is no Rust compiler: install one from https://rustup.rs")?.stdout;
    if !Path::new(String::from_utf8_lossy(&libraries).trim()).exists() {
        bail!(
            "Rust's Wasm target is missing: run `rustup target add {TARGET}`, or set RUSTC to a compiler that has it"
        );
    }
    let settings = [
        FLAGS,
        "profile.plugin.inherits='release'",
        "profile.plugin.lto=true",
        "profile.plugin.codegen-units=1",
        "profile.plugin.strip=true",
    ];
    let mut cargo = tool("CARGO", "cargo");
    cargo.current_dir(dir).args([
        "build",
        "--lib",
        "--profile",
        "plugin",
        "--target",
        TARGET,
        "--message-format",
        "json-render-diagnostics",
    ]);
    let built = cargo
        .args(settings.iter().flat_map(|setting| ["--config", setting]))
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    if !built.status.success() {
        bail!("the plugin does not compile");
    }
    let messages: Vec<Value> =
        String::from_utf8_lossy(&built.stdout).lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let module =
        messages.iter().flat_map(|message| message["filenames"].texts()).filter(|path| path.ends_with(".wasm")).last();
    module.map(PathBuf::from).context("cargo made no .wasm: Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]")
}
