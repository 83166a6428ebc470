//! A standalone server for a team: users, keys, roles and the audit log.

use api::Json;
use serde_json::json;

use crate::harness::peers::Etcd;
use crate::harness::probe::{THINGS, things};
use crate::harness::{BINARY, Server, eventually, output, says, yaml};

fn kubeconfig(server: &Server, file: &str, words: &str) {
    server.write(file, output(&mut server.command(BINARY, &format!("kubeconfig {words}"))).unwrap());
}

#[test]
fn a_new_user_gets_a_kubeconfig_and_a_plugins_roles_once_they_are_accepted() {
    let server = Server::start("");
    kubeconfig(&server, "carol", "--data-dir data --user carol --group a --group b --group ü --duration 1h");
    let carol = |words: &str| server.kubectl(&format!("--kubeconfig carol {words}"));
    let who = yaml(&carol("auth whoami -o json").unwrap())["status"]["userInfo"].take();
    assert_eq!(json!([who["username"], who["groups"]]), json!(["carol", ["a", "b", "ü", "system:authenticated"]]));
    kubeconfig(&server, "far", "--user dave --server https://api.example.com");
    says(server.read("far"), "server: https://api.example.com");
    kubeconfig(&server, "brief", "--user erin --duration 1s");
    eventually("the certificate to expire", || server.kubectl("--kubeconfig brief auth whoami").is_err());
    for (words, cause) in [
        ("--user a --data-dir absent", "a server that has run"),
        ("--user a --duration 20000h", "two years"),
        ("--user=", "not the name"),
    ] {
        says(output(&mut server.command(BINARY, &format!("kubeconfig {words}"))).unwrap_err(), cause);
    }

    let with_roles = |rules: &str| {
        let mut manifest = things("v1");
        manifest.set("roles", yaml(&rules.replace("THINGS", "group: probe.example.com, resource: things")));
        manifest
    };
    for (rules, cause) in [
        ("[{role: edit, resource: secrets}]", "own resources"),
        ("[{role: view, THINGS, verbs: [delete]}]", "only reads"),
        ("[{role: root, THINGS}]", "roles[0].role"),
    ] {
        says(server.install_probe(&with_roles(rules), "").unwrap_err(), cause);
    }
    let offer = with_roles("[{role: view, THINGS}, {role: edit, THINGS, verbs: [create]}]");
    server.kubectl("create rolebinding editors --clusterrole edit --user alice").unwrap();
    server.kubectl("create rolebinding viewers --clusterrole view --group b").unwrap();
    let create = || {
        server
            .token("alice")
            .post(
                &format!("{THINGS}?dryRun=All"),
                "{apiVersion: probe.example.com/v1, kind: Thing, metadata: {name: a}}",
            )
            .code
    };
    says(server.install_probe(&offer, "").unwrap(), "Pass --grant to change them");
    assert_eq!(create(), 403);
    says(server.install_probe(&offer, "--grant").unwrap(), "lets the role edit create things.probe.example.com");
    eventually("the roles to be aggregated", || create() == 201 && carol("get things").is_ok());
    says(carol("delete things a").unwrap_err(), "Forbidden");
    server.install_probe(&with_roles("[{role: view, THINGS}]"), "--grant").unwrap();
    eventually("the rule to go", || create() == 403);
    server.plugin("remove probe").unwrap();
    server.gone("/apis/rbac.authorization.k8s.io/v1/clusterroles/wasm-apiserver:probe:view");
}

#[test]
fn a_plugin_that_a_flag_installs_brings_its_roles() {
    let server = Server::with_plugins(&["databases"]);
    server.kubectl("create rolebinding viewers --clusterrole view --user alice").unwrap();
    eventually("the role", || {
        server.token("alice").get("/apis/db.example.com/v1/namespaces/default/databases").code == 200
    });
    says(server.plugin("rbac @databases").unwrap(), "aggregate-to-edit");
}

