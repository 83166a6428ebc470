//! Grants and identity, through `client` and `http`.

use std::io::Write;

use super::*;
use crate::harness::mock_host::{MockHost, ok};
use crate::harness::says;
use crate::harness::webhook::{Webhook, allow};

const SECRETS: &str = "/api/v1/namespaces/default/secrets";

fn asking(grants: &str) -> Value {
    let mut manifest = manifest("{}");
    manifest.set("grants", yaml(grants));
    manifest
}

/// The codes that these calls get.
#[track_caller]
fn answers(server: &Server, name: &str, calls: &str, codes: &str) {
    // They are made again once the status is written, so the first answers are kept in a child.
    let child = "{apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}, data: {seen: $SEEN}}";
    let mut watch = server.watch(&format!("{MAPS}?fieldSelector=metadata.name={name}"));
    script(server, name, &format!("{{calls: [{calls}], outcome: {{children: [{child}]}}}}"));
    assert_eq!(watch.next().unwrap()["object"]["data"]["seen"], codes, "{calls}");
    server.delete(&format!("{THINGS}/{name}")).is(200);
}

#[test]
fn the_client_reaches_only_what_is_granted_and_never_plugins() {
    let server = Server::start("");
    let narrow = asking("[{resource: secrets, verbs: [create], namespaces: [default]}]");
    let refusal = install(&server, &narrow, "{}", "").unwrap_err();
    for part in [
        "probe reconciles things.probe.example.com, and owns configmaps",
        "probe may create secrets in the namespace default",
        "probe may read, create, patch and delete configmaps, anywhere in the cluster",
        "probe may call no other server",
        "pass --grant",
    ] {
        says(&refusal, part);
    }
    install(&server, &narrow, "{}", "--grant").unwrap();
    let create = |path: &str| format!("[POST, {path}, {{metadata: {{generateName: s}}}}]");
    let elsewhere = create("/api/v1/namespaces/kube-system/secrets");
    answers(
        &server,
        "a",
        &format!("{}, {elsewhere}, [GET, {SECRETS}], [GET, /apis], [GET, /metrics]", create(SECRETS)),
        "201,403,403,200,400",
    );
    answers(
        &server,
        "b",
        &format!("[GET, '{MAPS}?watch=true'], [GET, {MAPS}/../secrets/x], [BREW, {MAPS}], [PUT, {MAPS}/x, {{}}]"),
        "405,400,405,403",
    );

    let everything = asking("[{group: '*', resource: '*', verbs: ['*']}]");
    says(install(&server, &everything, "{}", "").unwrap_err(), "may do anything to *.*, which includes every Secret");
    install(&server, &everything, "{}", "--grant").unwrap();
    let chunk = create("/apis/wasm-apiserver.io/v1alpha1/pluginchunks");
    answers(
        &server,
        "c",
        &format!("[GET, {SECRETS}], [GET, {PLUGIN}], [DELETE, {PLUGIN}], [PATCH, {PLUGIN}, {{}}], {chunk}"),
        "200,200,403,403,403",
    );

    server.thing("hook", "validate.call").refused(500, "403 Some(HttpError::Forbidden(\"only a controller");
}

#[test]
fn its_writes_are_admitted_and_audited_as_its_own_user() {
    let mut server = Server::prepare("--audit-log-path audit.log --audit-policy-file policy.yaml");
    server.write("policy.yaml", "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata}]}");
    server.launch().unwrap();
    let webhook = Webhook::start(|request| match request["name"].text() {
        "banned" => json!({"allowed": false, "status": {"message": "not that one"}}),
        _ => allow(),
    });
    webhook.register(&server, "Validating", "resources: [configmaps], operations: [CREATE]");
    install(&server, &manifest("{}"), &keeps_child(), "--grant").unwrap();
    ["a", "banned"].iter().for_each(|name| drop(thing(&server, name)));
    comes_to(&server, &format!("{THINGS}/a"), "status.a", "x");
    event_says(&server, "banned", "not that one");
    assert!(webhook.requests().iter().all(|request| request["userInfo"]["username"] == "system:plugin:probe"));
    let log = server.read("audit.log");
    let own = |line: &&str| line.contains("\"username\":\"system:plugin:probe\"");
    assert!(
        ["/configmaps/a?", "/things/a/status?", "/events"]
            .iter()
            .all(|path| log.lines().filter(own).any(|line| line.contains(path)))
    );
    assert_eq!(server.kubectl("auth can-i delete configmaps --as system:plugin:probe").unwrap().trim(), "yes");
    says(server.kubectl("auth can-i get secrets --as system:plugin:probe").unwrap_err(), "no");
}

