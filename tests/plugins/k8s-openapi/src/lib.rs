//! `k8s-openapi`'s types, in a resource with two versions, in a policy and in a controller.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{PodTemplateSpec, Service, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use wasm_apiserver_sdk::prelude::*;

export!(|_: NoConfig| {
    let controller =
        Controller::new(Objects::new("apps", "v1", "deployments"), expose).owns(Objects::new("", "v1", "services"));
    plugin!().serve(Api::<Job<1>>::new("jobs.example.com").spoke::<Job<2>>()).enforce(OneReplica).run(controller)
});

fn expose(deployment: Deployment, context: &Context) -> Result<Outcome> {
    let selector = deployment.spec.and_then(|spec| spec.selector.match_labels);
    let metadata = ObjectMeta { name: Some(context.name.clone()), ..ObjectMeta::default() };
    let service = Service { metadata, spec: Some(ServiceSpec { selector, ..ServiceSpec::default() }), status: None };
    Ok(Outcome::new().children([service]))
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Job<const VERSION: usize> {
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Spec {
    template: Option<PodTemplateSpec>,
    extension: Option<RawExtension>,
}

#[hooks]
impl<const VERSION: usize> Resource for Job<VERSION> {
    const KIND: &str = "Job";
    const PLURAL: &str = "jobs";
    const VERSION: &str = ["", "v1", "v2"][VERSION];
}

impl From<Job<1>> for Job<2> {
    fn from(Job { metadata, spec }: Job<1>) -> Self {
        Self { metadata, spec }
    }
}

impl From<Job<2>> for Job<1> {
    fn from(Job { metadata, spec }: Job<2>) -> Self {
        Self { metadata, spec }
    }
}

struct OneReplica;

#[hooks]
impl Policy for OneReplica {
    type Object = Deployment;

    fn rules(&self) -> Vec<Rule> {
        vec![Rule::on("apps", "deployments")]
    }

    fn mutate(&self, deployment: &mut Deployment, _old: Option<&Deployment>, _: &Request) -> Result {
        deployment.spec.get_or_insert_default().replicas = Some(1);
        Ok(())
    }
}
