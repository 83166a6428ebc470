//! The manual's generated pages are current, its links lead somewhere, and its sample files work.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use api::Json;
use expect_test::expect_file;

use crate::harness::{BINARY, Server, component, eventually, output, root, says};

const GENERATED: &str = "<!-- Generated from the code by `make docs`. -->";

/// The block of a page whose first line is a comment with this name.
pub fn sample(page: &str, name: &str) -> String {
    let text = std::fs::read_to_string(root().join("docs/operators").join(page)).unwrap();
    text.split_once(&format!("\n# {name}\n")).unwrap().1.split_once("```").unwrap().0.into()
}

#[test]
fn the_reference_has_every_condition() {
    let mut page = format!(
        "# Conditions\n\n{GENERATED}\n\n\
         These are the reasons in a Plugin's `status.conditions`. A condition is false unless its row says that it is true.\n\n\
         - `Ready` says whether the present spec is being served.\n\
         - `Available` is there only behind kube-apiserver. While it is false, `Reconciling` is true with the same reason, so that Helm and Flux wait.\n\
         - `ObjectsValid` and `CRDsVisible` are absent until they have once been false. The cluster's CRDs are looked at every 30 s.\n"
    );
    for (condition, reasons) in api::plugin::reason::ALL {
        page += &format!("\n## {}\n\n| Reason | Meaning |\n|---|---|\n", condition.as_str());
        page.extend(reasons.iter().map(|(reason, meaning)| format!("| `{reason}` |{meaning} |\n")));
    }
    expect_file![root().join("docs/reference/conditions.md")].assert_eq(&page);
}

/// The names that the server's source registers, since a metric with no sample is not in `/metrics`.
fn metrics_in_the_source() -> BTreeSet<String> {
    let pattern =
        r#""(wasm_plugin|wasm_apiserver|apiserver|workqueue|controller_runtime|process|leader_election)_[a-z_]+","#;
    let mut grep = Command::new("grep");
    let found = output(grep.current_dir(root()).args(["-rhoE", "--include=metrics.rs", pattern, "host"])).unwrap();
    found.lines().map(|line| line.trim_matches(['"', ',']).into()).collect()
}

#[test]
fn the_reference_has_every_metric() {
    let mut server = Server::prepare("--plugin-dir plugins");
    std::fs::create_dir(server.path("plugins")).unwrap();
    std::fs::copy(component("pages"), server.path("plugins/pages.wasm")).unwrap();
    server.launch().unwrap();
    let page = "{apiVersion: bench.example.com/v1, kind: Page, metadata: {name: a}, spec: {text: a}}";
    server.post("/apis/bench.example.com/v1/namespaces/default/pages", page).is(201);
    let wanted = metrics_in_the_source();
    let mut rows = BTreeMap::new();
    eventually(&format!("a sample of each of {wanted:?}"), || {
        let text = server.get("/metrics").text;
        rows = text.split("# HELP ").skip(1).filter_map(metric_row).collect();
        wanted.iter().eq(rows.keys())
    });
    let page = format!(
        "# Metrics\n\n{GENERATED}\n\n\
         `/metrics` has these. Those that kube-apiserver, controller-runtime and client-go have too keep their names. \
         Only the elected replica has those with the label `controller`. \
         [Monitoring](../operators/monitoring.md#metrics-and-alerts) shows how to scrape them.\n\n\
         | Metric | Type | Labels | Meaning |\n|---|---|---|---|\n{}",
        rows.into_values().collect::<String>()
    );
    expect_file![root().join("docs/reference/metrics.md")].assert_eq(&page);
}

/// From a metric's lines, its name and its row. None if it has no sample yet.
fn metric_row(lines: &str) -> Option<(String, String)> {
    let mut lines = lines.lines();
    let (name, help) = lines.next()?.split_once(' ')?;
    let kind = lines.next()?.rsplit(' ').next()?;
    let first = lines.next().filter(|line| line.starts_with(name))?;
    let pairs = first.split_once('{').into_iter().flat_map(|(_, pairs)| pairs.split("\","));
    let labels: Vec<_> = pairs.filter_map(|pair| Some(format!("`{}`", pair.split_once('=')?.0))).collect();
    let suffix = if kind == "counter" { "_total" } else { "" };
    Some((name.into(), format!("| `{name}{suffix}` | {kind} | {} | {help} |\n", labels.join(", "))))
}

/// The lines of a page that are not in a block of code.
fn prose(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap().split("```").step_by(2).collect()
}

fn anchor_of(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    title.chars().filter(|own| own.is_alphanumeric() || "-_".contains(*own)).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let found = output(Command::new("find").current_dir(root()).args(["docs", "-name", "*.md"])).unwrap();
    let index = prose(&root().join("docs/README.md"));
    let unlisted = |page: &&str| !index.contains(&page.replace("docs/", "](")) && *page != "docs/README.md";
    assert_eq!(found.lines().find(unlisted), None);
    let mut broken = Vec::new();
    for page in found.lines().chain(["README.md", "CONTRIBUTING.md", "SECURITY.md", "tests/fixtures/README.md"]) {
        let path = root().join(page);
        let text: String = prose(&path).split('`').step_by(2).collect();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = || prose(&target).lines().any(|line| line.starts_with('#') && anchor_of(line) == anchor);
            if !target.exists() || !(anchor.is_empty() || has_heading()) {
                broken.push(format!("{page}: {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_samples_for_production_do_what_the_page_says() {
    let file = |name| sample("production.md", name);
    let flags = file("/etc/default/wasm-apiserver").replace("FLAGS=", "").replace(['"', '\\'], "");
    let flags = flags.replace("/etc/wasm-apiserver/", "").replace("/var/log/wasm-apiserver/", "");
    let mut server = Server::prepare_embedded(&flags.replace("0.0.0.0", "127.0.0.1"));
    server.write("encryption.yaml", file("encryption.yaml").replace("KEY", &("A".repeat(43) + "=")));
    ["audit.yaml", "team.yaml"].into_iter().for_each(|name| server.write(name, file(name)));
    server.launch().unwrap();
    says(server.plugin("install @databases --set quota=1Ti").unwrap_err(), "this plugin takes no config");
    server.plugin("install @databases --grant").unwrap();
    server.kubectl("apply -f team.yaml").unwrap();
    server.write("carol", output(&mut server.command(BINARY, "kubeconfig --user carol --group web")).unwrap());
    let apply = format!("--kubeconfig carol apply -f {}/plugins/databases/example.yaml -n", root().display());
    server.kubectl(&format!("{apply} web")).unwrap();
    server.kubectl("--kubeconfig carol scale databases --all --replicas 2 -n web").unwrap();
    says(server.kubectl(&format!("{apply} default")).unwrap_err(), "forbidden");
    server.kubectl("create secret generic a --from-literal hidden=x").unwrap();
    server.get("/api/v1/namespaces/default/secrets/a").is(200);
    server.stop();

    let stored = std::fs::read(server.path("data/store.db")).unwrap();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("k8s:enc:aesgcm:v1:first:") && !stored.contains(r#""hidden":"eA==""#));
    let events: Vec<_> = server.read("audit.log").lines().map(crate::harness::yaml).collect();
    let has = |verb: &str, resource: &str| {
        events.iter().any(|event| event["verb"].text() == verb && event["objectRef"]["resource"] == resource)
    };
    assert!(has("create", "databases") && has("get", "secrets") && !has("get", "databases"));
}
