//! `plugin build`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use api::Json;
use serde_json::Value;

use crate::terminal::say;

const TARGET: &str = "wasm32-unknown-unknown";

/// A small stack keeps an instance quick to make and to wipe. It lies first in memory, so overflowing it traps.
const FLAGS: &str = r#"target.wasm32-unknown-unknown.rustflags=["-Clink-arg=-zstack-size=262144"]"#;

pub async fn run(dir: &Path, output: Option<PathBuf>) -> Result<()> {
    let module = std::fs::read(compile(dir)?)?;
    let component =
        wit_component::ComponentEncoder::default().validate(true).module(&module).and_then(|encoder| encoder.encode());
    let component = component.context("the module cannot be made into a component")?;
    let manifest = super::inspect::describe(&component).await.context("the plugin would be refused")?.0;
    let output = output.unwrap_or_else(|| dir.join(format!("{}.wasm", manifest.name)));
    output.parent().map(std::fs::create_dir_all).transpose()?;
    std::fs::write(&output, &component).with_context(|| output.display().to_string())?;
    say(format!("Built {} ({} KiB).", output.display(), component.len() / 1024));
    Ok(())
}

/// Returns the path of the core module.
fn compile(dir: &Path) -> Result<PathBuf> {
    if !dir.join("Cargo.toml").exists() {
        bail!("{} has no Cargo.toml: start a plugin with `wasm-apiserver plugin new DIR`", dir.display());
    }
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
