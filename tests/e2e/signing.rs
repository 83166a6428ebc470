//! Signed plugins, against real cosign. The tests that need a registry run in `make test-clients`.

use std::os::unix::fs::PermissionsExt;

use api::Json;
use serde_json::json;

use crate::harness::peers::free_port;
use crate::harness::registry::Registry;
use crate::harness::{Api, BINARY, Process, Server, component, eventually, output, says, tool, variant};
use crate::wardle::flunders;

const PLUGINS: &str = "/apis/wasm-apiserver.io/v1alpha1/plugins";
/// With these, cosign asks no service for anything.
const OFFLINE: &str = "--yes --signing-config config.json --trusted-root root.json";
const NO_LOG: &str = "--trusted-root root.json --insecure-ignore-tlog";

fn run(server: &Server, program: &str, words: &str) -> Result<String, String> {
    output(server.command(program, words).env("COSIGN_PASSWORD", "open sesame"))
}

/// A server that trusts `ours.pub` and not `other.pub`, and has not been started.
fn with_keys(flags: &str) -> (Server, String) {
    let (server, cosign) = (Server::prepare(&format!("--plugin-trust trust {flags}")), tool("cosign"));
    let set_up = ["signing-config create --out config.json", "trusted-root create --out root.json"];
    let keys = ["generate-key-pair --output-key-prefix ours", "generate-key-pair --output-key-prefix other"];
    set_up.iter().chain(&keys).for_each(|words| drop(run(&server, &cosign, words).unwrap()));
    server.write("trust", server.read("ours.pub"));
    server.write("a.wasm", std::fs::read(component("wardle")).unwrap());
    server.write("b.wasm", variant("wardle", 1));
    (server, cosign)
}

fn signer(server: &Server) -> String {
    server.get(&format!("{PLUGINS}/wardle")).is(200)["status"]["signer"].text().into()
}

#[test]
fn only_what_a_trusted_key_has_signed_is_served_whoever_asks_and_however() {
    let (mut server, cosign) = with_keys("");
    server.launch().unwrap();
    let refusal = |file: &str| server.plugin(&format!("install {file}")).unwrap_err();
    says(refusal("a.wasm"), "it is not signed");
    says(server.plugin("sign a.wasm --key ours.key").unwrap_err(), "set COSIGN_PASSWORD");
    says(
        output(server.command(BINARY, "plugin sign a.wasm --key ours.key").env("COSIGN_PASSWORD", "")).unwrap_err(),
        "password is wrong",
    );
    run(&server, BINARY, "plugin sign a.wasm --key other.key").unwrap();
    says(refusal("a.wasm"), "not signed by any key");

    let signed = run(&server, BINARY, "plugin sign a.wasm --key ours.key").unwrap();
    let verify = |file: &str| {
        run(&server, &cosign, &format!("verify-blob --key ours.pub {NO_LOG} --bundle a.wasm.sigstore.json {file}"))
    };
    verify("a.wasm").unwrap();
    verify("b.wasm").unwrap_err();
    server.write("b.wasm.sigstore.json", server.read("a.wasm.sigstore.json"));
    says(refusal("b.wasm"), "changed after it was signed");
    says(server.plugin("install a.wasm").unwrap(), "is signed by key sha256:");
    says(signed, signer(&server).strip_prefix("key ").unwrap());

    // The refused component is in the store, and an object can name it.
    let digest = api::plugin::digest(&variant("wardle", 1));
    server.send("MERGE", &format!("{PLUGINS}/wardle"), &json!({"spec": {"digest": digest}})).is(200);
    says(server.awaits_reason("wardle", "Ready", "NotTrusted"), "changed after it was signed");
    server.get(&flunders("v1beta1")).is(200);

    server.write(
        "trust",
        format!("\u{feff}{}\r\n{}", server.read("ours.pub"), server.read("other.pub").replace('\n', "\r\n")),
    );
    run(&server, &cosign, &format!("sign-blob {OFFLINE} --key other.key --bundle b.wasm.sigstore.json b.wasm"))
        .unwrap();
    eventually("the second key to be trusted", || server.plugin("install b.wasm").is_ok());
    server.write("trust", json!({"keys": [{"name": "second", "pem": server.read("other.pub")}]}).to_string());
    eventually("the key's name", || signer(&server).starts_with("key second "));
    says(server.plugin("rollback wardle").unwrap_err(), "not signed by any key");

    server.write("trust", server.read("ours.pub"));
    server.awaits_reason("wardle", "Ready", "NotTrusted");
    eventually("the plugin to stop", || server.get(&flunders("v1beta1")).code == 503);
    server.launch().unwrap();
    server.get(&flunders("v1beta1")).refused(503, "not trusted");
    server.plugin("rollback wardle").unwrap();
    server.get(&flunders("v1beta1")).is(200);
}

