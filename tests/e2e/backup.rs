//! Backups and restores.

use api::Json;

use crate::harness::peers::Etcd;
use crate::harness::{BINARY, Server, output, says};
use crate::wardle::{flunder, flunders};

fn run(server: &Server, words: &str) -> Result<String, String> {
    output(&mut server.command(BINARY, words))
}

fn contents(server: &Server) -> Vec<(String, String)> {
    let all = server.get(&flunders("v1beta1")).is(200);
    all["items"].items().iter().map(|item| (item.uid().into(), item["spec"].to_string())).collect()
}

#[test]
fn a_backup_goes_from_sqlite_to_etcd_and_back_and_old_watchers_must_relist() {
    const KEYS: &str = "resources: [{resources: [secrets], providers: [{aesgcm: {keys: [{name: a, secret: aaaaaaaaaaaaaaaaaaaaaw==}]}}]}]";
    let etcd = Etcd::start();
    let encrypted = "--encryption-provider-config keys";
    let mut source = Server::prepare_embedded(encrypted);
    source.write("keys", KEYS);
    source.launch().unwrap();
    source.plugin("install @wardle").unwrap();
    flunder(&source, "v1alpha1", "a", "{reference: x}").is(201);
    ["create secret generic s --from-literal a=b", "create serviceaccount robot"]
        .iter()
        .for_each(|words| drop(source.kubectl(words).unwrap()));
    let expected = contents(&source);
    let token = source.kubectl("create token robot").unwrap();

    for storage in [format!("--etcd-servers {}", etcd.url), String::new()] {
        says(run(&source, "backup saved.gz").unwrap(), "Wrote saved.gz");
        let later = flunder(&source, "v1beta1", "after-the-backup", "{}").is(201);
        let mut restored = Server::prepare_embedded(&format!("{encrypted} {storage}"));
        restored.write("keys", KEYS);
        let restore = format!("restore {} {storage}", source.path("saved.gz").display());
        says(run(&restored, &restore).unwrap(), "Restored");
        says(run(&restored, &restore).unwrap_err(), "not empty");
        restored.launch().unwrap();

        assert_eq!(contents(&restored), expected);
        assert_eq!(restored.get("/api/v1/namespaces/default/secrets/s").is(200)["data"]["a"], "Yg==");
        restored.token(token.trim()).get("/api").is(200);
        let old_version = later.meta("resourceVersion").text();
        assert_eq!(
            restored.watch(&format!("{}?resourceVersion={old_version}", flunders("v1beta1"))).next().unwrap()["object"]
                ["code"],
            410
        );
        let path = format!("{}/a", flunders("v1beta1"));
        restored.merge(&path, &format!("metadata: {{resourceVersion: '{old_version}'}}")).is(409);
        restored.merge(&path, "metadata: {labels: {a: b}}").is(200);
        source = restored;
    }
}

#[test]
fn only_an_admin_takes_a_backup_and_a_damaged_one_restores_nothing() {
    let server = Server::start("");
    server.kubectl("create clusterrole paths --verb get --non-resource-url *").unwrap();
    server.kubectl("create clusterrolebinding paths --clusterrole paths --user alice").unwrap();
    server.token("alice").get("/backup").is(403);
    run(&server, "backup whole.gz").unwrap();
    says(run(&server, "restore data --data-dir other").unwrap_err(), "data is a directory");
    let whole = std::fs::read(server.path("whole.gz")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 6] ^= 1;
    for (bytes, complaint) in
        [(&whole[..whole.len() - 30], "cut short"), (&flipped, "damaged"), (b"junk", "not an archive")]
    {
        server.write("bad.gz", bytes);
        says(run(&server, "restore bad.gz --data-dir new").unwrap_err(), complaint);
        assert!(!server.path("new").exists());
    }
    says(run(&server, "restore whole.gz").unwrap_err(), "another server is using it");
}

#[test]
fn no_server_starts_on_half_a_restore_and_it_can_be_run_again() {
    let etcd = Etcd::start();
    let source = Server::start("");
    run(&source, "backup whole.gz").unwrap();
    etcd.put(&format!("/wasm-apiserver/{}", store::archive::RESTORING_KEY), b"{}");
    etcd.put("/wasm-apiserver/core/configmaps/default/stray", b"{}");
    let mut server = Server::prepare(&format!("--etcd-servers {}", etcd.url));
    says(server.launch().unwrap_err(), "restore into this store has not finished");
    run(&source, &format!("restore whole.gz --etcd-servers {}", etcd.url)).unwrap();
    server.launch().unwrap();
    server.get("/api/v1/namespaces/default/configmaps/stray").is(404);
}
