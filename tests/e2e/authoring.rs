//! The author's commands, on Rust plugins. `tests/clients` has the other languages.

use std::process::Command;

use api::Json;
use serde_json::{Value, json};

use crate::harness::workshop::{Workshop, author_command};
use crate::harness::{Process, Server, component, eventually, output, root, says, yaml};

#[test]
fn the_examples_pass_their_own_cases() {
    for (name, more) in [
        ("wardle", String::new()),
        ("certificates", String::new()),
        ("databases", String::new()),
        ("webapp", String::new()),
        ("projects", String::new()),
        ("prometheus-metrics", String::new()),
        ("ban-flunder", format!("--with {}", component("wardle"))),
    ] {
        says(
            output(&mut author_command(&format!("test plugins/{name} --component {} {more}", component(name))))
                .unwrap(),
            "passed.",
        );
    }
}

#[test]
fn a_failing_case_shows_a_diff_and_files_read_as_people_save_them() {
    let workshop = Workshop::new("cases", "");
    workshop.edit("tests/cases.yaml", "object: {spec: {size: 2}}", "object: {spec: {size: 3}}  # wrong\n\n");
    workshop.0.write(
        "cases/tests/cases.yaml",
        format!("\u{feff}{}", workshop.0.read("cases/tests/cases.yaml").replace('\n', "\r\n")),
    );
    let report = workshop.run("test cases").unwrap_err();
    for part in
        ["FAIL a widget can grow", "-    size: 3", "+    size: 2", "ok   a widget may not shrink", "1 of 3 failed"]
    {
        says(&report, part);
    }
    workshop.edit("tests/cases.yaml", "expect:", "expected:");
    says(workshop.run("test cases").unwrap_err(), "case 1 (a widget can grow): expected: unknown field");
}

#[test]
fn the_computed_template_passes_and_a_recording_must_be_used() {
    let workshop = Workshop::new("notes", "--template computed");
    says(workshop.run("test notes").unwrap(), "All 6 passed.");
    workshop.run("build notes").unwrap();
    let server = Server::start(&format!("--plugin={}", workshop.0.path("notes/notes.wasm").display()));
    for outcome in ["created", "unchanged"] {
        says(
            server.kubectl(&format!("apply -f {}", workshop.0.path("notes/example.yaml").display())).unwrap(),
            outcome,
        );
    }
    says(server.kubectl("get notes").unwrap(), "Hello, world");
    says(workshop.run("inspect notes/notes.wasm").unwrap(), "computed: create, delete, deletecollection, get, list");

    let metric = "{apiVersion: external.metrics.k8s.io/v1beta1, kind: ExternalMetricValue}";
    let cases = format!(
        "- {{name: a, config: &c {{url: 'http://p', metrics: {{m: m}}}}, http: [{{url: 'http://p/other', reply: down}}], request: {{verb: list, object: {metric}}}, expect: {{error: {{code: 502}}}}}}
- {{name: b, config: *c, existing: [{metric}], request: {{object: {metric}}}}}"
    );
    workshop.0.write("notes/tests/cases.yaml", cases);
    let report = workshop.run(&format!("test notes --component {}", component("prometheus-metrics"))).unwrap_err();
    for part in ["-- GET http://p/other", "+- GET http://p/api/v1/query?query=m{}", "ExternalMetricValue is computed"] {
        says(&report, part);
    }
}