#[test]
fn a_plugin_from_before_the_trust_file_stops_until_its_file_is_signed() {
    let (mut server, _) = with_keys("--plugin a.wasm");
    says(server.launch().unwrap_err(), "a.wasm: the component is not trusted: it is not signed");
    let trusting = std::mem::replace(&mut server.flags, vec!["--plugin=a.wasm".into()]);
    server.launch().unwrap();
    server.flags = trusting;
    server.launch().unwrap();
    server.awaits_reason("wardle", "Ready", "NotTrusted");
    server.get(&flunders("v1beta1")).is(503);
    run(&server, BINARY, "plugin sign a.wasm --key ours.key").unwrap();
    server.launch().unwrap();
    server.get(&flunders("v1beta1")).is(200);
}

#[test]
fn over_https_the_signature_lies_beside_the_file() {
    let (mut server, _) = with_keys("");
    let (openssl, port) = (tool("openssl"), free_port());
    let leaf = "-subj /CN=web -addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1";
    run(&server, &openssl, &format!("req -x509 -newkey rsa:2048 -nodes -keyout web.key -out web.crt {leaf}")).unwrap();
    let serve = format!("s_server -WWW -accept 127.0.0.1:{port} -cert web.crt -key web.key");
    let _web = Process::spawn(&mut server.command(&openssl, &serve), server.path("web.log").as_ref());
    eventually("the web server", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    server.within = Some("export SSL_CERT_FILE=web.crt".into());
    server.launch().unwrap();

    let url = format!("https://127.0.0.1:{port}/a.wasm");
    server.post(PLUGINS, &format!("{{metadata: {{name: wardle}}, spec: {{source: {{url: '{url}'}}}}}}")).is(201);
    eventually("the missing signature to be named", || {
        server.get(&format!("{PLUGINS}/wardle")).text.contains("a.wasm.sigstore.json")
    });
    server.get(&flunders("v1beta1")).is(404);
    run(&server, BINARY, "plugin sign a.wasm --key ours.key").unwrap();
    server.awaits_reason("wardle", "Ready", "Serving");
    let first = signer(&server);
    says(&first, "key sha256:");

    run(&server, BINARY, "plugin sign a.wasm --key other.key").unwrap();
    server.write("trust", server.read("other.pub"));
    eventually("the new signer", || ![first.as_str(), ""].contains(&&*signer(&server)));
    eventually("its API", || server.get(&flunders("v1beta1")).code == 200);
}

#[test]
#[ignore = "it needs a registry, so `make test-clients` runs it"]
fn the_signature_of_an_index_covers_the_component_that_it_lists() {
    const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
    const INDEX: &str = "application/vnd.oci.image.index.v1+json";
    let (mut server, cosign) = with_keys("");
    server.launch().unwrap();
    let registry = Registry::start(false);
    let image = |tag: &str| format!("{}/wardle:{tag}", registry.address);
    server.plugin(&format!("push a.wasm oci://{}", image("a"))).unwrap();
    let manifests = Api::new(&format!("http://{}/v2/wardle/manifests/", registry.address)).anonymous();
    let listed = manifests.header("accept", MANIFEST).get("a").text;
    let entry = json!({
        "mediaType": MANIFEST, "digest": api::plugin::digest(listed.as_bytes()), "size": listed.len(),
        "platform": {"architecture": "wasm", "os": "wasip2"},
    });
    let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": [entry]});
    manifests.raw("PUT", "all", INDEX, index.to_string()).is(201);
    let install = || server.plugin(&format!("install oci://{}", image("all")));
    says(install().unwrap_err(), "it is not signed");
    run(&server, &cosign, &format!("sign {OFFLINE} --key ours.key {}", image("all"))).unwrap();
    says(install().unwrap(), "is signed by key sha256:");
}

#[test]
#[ignore = "it needs a registry, so `make test-clients` runs it"]
fn signatures_pass_through_a_registry_in_both_directions() {
    let (mut server, cosign) = with_keys("");
    server.launch().unwrap();
    let registry = Registry::start(false);
    let image = |name: &str| format!("{}/wardle:{name}", registry.address);
    run(&server, BINARY, "plugin sign a.wasm --key ours.key").unwrap();
    says(server.plugin(&format!("push a.wasm oci://{}", image("a"))).unwrap(), "and its signature");
    let verify = |key: &str| run(&server, &cosign, &format!("verify --key {key}.pub {NO_LOG} {}", image("a")));
    verify("ours").unwrap();
    verify("other").unwrap_err();
    server.plugin(&format!("install oci://{}", image("a"))).unwrap();

    server.plugin(&format!("push b.wasm oci://{}", image("b"))).unwrap();
    let upgrade = || server.plugin(&format!("install oci://{}", image("b")));
    says(upgrade().unwrap_err(), "it is not signed");
    server.write("report.json", "{}");
    run(
        &server,
        &cosign,
        &format!("attest {OFFLINE} --key ours.key --predicate report.json --type custom {}", image("b")),
    )
    .unwrap();
    says(upgrade().unwrap_err(), "it is not signed");
    run(&server, &cosign, &format!("sign {OFFLINE} --key other.key {}", image("b"))).unwrap();
    says(upgrade().unwrap_err(), "not signed by any key");
    run(&server, &cosign, &format!("sign {OFFLINE} --key ours.key {}", image("b"))).unwrap();
    upgrade().unwrap();

    drop(registry);
    server.launch().unwrap();
    server.get(&flunders("v1beta1")).is(200);
    server.plugin("rollback wardle").unwrap();
    says(signer(&server), "key sha256:");
}

#[test]
#[ignore = "it needs a registry, so `make test-clients` runs it"]
fn a_registry_gets_credentials_from_dockers_helpers_and_never_from_one_that_a_secret_names() {
    let (server, registry) = (Server::start(""), Registry::start(true));
    let url = format!("oci://{}/wardle:1", registry.address);
    let answer = r#"{"Username": "alice", "Secret": "secret"}"#;
    for (name, script) in [
        ("good", format!("[ \"$1 $(cat)\" = 'get {}' ] && echo '{answer}'", registry.address)),
        ("locked", "echo it is locked; exit 1".into()),
    ] {
        server.write(&format!("docker-credential-{name}"), format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(server.path(&format!("docker-credential-{name}")), PermissionsExt::from_mode(0o755))
            .unwrap();
    }
    let with_config = |config: serde_json::Value, words: &str| {
        server.write("config.json", config.to_string());
        let path = format!("{}:{}", server.dir.path().display(), std::env::var("PATH").unwrap());
        output(
            server
                .command(BINARY, &format!("plugin {words} {url}"))
                .env("DOCKER_CONFIG", server.dir.path())
                .env("PATH", path),
        )
    };
    let auths = json!({"auths": {&registry.address: {"auth": "YWxpY2U6c2VjcmV0"}}});
    let helper = json!({"credsStore": "locked", "credHelpers": {&registry.address: "good"}});
    says(with_config(json!({}), "push @wardle").unwrap_err(), "cannot push");
    says(
        with_config(json!({"credsStore": "locked"}), "push @wardle").unwrap_err(),
        "docker-credential-locked failed: it is locked",
    );
    for config in [&auths, &helper, &json!({"credsStore": "good"})] {
        with_config(config.clone(), "push @wardle").unwrap();
    }
    says(with_config(helper.clone(), "install").unwrap(), "pulled here and uploaded");

    for (name, config, is_accepted) in [("helper", json!({"credsStore": "absent"}), false), ("plain", auths, true)] {
        server.write("secret.json", config.to_string());
        server.kubectl(&format!("create secret generic {name} --from-file .dockerconfigjson=secret.json")).unwrap();
        let outcome = server.plugin(&format!("install {url} --pull-secret default/{name}"));
        assert!(outcome.is_ok() == is_accepted && !format!("{outcome:?}").contains("docker-credential"), "{outcome:?}");
    }
}

#[test]
#[ignore = "it needs a registry, so `make test-clients` runs it"]
fn a_url_that_is_applied_after_an_install_is_served_or_ready_says_why_not() {
    let (server, registry) = (Server::with_plugins(&["wardle"]), Registry::start(false));
    server.write("b.wasm", variant("wardle", 1));
    let url = format!("oci://{}/wardle:2", registry.address);
    server.plugin(&format!("push b.wasm {url}")).unwrap();
    let apply = |spec: serde_json::Value| {
        let object = json!({"apiVersion": "wasm-apiserver.io/v1alpha1", "kind": "Plugin", "metadata": {"name": "wardle"}, "spec": spec});
        server.write("plugin.json", object.to_string());
        server.kubectl("apply -f plugin.json").unwrap();
    };
    let digest = api::plugin::digest(&variant("wardle", 1));
    for command in ["install @wardle", "rollback wardle"] {
        server.plugin(command).unwrap();
        server.kubectl("annotate plugin wardle kubectl.kubernetes.io/last-applied-configuration-").unwrap();
        apply(json!({"source": {"url": url}}));
        says(
            server.awaits_reason("wardle", "Ready", "LoadFailed"),
            &format!("gives {digest}, but spec.digest is still"),
        );
        apply(json!({"source": {"url": url}, "digest": null}));
        server.awaits_reason("wardle", "Ready", "Serving");
        assert_eq!(server.get(&format!("{PLUGINS}/wardle")).is(200)["status"]["active"]["digest"], digest);
    }
}
