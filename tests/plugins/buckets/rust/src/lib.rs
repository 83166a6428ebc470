mod blobs;

use std::time::Duration;

use wasm_apiserver_sdk::http;
use wasm_apiserver_sdk::prelude::*;

export!(|_: NoConfig| {
    let buckets = Objects::new("storage.example.com", "v1", "buckets");
    plugin!()
        .serve(blobs::api())
        .run(Controller::new(buckets, reconcile).finalize(finalize).gone(gone))
        .may_in(&["kube-public"], &["get", "create", "patch", "delete"], "rbac.authorization.k8s.io", "roles")
        .may_on(&["photos"], &["update"], "rbac.authorization.k8s.io", "roles")
        .may(&["create"], "", "configmaps")
        .lets("view", &["get"], "blobs.example.com", "blobs")
        .lets("edit", &["create", "delete"], "blobs.example.com", "blobs")
});

#[derive(Deserialize)]
struct Bucket {
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    url: String,
    key_namespace: Option<String>,
}

fn keys() -> Objects {
    Objects::new("rbac.authorization.k8s.io", "v1", "roles")
}

fn reconcile(Bucket { spec }: Bucket, context: &Context) -> Result<Outcome> {
    let request =
        http::Request::new("POST", spec.url).header("authorization", "token").timeout(Duration::from_secs(60));
    let response = match request.json(json!({ "name": format!("größe {}", context.name) })).send()?.successful() {
        Ok(response) => response,
        Err(error) => {
            return Ok(Outcome::new().status(json!({ "reply": "failed" })).warning("Unregistered", "").error(error));
        }
    };
    let namespace = spec.key_namespace.unwrap_or("kube-public".into());
    let metadata = json!({ "name": context.name, "namespace": namespace, "labels": { "applied": "yes" } });
    let mut key =
        keys().apply(json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata }))?;
    key["metadata"]["labels"]["updated"] = "yes".into();
    keys().update(key)?;
    keys().patch_in(&namespace, &context.name, json!({ "metadata": { "labels": { "patched": "yes" } } }))?;
    let outcome = Outcome::new().status(json!({ "reply": response.text() })).requeue_after(Duration::from_secs(90));
    Ok(outcome.event("Registered", format!("generation {}", context.generation)))
}

fn finalize(_: Bucket, context: &Context) -> Result<Outcome> {
    if let Some(key) = keys().get_in::<Value>("kube-public", &context.name)? {
        keys().delete(key)?;
    }
    keys().delete_in("kube-public", &context.name)?;
    Ok(Outcome::new())
}

fn gone(context: &Context) -> Result {
    let note = json!({ "metadata": { "name": "last-gone", "namespace": "default" }, "data": { "name": context.name } });
    Objects::new("", "v1", "configmaps").create(note)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use wasm_apiserver_sdk::testing;

    use super::*;

    fn run() -> Result<Outcome> {
        let mut context = Context::default();
        context.name = "a b".into();
        reconcile(Bucket { spec: Spec { url: "https://store.invalid".into(), key_namespace: None } }, &context)
    }

    #[test]
    fn the_fake_records_calls_and_answers_as_it_is_told() {
        assert_eq!(run().unwrap().requeue_after_seconds, Some(90.0));
        let calls = testing::calls();
        assert_eq!(calls.iter().map(|call| &*call.method).collect::<Vec<_>>(), ["POST", "PATCH", "PUT", "PATCH"]);
        assert_eq!(calls[2].target, "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-public/roles/a%20b");
        testing::answer(|call| {
            (
                if call.method == "PUT" { 409 } else { 200 },
                json!({ "message": "stale", "metadata": call.body["metadata"] }),
            )
        });
        assert_eq!(run().unwrap_err().to_string(), "stale");
    }
}
