use super::kind::{AGE, Handler, Kind, with_status};
use api::definition::{CustomSubresource, Subresources};
use api::metadata::NAMESPACE_FINALIZER;
use api::{Json, Result, Verb, names};
use model::{Attributes, StrategyOptions, SubresourceResult};
use pipeline::Pipeline;
use serde_json::{Value, json};
use std::sync::Arc;

const FINALIZE: &str = "finalize";

pub fn kind() -> Kind {
    let finalize = CustomSubresource { name: FINALIZE.into(), verbs: vec!["update".into()], ..Default::default() };
    Kind {
        short_names: &["ns"],
        verbs: &[Verb::Create, Verb::Delete, Verb::Get, Verb::List, Verb::Patch, Verb::Update, Verb::Watch],
        options: StrategyOptions {
            validate_name: names::dns_label,
            return_deleted_object: true,
            ..StrategyOptions::BUILTIN
        },
        subresources: Subresources { custom: vec![finalize], ..with_status() },
        columns: &[("Status", "string", ".status.phase"), AGE],
        selectable: &[("status.phase", ".status.phase")],
        default: label_with_name,
        prepare,
        validate: |_, namespace, errors| {
            let phase = if namespace.is_deleting() { "Terminating" } else { "Active" };
            if namespace["status"]["phase"] != phase {
                errors.invalid(
                    "status.Phase",
                    namespace["status"]["phase"].clone(),
                    format!("may only be '{phase}' in this state"),
                );
            }
            namespace["spec"]["finalizers"]
                .texts()
                .for_each(|name| errors.check("spec.finalizers", name, names::qualified_name));
            Ok(())
        },
        begin_delete: |namespace| namespace.at("status").set("phase", "Terminating"),
        has_own_finalizers: |namespace| !namespace["spec"]["finalizers"].items().is_empty(),
        handler: Arc::new(Finalize),
        ..Kind::cluster("v1", "Namespace")
    }
}

fn label_with_name(namespace: &mut Value) {
    if let Some(name) = namespace.meta("name").as_str().map(String::from) {
        namespace.at("metadata").at("labels").set("kubernetes.io/metadata.name", name);
    }
}

fn prepare(write: &Attributes<'_>, namespace: &mut Value) {
    label_with_name(namespace);
    match write.old {
        Some(_) if write.target.subresource.as_str() == FINALIZE => {}
        Some(old) => namespace.set("spec", old["spec"].clone()),
        None => {
            let others =
                namespace["spec"]["finalizers"].items().iter().filter(|name| *name != NAMESPACE_FINALIZER).cloned();
            namespace
                .set("spec", json!({ "finalizers": others.chain([NAMESPACE_FINALIZER.into()]).collect::<Value>() }));
            namespace.set("status", json!({ "phase": "Active" }));
        }
    }
}

struct Finalize;

impl Handler for Finalize {
    fn subresource(&self, _: &Attributes<'_>, old: &Value, sent: Value) -> Result<SubresourceResult> {
        let mut namespace = old.clone();
        namespace.set("spec", sent["spec"].clone());
        namespace.set_meta("resourceVersion", sent.meta("resourceVersion").clone());
        Ok(SubresourceResult { object: Some(namespace), ..SubresourceResult::default() })
    }
}

/// Creates the system's namespaces.
pub async fn install(pipeline: &Pipeline) -> Result<()> {
    let context = &pipeline.internal_context();
    for name in ["default", "kube-system", "kube-public", "kube-node-lease"] {
        pipeline.create_if_absent(context, &context.builtin("", "namespaces", "", name)?, json!({})).await?;
    }
    Ok(())
}
