//! `plugin new`. The SDK is in no registry, so this binary carries it.

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::terminal::say;

macro_rules! files {
    ($root:literal: $($path:literal),*) => { [$(($path, include_str!(concat!($root, $path)))),*] };
}

const SDK: [(&str, &str); 17] = files!("../../../../sdk/rust/":
    "Cargo.toml", "wit/plugin.wit", "macros/Cargo.toml", "macros/src/lib.rs", "src/lib.rs", "src/api.rs", "src/edit.rs", "src/error.rs",
    "src/guest.rs", "src/metadata.rs", "src/objects.rs", "src/plugin.rs", "src/policy.rs", "src/request.rs", "src/resource.rs", "src/schema.rs", "src/testing.rs"
);
const TEMPLATE: [(&str, &str); 4] =
    files!("../../template/": "Cargo.toml.in", "README.md", "example.yaml", "src/lib.rs");

pub fn run(dir: &Path) -> Result<()> {
    let name = dir
        .file_name()
        .context("the directory needs a name")?
        .to_string_lossy()
        .to_lowercase()
        .replace(['_', ' ', '.'], "-");
    if let Some(problem) = api::names::dns_1035_label(&name).first() {
        bail!("{name:?} cannot name a plugin: {problem}");
    }
    if dir.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        bail!("{} is not empty", dir.display());
    }
    let own = TEMPLATE
        .iter()
        .map(|(path, text)| (dir.join(path.trim_end_matches(".in")), text.replace("PLUGIN-NAME", &name)));
    let sdk = SDK.iter().map(|(path, text)| (dir.join("sdk").join(path), (*text).to_owned()));
    for (path, text) in own.chain(sdk).chain([(dir.join(".gitignore"), "/target\n*.wasm\n".into())]) {
        path.parent()
            .map(std::fs::create_dir_all)
            .transpose()
            .and_then(|_| std::fs::write(&path, text))
            .with_context(|| path.display().to_string())?;
    }
    say(format!("Wrote {0}. Next: wasm-apiserver plugin build {0}", dir.display()));
    Ok(())
}
