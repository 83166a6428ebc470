//! The reference plugins, and the life of a server.

use api::Json;

use crate::harness::{BINARY, Process, Reply, Server, eventually, output, says, tool, yaml};

pub fn flunders(version: &str) -> String {
    format!("/apis/wardle.k8s.io/{version}/namespaces/default/flunders")
}

pub fn flunder(server: &Server, version: &str, name: &str, spec: &str) -> Reply {
    server.post(
        &flunders(version),
        &format!("{{apiVersion: wardle.k8s.io/{version}, kind: Flunder, metadata: {{name: {name}}}, spec: {spec}}}"),
    )
}

#[test]
fn a_plugin_installed_into_a_running_server_works_with_kubectl() {
    let server = Server::start("");
    server.get(&flunders("v1beta1")).is(404);
    server.plugin("install @wardle").unwrap();
    says(server.kubectl("api-resources").unwrap(), "wardle.k8s.io/v1beta1");
    says(server.plugin("list").unwrap(), "flunders.wardle.k8s.io");
    for (kind, version) in [("Flunder", "v1beta1"), ("Fischer", "v1alpha1")] {
        server.write(
            "object.yaml",
            format!("\u{feff}apiVersion: wardle.k8s.io/{version}\r\nkind: {kind}\r\nmetadata: {{name: first}}\r\n"),
        );
        says(server.kubectl("apply -f object.yaml").unwrap(), "created");
        says(server.kubectl(&format!("get {kind}")).unwrap(), "first");
        let _watch = Process::spawn(
            &mut server.command(&tool("kubectl"), &format!("get {kind} -w --show-labels")),
            &server.path(kind),
        );
        eventually("the watch to start", || server.read(kind).contains("first"));
        server.kubectl(&format!("label {kind} first seen=yes")).unwrap();
        eventually("the label to show", || server.read(kind).contains("seen=yes"));
        says(server.kubectl("delete -f object.yaml").unwrap(), "deleted");
    }
}

#[test]
fn a_flunder_written_in_either_version_reads_back_in_the_other() {
    let server = Server::with_plugins(&["wardle"]);
    let cases = [
        ("v1alpha1", "{reference: x}", "v1beta1", "{flunderReference: x, referenceType: Flunder}"),
        (
            "v1alpha1",
            "{reference: x, referenceType: Fischer}",
            "v1beta1",
            "{fischerReference: x, referenceType: Fischer}",
        ),
        (
            "v1beta1",
            "{fischerReference: x, referenceType: Fischer}",
            "v1alpha1",
            "{reference: x, referenceType: Fischer}",
        ),
        ("v1beta1", "null", "v1alpha1", "null"),
    ];
    for (written, spec, read, expected) in cases {
        let path = flunders(read);
        let expected = yaml(expected);
        let mut watch = server.watch(&path);
        flunder(&server, written, "a", spec).is(201);
        assert_eq!(server.get(&format!("{path}/a")).is(200)["spec"], expected);
        assert_eq!(server.get(&path).is(200)["items"][0]["spec"], expected);
        assert_eq!(watch.next().unwrap()["object"]["spec"], expected);
        server.delete(&path).is(200);
    }
}

#[test]
fn every_rule_gives_its_422_on_create_and_on_update() {
    let server = Server::with_plugins(&["wardle"]);
    flunder(&server, "v1beta1", "valid", "{}").is(201);
    let cases = [
        ("v1beta1", "{flunderReference: a, fischerReference: b, referenceType: Flunder}", "spec.fischerReference"),
        ("v1beta1", "{flunderReference: a, referenceType: Fischer}", "spec.flunderReference"),
        ("v1beta1", "{fischerReference: a}", "spec.fischerReference"),
        ("v1beta1", "{referenceType: Flunder}", "spec.flunderReference"),
        ("v1beta1", "{referenceType: Fischer}", "spec.fischerReference"),
        ("v1beta1", "{referenceType: Other}", "spec.referenceType"),
        ("v1alpha1", "{referenceType: Fischer}", "spec.reference"),
        ("v1alpha1", "{reference: a, referenceType: Other}", "spec.referenceType"),
        ("v1alpha1", "{reference: 5}", "spec.reference"),
    ];
    for (version, spec, field) in cases {
        for reply in [
            flunder(&server, version, "new", spec),
            server.merge(&format!("{}/valid", flunders(version)), &format!("spec: {spec}")),
        ] {
            assert_eq!(reply.is(422)["details"]["causes"][0]["field"], field, "{spec}");
        }
    }
}

