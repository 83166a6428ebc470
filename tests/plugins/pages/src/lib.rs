//! The benchmark's operator: two ConfigMaps for each Page. `tests/clients/go/pages-operator` is the same in Go.

use wasm_apiserver_sdk::prelude::*;

const GROUP: &str = "bench.example.com";

export!(|_: NoConfig| {
    let controller = Controller::new(Objects::of::<Page>(GROUP), reconcile).owns(Objects::new("", "v1", "configmaps"));
    plugin!().serve(Api::<Page>::new(GROUP)).run(controller)
});

#[derive(Serialize, Deserialize, JsonSchema)]
struct Page {
    spec: Spec,
    status: Option<Status>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Spec {
    text: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
}

#[hooks]
impl Resource for Page {
    const KIND: &str = "Page";
    const PLURAL: &str = "pages";
    const VERSION: &str = "v1";
    const STATUS_SUBRESOURCE: bool = true;
}

fn reconcile(page: Page, context: &Context) -> Result<Outcome> {
    let child = |part| {
        let metadata = json!({ "name": format!("{}-{part}", context.name) });
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { "text": page.spec.text } })
    };
    Ok(Outcome::new().children(["head", "body"].map(child)).status(Status { observed_generation: context.generation }))
}
