//! What the author's commands keep outside the plugin: compiled code, and a server of their own.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use config::Options;
use runtime::Compiler;

/// Shared between the commands, since a Python or JavaScript component takes many seconds to compile.
/// Its code is run unchecked, so only this user may write there.
pub fn compile_cache() -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared = variable("XDG_CACHE_HOME").or_else(|| std::env::home_dir().map(|home| home.join(".cache")));
    let own = variable("WASM_APISERVER_CACHE").or(shared.map(|shared| shared.join("wasm-apiserver")));
    let dir =
        std::path::absolute(own.context("there is no home directory: set WASM_APISERVER_CACHE")?.join("compiled"))?;
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&dir);
    made.with_context(|| {
        format!("cannot make {}: set WASM_APISERVER_CACHE to a directory of your own", dir.display())
    })?;
    Ok(dir)
}

/// A component with an interpreter in it, as Python's and JavaScript's have, is larger than this.
const LARGE_COMPONENT: usize = 8 << 20;

/// The optimising compiler takes a minute over a kubebuilder project, and nearly as long over an interpreter.
pub fn compiler_for(component: &[u8]) -> Compiler {
    let is_slow_to_optimize = component.len() > LARGE_COMPONENT || super::language::go::has_built(component);
    if is_slow_to_optimize { Compiler::Quick } else { Compiler::Optimizing }
}

/// A server on loopback, with `others` installed.
pub fn options(data_dir: &Path, port: u16, others: &[PathBuf]) -> Result<Options> {
    let mut options = Options::try_parse_from(["serve"])?;
    options.storage.data_dir = data_dir.into();
    options.secure_port = port;
    options.plugins = others.into();
    options.compile_cache = Some(compile_cache()?);
    Ok(options)
}
