use api::{Json, Result, names};
use serde_json::{Value, json};

use super::native::{AGE, Kind, subresources};
use crate::call::Call;
use crate::pipeline;
use crate::strategy::{Habits, Outcome, Write};

/// Stays in `spec.finalizers` until the namespace is empty.
pub const FINALIZER: &str = "kubernetes";

pub fn kind() -> Kind {
    Kind {
        short_names: &["ns"],
        verbs: &["create", "delete", "get", "list", "patch", "update", "watch"],
        habits: Habits { name: names::dns_label, returns_deleted: true, ..Habits::BUILTIN },
        subresources: subresources(true, Some(("finalize", "update"))),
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
        holds: |namespace| !namespace["spec"]["finalizers"].items().is_empty(),
        subresource: finalize,
        ..Kind::cluster("v1", "Namespace")
    }
}

fn label_with_name(namespace: &mut Value) {
    if let Some(name) = namespace.meta("name").as_str().map(String::from) {
        namespace.at("metadata").at("labels").set("kubernetes.io/metadata.name", name);
    }
}

fn prepare(write: &Write<'_>, namespace: &mut Value) {
    label_with_name(namespace);
    match write.old {
        Some(_) if write.target.subresource == "finalize" => {}
        Some(old) => namespace.set("spec", old["spec"].clone()),
        None => {
            let others = namespace["spec"]["finalizers"].items().iter().filter(|name| *name != FINALIZER).cloned();
            namespace.set("spec", json!({ "finalizers": others.chain([FINALIZER.into()]).collect::<Value>() }));
            namespace.set("status", json!({ "phase": "Active" }));
        }
    }
}

fn finalize(_: &Write<'_>, old: &Value, sent: Value) -> Result<Outcome> {
    let mut namespace = old.clone();
    namespace.set("spec", sent["spec"].clone());
    namespace.set_meta("resourceVersion", sent.meta("resourceVersion").clone());
    Ok(Outcome { reply: None, object: Some(namespace) })
}

pub async fn install(call: &Call) -> Result<()> {
    for name in ["default", "kube-system", "kube-public", "kube-node-lease"] {
        pipeline::ensure(call, &call.builtin("", "namespaces", "", name)?, json!({})).await?;
    }
    Ok(())
}
