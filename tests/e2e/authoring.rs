//! The author's commands, on Rust plugins. `tests/clients` has the other languages.

use std::process::Command;

use api::Json;
use serde_json::Value;

use crate::harness::{BINARY, Process, Server, component, eventually, output, root, says, tool, yaml};

/// A folder in which a plugin called `name` has been made. Each test has its own name, since builds share a target.
struct Workshop(Server, &'static str);

impl Workshop {
    fn new(name: &'static str, flags: &str) -> Self {
        let workshop = Self(Server::prepare(""), name);
        workshop.run(&format!("new {name} {flags}")).unwrap();
        workshop
    }

    fn command(&self, words: &str) -> Command {
        let mut command = author_command(words);
        command.current_dir(&self.0.dir);
        command
    }

    fn run(&self, words: &str) -> Result<String, String> {
        output(&mut self.command(words))
    }

    fn edit(&self, file: &str, from: &str, to: &str) {
        let path = format!("{}/{file}", self.1);
        says(self.0.read(&path), from);
        self.0.write(&path, self.0.read(&path).replace(from, to));
    }

    /// What `words` says while the source has this mistake.
    fn with_mistake(&self, from: &str, to: &str, words: &str) -> String {
        let path = format!("{}/src/lib.rs", self.1);
        let sound = self.0.read(&path);
        self.edit("src/lib.rs", from, to);
        let complaint = self.run(&format!("{words} {}", self.1)).unwrap_err();
        self.0.write(&path, sound);
        complaint
    }
}

fn author_command(words: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.arg("plugin").args(words.split_whitespace()).current_dir(root());
    command
        .env("WASM_APISERVER_CACHE", env!("CARGO_TARGET_TMPDIR"))
        .env("RUSTC", tool("wasm-rustc"))
        .env("CARGO_TARGET_DIR", root().join("target/guest"));
    command
}

#[test]
fn the_examples_pass_their_own_cases() {
    for (name, more) in [
        ("wardle", String::new()),
        ("certificates", String::new()),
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
        (served, &lossy, "test", "a round trip through mistakes.example.com/v2 changes spec.size"),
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

/// Integers and numbers gain a format, and `required` may be in another order.
fn comparable(value: &Value) -> Value {
    let Value::Object(map) = value else {
        return value.as_array().map_or(value.clone(), |items| items.iter().map(comparable).collect());
    };
    let kept = map.iter().filter(|(key, inner)| *key != "format" || !["int64", "double"].contains(&inner.text()));
    let mut value = Value::Object(kept.map(|(key, inner)| (key.clone(), comparable(inner))).collect());
    value.items_at("required").sort_by_key(Value::to_string);
    value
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
        let [ours, theirs] = [&*ported, &original].map(|server| comparable(&server.get(document).is(200)));
        assert_eq!(api::object::differences(&ours, &theirs), [""; 0]);
    }
}

#[test]
fn dev_swaps_on_save_and_keeps_serving_through_a_broken_build() {
    let workshop = Workshop::new("live", "");
    let _process = Process::spawn(&mut workshop.command("dev live"), &workshop.0.path("dev.log"));
    let waits =
        |count| eventually("a build", || workshop.0.read("dev.log").matches("Waiting for changes").count() == count);
    let kubectl = |words: &str| workshop.0.kubectl(&format!("--kubeconfig live/.dev/admin.kubeconfig {words}"));
    waits(1);
    kubectl("apply -f live/example.yaml").unwrap();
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
