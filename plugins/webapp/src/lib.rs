//! A whole operator: the WebApp API, and the controller that runs each as a Deployment behind a Service.

use wasm_apiserver_sdk::k8s::Conditions;
use wasm_apiserver_sdk::prelude::*;

const GROUP: &str = "apps.example.com";

export!(|_: NoConfig| {
    let controller = Controller::new(Objects::of::<WebApp>(GROUP), reconcile)
        .owns(deployments())
        .owns(Objects::new("", "v1", "services"));
    plugin!().serve(Api::<WebApp>::new(GROUP)).run(controller)
});

fn deployments() -> Objects {
    Objects::new("apps", "v1", "deployments")
}

/// An image that is kept running, and may be reached on a port.
#[derive(Serialize, Deserialize, JsonSchema)]
struct WebApp {
    spec: Spec,
    status: Option<Status>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Spec {
    /// The container image to run.
    #[schemars(length(min = 1))]
    image: String,
    /// How many copies to run.
    #[serde(default = "one")]
    #[schemars(range(max = 10_000))]
    replicas: u32,
    /// The port that it listens on. With one, it gets a Service.
    #[schemars(range(min = 1))]
    port: Option<u16>,
}

fn one() -> u32 {
    1
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    /// How many copies are ready.
    ready_replicas: u32,
    /// The generation of the spec that this status describes.
    observed_generation: i64,
    conditions: Conditions,
}

#[hooks]
impl Resource for WebApp {
    const KIND: &str = "WebApp";
    const PLURAL: &str = "webapps";
    const VERSION: &str = "v1";
    const STATUS_SUBRESOURCE: bool = true;
    const COLUMNS: &[Column] = &[
        Column::string("Image").at(".spec.image"),
        Column::integer("Replicas").at(".spec.replicas"),
        Column::integer("Ready").at(".status.readyReplicas"),
        Column::AGE,
    ];

    fn validate(&self, _: Option<&Self>, request: &Request, errors: &mut Errors) -> Result {
        let name = &request.name;
        if name.len() > 63 || name.contains('.') || !name.starts_with(|first: char| first.is_ascii_lowercase()) {
            errors.invalid(
                "metadata.name",
                name,
                "must suit a Service: a letter first, no dots, at most 63 characters",
            );
        }
        Ok(())
    }
}

fn children(name: &str, spec: &Spec) -> Vec<Value> {
    let labels = json!({ "apps.example.com/webapp": name });
    let ports = spec.port.map(|port| json!([{ "containerPort": port }]));
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": name },
        "spec": {
            "replicas": spec.replicas,
            "selector": { "matchLabels": labels },
            "template": {
                "metadata": { "labels": labels },
                "spec": { "containers": [{ "name": "app", "image": spec.image, "ports": ports }] },
            },
        },
    });
    let service = spec.port.map(|port| {
        json!({
            "apiVersion": "v1", "kind": "Service", "metadata": { "name": name },
            "spec": { "selector": labels, "ports": [{ "name": "app", "port": port }] },
        })
    });
    [deployment].into_iter().chain(service).collect()
}

fn reconcile(app: WebApp, context: &Context) -> Result<Outcome> {
    // Since this reads the Deployment, it runs again whenever that changes.
    let deployment: Value = deployments().get_in(&context.namespace, &context.name)?.unwrap_or_default();
    let mut status = app.status.unwrap_or_default();
    status.observed_generation = context.generation;
    status.ready_replicas = deployment["status"]["readyReplicas"].as_u64().unwrap_or_default() as u32;

    let is_current = deployment["spec"]["template"]["spec"]["containers"][0]["image"] == *app.spec.image;
    let is_ready = is_current && status.ready_replicas >= app.spec.replicas;
    let reason = if is_ready { "ReplicasReady" } else { "WaitingForReplicas" };
    let message = format!("{} of {} replicas are ready", status.ready_replicas, app.spec.replicas);
    context.set_condition(&mut status.conditions, "Ready", is_ready, reason, message);

    Ok(Outcome::new().children(children(&context.name, &app.spec)).status(status))
}
