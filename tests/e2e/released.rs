//! What a release stored still opens, and its flags still exist. `tests/fixtures/README.md` describes the files.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use api::Json;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::peers::Etcd;
use crate::harness::{BINARY, Server, eventually, output, root};
use crate::wardle::{flunder, flunders};

fn fixtures(name: &str) -> PathBuf {
    root().join("tests/fixtures").join(name)
}

fn unzip(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

/// Runs `check` on a server started from each of a folder's data directory, backup and etcd dump.
fn on_each_store(dir: &Path, check: impl Fn(&Server)) {
    let etcd = Etcd::start();
    let keys = format!("--encryption-provider-config {}", dir.join("encryption.yaml").display());
    let embedded = Server::prepare_embedded(&keys);
    let restored = Server::prepare_embedded(&keys);
    embedded.write("data/store.db", unzip(&dir.join("store.db.gz")));
    output(&mut restored.command(BINARY, &format!("restore {}", dir.join("backup.gz").display()))).unwrap();
    for pair in api::encoding::json::parse_stored(&unzip(&dir.join("etcd.json.gz"))).unwrap().items() {
        let [key, value] = ["key", "value"].map(|part| BASE64_STANDARD.decode(pair[part].text()).unwrap());
        etcd.put(&String::from_utf8(key).unwrap(), &value);
    }
    for mut server in [embedded, restored, Server::prepare(&format!("{keys} --etcd-servers {}", etcd.url))] {
        server.launch().unwrap();
        check(&server);
    }
}

fn has_the_stored_objects(server: &Server) {
    assert_eq!(server.get(&format!("{}/first", flunders("v1beta1"))).is(200)["spec"]["flunderReference"], "second");
    assert_eq!(server.token("alice").get("/api/v1/namespaces/default/secrets/hidden").is(200)["data"]["a"], "Yg==");
    assert_eq!(server.get("/apis/ports.example.com/v1/charts/coast").is(200)["scale"], 9007199254740993_i64);
    flunder(server, "v1beta1", "invalid", "{referenceType: Other}").is(422);
    flunder(server, "v1beta1", "new", "{}").is(201);
}

#[test]
fn what_format_1_stored_opens_whole() {
    on_each_store(&fixtures("format-1"), has_the_stored_objects);
}

#[test]
fn a_plugin_that_a_release_upgraded_rolls_back_and_one_that_it_removed_gets_its_objects_back() {
    let dir = fixtures("release-0.1.0");
    let removed_digest = std::fs::read_to_string(dir.join("removed.digest")).unwrap();
    let widget = |plugin: &str| format!("/apis/{plugin}.example.com/v1/namespaces/default/widgets/first");
    on_each_store(&dir, |server| {
        has_the_stored_objects(server);
        server.merge(&widget("upgraded"), "spec: {size: 1}").refused(422, "can only grow");
        server.plugin("rollback upgraded").unwrap();
        server.merge(&widget("upgraded"), "spec: {size: 1}").refused(422, "may not shrink");

        server.get(&widget("removed")).is(404);
        let plugin = format!("{{metadata: {{name: removed}}, spec: {{digest: '{}'}}}}", removed_digest.trim());
        server.post("/apis/wasm-apiserver.io/v1alpha1/plugins", &plugin).is(201);
        eventually("the plugin to be served", || server.get(&widget("removed")).body["spec"]["size"] == 3);
    });
}

/// Each flag in a command's help, alone and with each default and possible value that follows it.
fn flags(help: &str) -> BTreeSet<String> {
    let mut facts = BTreeSet::new();
    let mut flag = "";
    for line in help.lines().map(str::trim) {
        for name in line.split([' ', ',', '[']).filter(|word| !word.is_empty()).take_while(|word| word.starts_with('-'))
        {
            flag = name;
            facts.insert(name.to_owned());
        }
        for label in ["default", "possible values"] {
            let values = line.split_once(&format!("[{label}: ")).and_then(|(_, rest)| rest.split(']').next());
            facts.extend(
                values.into_iter().flat_map(|values| values.split(", ")).map(|value| format!("{flag} {label} {value}")),
            );
        }
    }
    facts
}

#[test]
fn every_released_flag_still_exists_with_its_default() {
    let released = std::fs::read_to_string(fixtures("release-0.1.0/help.txt")).unwrap();
    let mut checked = 0;
    for section in format!("\n{released}").split("\n$ ").skip(1) {
        let (command, help) = section.split_once('\n').unwrap();
        let present = flags(&output(Command::new(BINARY).args(command.split(' ')).arg("-h")).unwrap());
        assert_eq!(flags(help).difference(&present).collect::<Vec<_>>(), [""; 0], "in {command}");
        checked += flags(help).len();
    }
    assert!(checked > 150, "{checked}");
}
