//! The CRD that takes over from one of a plugin's resources.

use anyhow::{Result, ensure};
use api::Json;
use api::definition::{Definition, is_reserved_group};
use api::plugin::adoption::{SIDE_VERSION, SUCCESSOR_ANNOTATION};
use serde_json::{Value, json};

use crate::operator::adoption::adopt::ADOPTED_ANNOTATION;

const APPROVAL_ANNOTATION: &str = "api-approved.kubernetes.io";

/// It has the plugin's schemas, since the objects may have outgrown those of `present`, the CRD that was adopted.
pub fn crd(definition: &Definition, stored_in: &str, present: &Value, plugin_uid: &str) -> Result<Value> {
    let mut crd = crate::author::crds::crd(definition);
    let stored = definition.versions.iter().find(|own| own.name == stored_in && own.served);
    ensure!(
        stored.is_some(),
        "{} is stored as {stored_in}, which is not served: run `plugin migrate` first",
        crd.name()
    );
    // A CRD would convert by changing `apiVersion` alone, and lose the fields that differ.
    let all = crd["spec"]["versions"].items().iter().zip(&definition.versions);
    let alike = all.filter(|(_, own)| stored.is_some_and(|stored| stored.schema == own.schema));
    let mut versions: Vec<Value> = alike.map(|(version, _)| version.clone()).collect();
    versions.iter_mut().for_each(|version| version.set("storage", version["name"] == stored_in));
    // A cluster refuses to drop a version that it has ever stored objects in.
    for name in present["status"]["storedVersions"].texts() {
        if versions.iter().all(|own| own["name"] != name) {
            versions.push(schemaless(name, false));
        }
    }
    crd.at("spec").set("versions", versions);
    let annotations = crd.at("metadata").at("annotations");
    annotations.set(SUCCESSOR_ANNOTATION, plugin_uid);
    if is_reserved_group(&definition.group)
        || [".k8s.io", ".kubernetes.io"].iter().any(|end| definition.group.ends_with(end))
    {
        let approval = present.meta("annotations")[APPROVAL_ANNOTATION].as_str();
        annotations.set(APPROVAL_ANNOTATION, approval.unwrap_or("unapproved, and served by a plugin before"));
    }
    Ok(crd)
}

fn schemaless(name: &str, is_served: bool) -> Value {
    let schema = json!({ "type": "object", api::schema::PRESERVE_UNKNOWN: true });
    json!({ "name": name, "served": is_served, "storage": false, "schema": { "openAPIV3Schema": schema } })
}

pub fn with_side_version(crd: &Value) -> Value {
    let mut crd = crd.clone();
    let versions = [crd["spec"]["versions"].items(), &[schemaless(SIDE_VERSION, true)]].concat();
    crd.at("spec").set("versions", versions);
    crd
}

pub fn remove_side_version(crd: &mut Value) {
    let others: Value =
        crd["spec"]["versions"].items().iter().filter(|own| own["name"] != SIDE_VERSION).cloned().collect();
    crd.at("spec").set("versions", others);
}

/// A merge patch that turns the adopted CRD into this one. Its labels, and others' annotations, stay.
pub fn as_patch(crd: &Value) -> Value {
    let mut patch = json!({ "metadata": { "annotations": crd.meta("annotations") }, "spec": crd["spec"] });
    patch["metadata"]["annotations"][ADOPTED_ANNOTATION] = Value::Null;
    patch["spec"]["conversion"] = json!({ "strategy": "None", "webhook": null });
    patch
}
