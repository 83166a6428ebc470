//! What differs between the languages: the files of a new plugin, and how it becomes a component.
//! The SDKs are in no registry, so this binary carries them.

/// Paths, and the contents of the files at them under a root.
macro_rules! files {
    ($root:expr; $($path:literal),*) => { &[$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), $root, $path)))),*] };
}

pub mod go;
mod js;
mod python;
mod rust;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use api::manifest::Manifest;

use super::sources;
use crate::files::write;

pub type Files = &'static [(&'static str, &'static str)];

/// In a plugin's folder: its tools, the SDK and whatever is built. It can be deleted at any time.
pub const BUILD_DIR: &str = ".build";

const WIT: &str = include_str!("../../../../../wit/plugin.wit");

const UNIT_TESTS_FAILED: &str = "the unit tests failed";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Language {
    Rust,
    Go,
    Python,
    /// TypeScript or JavaScript
    #[value(aliases = ["ts", "javascript", "typescript"])]
    Js,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Template {
    /// A resource with validation
    Api,
    /// Admission for another's resource
    Policy,
    /// A resource, and a controller for it
    Controller,
    /// A resource whose objects are not stored, but come from its hooks
    Computed,
}

impl Template {
    /// The files for any language, and the source in Rust, Python, TypeScript and Go.
    fn files(self) -> (Files, [Files; 4]) {
        macro_rules! under {
            ($folder:literal) => {
                (
                    files!(concat!("/template/", $folder, "/"); "example.yaml", "tests/cases.yaml"),
                    [
                        files!(concat!("/template/", $folder, "/rust/"); "src/lib.rs"),
                        files!(concat!("/template/", $folder, "/python/"); "plugin.py"),
                        files!(concat!("/template/", $folder, "/js/"); "plugin.ts"),
                        files!(concat!("/template/", $folder, "/go/"); "plugin.go", "plugin_test.go"),
                    ],
                )
            };
        }
        match self {
            Self::Api => under!("api"),
            Self::Policy => under!("policy"),
            Self::Controller => under!("controller"),
            Self::Computed => under!("computed"),
        }
    }
}

impl Language {
    pub fn of(dir: &Path) -> Result<Self> {
        let marks = [
            ("Cargo.toml", Self::Rust),
            ("plugin.py", Self::Python),
            ("plugin.ts", Self::Js),
            ("plugin.js", Self::Js),
            ("go.mod", Self::Go),
        ];
        if dir.join("PROJECT").is_file() && !dir.join(Self::Go.source()).exists() {
            bail!(
                "{0} is a kubebuilder project: first run `wasm-apiserver plugin new {0} --from-kubebuilder`",
                dir.display()
            );
        }
        let found = marks.into_iter().find(|(file, _)| dir.join(file).is_file()).map(|(_, language)| language);
        found.with_context(|| {
            format!("{} has no Cargo.toml, go.mod, plugin.py, plugin.ts or plugin.js: start a plugin with `wasm-apiserver plugin new DIR`", dir.display())
        })
    }

    /// The file that the author edits.
    pub fn source(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Go => "plugin.go",
            Self::Python => "plugin.py",
            Self::Js => "plugin.ts",
        }
    }

    pub fn template(self, template: Template) -> impl Iterator<Item = &'static (&'static str, &'static str)> {
        const README: Files = files!("/template/"; "README.md");
        let (setup, index) = match self {
            Self::Rust => (rust::TEMPLATE, 0),
            Self::Python => (python::TEMPLATE, 1),
            Self::Js => (js::TEMPLATE, 2),
            Self::Go => (go::TEMPLATE, 3),
        };
        let (shared, sources) = template.files();
        [README, setup, shared, sources[index]].into_iter().flatten()
    }

    /// A Rust plugin keeps its copy of the SDK, so that cargo works in a fresh clone. The others get it at each build.
    pub fn write_sdk(self, dir: &Path) -> Result<()> {
        let build_dir = dir.join(BUILD_DIR);
        let (parts, place): (&[Files], _) = match self {
            Self::Rust => (&[rust::SDK], dir.join("sdk")),
            Self::Go => (&go::SDK, build_dir.join("sdk")),
            Self::Python => (&[python::SDK], build_dir.join("sdk/wasm_apiserver")),
            Self::Js => (&[js::SDK], build_dir.join("sdk")),
        };
        let files: Vec<_> = parts.iter().copied().flatten().map(|(path, text)| (place.join(path), *text)).collect();
        let other = match self {
            Self::Rust => None,
            Self::Python | Self::Js => Some((build_dir.join("wit/plugin.wit"), WIT)),
            Self::Go => {
                // Go compiles every file in a folder, also one that only another release's SDK had.
                let mut stale =
                    sources::stamps(&place).into_iter().filter(|(path, _)| files.iter().all(|own| own.0 != *path));
                stale.try_for_each(|(path, _)| std::fs::remove_file(path))?;
                // A kubebuilder project's own .gitignore knows nothing of this folder.
                Some((build_dir.join(".gitignore"), "*\n"))
            }
        };
        files.into_iter().chain(other).try_for_each(|(path, text)| write(&path, text.as_bytes()))
    }

    /// `dir` is absolute.
    pub fn unit_test(self, dir: &Path) -> Result<()> {
        match self {
            Self::Rust => rust::unit_test(dir),
            Self::Python => self.write_sdk(dir).and_then(|()| python::unit_test(dir)),
            Self::Go => self.write_sdk(dir).and_then(|()| go::unit_test(dir)),
            Self::Js => self.write_sdk(dir).and_then(|()| js::unit_test(dir)),
        }
    }

    /// The component, checked as a server would check it. `dir` is absolute.
    pub async fn build(self, dir: PathBuf) -> Result<(Vec<u8>, Manifest)> {
        let build: fn(&Path) -> Result<Vec<u8>> = match self {
            Self::Go => return go::build(&dir).await,
            Self::Rust => rust::build,
            Self::Python => |dir| Self::Python.componentize(dir, python::build),
            Self::Js => |dir| Self::Js.componentize(dir, js::build),
        };
        let bytes = tokio::task::spawn_blocking(move || build(&dir)).await??;
        let manifest = super::inspect::describe(&bytes).await.context("the plugin would be refused")?;
        Ok((bytes, manifest))
    }

    fn componentize(self, dir: &Path, tool: fn(&Path, &Path) -> Result<()>) -> Result<Vec<u8>> {
        self.write_sdk(dir)?;
        let output = dir.join(BUILD_DIR).join("component.wasm");
        tool(dir, &output)?;
        Ok(std::fs::read(output)?)
    }
}

