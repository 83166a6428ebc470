//! Sends the same requests to us and to a real kube-apiserver, and compares the answers.
//!
//! In a `.steps` file, each line is a scenario: `name: step ; step ; …`, run in a namespace of its own. A step is
//! `[!text] [= or ?] [@token] [~view] VERB target [YAML body]`. A target starts with a short name from `resources.yaml`, or with `/`.
//! A body gets its `apiVersion`, `kind` and name if it lacks them. EDIT is a PUT of the stored object with the body
//! merged in, RAW and YAML post the text as it is, and WATCH replays what the scenario has done.
//! The scenarios share the two servers, so a cluster-scoped object is named `$NS`, after the scenario's namespace.
//!
//! `!text` repeats a step until its answer has that text, since CRDs and policies take a moment to come into effect.
//! `=` compares an error's prose too, and `?` only the code.
//! `S(schema)` is a CRD's body, and `SPEC(schema)` one with that schema for `spec`.

mod compare;
mod generate;

use std::time::{Duration, Instant};

use api::Json;
use serde_json::Value;

use crate::harness::peers::KubeApiserver;
use crate::harness::{Api, Server, eventually, rounds, yaml};

const PATIENCE: Duration = Duration::from_secs(20);
const FILES: [&str; 7] = [
    include_str!("objects.steps"),
    include_str!("schemas.steps"),
    include_str!("apply.steps"),
    include_str!("definitions.steps"),
    include_str!("builtins.steps"),
    include_str!("lifecycle.steps"),
    include_str!("policies.steps"),
];

struct Session<'a> {
    api: &'a Api,
    resources: &'a Value,
    /// The address of a webhook that hangs up.
    closed: &'a str,
    namespace: String,
    first_revision: String,
    token: String,
}

impl Session<'_> {
    fn step(&mut self, step: &str) -> Value {
        if let Some((awaited, step)) = step.strip_prefix('!').and_then(|rest| rest.split_once(' ')) {
            // If it never comes, the two answers are made to differ.
            let deadline = Instant::now() + PATIENCE;
            let mut attempts = std::iter::repeat_with(|| self.step(step));
            let mut last =
                attempts.find(|answer| answer.to_string().contains(awaited) || Instant::now() > deadline).unwrap();
            last.set(
                "never came",
                (!last.to_string().contains(awaited)).then(|| format!("{awaited} ({})", fastrand::u32(..))),
            );
            return last;
        }
        if let Some(step) = step.strip_prefix("= ") {
            let mut answer = self.step(step);
            // Before this, kube-apiserver prints a Go struct where we print the rule.
            let prose = answer["body"]["prose"].text();
            answer["body"]["message"] = prose[prose.find("compilation failed").unwrap_or(0)..].into();
            return answer;
        }
        if let Some(step) = step.strip_prefix("? ") {
            return self.step(step)["code"].take();
        }
        let step = step
            .replace("$NS", &self.namespace)
            .replace("$CLOSED", self.closed)
            .replace("$FIRST", &self.first_revision)
            .replace("$NEXT", &self.token);
        let mut api = self.api.clone();
        let mut rest = step.as_str();
        while let Some((word, tail)) = rest.split_once(' ').filter(|(word, _)| word.starts_with(['@', '~'])) {
            api = word.strip_prefix('@').map_or_else(
                || match &word[1..] {
                    "yaml" => api.header("accept", "application/yaml"),
                    view => api.header("accept", &format!("application/json;as={view};v=v1;g=meta.k8s.io")),
                },
                |token| api.token(token),
            );
            rest = tail;
        }
        let mut words = rest.splitn(3, ' ');
        let verb = words.next().unwrap();
        let target = words.next().unwrap();
        let text = words.next().unwrap_or_default();
        let (short, tail) = target.split_at(target.find(['/', '?']).unwrap_or(target.len()));
        let resource = &self.resources[short];
        let path = format!("{}{tail}", resource["path"].text().replace("$NS", &self.namespace));
        let versioned = |schema: &str| {
            format!(
                "{{spec: {{versions: [{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {schema}}}}}]}}}}"
            )
        };
        let text = &match text.strip_suffix(')').and_then(|call| call.split_once('(')) {
            Some(("S", schema)) => versioned(schema),
            Some(("SPEC", schema)) => versioned(&format!("{{type: object, properties: {{spec: {schema}}}}}")),
            _ => text.to_owned(),
        };
        let mut body = if matches!(verb, "RAW" | "YAML") { Value::Null } else { yaml(text) };
        if matches!(verb, "POST" | "PUT" | "APPLY") && !tail.contains("/scale") && !tail.contains("/token") {
            let mut whole = yaml(&resource["base"].to_string().replace("$NS", &self.namespace));
            whole.set_meta("name", resource["name"].as_str().unwrap_or("a").replace("$NS", &self.namespace));
            api::patch::merge(&mut whole, &body);
            // Merging would drop the nulls that some scenarios are about.
            if resource["base"]["spec"].is_null() {
                whole.set("spec", body["spec"].clone());
            }
            body = whole;
        }
        let reply = match verb {
            "RAW" => api.raw("POST", &path, "application/json", text),
            "YAML" => api.raw("POST", &path, "application/yaml", text),
            "EDIT" => {
                let mut stored = self.api.get(path.split('?').next().unwrap()).body;
                api::patch::merge(&mut stored, &body);
                api.send("PUT", &path, &stored)
            }
            "WATCH" => return self.replay(&api, &path, text.parse().unwrap()),
            _ => api.send(verb, &path, &body),
        };
        self.token = reply.body.meta("continue").text().into();
        compare::outline(&reply)
    }

    fn replay(&self, api: &Api, path: &str, count: usize) -> Value {
        api.watch(path)
            .take(count)
            .map(|mut event| {
                compare::blank(&mut event);
                event
            })
            .collect()
    }
}

