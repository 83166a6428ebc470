use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::{BUILD_DIR, Files, UNIT_TESTS_FAILED, componentize_once, install_once, run, sources, write};

pub const SDK: Files = files!("/../../sdk/js/"; "index.ts", "errors.ts", "guest.ts", "host.ts", "imports.d.ts", "json.ts", "plugin.ts", "resource.ts", "schema.ts",
    "backend.ts", "controller.ts", "http.ts",
    "bindings.ts", "fake.ts", "request.ts", "testing.ts", "warm.ts", "k8s/index.ts", "k8s/quantity.ts", "k8s/selector.ts", "k8s/time.ts");
pub const TEMPLATE: Files = files!("/template/js/"; "tsconfig.json");

/// ComponentizeJS takes any later jco, whose WASI shim then cannot read the WIT, so those are pinned too.
const TOOLS: [&str; 6] = [
    "@bytecodealliance/componentize-js@0.23.0",
    "@bytecodealliance/jco@1.15.4",
    "@bytecodealliance/preview2-shim@0.17.9",
    "@bytecodealliance/wizer@10.0.0",
    "esbuild@0.28.2",
    "typescript@7.1.2",
];
const HINT: &str = "install Node.js 20 or later, with npm, from https://nodejs.org";

/// Returns a function that gives the command for each tool.
fn install_tools(dir: &Path) -> Result<impl Fn(&str) -> Command> {
    let tools = dir.join(BUILD_DIR).join("tools");
    install_once(&tools, &TOOLS.join(" "), || {
        let mut npm = Command::new("npm");
        npm.args(["install", "--loglevel=error", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix"])
            .arg(&tools);
        run(npm.args(TOOLS), HINT, "npm could not install the tools")
    })?;
    Ok(move |name: &str| {
        let mut command = Command::new(tools.join("node_modules/.bin").join(name));
        command.current_dir(dir);
        command
    })
}

fn bundler(mut esbuild: Command, platform: &str) -> Command {
    esbuild.args(["--bundle", "--format=esm", "--main-fields=module,main", "--log-level=warning"]);
    esbuild.args([format!("--platform={platform}"), format!("--alias:wasm-apiserver=./{BUILD_DIR}/sdk/index.ts")]);
    esbuild
}

/// Node.js cannot find the SDK by itself, and its older releases cannot read TypeScript, so the tests are bundled.
pub fn unit_test(dir: &Path) -> Result<()> {
    let is_test = |path: &PathBuf| [".test.ts", ".test.js"].iter().any(|end| path.to_string_lossy().ends_with(end));
    let tests: Vec<PathBuf> =
        sources::stamps(&dir.join("tests")).into_iter().map(|(path, _)| path).filter(is_test).collect();
    ensure!(!tests.is_empty(), "there are no unit tests: put them in tests/NAME.test.ts");
    let bundles = tempfile::tempdir_in(dir.join(BUILD_DIR))?;
    let mut esbuild = bundler(install_tools(dir)?("esbuild"), "node");
    esbuild.args(tests).args(["--sourcemap=inline", "--out-extension:.js=.mjs"]);
    run(esbuild.arg(format!("--outdir={}", bundles.path().display())), HINT, "the tests cannot be bundled")?;
    let mut node = Command::new("node");
    node.args(["--enable-source-maps", "--test"])
        .args(sources::stamps(bundles.path()).into_iter().map(|(path, _)| path));
    run(node.current_dir(dir), HINT, UNIT_TESTS_FAILED)
}

pub fn build(dir: &Path, output: &Path) -> Result<()> {
    let [entry, bundle, wit] = ["entry.js", "bundle.js", "wit"].map(|name| dir.join(BUILD_DIR).join(name));
    let tool = install_tools(dir)?;
    if dir.join("tsconfig.json").exists() {
        run(tool("tsc").arg("--noEmit"), HINT, "the plugin has type errors")?;
    }

    let source = if dir.join("plugin.ts").exists() { "plugin.ts" } else { "plugin.js" };
    let interfaces = "manifest, defaults, strategy, conversion, admission, subresources, columns, controller, backend";
    // The guest comes first, so that the plugin never reaches the fake host.
    let sdk = "import { exportsOf } from './sdk/guest.ts';\nimport { warmUp } from './sdk/warm.ts';";
    let exports = format!("export const {{ {interfaces} }} = exportsOf(plugin);");
    write(&entry, format!("{sdk}\nimport plugin from '../{source}';\n{exports}\nwarmUp();\n").as_bytes())?;
    let mut esbuild = bundler(tool("esbuild"), "neutral");
    esbuild.arg(entry).arg("--external:wasm-apiserver:*");
    run(esbuild.arg(format!("--outfile={}", bundle.display())), HINT, "the plugin cannot be bundled")?;

    // The component records the folder that it was made in, so that is one with no meaning.
    let neutral = tempfile::tempdir()?;
    std::fs::copy(&bundle, neutral.path().join("bundle.js"))?;
    let mut componentize = tool("componentize-js");
    componentize
        .current_dir(&neutral)
        .arg(neutral.path().join("bundle.js"))
        .args(["--world-name", "plugin", "--disable", "http", "fetch-event", "--wit"])
        .arg(wit)
        .arg("--out")
        .arg(output);
    componentize_once(dir, output, &std::fs::read_to_string(bundle)?, &mut componentize, HINT, source)
}
