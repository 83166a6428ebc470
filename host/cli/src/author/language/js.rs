use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{BUILD_DIR, Files, componentize_once, install_once, run, write};

pub const SDK: Files = files!("/../../sdk/js/": "index.ts", "errors.ts", "guest.ts", "host.ts", "imports.d.ts", "json.ts", "plugin.ts", "resource.ts", "schema.ts");
pub const TEMPLATE: Files = files!("/template/js/": "plugin.ts", "tsconfig.json");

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

pub fn build(dir: &Path, output: &Path) -> Result<()> {
    let [tools, entry, bundle, wit] =
        ["tools", "entry.js", "bundle.js", "wit"].map(|name| dir.join(BUILD_DIR).join(name));
    install_once(&tools, &TOOLS.join(" "), || {
        let mut npm = Command::new("npm");
        npm.args(["install", "--loglevel=error", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix"])
            .arg(&tools);
        run(npm.args(TOOLS), HINT, "npm could not install the tools")
    })?;
    let tool = |name: &str| {
        let mut command = Command::new(tools.join("node_modules/.bin").join(name));
        command.current_dir(dir);
        command
    };
    if dir.join("tsconfig.json").exists() {
        run(tool("tsc").arg("--noEmit"), HINT, "the plugin has type errors")?;
    }

    let source = if dir.join("plugin.ts").exists() { "plugin.ts" } else { "plugin.js" };
    let interfaces = "manifest, defaults, strategy, conversion, admission, subresources, columns";
    let imports = format!("import plugin from '../{source}';\nimport {{ exportsOf }} from './sdk/guest.ts';\n");
    write(&entry, format!("{imports}export const {{ {interfaces} }} = exportsOf(plugin);\n").as_bytes())?;
    let mut esbuild = tool("esbuild");
    esbuild.arg(entry).args([
        "--bundle",
        "--format=esm",
        "--platform=neutral",
        "--main-fields=module,main",
        "--log-level=warning",
    ]);
    esbuild.arg(format!("--alias:wasm-apiserver=./{BUILD_DIR}/sdk/index.ts")).arg("--external:wasm-apiserver:*");
    run(esbuild.arg(format!("--outfile={}", bundle.display())), HINT, "the plugin cannot be bundled")?;

    let mut componentize = tool("componentize-js");
    componentize
        .arg(&bundle)
        .args(["--world-name", "plugin", "--disable", "http", "fetch-event", "--wit"])
        .arg(wit)
        .arg("--out")
        .arg(output);
    componentize_once(dir, output, &std::fs::read_to_string(bundle)?, &mut componentize, HINT, source)
}
