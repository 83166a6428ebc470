//! The kind CustomResourceDefinition itself: its defaults and its validation.

use api::definition::{self, Definition, Dialect};
use api::object::{condition, set_condition};
use api::{FieldErrors, Json, Result, Status};

use crate::builtins::{Kind, with_status};
use model::{Attributes, StrategyOptions};
use serde_json::{Value, json};

/// Keeps a CRD until its objects have gone.
pub const FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";
pub const APPROVAL: &str = "api-approved.kubernetes.io";

pub fn kind() -> Kind {
    Kind {
        short_names: &["crd", "crds"],
        options: StrategyOptions { return_deleted_object: true, ..StrategyOptions::CUSTOM },
        subresources: with_status(),
        default,
        prepare,
        validate,
        begin_delete: |crd| {
            api::metadata::set_finalizer(crd, FINALIZER, true);
            set_condition(
                crd,
                "Terminating",
                true,
                "InstanceDeletionPending",
                "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon",
            );
        },
        ..Kind::cluster("apiextensions.k8s.io/v1", "CustomResourceDefinition")
    }
}

fn default(crd: &mut Value) {
    let spec = crd.at("spec");
    if let Some(kind) = spec["names"]["kind"].as_str().filter(|kind| !kind.is_empty()).map(String::from) {
        spec.at("names").set_default("singular", kind.to_lowercase());
        spec.at("names").set_default("listKind", format!("{kind}List"));
    }
    spec.set_default("conversion", json!({ "strategy": "None" }));
    spec.pointer_mut("/conversion/webhook/clientConfig/service")
        .into_iter()
        .for_each(|service| service.set_default("port", 443));
}

fn prepare(write: &Attributes<'_>, crd: &mut Value) {
    let storage = crd["spec"]["versions"]
        .items()
        .iter()
        .find(|version| version["storage"].is_true())
        .map(|version| version["name"].clone());
    let mut stored = crd["status"]["storedVersions"].items().to_vec();
    if let Some(storage) = storage.filter(|storage| !stored.contains(storage) && write.target.subresource.is_none()) {
        stored.push(storage);
        crd.at("status").set("storedVersions", stored);
    }
}

/// Groups of the Kubernetes project need a note of their approval.
pub fn is_protected(group: &str) -> bool {
    ["k8s.io", "kubernetes.io"].iter().any(|domain| group == *domain || group.ends_with(&format!(".{domain}")))
}

fn validate(write: &Attributes<'_>, crd: &Value, errors: &mut FieldErrors) -> Result<()> {
    let mut spec = crd["spec"].clone();
    spec.set_default("versions", json!([]));
    let definition = Definition::from_spec(&spec).map_err(Status::bad_request)?;
    if write.old.is_none_or(|old| old["spec"] != crd["spec"]) {
        if !crd.name().is_empty() && crd.name() != format!("{}.{}", definition.names.plural, definition.group) {
            errors.invalid("metadata.name", crd.name(), "must be spec.names.plural+\".\"+spec.group");
        }
        definition::validate("spec", &definition, Dialect::Crd, errors);
        validate_conversion(&spec["conversion"], errors);
        if spec["preserveUnknownFields"].is_true() {
            errors.invalid("spec.preserveUnknownFields", true, "cannot set to true, set x-kubernetes-preserve-unknown-fields to true in spec.versions[*].schema instead");
        }
    }
    if is_protected(&definition.group) && crd.meta("annotations")[APPROVAL].text().is_empty() {
        errors.required(
            format!("metadata.annotations[{APPROVAL}]"),
            format!("protected groups must have approval annotation {APPROVAL:?}"),
        );
    }
    for old in write.old.iter().filter(|old| condition(old, "Established")["status"] == "True") {
        errors.immutable("spec.scope", &spec["scope"], &old["spec"]["scope"]);
        errors.immutable("spec.names.kind", &spec["names"]["kind"], &old["spec"]["names"]["kind"]);
    }
    let stored = &crd["status"]["storedVersions"];
    if stored.items().is_empty() {
        errors.invalid("status.storedVersions", stored.clone(), "must have at least one stored version");
    }
    for version in definition
        .versions
        .iter()
        .filter(|version| version.storage && !stored.has_text(&version.name) && !stored.items().is_empty())
    {
        errors.invalid(
            "status.storedVersions",
            stored.clone(),
            format!("must have the storage version {}", version.name),
        );
    }
    for (index, name) in stored.texts().enumerate().filter(|(_, name)| definition.version(name).is_none()) {
        errors.invalid(
            format!("status.storedVersions[{index}]"),
            name,
            "must appear in spec.versions until its objects are migrated and it is removed from here",
        );
    }
    Ok(())
}

fn validate_conversion(conversion: &Value, errors: &mut FieldErrors) {
    let webhook = &conversion["webhook"];
    let config_path = "spec.conversion.webhookClientConfig";
    errors.one_of("spec.conversion.strategy", conversion["strategy"].text(), &["None", "Webhook"]);
    match (conversion["strategy"] == "Webhook", webhook.get("clientConfig")) {
        (false, None) => return,
        (false, Some(_)) => {
            return errors.forbidden(config_path, "should not be set when strategy is not set to Webhook");
        }
        (true, None) => errors.required(config_path, "required when strategy is set to Webhook"),
        (true, Some(config)) => definition::validate_client_config(config_path, config, errors),
    }
    if !webhook["conversionReviewVersions"].texts().any(|version| version == "v1" || version == "v1beta1") {
        errors.required("spec.conversion.conversionReviewVersions", "must include at least one of v1, v1beta1");
    }
}