#[test]
fn ownership_holds_across_versions_with_different_fields() {
    let server = Server::with_plugins(&["wardle"]);
    let apply = |version: &str, manager: &str, spec: &str| {
        let body = yaml(&format!(
            "{{apiVersion: wardle.k8s.io/{version}, kind: Flunder, metadata: {{name: a}}, spec: {spec}}}"
        ));
        server.send("APPLY", &format!("{}/a?fieldManager={manager}", flunders(version)), &body)
    };
    apply("v1alpha1", "old", "{reference: x, referenceType: Flunder}").is(201);
    apply("v1beta1", "new", "{flunderReference: z, referenceType: Flunder}").refused(409, ".spec.reference");
    assert!(apply("v1beta1", "old", "{}").is(200)["spec"].entries().is_empty());
}

#[test]
fn a_fischer_bans_a_name_from_the_next_request_until_the_plugin_goes() {
    let server = Server::with_plugins(&["wardle"]);
    says(server.plugin("install @ban-flunder").unwrap_err(), "--grant");
    assert!(!server.plugin("list").unwrap().contains("ban-flunder"));
    server.plugin("install @ban-flunder --grant").unwrap();
    flunder(&server, "v1beta1", "old", "{}").is(201);
    server.post("/apis/wardle.k8s.io/v1alpha1/fischers", "{apiVersion: wardle.k8s.io/v1alpha1, kind: Fischer, metadata: {name: strict}, disallowedFlunders: [bad, old]}").is(201);
    ["v1alpha1", "v1beta1"].iter().for_each(|version| {
        flunder(&server, version, "bad", "{}").refused(403, r#"Fischer "strict" disallows the name "bad""#)
    });
    server.merge(&format!("{}/old", flunders("v1beta1")), "metadata: {labels: {a: b}}").is(200);
    says(server.plugin("audit ban-flunder").unwrap(), "default/old");
    server.plugin("remove ban-flunder").unwrap();
    flunder(&server, "v1beta1", "bad", "{}").is(201);
}

#[test]
fn kill_9_under_load_loses_no_acknowledged_write_and_no_plugin() {
    let mut server = Server::with_plugins(&["wardle", "ban-flunder"]);
    server.flags.retain(|flag| !flag.starts_with("--plugin"));
    let mut acknowledged = Vec::new();
    let mut highest = 0;
    for round in 0..5 * crate::harness::rounds() {
        let mut process = server.process.take();
        let (sender, receiver) = std::sync::mpsc::channel();
        std::thread::scope(|scope| {
            for (writer, sender, server) in (0..4).map(|writer| (writer, sender.clone(), &server)) {
                let replies =
                    (0..).map(move |index| flunder(server, "v1beta1", &format!("f{round}-{writer}-{index}"), "{}"));
                scope.spawn(move || {
                    replies.take_while(|reply| reply.code != 0).for_each(|reply| sender.send(reply.is(201)).unwrap())
                });
            }
            drop(sender);
            let floor = highest;
            for (index, object) in receiver.iter().enumerate() {
                let revision: i64 = object.meta("resourceVersion").text().parse().unwrap();
                assert!(revision > floor);
                highest = highest.max(revision);
                acknowledged.push(object);
                process.take_if(|_| index == 20);
            }
        });
        server.launch().unwrap();
        let stored = server.get(&flunders("v1beta1")).is(200);
        assert!(acknowledged.iter().all(|object| stored["items"].items().contains(object)));
    }
    says(server.plugin("list").unwrap(), "ban-flunder");
}

#[test]
fn a_bad_start_gets_one_clear_message() {
    let server = Server::start("");
    server.write("junk.wasm", "junk");
    let port = server.url.rsplit(':').next().unwrap();
    let cases = [
        ("--secure-port 0", "another server is using it"),
        (&format!("--data-dir other --secure-port {port}"), "the port is in use"),
        ("--data-dir other --secure-port 0 --plugin junk.wasm", "junk.wasm: the file is not WebAssembly"),
    ];
    for (flags, message) in cases {
        says(output(&mut server.command(BINARY, &format!("serve {flags}"))).unwrap_err(), message);
    }
    server.kubectl("get namespace default").unwrap();
}

#[test]
fn sigterm_ends_watches_cleanly_and_exits_with_success() {
    let mut server = Server::start("");
    let watch = server.watch("/api/v1/configmaps");
    let mut process = server.process.take().unwrap();
    output(std::process::Command::new("kill").arg(process.0.id().to_string())).unwrap();
    assert_eq!(watch.count(), 0);
    assert!(process.0.wait().unwrap().success());
}
