use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{BUILD_DIR, Files, UNIT_TESTS_FAILED, componentize_once, install_once, run, sources};

pub const SDK: Files = files!("/../../sdk/python/wasm_apiserver/"; "py.typed", "__init__.py", "errors.py", "guest.py", "host.py",
    "plugin.py", "policy.py", "request.py", "resource.py", "schema.py", "field.py", "values.py", "fake.py", "testing.py",
    "backend.py", "client.py", "controller.py", "http.py",
    "k8s/__init__.py", "k8s/conditions.py", "k8s/quantity.py", "k8s/references.py", "k8s/selector.py", "k8s/times.py");
pub const TEMPLATE: Files = files!("/template/python/"; "pyproject.toml");

const COMPONENTIZE: &str = "componentize-py==0.25.1";
const HINT: &str = "install Python 3.9 or later with pip, or set PYTHON to one";

fn python() -> Command {
    Command::new(std::env::var_os("PYTHON").unwrap_or("python3".into()))
}

pub fn unit_test(dir: &Path) -> Result<()> {
    let paths =
        std::env::join_paths([dir.into(), dir.join(BUILD_DIR).join("sdk"), dir.join(BUILD_DIR).join("packages")])?;
    let failure = format!("{UNIT_TESTS_FAILED}, or cannot run: they need Python 3.11 or later, with pytest");
    run(python().current_dir(dir).env("PYTHONPATH", paths).args(["-m", "pytest"]), HINT, &failure)
}

pub fn build(dir: &Path, output: &Path) -> Result<()> {
    let pip = |place: &Path, words: &[&str]| {
        let mut pip = python();
        pip.current_dir(dir).args([
            "-m",
            "pip",
            "install",
            "--quiet",
            "--disable-pip-version-check",
            "--no-compile",
            "--target",
        ]);
        run(
            pip.arg(place).args(words).env("PIP_ROOT_USER_ACTION", "ignore"),
            HINT,
            &format!("pip could not install {}", words.join(" ")),
        )
    };
    let [tools, packages, sdk, wit] = ["tools", "packages", "sdk", "wit"].map(|name| dir.join(BUILD_DIR).join(name));
    install_once(&tools, COMPONENTIZE, || pip(&tools, &[COMPONENTIZE]))?;
    let mut paths = vec![sdk, dir.into()];
    if let Ok(required) = std::fs::read(dir.join("requirements.txt")) {
        install_once(&packages, &api::sha256(&required), || pip(&packages, &["--requirement", "requirements.txt"]))?;
        paths.push(packages);
    }

    let mut componentize = python();
    componentize.current_dir(dir).env("PYTHONPATH", &tools).arg(tools.join("bin/componentize-py"));
    // With either of these, it would search that environment's packages too.
    componentize.env_remove("VIRTUAL_ENV").env_remove("PIPENV_ACTIVE");
    componentize
        .args(["--quiet", "--world", "plugin", "--wit-path"])
        .arg(wit)
        .args(["componentize", "wasm_apiserver.guest", "--output"])
        .arg(output);
    componentize.args(paths.iter().flat_map(|path| [Path::new("--python-path"), path]));
    let mut inputs = sources::stamps(dir);
    inputs.retain(|(path, _)| !path.starts_with(dir.join("tests")));
    componentize_once(dir, output, &format!("{inputs:?}"), &mut componentize, HINT, "plugin.py")
}