fn run(api: &Api, resources: &Value, closed: &str, index: usize, steps: &[&str]) -> Vec<Value> {
    let namespace = format!("n{index}");
    let first_revision = api
        .post("/api/v1/namespaces", &format!("metadata: {{name: {namespace}}}"))
        .is(201)
        .meta("resourceVersion")
        .text()
        .into();
    let mut session = Session { api, resources, closed, namespace, first_revision, token: String::new() };
    steps.iter().map(|step| session.step(step)).collect()
}

#[test]
fn we_answer_as_kube_apiserver_does() {
    let ours = Server::start("");
    let theirs = KubeApiserver::start();
    let resources = yaml(include_str!("resources.yaml"));
    for api in [&ours.api, &theirs.api] {
        for crd in api::encoding::yaml::parse_all(include_bytes!("crds.yaml")).unwrap() {
            let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
            api.send("POST", path, &crd.value).is(201);
            eventually("a CRD to be served", || {
                api.get(&format!("/apis/test.example.com/v1/{}", crd.value["spec"]["names"]["plural"].text())).code
                    == 200
            });
        }
    }
    let written: Vec<String> = FILES
        .iter()
        .flat_map(|file| file.lines())
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(String::from)
        .collect();
    assert!(written.len() >= 250, "only {} scenarios", written.len());
    let webhook = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = webhook.local_addr().unwrap().to_string();
    std::thread::spawn(move || webhook.incoming().for_each(drop));
    let mut failures = Vec::new();
    for (index, line) in written.into_iter().chain((0..40 * rounds()).map(generate::scenario)).enumerate() {
        let (name, steps) = line.split_once(": ").unwrap();
        let steps: Vec<&str> = steps.split(" ; ").collect();
        let [ours, theirs] = [&ours.api, &theirs.api].map(|api| run(api, &resources, &closed, index, &steps));
        let first = steps
            .iter()
            .zip(ours.iter().zip(&theirs))
            .take_while(|(step, (ours, theirs))| !compare::trips_on_its_own_null(step, ours, theirs))
            .find_map(|(step, (ours, theirs))| Some((step, compare::difference("", ours, theirs)?)));
        failures.extend(first.map(|(step, difference)| format!("{name}: {step}\n    {difference}")));
    }
    assert!(failures.is_empty(), "{} scenarios differ:\n{}", failures.len(), failures.join("\n"));
}
