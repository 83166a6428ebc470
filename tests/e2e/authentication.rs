//! Who gets in, and what is written down about it.

use api::Json;

use crate::harness::peers::openssl;
use crate::harness::{Server, eventually, says};

/// Makes `NAME.crt` and `NAME.key`, as sample-apiserver's walkthrough does. Before OpenSSL 3.2, that gives version 1.
fn issue(server: &Server, name: &str, ca: &str, subject: &str, more: &str) {
    crate::harness::peers::sign(server.dir.path(), name, ca, subject, if name == "dev" { 4096 } else { 2048 }, more);
}

#[test]
fn only_a_current_certificate_from_a_trusted_ca_gets_in_and_only_a_proxy_is_believed() {
    let mut server = Server::prepare(
        "--client-ca-file ca.crt --requestheader-client-ca-file proxy-ca.crt --requestheader-allowed-names proxy --requestheader-username-headers X-Remote-User",
    );
    for (ca, subject) in
        [("ca", "/CN=ca"), ("impostor", "/CN=ca"), ("proxy-ca", "/CN=proxies"), ("self", "/CN=x/O=system:masters")]
    {
        openssl(
            server.dir.path(),
            &format!("req -x509 -newkey rsa:2048 -nodes -keyout {ca}.key -out {ca}.crt -subj {subject}"),
        );
    }
    let admin = "/CN=development/O=system:masters";
    issue(&server, "dev", "ca", admin, "");
    issue(&server, "expired", "ca", admin, "-days 0");
    issue(&server, "forged", "impostor", admin, "");
    issue(&server, "proxy", "proxy-ca", "/CN=proxy", "");
    issue(&server, "stranger", "proxy-ca", "/CN=stranger", "");
    server.launch().unwrap();
    let who = |name: &str| {
        let words = format!(
            "-sSk --cert {name}.crt --key {name}.key -H X-Remote-User:proxied -H Content-Type:application/json -d {{}} {}/apis/authentication.k8s.io/v1/selfsubjectreviews",
            server.url
        );
        let reply = crate::harness::yaml(&crate::harness::output(&mut server.command("curl", &words)).unwrap());
        reply["status"]["userInfo"]["username"].as_str().map_or(reply["code"].to_string(), String::from)
    };
    assert_eq!(
        ["dev", "proxy", "forged", "self", "stranger"].map(who),
        ["development", "proxied", "401", "401", "401"]
    );
    eventually("the certificate to expire", || who("expired") == "401");
    server.write("ca.crt", server.read("impostor.crt"));
    eventually("the CA to reload", || who("dev") == "401");
}

#[test]
fn given_certificates_are_chosen_by_name_and_admin_kubeconfig_follows_a_renewal() {
    let mut server = Server::prepare(
        "--tls-cert-file main.crt --tls-private-key-file main.key --tls-sni-cert-key named.crt,named.key",
    );
    let make = |server: &Server, name: &str, names: &str| {
        openssl(
            server.dir.path(),
            &format!(
                "req -x509 -newkey rsa:2048 -nodes -keyout {name}.key -out {name}.crt -subj /CN={name} -addext subjectAltName={names}"
            ),
        );
    };
    make(&server, "main", "IP:127.0.0.1");
    make(&server, "named", "DNS:*.example.com");
    server.launch().unwrap();
    server.kubectl("version --tls-server-name a.example.com --certificate-authority named.crt").unwrap();
    server.plugin("list").unwrap();
    let before = server.read("data/admin.kubeconfig");
    make(&server, "main", "IP:127.0.0.1");
    eventually("the kubeconfig to follow", || server.read("data/admin.kubeconfig") != before);
    server.kubectl("version").unwrap();
}

#[test]
fn no_credentials_or_a_wrong_token_gets_no_data_and_a_token_file_reloads() {
    let server = Server::start("");
    server.anonymous().get("/api/v1/secrets").is(403);
    server
        .anonymous()
        .header("x-remote-user", "admin")
        .header("impersonate-user", "admin")
        .get("/api/v1/secrets")
        .is(403);
    server.token("wrong").get("/version").is(401);
    server.write("tokens.csv", "\u{feff}# people\r\n\r\n fresh , carol , 9 , \"a, system:masters\" \r\n");
    eventually("the file to reload", || server.token("fresh").get("/api/v1/secrets").code == 200);
    server.get("/api").is(401);
    server.write("tokens.csv", "only-a-token\n");
    eventually("the complaint", || server.read("log").contains("line 1"));
    server.token("fresh").get("/api").is(200);
    assert!(!server.read("log").contains("only-a-token"));
}

