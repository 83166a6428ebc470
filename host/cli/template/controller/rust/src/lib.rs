use wasm_apiserver_sdk::k8s::Conditions;
use wasm_apiserver_sdk::prelude::*;

const GROUP: &str = "PLUGIN-NAME.example.com";

/// A web site, whose page is kept in a ConfigMap.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Site {
    spec: Spec,
    status: Option<Status>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Spec {
    /// What the site is called.
    title: String,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Status {
    conditions: Conditions,
}

#[hooks]
impl Resource for Site {
    const KIND: &str = "Site";
    const PLURAL: &str = "sites";
    const VERSION: &str = "v1";
    const STATUS_SUBRESOURCE: bool = true;
    const COLUMNS: &[Column] = &[Column::string("Ready").at(".status.conditions[0].status"), Column::AGE];
}

/// Says what should exist for one site. The host makes it so, and keeps it so.
fn reconcile(site: Site, context: &Context) -> Result<Outcome> {
    let page = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": { "name": context.name },
        "data": {
            "index.txt": format!("Welcome to {}", site.spec.title),
        },
    });
    let mut status = site.status.unwrap_or_default();
    context.set_condition(&mut status.conditions, "Ready", true, "Published", "");
    Ok(Outcome::new().children([page]).status(status).event("Published", format!("The title is {}", site.spec.title)))
}

export!(|_: NoConfig| {
    let controller = Controller::new(Objects::of::<Site>(GROUP), reconcile).owns(Objects::new("", "v1", "configmaps"));
    plugin!().serve(Api::<Site>::new(GROUP)).run(controller)
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_has_the_title() {
        let site = Site { spec: Spec { title: "Hello".into() }, status: None };
        let children = reconcile(site, &Context::default()).unwrap().children.unwrap();
        assert_eq!(children[0]["data"]["index.txt"], "Welcome to Hello");
    }
}
