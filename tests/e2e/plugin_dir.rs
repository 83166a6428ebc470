//! `--plugin-dir` is followed.

use api::Json;

use crate::harness::{Server, component, eventually, says, variant};
use crate::wardle::{flunder, flunders};

const WARDLE: &str = "/apis/wasm-apiserver.io/v1alpha1/plugins/wardle";

fn with_directory() -> Server {
    let server = Server::prepare("--plugin-dir plugins");
    std::fs::create_dir(server.path("plugins")).unwrap();
    server
}

#[track_caller]
fn serves(server: &Server, bytes: &[u8]) {
    eventually("the file to be served", || {
        server.get(WARDLE).body["status"]["active"]["digest"] == api::plugin::digest(bytes)
    });
}

#[test]
fn files_come_change_and_go_and_a_bad_one_fails_alone() {
    let mut server = with_directory();
    let (first, second) = (std::fs::read(component("wardle")).unwrap(), variant("wardle", 1));
    server.write("plugins/broken.wasm", &first[..9000]);
    server.launch().unwrap();
    says(server.kubectl("get events").unwrap(), "broken.wasm is not applied");
    for version in [&first, &second, &first] {
        server.write("plugins/wardle.wasm", version);
        serves(&server, version);
    }
    flunder(&server, "v1beta1", "kept", "{}").is(201);
    let in_use = |value| {
        eventually("the metric", || server.metric(r#"wasm_apiserver_file_in_use{file="plugins/wardle.wasm"}"#) == value)
    };
    server.write("plugins/wardle.wasm", "");
    in_use(Some(0.0));
    server.get(&flunders("v1beta1")).is(200);
    server.write("plugins/wardle.wasm", &first);
    in_use(Some(1.0));

    let uid = server.get(WARDLE).is(200).uid().to_owned();
    std::fs::rename(server.path("plugins/wardle.wasm"), server.path("plugins/renamed.wasm")).unwrap();
    in_use(None);
    assert_eq!(server.get(WARDLE).is(200).uid(), uid);
    std::fs::remove_file(server.path("plugins/renamed.wasm")).unwrap();
    server.gone(WARDLE);
    server.process = None;
    server.write("plugins/wardle.wasm", &first);
    server.launch().unwrap();
    server.get(&format!("{}/kept", flunders("v1beta1"))).is(200);
}

#[test]
fn a_file_that_is_overridden_or_whose_plugin_is_deleted_says_so() {
    let mut server = with_directory();
    let (first, second) = (std::fs::read(component("wardle")).unwrap(), variant("wardle", 1));
    server.write("plugins/a.wasm", &first);
    server.write("plugins/b.wasm", &second);
    server.launch().unwrap();
    let in_use = |value| {
        let metric = r#"wasm_apiserver_file_in_use{file="plugins/a.wasm"}"#;
        eventually("the metric", || server.metric(metric) == Some(value));
    };
    let is_told = |words| eventually("the Event", || server.kubectl("get events").unwrap().contains(words));
    serves(&server, &second);
    in_use(0.0);
    is_told("b.wasm has the plugin wardle too");
    std::fs::remove_file(server.path("plugins/b.wasm")).unwrap();
    serves(&server, &first);
    in_use(1.0);

    server.delete(WARDLE).is(200);
    in_use(0.0);
    is_told("has been removed by hand");
    std::fs::remove_file(server.path("plugins/a.wasm")).unwrap();
    eventually("the file to be forgotten", || !server.get("/metrics").text.contains("a.wasm"));
    server.write("plugins/a.wasm", &first);
    serves(&server, &first);
}

#[test]
fn a_restart_takes_up_what_changed_meanwhile_and_undoes_nothing_done_by_hand() {
    let mut server = with_directory();
    let (first, second) = (std::fs::read(component("wardle")).unwrap(), variant("wardle", 1));
    server.write("second.wasm", &second);
    server.write("plugins/wardle.wasm", &first);
    // This notes the digest as an earlier release's --plugin-dir did.
    let following = std::mem::replace(&mut server.flags, vec!["--plugin=plugins/wardle.wasm".into()]);
    server.launch().unwrap();
    server.plugin("install second.wasm").unwrap();
    server.flags = following;
    let mut restart_with = |file: Option<&[u8]>| {
        server.process = None;
        match file {
            Some(bytes) => server.write("plugins/wardle.wasm", bytes),
            None => std::fs::remove_file(server.path("plugins/wardle.wasm")).unwrap(),
        }
        server.launch().unwrap();
        server.get(WARDLE).body["status"]["active"]["digest"].as_str().map(String::from)
    };
    for (file, served) in [(&first, &second), (&first, &second), (&second, &second), (&first, &first)] {
        assert_eq!(restart_with(Some(file)), Some(api::plugin::digest(served)));
    }
    assert_eq!(restart_with(None), None);
}

#[test]
fn a_plugin_object_in_the_directory_is_applied_and_a_misspelt_one_is_not() {
    let mut server = with_directory();
    server.write("plugins/wardle.wasm", std::fs::read(component("wardle")).unwrap());
    server.write("plugins/example.yaml", "not: a plugin");
    server.launch().unwrap();
    let digest = server.get(WARDLE).is(200)["spec"]["digest"].take();
    let write = |key: &str| {
        let object = format!(
            "kind: Plugin\nmetadata: {{name: other}}\nspec: {{digest: {digest}, {key}: {{group: other.example.com}}}}\n"
        );
        server.write("plugins/other.plugin.yaml", format!("\u{feff}{}", object.replace('\n', "\r\n")));
    };
    write("confg");
    eventually("the Event", || server.kubectl("get events").unwrap().contains("no field spec.confg"));
    server.write("plugins/other.plugin.yaml", "kind: Plugin\n---\nkind: Plugin\n");
    eventually("the Event", || server.kubectl("get events").unwrap().contains("it has 2 YAML documents"));
    write("config");
    eventually("its API", || server.get("/apis/other.example.com/v1beta1/flunders").code == 200);
    std::fs::remove_file(server.path("plugins/other.plugin.yaml")).unwrap();
    server.gone(&WARDLE.replace("wardle", "other"));
    assert!(!server.read("log").contains("example.yaml"));
}