#[test]
fn a_controllers_case_fails_on_each_thing_that_it_can_expect() {
    let workshop = Workshop::new("sites", "--template controller");
    says(workshop.run("test sites").unwrap(), "All 3 passed.");
    let site = "{apiVersion: sites.example.com/v1, kind: Site, metadata: {name: s}, spec: {title: Hello}}";
    let page = "{apiVersion: v1, kind: ConfigMap, metadata: {name: s}}";
    let wrong = [
        ("children: []".into(), "+- kind: ConfigMap"),
        ("children: [{kind: ConfigMap}, {kind: Secret}]".into(), "-- kind: Secret"),
        ("children: [{kind: ConfigMap, data: {index.txt: other}}]".into(), "+    index.txt: Welcome to Hello"),
        ("status: {conditions: [{reason: Other}]}".into(), "+  - reason: Published"),
        ("events: []".into(), "reason: Published"),
        (format!("absent: [{page}]"), "+- default/s"),
        (format!("objects: [{}]", page.replace("name: s", "name: other")), "+objects: []"),
        ("reconcileError: broken".into(), "-reconcileError: broken"),
        ("requeueAfterSeconds: 5".into(), "-requeueAfterSeconds: 5"),
    ];
    let case = |(expect, _): &(String, &str)| format!("- {{name: c, existing: [{site}], expect: {{{expect}}}}}\n");
    workshop.0.write("sites/tests/cases.yaml", wrong.iter().map(case).collect::<String>());
    let report = workshop.run("test sites").unwrap_err();
    assert_eq!(report.matches("FAIL").count(), wrong.len(), "{report}");
    report.split("FAIL").skip(1).zip(&wrong).for_each(|(diff, (_, part))| says(diff, part));

    workshop.0.write("sites/tests/cases.yaml", case(&("status: {}".into(), "")));
    let restless = r#"let again = format!("{}.", status.conditions.get("Ready").map_or("", |own| &own.message));
        context.set_condition(&mut status.conditions, "Ready", true, "Published", again);"#;
    let sound = r#"context.set_condition(&mut status.conditions, "Ready", true, "Published", "");"#;
    says(workshop.with_mistake(sound, restless, "test"), "sites default/s: status.conditions");
    says(workshop.with_mistake(r#""configmaps""#, r#""configmap""#, "test"), "is that its plural name?");
}

#[test]
fn mistakes_are_reported_before_any_server_sees_them() {
    let workshop = Workshop::new("mistakes", "");
    let served = r#"Api::<Widget>::new("mistakes.example.com")))"#;
    let second = |conversions: &str| {
        let version = r#"#[derive(Serialize, Deserialize, JsonSchema)] struct Next { spec: Spec }
            #[hooks] impl Resource for Next { const KIND: &str = "Widget"; const PLURAL: &str = "widgets"; const VERSION: &str = "v2"; }"#;
        format!("{}.version::<Next>())); {version} {conversions} const _: () = ()", &served[..served.len() - 2])
    };
    let lossy = second(
        "impl From<Widget> for Next { fn from(w: Widget) -> Self { Self { spec: Spec { size: w.spec.size.min(9) } } } }
         impl From<Next> for Widget { fn from(n: Next) -> Self { Self { spec: n.spec } } }",
    );
    let cases = [
        ("#[hooks]", "", "build", "ADD_THE_HOOKS_ATTRIBUTE"),
        (r#".at(".spec.size")"#, "", "build", "Widget v1 has a column with no path, and no `fn cell`"),
        (
            r#".at(".spec.size"), Column::AGE];"#,
            r#"]; fn cell(&self, _: &str) -> Value { (10 / self.spec.size).into() }"#,
            "test",
            "attempt to divide by zero",
        ),
        ("fn validate(", "fn validat(", "build", "not a member of trait `Resource`"),
        (served, &second(""), "build", "`Next: From<Widget>` is not satisfied"),
        (
            "    size: u32,",
            r#"#[schemars(extend("x-verbatim" = {"type": null}))] size: u32,"#,
            "build",
            "properties[size].type: Required",
        ),
        (
            "    size: u32,",
            r#"#[schemars(extend("x-kubernetes-validations" = [{"rule": "size(self) > 0"}]))] size: u32,"#,
            "build",
            "would refuse good objects",
        ),
        (served, &lossy, "test", "a round trip through mistakes.example.com/v2 changes spec.size from 23 to 9"),
        (
            "    size: u32,",
            r#"#[schemars(extend("contains" = {}))] size: u32,"#,
            "build",
            "contains: Forbidden: Kubernetes has no such keyword",
        ),
        (
            "    fn validate(",
            "fn defaults(&mut self) { self.spec.size /= 2; } fn validate(",
            "test",
            "defaulting it again changes spec.size",
        ),
        (
            r#"errors.invalid("spec.size", self.spec.size, "may not shrink");"#,
            r#"panic!("oh no");"#,
            "test",
            "panicked at src/lib.rs:",
        ),
    ];
    cases.iter().for_each(|(from, to, words, complaint)| says(workshop.with_mistake(from, to, words), complaint));
    says(output(workshop.command("build mistakes").env("RUSTC", "no-such-rustc")).unwrap_err(), "install one from");
}

#[test]
fn a_plugin_made_from_crds_serves_the_same_api() {
    let path = root().join("tests/fixtures/crds.yaml");
    let mut workshop = Workshop::new("ported", &format!("--from-crd {}", path.display()));
    workshop.run("test ported").unwrap();
    workshop.run("build ported").unwrap();
    let ported = &mut workshop.0;
    let original = Server::start("");
    ported.flags.push("--plugin=ported/ported.wasm".into());
    ported.launch().unwrap();
    ported.kubectl("apply -f ported/example.yaml").unwrap();
    original.kubectl(&format!("apply -f {}", path.display())).unwrap();
    original.kubectl("wait crd --all --for condition=Established").unwrap();
    for document in
        ["/apis/ports.example.com/v1", "/apis/ports.example.com/v1beta1", "/openapi/v3/apis/ports.example.com/v1"]
    {
        let [ours, theirs] = [&*ported, &original].map(|server| server.get(document).is(200));
        assert_eq!(api::object::changes(&theirs, &ours), [""; 0]);
    }

    let source = workshop.0.read("ported/src/lib.rs");
    assert_eq!(
        ["pub enum HarbourType", "pub struct HarbourSpec"].map(|name| source.matches(name).count()),
        [1, 1],
        "{source}"
    );
    workshop.0.write("again.yaml", workshop.run("inspect ported/ported.wasm --crds").unwrap());
    assert_eq!(schemas(&workshop.0.read("again.yaml")), schemas(&std::fs::read_to_string(path).unwrap()));
    original.kubectl(&format!("replace -f {}", workshop.0.path("again.yaml").display())).unwrap();
}

/// Each version's, by name, less the fields that `--crds` adds if they are missing.
fn schemas(crds: &str) -> Value {
    let mut all = Value::Null;
    for crd in api::encoding::yaml::parse_all(crds.as_bytes()).unwrap() {
        for version in crd.value["spec"]["versions"].items() {
            let mut schema = version["schema"]["openAPIV3Schema"].clone();
            schema.at("properties").entries_mut().retain(|_, field| field.entries().len() > 1);
            all.at(crd.value.name()).set(version["name"].text(), schema);
        }
    }
    all
}

#[test]
fn a_large_api_is_split_into_modules_and_gets_a_valid_example() {
    let workshop = Workshop::new("sprawl", "");
    let text = yaml("{type: string, pattern: '^[A-F]{3}-[0-9]+$', description: A code.}");
    let object = |fields: Value| json!({"type": "object", "required": fields.entries().keys().collect::<Vec<_>>(), "properties": fields});
    let part = |name: &str| {
        let own = (0..60).map(|index| (format!("{name}{index}"), text.clone()));
        object(own.chain([("secretRef".into(), object(json!({"name": text})))]).collect())
    };
    let mut crd = yaml(
        "{kind: CustomResourceDefinition, spec: {group: a.example.com, scope: Cluster, names: {kind: Town, plural: towns}}}",
    );
    let schema = object(json!({"spec": object(json!({"north": part("n"), "south": part("s")}))}));
    crd["spec"]["versions"] =
        json!([{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]);
    workshop.0.write("crd.json", crd.to_string());
    workshop.run("new towns --from-crd crd.json").unwrap();
    assert_eq!(
        workshop.0.read("towns/src/types/mod.rs"),
        "pub mod north;\npub mod shared;\npub mod south;\npub mod town_spec;\n"
    );
    says(workshop.run("test towns").unwrap(), "ok   a Town can be created");
}

#[test]
fn a_value_that_the_type_cannot_read_is_refused_with_its_path() {
    let workshop = Workshop::new("mixed", "");
    workshop.edit("src/lib.rs", "    size: u32,\n}", "size: u32, sources: Option<Vec<Source>> }\n#[derive(Serialize, Deserialize, JsonSchema)] enum Source { Empty, Git { url: String } }");
    let case = |sources: &str, expect: &str| {
        format!(
            "- {{name: c, request: {{object: {{apiVersion: mixed.example.com/v1, kind: Widget, metadata: {{name: w}}, spec: {{size: 1, sources: {sources}}}}}}}, expect: {{{expect}}}}}\n"
        )
    };
    let cases = [
        case("[Empty, {Git: {url: u}}]", ""),
        case("[Empty, Full]", "error: {code: 422, fields: ['spec.sources[1]'], message: Full}"),
        case("[{Git: {url: 7}}]", "error: {code: 422, fields: ['spec.sources[0].Git.url']}"),
    ];
    workshop.0.write("mixed/tests/cases.yaml", cases.concat());
    workshop.run("test mixed").unwrap();
}

#[test]
fn a_component_holds_no_path_of_its_builder() {
    let built = std::fs::read(component("databases")).unwrap();
    let checkout = root().canonicalize().unwrap();
    for component in [&built[..], include_bytes!("../fixtures/wardle-1.0.0.wasm")] {
        let text = String::from_utf8_lossy(component);
        for path in [&*checkout.to_string_lossy(), "/.cargo/", "/registry/src/"] {
            assert!(!text.contains(path), "{path}");
        }
    }
}

#[test]
fn the_rust_sdk_passes_the_cases_that_all_sdks_share() {
    says(output(&mut author_command("test tests/plugins/sites/rust")).unwrap(), "passed.");
}

#[test]
fn dev_swaps_on_save_and_keeps_serving_through_a_broken_build() {
    let workshop = Workshop::new("live", "");
    let port = crate::harness::peers::free_port();
    workshop.0.write("config.yaml", "{}");
    // A first build can wait for minutes behind other tests' builds.
    workshop.run("build live").unwrap();
    let wardle = component("wardle");
    let words =
        format!("dev live --secure-port {port} --with {wardle} --config config.yaml --allow-host 127.0.0.1:{port}");
    let _process = Process::spawn(&mut workshop.command(&words), &workshop.0.path("dev.log"));
    let waits =
        |count| eventually("a build", || workshop.0.read("dev.log").matches("Waiting for changes").count() == count);
    let kubectl = |words: &str| workshop.0.kubectl(&format!("--kubeconfig live/.dev/admin.kubeconfig {words}"));
    waits(1);
    kubectl("apply -f live/example.yaml").unwrap();
    kubectl(&format!("get flunders --server https://127.0.0.1:{port}")).unwrap();
    says(kubectl("get plugin live -o jsonpath={.spec.allowedHosts}").unwrap(), &port.to_string());
    workshop.edit("src/lib.rs", "\"may not shrink\"", "oops");
    waits(2);
    let shrink = format!("patch widget first --type merge --patch {}", yaml("spec: {size: 1}"));
    says(kubectl(&shrink).unwrap_err(), "may not shrink");
    workshop.edit("src/lib.rs", "oops", "\"can only grow\"");
    waits(3);
    says(kubectl(&shrink).unwrap_err(), "can only grow");
}

#[test]
fn source_that_was_written_for_the_released_sdk_still_builds_and_passes() {
    let workshop = Workshop::new("wardle-released", "");
    let released = root().join("tests/fixtures/release-0.1.0/rust/.");
    output(Command::new("cp").arg("-R").arg(released).arg(workshop.0.path("wardle-released"))).unwrap();
    says(workshop.run("test wardle-released").unwrap(), "passed.");
}
