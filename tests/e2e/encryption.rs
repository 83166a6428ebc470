//! A key rotation that can finish, and a stop that leaves no old values.

use crate::harness::{Server, eventually};

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const PASSWORD: &str = "c3dvcmRmaXNo";

fn set_keys(server: &Server, names: &str) {
    let keys: Vec<String> =
        names.chars().map(|name| format!("{{name: {name}, secret: {}w==}}", name.to_string().repeat(21))).collect();
    let providers = format!("[{{aesgcm: {{keys: [{}]}}}}, {{identity: {{}}}}]", keys.join(", "));
    server.write(
        "keys",
        format!("resources: [{{resources: [secrets, keys.internal.wasm-apiserver.io], providers: {providers}}}]"),
    );
}

fn rewrite_secrets(server: &Server) {
    for secret in server.get(SECRETS).is(200)["items"].as_array().unwrap() {
        server.send("PUT", &format!("{SECRETS}/{}", api::Json::name(secret)), secret).is(200);
    }
}

#[test]
fn a_rotation_covers_the_servers_own_keys_and_a_key_in_use_cannot_be_dropped() {
    let mut server = Server::prepare("--encryption-provider-config keys");
    set_keys(&server, "a");
    server.launch().unwrap();
    server.post(SECRETS, &format!("{{metadata: {{name: s}}, data: {{a: {PASSWORD}}}}}")).is(201);
    server.kubectl("create serviceaccount robot").unwrap();
    let token = server.kubectl("create token robot").unwrap();
    let applied = |times| {
        eventually("the keys to be applied", || server.read("log").matches("own records follow it").count() == times)
    };

    applied(1);
    set_keys(&server, "ba");
    applied(2);
    set_keys(&server, "b");
    eventually("the refusal", || {
        server.read("log").contains("still in use by 1 stored objects, such as core/secrets/default/s")
    });
    rewrite_secrets(&server);
    server.launch().unwrap();
    assert_eq!(server.get(&format!("{SECRETS}/s")).is(200)["data"]["a"], PASSWORD);
    server.token(token.trim()).get("/api").is(200);
}

#[test]
fn a_clean_stop_leaves_one_whole_file_without_the_values_from_before_encryption() {
    let mut server = Server::prepare_embedded("");
    server.launch().unwrap();
    for index in 0..50 {
        server
            .post(
                SECRETS,
                &format!("{{metadata: {{name: s{index}}}, data: {{a: {}}}}}", PASSWORD.repeat(1 + index * 20)),
            )
            .is(201);
    }
    set_keys(&server, "a");
    server.flags.push("--encryption-provider-config=keys".into());
    server.launch().unwrap();
    rewrite_secrets(&server);
    server.stop();
    assert!(!server.path("data/store.db-wal").exists());
    assert!(!server.read("data/store.db").contains(PASSWORD));
    server.launch().unwrap();
    assert_eq!(server.get(&format!("{SECRETS}/s0")).is(200)["data"]["a"], PASSWORD);
}

#[test]
fn an_object_that_came_before_its_key_is_served_once_the_key_has_come() {
    let mut server = Server::prepare("--encryption-provider-config keys");
    server.write("keys", "resources: [{resources: [secrets], providers: [{aesgcm: {keys: [{name: a, secret: aaaaaaaaaaaaaaaaaaaaaw==}]}}]}]");
    server.launch().unwrap();
    server.post(SECRETS, "metadata: {name: s}").is(201);
    set_keys(&server, "b");
    server.launch().unwrap();
    server.get(&format!("{SECRETS}/s")).is(500);
    set_keys(&server, "ba");
    eventually("the object to be decrypted", || server.get(&format!("{SECRETS}/s")).code == 200);
}

#[test]
fn each_providers_values_are_those_of_kube_apiserver_and_a_misspelt_resource_gets_a_warning() {
    use base64::prelude::{BASE64_STANDARD, Engine};

    let provider =
        |name: &str| format!("{{{name}: {{keys: [{{name: k, secret: {}}}]}}}}", BASE64_STANDARD.encode([7; 32]));
    let config = |secrets: &str, maps: &str| {
        format!(
            "---\n{{apiVersion: apiserver.config.k8s.io/v1, kind: EncryptionConfiguration, resources: [
              {{resources: [secrets], providers: [{secrets}]}}, {{resources: [{maps}], providers: [{}]}}]}}",
            provider("secretbox")
        )
    };
    // A custom resource is stored as JSON there too, so what it writes can be put in our store as it is.
    let dir = tempfile::TempDir::new().unwrap();
    let custom = config(&provider("aescbc"), "boxes.example.com").replace("secrets", "chains.example.com");
    std::fs::write(dir.path().join("keys"), &custom).unwrap();
    let kube = crate::harness::peers::KubeApiserver::with(dir, "--encryption-provider-config=keys");
    let mut server = Server::prepare(&format!("--encryption-provider-config keys --etcd-servers={}", kube.etcd.url));
    server.write("keys", custom.replace("[boxes.example.com]", "[boxes.example.com, secret]"));
    server.launch().unwrap();
    eventually("the warning", || server.read("log").contains(r#"resource="secret""#));
    for (kind, plural, mark) in
        [("Chain", "chains", "k8s:enc:aescbc:v1:k:"), ("Boxe", "boxes", "k8s:enc:secretbox:v1:k:")]
    {
        let path = format!("/apis/example.com/v1/namespaces/default/{plural}");
        for (api, name) in [(&kube.api, "theirs"), (&server.api, "ours")] {
            crate::readiness::crd(api, kind, "example.com", "v1");
            eventually("a create", || {
                api.post(&path, &format!("{{apiVersion: example.com/v1, kind: {kind}, metadata: {{name: {name}}}}}"))
                    .code
                    == 201
            });
        }
        for (from, to, name, reader) in
            [("registry", "wasm-apiserver", "theirs", &server.api), ("wasm-apiserver", "registry", "ours", &kube.api)]
        {
            let value = kube.etcd.value(&format!("/{from}/example.com/{plural}/default/{name}"));
            assert!(value.starts_with(mark.as_bytes()));
            kube.etcd.put(&format!("/{to}/example.com/{plural}/default/{name}"), &value);
            eventually("the other server to read it", || reader.get(&format!("{path}/{name}")).code == 200);
        }
    }
}