/// Runs a tool, with all that it prints going to standard error. `hint` says how to get it.
fn run(command: &mut Command, hint: &str, failure: &str) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    match command.stdin(Stdio::null()).stdout(std::io::stderr()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => bail!("{failure}"),
        Err(error) => bail!("cannot run {program} ({error}): {hint}"),
    }
}

/// Runs `make` unless what is at `product` was made from the same `inputs`.
fn make_once(product: &Path, inputs: &str, make: impl FnOnce() -> Result<()>) -> Result<()> {
    let stamp = product.with_extension("stamp");
    let hash = api::sha256(inputs.as_bytes());
    if product.exists() && std::fs::read_to_string(&stamp).is_ok_and(|made_from| made_from == hash) {
        return Ok(());
    }
    write(&stamp, b"").and_then(|()| make()).and_then(|()| write(&stamp, hash.as_bytes()))
}

fn install_once(place: &Path, wanted: &str, install: impl FnOnce() -> Result<()>) -> Result<()> {
    make_once(place, wanted, || {
        crate::terminal::complain(format!("Installing into {}", place.display()));
        if place.exists() {
            std::fs::remove_dir_all(place)?;
        }
        std::fs::create_dir_all(place)?;
        install()
    })
}

/// No two builds give the same bytes, and new bytes must be compiled again, so a component that is current is kept.
fn componentize_once(
    dir: &Path,
    output: &Path,
    inputs: &str,
    command: &mut Command,
    hint: &str,
    source: &str,
) -> Result<()> {
    let fixed = ["sdk", "wit", "tools.stamp"].map(|name| dir.join(BUILD_DIR).join(name));
    let stamps = fixed.map(|path| (sources::stamps(&path), sources::stamp(path)));
    make_once(output, &format!("{inputs} {stamps:?}"), || run(command, hint, &format!("{source} does not load")))
}