/// `other` is a second replica, or the same server.
fn rotate(server: &Server, other: &Server) {
    server.kubectl("create serviceaccount robot").unwrap();
    let issue = |name: &str| {
        kubeconfig(server, name, &format!("--user carol --server {}", other.url));
        (name.to_owned(), server.kubectl("create token robot").unwrap())
    };
    let works = |(file, token): &(String, String)| {
        [
            server.kubectl(&format!("--kubeconfig {file} auth whoami")).is_ok(),
            other.token(token.trim()).get("/api").code == 200,
        ]
    };
    let step = |name: &str| output(&mut server.command(BINARY, &format!("rotate-keys {name}")));
    let key_count = || other.get("/openid/v1/jwks").body["keys"].items().len();
    let old = issue("old");
    says(step("finish").unwrap_err(), "no rotation has been started");
    server.token("alice").post("/apis/wasm-apiserver.io/v1alpha1/keyrotations", "step: Start").is(403);
    step("start").unwrap();
    let new = issue("new");
    step("start").unwrap();
    eventually("both to work", || [works(&old), works(&new)] == [[true; 2]; 2]);
    assert_eq!((key_count(), other.metric("wasm_apiserver_key_rotation_in_progress")), (2, Some(1.0)));
    step("finish").unwrap();
    eventually("the old ones to end", || works(&old) == [false; 2]);
    assert_eq!((works(&new), key_count()), ([true; 2], 1));
    // Not only does the client distrust the server: the server refuses the client.
    says(server.kubectl("--kubeconfig old --insecure-skip-tls-verify auth whoami").unwrap_err(), "Unauthorized");
    [server, other].iter().for_each(|own| drop(own.kubectl("get namespaces").unwrap()));
}

#[test]
fn keys_rotate_with_both_generations_working_in_between() {
    let mut server = Server::prepare(&format!("--secure-port={}", crate::harness::peers::free_port()));
    server.launch().unwrap();
    rotate(&server, &server);
    server.launch().unwrap();
    server.kubectl("--kubeconfig new auth whoami").unwrap();

    let etcd = Etcd::start();
    let [one, other] = [(); 2].map(|()| Server::start(&format!("--etcd-servers={}", etcd.url)));
    rotate(&one, &other);
}

#[test]
fn the_audit_log_rotates_and_keeps_only_what_the_flags_say() {
    let flags = "--audit-log-maxsize 1 --audit-log-maxbackup 2 --audit-log-maxage 30 --audit-log-compress";
    let mut server = Server::prepare(&format!("--audit-policy-file policy --audit-log-path audit.log {flags}"));
    server.write(
        "policy",
        "{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [RequestReceived], rules: [{level: Request}]}",
    );
    ["audit-2020-01-01T00-00-00.000.log.gz", "audit-notes.log"].iter().for_each(|name| server.write(name, ""));
    server.launch().unwrap();
    let rotated = || {
        let names =
            std::fs::read_dir(&server.dir).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.starts_with("audit-2")).collect::<std::collections::BTreeSet<_>>()
    };
    eventually("the old file to go", || rotated().is_empty());
    for index in 0..10 {
        let object = json!({"metadata": {"name": format!("m{index}")}, "data": {"a": "x".repeat(400_000)}});
        server.send("POST", "/api/v1/namespaces/default/configmaps", &object).is(201);
    }
    eventually("the last event", || server.read("audit.log").contains(r#""name":"m9""#));
    let mut events = String::new();
    eventually("the two newest files, compressed", || {
        // One listing, since the server may be compressing and deleting meanwhile.
        let files = rotated();
        events = output(server.command("gzip", "-dc").args(&files)).unwrap_or_default();
        files.len() == 2 && events.contains(r#""name":"m7""#)
    });
    let names: Vec<_> = (events + &server.read("audit.log"))
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["objectRef"]["name"].take())
        .collect();
    assert_eq!(json!(names), json!(["m4", "m5", "m6", "m7", "m8", "m9"]));
    assert!(server.path("audit-notes.log").exists());
}
