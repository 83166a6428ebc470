//! The default roles and bindings, put in place at each start.

use api::rbac::GROUP;
use api::{Json, Result, Status};
use model::RequestContext;
use pipeline::Pipeline;
use serde_json::json;

const AUTOUPDATE: &str = "rbac.authorization.kubernetes.io/autoupdate";

/// Creates what is missing, and adds missing rules and subjects unless the admin has turned that off.
pub async fn install_default_roles(pipeline: &Pipeline) -> Result<()> {
    let context = &pipeline.internal_context();
    let defaults = api::encoding::yaml::parse(include_bytes!("defaults.yaml")).map_err(Status::internal)?.value;
    let mut installs = Vec::new();
    for (name, role) in defaults.entries() {
        let mut metadata = json!({ "labels": { "kubernetes.io/bootstrapping": "rbac-defaults" }, "annotations": { AUTOUPDATE: "true" } });
        let label = |target: &str| format!("rbac.authorization.k8s.io/aggregate-to-{target}");
        if let Some(target) = role["partOf"].as_str() {
            metadata.at("labels").set(&label(target), "true");
        }
        let aggregation = role["rules"]
            .is_null()
            .then(|| json!({ "clusterRoleSelectors": [{ "matchLabels": { label(name): "true" } }] }));
        installs.push(install(
            pipeline,
            context,
            "clusterroles",
            name,
            "rules",
            json!({ "metadata": metadata, "rules": role["rules"], "aggregationRule": aggregation }),
        ));
        let subjects: Vec<_> =
            role["groups"].texts().map(|group| json!({ "kind": "Group", "apiGroup": GROUP, "name": group })).collect();
        if !subjects.is_empty() {
            let binding = json!({ "metadata": metadata, "subjects": subjects, "roleRef": { "apiGroup": GROUP, "kind": "ClusterRole", "name": name } });
            installs.push(install(pipeline, context, "clusterrolebindings", name, "subjects", binding));
        }
    }
    futures::future::try_join_all(installs).await.map(drop)
}

async fn install(
    pipeline: &Pipeline,
    context: &RequestContext,
    resource: &str,
    name: &str,
    list: &str,
    wanted: serde_json::Value,
) -> Result<()> {
    let target = context.builtin(GROUP, resource, "", name)?;
    let Some(stored) = target.stored().map(|stored| stored.value()) else {
        return pipeline.create_if_absent(context, &target, wanted).await;
    };
    let missing: Vec<_> =
        wanted[list].items().iter().filter(|item| !stored[list].items().contains(item)).cloned().collect();
    if missing.is_empty() || stored.meta("annotations")[AUTOUPDATE] == "false" {
        return Ok(());
    }
    pipeline.edit(context, &target, |object| object.set(list, [object[list].items(), &missing].concat())).await
}
