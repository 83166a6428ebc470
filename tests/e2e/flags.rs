//! The flags that no other test has a use for, and a check that no flag is left out.

use std::collections::BTreeSet;
use std::process::Command;

use api::Json;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::harness::cluster::{API_SERVICES, Cluster, issue};
use crate::harness::peers::{Etcd, openssl};
use crate::harness::probe::things;
use crate::harness::{BINARY, Server, eventually, output, root, says, yaml};

/// The long flags of a command, and of all below it.
fn flags_of(words: &[&str]) -> BTreeSet<String> {
    let help = output(Command::new(BINARY).args(words).arg("--help")).unwrap();
    let flags = help
        .lines()
        .filter(|line| line.trim_start().starts_with('-'))
        .filter_map(|line| line.split([' ', '[']).find(|word| word.starts_with("--")));
    let commands =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    let below = commands.filter(|name| *name != "help").flat_map(|name| flags_of(&[words, &[name]].concat()));
    flags.map(String::from).chain(below).collect()
}

/// The tests run the chart's pods, so its flags count.
#[test]
fn every_flag_is_named_by_a_test() {
    let words =
        "-rIoh --exclude-dir=fixtures --exclude-dir=bench -E -e --[a-z-]+ tests deploy/helm/wasm-apiserver/templates";
    let named = output(Command::new("grep").current_dir(root()).args(words.split(' '))).unwrap();
    let mut flags = flags_of(&[]);
    assert!(flags.len() > 100, "{flags:?}");
    flags.retain(|flag| !named.lines().any(|own| own == flag));
    assert!(flags.is_empty(), "no test runs {flags:?}");
}

