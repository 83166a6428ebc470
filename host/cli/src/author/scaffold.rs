//! `plugin new`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::from_crd;
use super::language::{Language, Template, go};
use crate::files::write;
use crate::terminal::say;

const IGNORED: &str = "/.build\n/.dev\n/data\n/target\n*.wasm\n__pycache__\nnode_modules\n";

fn plugin_name(dir: &Path) -> Result<String> {
    let folder = dir.canonicalize().unwrap_or(dir.into());
    let name = folder
        .file_name()
        .context("the directory needs a name")?
        .to_string_lossy()
        .to_lowercase()
        .replace(['_', ' ', '.'], "-");
    if let Some(problem) = api::names::dns_1035_label(&name).first() {
        bail!("{name:?} cannot name a plugin: {problem}");
    }
    Ok(name)
}

pub async fn adapt_kubebuilder(dir: &Path) -> Result<()> {
    let entry = dir.join(Language::Go.source());
    ensure!(dir.join("go.mod").is_file(), "{} has no go.mod: give the folder of a kubebuilder project", dir.display());
    ensure!(!entry.exists(), "{} exists: edit it, or delete it to have it written again", entry.display());
    let project = crate::files::read_yaml(&dir.join("PROJECT")).unwrap_or_default();
    let name = project["projectName"].as_str().filter(|own| api::names::dns_1035_label(own).is_empty());
    go::write_entry(&std::path::absolute(dir)?, &name.map_or_else(|| plugin_name(dir), |own| Ok(own.into()))?).await?;
    say(format!("Wrote {}. Next: wasm-apiserver plugin build {}", entry.display(), dir.display()));
    Ok(())
}

pub fn run(dir: &Path, language: Language, template: Template, crds: Option<&Path>) -> Result<()> {
    let name = plugin_name(dir)?;
    if dir.read_dir().is_ok_and(|mut entries| entries.any(|entry| entry.is_ok_and(|entry| entry.file_name() != ".git")))
    {
        bail!("{} is not empty", dir.display());
    }
    let generated = crds
        .map(|path| from_crd::files(path, language, &name).with_context(|| path.display().to_string()))
        .transpose()?;

    let fill = |text: &str| text.replace("PLUGIN-NAME", &name).replace("SOURCE-FILE", language.source());
    let template =
        language.template(template).map(|(path, text)| (path.trim_end_matches(".in").to_owned(), fill(text)));
    for (path, text) in template.chain([(".gitignore".into(), IGNORED.into())]).chain(generated.into_iter().flatten()) {
        write(&dir.join(path), text.as_bytes())?;
    }
    language.write_sdk(dir)?;
    say(format!(
        "Wrote {0}, with its code in {1}. Next: wasm-apiserver plugin test {0}",
        dir.display(),
        language.source()
    ));
    Ok(())
}
