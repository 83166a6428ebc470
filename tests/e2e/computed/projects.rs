//! The example whose answer differs for each user.

use super::*;
use crate::harness::root;

const PROJECTS: &str = "/apis/projects.example.com/v1/projects";

fn project(name: &str) -> String {
    format!("{{apiVersion: projects.example.com/v1, kind: Project, metadata: {{name: {name}}}}}")
}

/// `kubectl` acts as an admin, on a server or a cluster that serves the plugin.
pub fn each_user_sees_only_their_own(api: &Api, kubectl: impl Fn(&str) -> Result<String, String>) {
    kubectl(&format!("apply -f {0}/rbac.yaml -f {0}/example.yaml", root().join("plugins/projects").display())).unwrap();
    eventually("the role admin", || kubectl("get clusterrole admin -o yaml").unwrap().contains("namespaces"));
    let [alice, bob] = ["alice", "bob"].map(|user| api.token(user));
    alice.post(PROJECTS, &project("alices")).is(201);
    bob.post(PROJECTS, &project("bobs")).is(201);
    bob.post(PROJECTS, &project("alices")).refused(409, "already exists");
    let mut watches = [(&alice, "alices"), (&bob, "bobs")].map(|(user, own)| {
        eventually("the project", || !names(&user.get(PROJECTS).is(200)).is_empty());
        let list = user.get(PROJECTS).is(200);
        assert_eq!(names(&list), [own]);
        user.watch(&format!("{PROJECTS}?resourceVersion={}", version(&list)))
    });
    alice.get(&format!("{PROJECTS}/bobs")).is(404);
    alice.post("/api/v1/namespaces/alices/configmaps", "{metadata: {name: a}}").is(201);

    kubectl("create rolebinding guest -n website --clusterrole view --user bob").unwrap();
    assert_eq!(next(&mut watches[1]), "ADDED website");
    // Alice's next event is about her own project, so she had none about the other.
    kubectl("label namespace alices touched=yes").unwrap();
    assert_eq!(next(&mut watches[0]), "MODIFIED alices");
    kubectl("delete rolebinding guest -n website").unwrap();
    assert_eq!(next(&mut watches[1]), "DELETED website");
    kubectl("delete project alices").unwrap();
    assert!(std::iter::repeat_with(|| next(&mut watches[0])).take(5).any(|event| event == "DELETED alices"));
}

#[test]
fn two_users_list_and_watch_and_a_new_binding_reaches_one_of_them() {
    let server = Server::with_plugins(&["projects"]);
    each_user_sees_only_their_own(&server, |words| server.kubectl(words));
    server.write("own.yaml", format!("---\n{}", project("own")));
    for _ in 0..2 {
        server.kubectl("--as carol apply -f own.yaml").unwrap();
    }
}
