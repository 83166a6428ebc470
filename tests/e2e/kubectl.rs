//! Real kubectl's commands, on a plugin's resource, a CRD's and the built-in kinds.

use crate::harness::{Process, Server, eventually, output, probe, says, tool};

fn exercise(server: &Server, strategic: bool) {
    let run = |words: &str| server.kubectl(words).unwrap();
    let write = |value: &str| {
        server.write("thing.yaml", format!("{{apiVersion: probe.example.com/v1, kind: Thing, metadata: {{name: t}}, spec: {{a: {value}, replicas: 1, ports: [{{name: p}}]}}}}").replace("{apiV", "---\n{apiV"))
    };
    let things = "things.v1.probe.example.com";
    let field = |path: &str| run(&format!("get {things} t -o jsonpath={{{path}}}"));
    says(run("explain things.spec --api-version probe.example.com/v1"), "The first letter.");
    says(
        run("explain things.spec --api-version probe.example.com/v1 --output plaintext-openapiv2"),
        "The first letter.",
    );
    write("one");
    run("apply -f thing.yaml");
    write("two");
    says(server.kubectl("diff -f thing.yaml").unwrap_err(), "+  a: two");
    run("apply --server-side -f thing.yaml");
    let _watch = Process::spawn(
        &mut server.command(&tool("kubectl"), &format!("get {things} -w -o wide")),
        &server.path("watch"),
    );
    eventually("the watch to start", || server.read("watch").contains("WIDE"));
    output(
        server.command(&tool("kubectl"), &format!("edit {things} t")).env("KUBE_EDITOR", "perl -pi -e s/two/three/"),
    )
    .unwrap();
    assert_eq!(field(".spec.a"), "three");
    run(&format!(r#"patch {things} t --type json -p [{{"op":"replace","path":"/spec/a","value":"four"}}]"#));
    run(&format!(r#"patch {things} t --type merge --subresource status -p {{"status":{{"phase":"Done"}}}}"#));
    assert_eq!(
        server.kubectl(&format!(r#"patch {things} t -p {{"spec":{{"ports":[{{"name":"q"}}]}}}}"#)).is_ok(),
        strategic
    );
    assert_eq!(field(".spec.ports[*].name"), if strategic { "q p" } else { "p" });
    run(&format!("scale {things} t --current-replicas 1 --replicas 77"));
    eventually("the scale to show", || server.read("watch").contains("77"));
    run(&format!("wait {things} t --for jsonpath={{.status.phase}}=Done"));
    says(run(&format!("describe {things} t")), "four");
    server.write("list.yaml", run(&format!("get {things} -o yaml")));
    run("apply -f list.yaml");
}

#[test]
fn kubectl_works_on_a_plugins_resource() {
    exercise(&Server::with_things(), true);
}

#[test]
fn kubectl_works_on_a_crds_resource() {
    use api::Json;
    let server = Server::start("");
    let mut spec = probe::things("v1")["resources"][0].take();
    let mut version = spec["versions"][0].take();
    version["additionalPrinterColumns"][0].set("jsonPath", ".spec.a");
    version["schema"]["openAPIV3Schema"].unset("definitions");
    version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].unset("tree");
    spec.set("versions", vec![version]);
    server
        .send(
            "POST",
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &serde_json::json!({"metadata": {"name": "things.probe.example.com"}, "spec": spec}),
        )
        .is(201);
    exercise(&server, false);
    says(server.install_probe(&probe::things("v1"), "").unwrap_err(), "CustomResourceDefinition");
    let watch = server.watch(probe::THINGS);
    server.kubectl("delete crd things.probe.example.com").unwrap();
    assert_eq!(watch.last().unwrap()["type"], "DELETED");
}

#[test]
fn kubectl_creates_the_built_in_kinds_in_protobuf() {
    let server = Server::start("");
    let creates = [
        "namespace team",
        "configmap c --from-literal a=b",
        "secret generic s --from-literal a=b",
        "serviceaccount robot",
        "role r --verb get --resource secrets",
        "rolebinding b --role r --serviceaccount team:robot",
    ];
    creates.iter().for_each(|words| says(server.kubectl(&format!("-n team create {words}")).unwrap(), "created"));
    let robot = server.token(server.kubectl("-n team create token robot").unwrap().trim());
    assert_eq!(robot.get("/api/v1/namespaces/team/secrets/s").is(200)["data"]["a"], "Yg==");
    says(server.kubectl("auth whoami").unwrap(), "system:masters");
    says(server.kubectl("-n team auth can-i --list --as system:serviceaccount:team:robot").unwrap(), "secrets");
    let foreign = server.token(server.kubectl("-n team create token robot --audience other").unwrap().trim());
    foreign.get("/api").is(401);
    server.kubectl("-n team delete serviceaccount robot").unwrap();
    server.kubectl("-n team create serviceaccount robot").unwrap();
    robot.get("/api").is(401);
}