#[test]
fn an_operator_can_keep_it_to_namespaces_and_grants_only_what_they_hold() {
    let server = Server::start("");
    let said = install(&server, &manifest("{}"), &keeps_child(), "--grant --grant-namespace default").unwrap();
    says(said, "may read, create, patch and delete configmaps in the namespace default");
    thing(&server, "inside");
    thing_in(&server, "kube-public", "outside");
    comes_to(&server, &format!("{MAPS}/inside"), "data.a", "x");
    event_says(&server, "outside", "no grant covers configmaps in the namespace kube-public");

    let wider = asking("[{resource: configmaps, verbs: [update]}]");
    says(install(&server, &wider, &keeps_child(), "").unwrap_err(), "pass --grant");
    says(
        install(&server, &wider, &keeps_child(), "--grant").unwrap(),
        "may update configmaps in the namespace default",
    );

    let further = asking("[{resource: configmaps, verbs: [update]}, {resource: secrets}, {resource: namespaces}]");
    let said = install(&server, &further, &keeps_child(), "--grant --dry-run").unwrap();
    ["reads secrets in the namespace default", "reads namespaces\n"].iter().for_each(|part| says(&said, part));

    server.kubectl("create clusterrole installer --verb * --resource plugins").unwrap();
    server.kubectl("create clusterrole reader --verb get,list --resource configmaps").unwrap();
    for role in ["installer", "reader"] {
        server.kubectl(&format!("create clusterrolebinding {role} --clusterrole {role} --user alice")).unwrap();
    }
    let alice = server.token("alice");
    let grants = "{spec: {grants: [{resource: configmaps, verbs: [get, create, patch, delete, update]}]}}";
    alice.merge(PLUGIN, grants).refused(403, "a plugin cannot be given what you cannot do yourself");
    alice.merge(PLUGIN, "{spec: {allowedHosts: ['example.invalid:443']}}").refused(403, "cannot be given");
    server.merge(PLUGIN, "{spec: {allowedHosts: [example.invalid]}}").refused(422, "must be HOST:PORT");
    server.merge(PLUGIN, grants).is(200);
    comes_to(&server, "/api/v1/namespaces/kube-public/configmaps/outside", "data.a", "x");

    install(&server, &wider, &keeps_child(), "--grant --grant-namespace default").unwrap();
    says(
        install(&server, &wider, &keeps_child(), "--grant --grant-namespace *").unwrap(),
        "update configmaps, anywhere",
    );
    server.merge(PLUGIN, "{spec: {grants: null}}").is(200);
    server.delete(&format!("{MAPS}/inside")).is(200);
    event_says(&server, "inside", "no grant covers configmaps");
    server.get(&format!("{MAPS}/inside")).is(404);
}

#[test]
fn http_reaches_only_listed_hosts_and_follows_no_redirect() {
    let unlisted = MockHost::start(|_, stream| ok(stream, "secret"));
    let target = unlisted.url("/");
    let host = MockHost::start(move |path, stream| match path {
        "/moved" => drop(write!(stream, "HTTP/1.1 302 Found\r\nLocation: {target}\r\nContent-Length: 0\r\n\r\n")),
        _ => ok(stream, "hello"),
    });
    let by_name = |own: &MockHost| own.address.replace("127.0.0.1", "localhost");
    let server = Server::start("");
    let flags = format!(
        "--grant --allow-host {} --allow-host {} --allow-host {}",
        host.address,
        by_name(&host),
        by_name(&unlisted)
    );
    says(install(&server, &manifest("{}"), "{}", &flags).unwrap(), &format!("probe may call {}", host.address));
    let call = |name, url: String| {
        script(&server, name, &format!("{{requests: [[GET, '{url}']], outcome: {{status: {{seen: $SEEN}}}}}}"))
    };
    for (name, url, seen) in [
        ("listed", host.url("/"), "200 hello"),
        ("named", format!("http://{}/", by_name(&host)), "200 hello"),
        ("moved", host.url("/moved"), "302 "),
    ] {
        call(name, url);
        comes_to(&server, &format!("{THINGS}/{name}"), "status.seen", seen);
    }
    for (name, url, cause) in [
        ("unlisted", unlisted.url("/"), "is not in spec.allowedHosts"),
        ("disguised", format!("http://{}@{}/", host.address, unlisted.address), "is not in spec.allowedHosts"),
        ("resolved", format!("http://{}/", by_name(&unlisted)), "a loopback or link-local address"),
        ("scheme", format!("ftp://{}/", host.address), "http:// or https://"),
    ] {
        call(name, url);
        event_says(&server, name, cause);
    }
    assert_eq!(unlisted.heads(), [""; 0]);
    assert!(host.heads().iter().all(|head| head.contains("x-probe: yes") && !head.contains("forged")));

    server.merge(PLUGIN, "{spec: {allowedHosts: null}}").is(200);
    event_says(&server, "listed", "is not in spec.allowedHosts");
}

#[test]
fn a_narrow_grant_neither_narrows_a_controller_nor_leaves_a_read_unwatched() {
    let server = Server::start("");
    let manifest = yaml(
        "{name: probe, controllers: [{name: secrets, for: {resource: secrets}, owns: [{resource: configmaps}], writesStatus: false}],
          grants: [{resource: secrets, namespaces: [kube-system]}, {resource: namespaces/status, verbs: [get]}]}",
    );
    let child = "{apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}, data: {a: $SEEN}}";
    let script =
        format!("{{reconcile: {{calls: [[GET, /api/v1/namespaces/later/status]], outcome: {{children: [{child}]}}}}}}");
    server.post(SECRETS, "{metadata: {name: s}}").is(201);
    // A plugin that is not installed yet can read too.
    says(
        install(&server, &manifest, &script.replace("{name: $NAME}", "{name: got-$SEEN}"), "--grant --dry-run")
            .unwrap(),
        "default/got-404",
    );
    install(&server, &manifest, &script, "--grant").unwrap();
    comes_to(&server, &format!("{MAPS}/s"), "data.a", "404");
    server.kubectl("create namespace later").unwrap();
    comes_to(&server, &format!("{MAPS}/s"), "data.a", "200");
}
