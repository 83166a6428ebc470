//! Holds the code to the layers in `docs/contributors/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

/// From the bottom up. A crate may depend only on those in earlier rows.
const LAYERS: &[&[&str]] = &[
    &["allocator", "api", "fairness"],
    &["config", "runtime", "store"],
    &["signing", "transport"],
    &["client", "model"],
    &["pipeline"],
    &["controllers"],
    &["access", "admission", "cluster"],
    &["http", "sources"],
    &["app"],
    &["cli"],
];

/// Libraries that one crate hides from all the others.
const HIDDEN: &[(&str, &str)] = &[
    ("sigstore-verify", "signing"),
    ("wasmtime", "runtime"),
    ("rusqlite", "store"),
    ("etcd-client", "store"),
    ("kube", "client"),
    ("anyhow", "cli"),
];

type Graph = BTreeMap<String, BTreeSet<String>>;

fn host() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../host")
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn name(path: &Path) -> String {
    path.file_stem().unwrap().to_string_lossy().into()
}

/// The Rust files at or under a path.
fn sources(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        return entries(path).iter().flat_map(|inner| sources(inner)).collect();
    }
    path.extension().filter(|extension| *extension == "rs").map(|_| path.into()).into_iter().collect()
}

/// A file's code, without comments and without the tests at its end.
fn code(path: &Path) -> String {
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text.split("#[cfg(test)]\nmod tests").next().unwrap().lines();
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// The first name in each path that follows `prefix`: `a` and `d` for `crate::{a::{b, c}, d}`.
fn names_after(prefix: &str, code: &str) -> Vec<String> {
    let mut names = Vec::new();
    for found in Regex::new(&format!(r"(^|[^:\w]){prefix}")).unwrap().find_iter(code) {
        let mut depth = 0;
        let mut is_at_start = true;
        let rest = &code[found.end()..];
        for (at, character) in rest.char_indices().filter(|(_, character)| !character.is_whitespace()) {
            match character {
                '{' => depth += 1,
                '}' => depth -= 1,
                ',' => is_at_start = depth == 1,
                _ if std::mem::take(&mut is_at_start) => {
                    names.push(rest[at..].chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect())
                }
                _ => {}
            }
            if depth == 0 {
                break;
            }
        }
    }
    names
}

/// Which top-level modules each one uses, also by way of the crate root's re-exports.
fn module_graph(src: &Path) -> Graph {
    let is_root = |path: &PathBuf| ["lib", "main"].contains(&name(path).as_str());
    let (root, modules): (Vec<_>, Vec<_>) = entries(src).into_iter().partition(is_root);
    let mut module_of: BTreeMap<String, String> = modules.iter().map(|path| (name(path), name(path))).collect();
    let words = Regex::new(r"\w+").unwrap();
    for export in Regex::new(r"pub use (?:self::)?(\w+)::([^;]*);").unwrap().captures_iter(&code(&root[0])) {
        for word in words.find_iter(&export[2]) {
            module_of.entry(word.as_str().into()).or_insert(export[1].into());
        }
    }
    let mut graph = Graph::new();
    for module in &modules {
        for file in sources(module) {
            let depth = file.strip_prefix(src).unwrap().iter().count() - usize::from(name(&file) == "mod");
            let code = code(&file);
            let names = [names_after("crate::", &code), names_after(&"super::".repeat(depth), &code)].concat();
            let used = names.iter().filter_map(|used| module_of.get(used)).filter(|used| **used != name(module));
            graph.entry(name(module)).or_default().extend(used.cloned());
        }
    }
    graph
}

/// What is left once every module that is in no cycle has been taken away.
fn cycles(mut graph: Graph) -> Graph {
    loop {
        let before = graph.clone();
        graph.retain(|module, used| {
            used.iter().any(|used| before.contains_key(used)) && before.values().any(|other| other.contains(module))
        });
        if graph == before {
            return graph;
        }
    }
}

#[test]
fn no_crate_has_a_cycle_among_its_top_level_modules() {
    for dir in entries(&host()) {
        let graph = module_graph(&dir.join("src"));
        assert_eq!(graph.is_empty(), sources(&dir.join("src")).len() == 1, "in {}", name(&dir));
        assert_eq!(cycles(graph), Graph::new(), "in {}", name(&dir));
    }
}

#[test]
fn a_cycle_is_found_however_its_imports_are_written() {
    let src = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cyclic");
    std::fs::create_dir_all(src.join("b")).unwrap();
    let write = |file: &str, text: &str| std::fs::write(src.join(file), text).unwrap();
    write("lib.rs", "mod a; mod b; mod c; pub use a::{Other, Thing};");
    write("a.rs", "use crate::{c::{X, Y},\n b::Z};");
    write("c.rs", "");
    write("b/mod.rs", "mod inner;");
    for (import, is_cyclic) in [
        ("use crate::a::Thing;", true),
        ("use crate::{c, Thing};", true),
        ("fn f() { super::super::a::f() }", true),
        ("use super::a;", false),
        ("use crate::c::{a};", false),
        ("// crate::a", false),
    ] {
        write("b/inner.rs", import);
        let expected: &[&str] = if is_cyclic { &["a", "b"] } else { &[] };
        assert_eq!(cycles(module_graph(&src)).keys().collect::<Vec<_>>(), expected, "{import}");
    }
}

#[test]
fn each_crate_depends_only_on_the_layers_below_it() {
    let layer = |name: &str| LAYERS.iter().position(|layer| layer.contains(&name));
    for dir in entries(&host()) {
        let own = name(&dir);
        let own_layer = layer(&own).unwrap_or_else(|| panic!("{own} is in no layer"));
        let manifest = std::fs::read_to_string(dir.join("Cargo.toml")).unwrap();
        let dependencies = manifest.split_once("\n[dependencies]\n").unwrap().1.split("\n[").next().unwrap();
        for dependency in dependencies.lines().filter_map(|line| line.split(['.', ' ']).next()) {
            assert!(layer(dependency).is_none_or(|layer| layer < own_layer), "{own} depends on {dependency}");
            assert!(
                HIDDEN.iter().all(|(library, owner)| *library != dependency || *owner == own),
                "{own} uses {dependency}"
            );
        }
    }
}

#[test]
fn only_one_module_asks_whether_the_server_is_aggregated() {
    let files = entries(&host()).into_iter().flat_map(|dir| sources(&dir.join("src")));
    let asking: Vec<PathBuf> = files.filter(|file| code(file).contains(".is_aggregated()")).collect();
    assert_eq!(asking, [host().join("app/src/mode/mod.rs")]);
}