#[test]
fn a_malformed_file_stops_the_start_with_its_name_and_line() {
    let cases = [
        ("--client-ca-file bad", "\n-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"),
        ("--audit-log-path audit --audit-policy-file bad", "apiVersion: audit.k8s.io/v1\nrules: [{level: Loud}]\n"),
        (
            "--encryption-provider-config bad",
            "resources:\n- {resources: [secrets], providers: [{aesgcm: {keys: [{name: a, secret: YQ==}]}}]}\n",
        ),
    ];
    for (flags, contents) in cases {
        let mut server = Server::prepare(flags);
        server.write("bad", contents);
        let message = server.launch().unwrap_err();
        says(&message, "error: bad: ");
        says(&message, "line 2");
    }
}

#[test]
fn admission_judges_token_requests_and_fails_closed_when_its_plugin_cannot_be_decrypted() {
    let mut server = Server::prepare("--encryption-provider-config keys");
    let keys = |name: &str| {
        format!(
            "resources: [{{resources: [plugins.wasm-apiserver.io], providers: [{{aesgcm: {{keys: [{{name: {name}, secret: {}w==}}]}}}}]}}]",
            name.repeat(21)
        )
    };
    server.write("keys", keys("a"));
    server.launch().unwrap();
    server.kubectl("create serviceaccount robot").unwrap();
    server.install_probe(&crate::harness::probe::policy(), "--set always=admit.deny").unwrap();
    says(server.kubectl("create token robot").unwrap_err(), "the probe says no");
    server.write("keys", keys("b"));
    server.launch().unwrap();
    server.post("/api/v1/namespaces/default/configmaps", "metadata: {name: a}").refused(503, "encrypted with a key");
}

#[test]
fn secrets_are_encrypted_through_a_key_rotation_and_stay_out_of_the_audit_log() {
    let mut server =
        Server::prepare("--encryption-provider-config keys --audit-log-path audit --audit-policy-file policy");
    let keys = |names: &[char]| {
        let keys: Vec<String> =
            names.iter().map(|name| format!("{{name: {name}, secret: {}w==}}", name.to_string().repeat(21))).collect();
        format!(
            "resources: [{{resources: [secrets], providers: [{{aesgcm: {{keys: [{}]}}}}, {{identity: {{}}}}]}}]",
            keys.join(", ")
        )
    };
    server.write("keys", keys(&['a']));
    server.write("policy", "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: RequestResponse}]}");
    server.launch().unwrap();
    let secret = "/api/v1/namespaces/default/secrets/s";
    server.post("/api/v1/namespaces/default/secrets", "{metadata: {name: s}, data: {a: c3dvcmRmaXNo}}").is(201);
    server.install_probe(&crate::harness::probe::policy(), "--set always=admit.deny").unwrap();
    server.delete(secret).is(403);
    server.plugin("remove policy").unwrap();
    says(server.read("audit"), r#""policy.plugins.wasm-apiserver.io/validation":"secrets \"s\" is forbidden"#);
    assert!(
        ["audit", "log", "data/store.db", "data/store.db-wal"]
            .iter()
            .all(|file| !server.read(file).contains("c3dvcmRmaXNo"))
    );
    for (names, code) in [(&['b'][..], 500), (&['b', 'a'], 200), (&['b'], 200)] {
        server.write("keys", keys(names));
        server.launch().unwrap();
        let stored = server.get(secret).is(code);
        if code == 200 {
            assert_eq!(server.send("PUT", secret, &stored).is(200)["data"]["a"].text(), "c3dvcmRmaXNo");
        }
    }
}

#[test]
fn the_unspecified_address_of_either_family_takes_clients_of_both() {
    for address in ["0.0.0.0", "::"] {
        let port = crate::harness::peers::free_port();
        let mut server = Server::prepare(&format!("--bind-address={address} --secure-port={port}"));
        // Others can reach this server, so it must have no token that they could guess.
        server.write("tokens.csv", "");
        server.launch().unwrap();
        for host in ["127.0.0.1", "[::1]"] {
            crate::harness::Api::new(&format!("https://{host}:{port}")).anonymous().get("/livez").is(200);
        }
    }
}