#[test]
fn a_standalone_server_follows_its_flags_for_identities_and_admission() {
    let mut server = Server::prepare("--enable-admission-plugins NamespaceLifecycle,Absent");
    says(server.launch().unwrap_err(), r#""Absent" is neither built in nor"#);
    issue(server.dir.path(), "proxy", "ca", "/CN=proxy");
    let flags = "--enable-admission-plugins NamespaceLifecycle --anonymous-auth=false --api-audiences one,two \
        --service-account-max-token-expiration 2h --requestheader-client-ca-file ca.crt \
        --requestheader-username-headers X-User --requestheader-uid-headers X-Uid";
    server.flags = flags.split_whitespace().map(String::from).collect();
    server.launch().unwrap();
    server.anonymous().get("/livez").is(401);
    server.kubectl("create serviceaccount robot").unwrap();
    let token = server.kubectl("create token robot --duration 100h").unwrap();
    let claims: Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap();
    assert_eq!(
        (&claims["aud"], claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap()),
        (&json!(["one", "two"]), 7200)
    );
    let review = format!("{}/apis/authentication.k8s.io/v1/selfsubjectreviews", server.url);
    let words = format!(
        "-sSk --cert proxy.crt --key proxy.key -H X-User:ann -H X-Uid:7 -H Content-Type:application/json -d {{}} {review}"
    );
    assert_eq!(yaml(&output(&mut server.command("curl", &words)).unwrap())["status"]["userInfo"]["uid"], "7");
}

#[test]
fn a_replica_advertises_the_address_that_it_is_told_to() {
    let etcd = Etcd::start();
    let mut server = Server::prepare(&format!(
        "--etcd-servers {} --peer-ca-file ca.crt --proxy-client-cert-file proxy.crt --proxy-client-key-file proxy.key \
         --requestheader-client-ca-file ca.crt --requestheader-username-headers X-User --requestheader-group-headers X-Group \
         --peer-advertise-ip 127.0.0.2 --peer-advertise-port 4443",
        etcd.url
    ));
    let dir = server.dir.path();
    openssl(dir, "req -x509 -newkey rsa:2048 -nodes -keyout ca.key -out ca.crt -subj /CN=ca");
    openssl(
        dir,
        "req -x509 -newkey rsa:2048 -nodes -keyout proxy.key -out proxy.crt -subj /CN=proxy -CA ca.crt -CAkey ca.key",
    );
    server.launch().unwrap();
    eventually("its Lease", || server.get("/apis/coordination.k8s.io/v1/leases").text.contains("127.0.0.2:4443"));
}

#[test]
fn an_aggregated_server_follows_its_flags_for_trust_and_for_remembering_answers() {
    let cluster = Cluster::start(true);
    let dir = cluster.kube.dir.path();
    openssl(dir, "req -x509 -newkey rsa:2048 -nodes -keyout ours.key -out ours.crt -subj /CN=ours");
    let start = |life: &str| {
        Server::start(&format!(
            "--secure-port={} --kubeconfig {1}/kubeconfig --api-service default/ours --tls-cert-file {1}/ours.crt \
             --tls-private-key-file {1}/ours.key --api-service-ca-file {1}/proxy-ca.crt --authentication-skip-lookup \
             --authorization-always-allow-paths /metr* --authentication-token-webhook-cache-ttl {life} \
             --authorization-webhook-cache-authorized-ttl {life} --authorization-webhook-cache-unauthorized-ttl {life}",
            cluster.port,
            dir.display()
        ))
    };
    let plugins = "/apis/wasm-apiserver.io/v1alpha1/plugins";
    // Each answer is asked for, the truth is changed, and it is asked for again.
    for (life, expected) in [("1h", [403, 200, 200]), ("0s", [200, 403, 401])] {
        let server = start(life);
        cluster.kubectl("create serviceaccount robot").unwrap();
        let token = cluster.kubectl("create token robot").unwrap();
        let robot = server.token(token.trim());
        let alice = server.token("alice");
        let may = |user: &str| cluster.kubectl(&format!("auth can-i list pods --as {user}")).is_ok();
        cluster.kubectl("create clusterrolebinding bob --clusterrole cluster-admin --user bob").unwrap();
        eventually("the binding", || may("bob") && !may("alice"));
        let codes = || [alice.get(plugins).code, server.token("bob").get(plugins).code, robot.get("/apis").code];
        assert_eq!(codes(), [403, 200, 200]);
        cluster.kubectl("create clusterrolebinding alice --clusterrole cluster-admin --user alice").unwrap();
        cluster.kubectl("delete clusterrolebinding/bob serviceaccount/robot").unwrap();
        let at_cluster = cluster.token(token.trim());
        eventually("the cluster's answers to change", || {
            may("alice") && !may("bob") && at_cluster.get("/apis").code == 401
        });
        assert_eq!(codes(), expected);
        cluster.kubectl("delete clusterrolebinding alice").unwrap();

        server.anonymous().get("/metrics").is(200);
        assert_eq!(cluster.direct("carol", "", "/apis").0, 401);
        let ca = BASE64_STANDARD.encode(std::fs::read(dir.join("proxy-ca.crt")).unwrap());
        eventually("the CA", || {
            cluster.get(&format!("{API_SERVICES}/v1alpha1.wasm-apiserver.io")).body["spec"]["caBundle"] == ca
        });
    }
}

#[test]
fn the_commands_follow_their_flags() {
    let server = Server::start("");
    server.write(
        "elsewhere",
        server.read("data/admin.kubeconfig").replace("current-context: wasm-apiserver", "current-context: absent"),
    );
    server.plugin("list --kubeconfig elsewhere").unwrap_err();
    server.plugin("list --kubeconfig elsewhere --context wasm-apiserver").unwrap();
    says(output(Command::new(BINARY).arg("--version")).unwrap(), env!("CARGO_PKG_VERSION"));
    says(
        server.plugin("rbac @webapp --namespace there --server-account other").unwrap(),
        "name: other\n  namespace: there",
    );
    let cases = format!("test {}/plugins/wardle --component @wardle --only", root().display());
    let report = server.plugin(&format!("{cases} otherwise")).unwrap();
    assert!(report.contains("unless it says otherwise") && !report.contains("at most"), "{report}");

    let mut wider = things("v1");
    wider["resources"][0]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
        .set("c", json!({"type": "string"}));
    wider.set("version", "wider");
    server.install_probe(&things("v1"), "").unwrap();
    server.install_probe(&wider, "").unwrap();
    server
        .post(
            crate::harness::probe::THINGS,
            "{apiVersion: probe.example.com/v1, kind: Thing, metadata: {name: a}, spec: {c: x}}",
        )
        .is(201);
    says(server.plugin("rollback probe").unwrap_err(), "would vanish: spec.c");
    server.plugin("rollback probe --force --dry-run").unwrap();
    says(server.plugin("list").unwrap(), "wider");
    server.plugin("rollback probe --force").unwrap();
    assert!(!server.plugin("list").unwrap().contains("wider"));
}
