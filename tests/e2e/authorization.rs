//! RBAC.

use api::Json;

use crate::harness::{Server, eventually, says};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

fn bind(server: &Server, user: &str, role: &str) {
    let binding = format!(
        "{{metadata: {{name: {user}}}, roleRef: {{kind: ClusterRole, name: {role}}}, subjects: [{{kind: User, name: {user}}}]}}"
    );
    server.post(&format!("{RBAC}/namespaces/default/rolebindings"), &binding).is(201);
}

/// Every path that the router lists, and every resource and subresource in discovery, outside `default`.
fn every_path(server: &Server) -> Vec<String> {
    let mut paths: Vec<String> = server.get("/").is(200)["paths"].texts().map(String::from).collect();
    for root in paths.clone().into_iter().filter(|path| path.starts_with("/api")) {
        for resource in server.get(&root).is(200)["resources"].items() {
            let (plural, subresource) =
                resource["name"].text().split_once('/').unwrap_or((resource["name"].text(), ""));
            let scope = if resource["namespaced"].is_true() { "/namespaces/kube-system" } else { "" };
            paths.extend([
                format!("{root}/{plural}"),
                format!("{root}/watch/{plural}"),
                format!("{root}{scope}/{plural}"),
                format!("{root}{scope}/{plural}/x/{subresource}"),
            ]);
        }
    }
    paths
}

#[test]
fn no_route_is_open_that_should_not_be() {
    let server = Server::with_things();
    bind(&server, "bob", "admin");
    let paths = every_path(&server);
    assert!(paths.len() > 150);
    for (api, is_known) in [(server.anonymous(), false), (server.token("alice"), true), (server.token("bob"), true)] {
        for (path, method) in
            paths.iter().flat_map(|path| ["GET", "POST", "PUT", "MERGE", "DELETE"].map(|method| (path, method)))
        {
            let is_public = ["/healthz", "/livez", "/readyz", "/version"].contains(&path.as_str());
            let is_discovery = path.starts_with("/openapi")
                || (path.starts_with("/api")
                    && path.matches('/').count() <= if path.starts_with("/apis") { 3 } else { 2 });
            let is_about_self = method == "POST" && path.contains("/v1/selfsubject");

            let is_open = (method == "GET" && (is_public || (is_known && is_discovery))) || (is_known && is_about_self);
            let reply = api.send(method, path, &serde_json::Value::Null);
            let expected = match (is_open, is_about_self) {
                (false, _) => 403,
                (true, false) => 200,
                // A review is sent without a body, and one with a name in its path is no create.
                (true, true) if path.ends_with("reviews") => 400,
                (true, true) => 405,
            };
            assert_eq!(reply.code, expected, "{method} {path}: {}", reply.text);
            assert!(is_open || reply.body["reason"] == "Forbidden", "{method} {path}: {}", reply.text);
        }
    }
}

#[test]
fn no_route_breaks_for_an_admin_or_opens_to_a_bad_token() {
    let server = Server::with_things();
    for path in every_path(&server) {
        for method in ["GET", "POST", "PUT", "MERGE", "DELETE"] {
            server.token("wrong").send(method, &path, &serde_json::Value::Null).is(401);
            // A watch would not end, and a real delete would take the resources that later paths need.
            if !path.contains("/watch/") {
                let reply = server.send(method, &format!("{path}?dryRun=All"), &serde_json::Value::Null);
                assert!([200, 400, 404, 405].contains(&reply.code), "{method} {path}: {}", reply.text);
            }
        }
    }
}

#[test]
fn every_right_in_one_namespace_reaches_no_cluster_scoped_object() {
    let server = Server::start("");
    bind(&server, "bob", "cluster-admin");
    let paths = [
        "/api/v1/namespaces/default/namespaces",
        "/api/v1/namespaces/default/namespaces/kube-node-lease",
        &format!("{RBAC}/namespaces/default/clusterroles/view"),
    ];
    for (path, method) in paths.iter().flat_map(|path| ["GET", "POST", "DELETE"].map(|method| (path, method))) {
        server.token("bob").send(method, path, &serde_json::Value::Null).is(404);
    }
    server.token("bob").get("/api/v1/namespaces/default").is(200);
}

#[test]
fn roles_hold_from_the_next_request_and_nobody_escalates() {
    let server = Server::start("");
    let secrets = "/api/v1/namespaces/default/secrets";
    let alice = server.token("alice");
    let bob = server.token("bob");
    bind(&server, "bob", "admin");
    eventually("roles to be aggregated", || {
        bob.get(secrets).code == 200 && bob.get("/api/v1/namespaces/default").code == 200
    });
    let roles = format!("{RBAC}/namespaces/default/roles");
    bob.post(&roles, "{metadata: {name: all}, rules: [{verbs: ['*'], apiGroups: [''], resources: [secrets]}]}")
        .refused(403, "not currently held");
    bob.post(&roles, "{metadata: {name: one}, rules: [{verbs: [get, list], apiGroups: [''], resources: [secrets], resourceNames: [a]}]}").is(201);
    let bindings = format!("{RBAC}/namespaces/default/rolebindings");
    bob.post(&bindings, "{metadata: {name: x}, roleRef: {kind: ClusterRole, name: cluster-admin}}").is(403);
    bob.post(
        &bindings,
        "{metadata: {name: x}, roleRef: {kind: Role, name: one}, subjects: [{kind: User, name: alice}]}",
    )
    .is(201);
    assert_eq!(
        ["/a", "/b", "", "?fieldSelector=metadata.name=a"].map(|tail| alice.get(&format!("{secrets}{tail}")).code),
        [404, 403, 403, 200]
    );
    server.header("impersonate-user", "alice").get(secrets).refused(403, "alice");
    bob.delete(&format!("{bindings}/x")).is(200);
    alice.get(&format!("{secrets}/a")).is(403);
}

#[test]
fn nobody_grants_a_plugin_what_they_cannot_read() {
    let server = Server::start("");
    server.kubectl("create clusterrole installer --verb * --resource plugins,plugins/status").unwrap();
    server.kubectl("create clusterrolebinding installer --clusterrole installer --user alice").unwrap();
    let alice = server.token("alice");
    let plugins = "/apis/wasm-apiserver.io/v1alpha1/plugins";
    let plugin = |grants: &str| {
        format!("{{metadata: {{name: p}}, spec: {{digest: 'sha256:{}', grants: {grants}}}}}", "0".repeat(64))
    };
    alice.post(plugins, &plugin("[{resource: secrets}]")).refused(403, "cannot read yourself");
    alice.post(plugins, &plugin("[]")).is(201);
    says(alice.merge(&format!("{plugins}/p/status"), "status: {active: {digest: x}}").text, "only the server");
}
