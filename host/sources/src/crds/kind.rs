//! The kind CustomResourceDefinition itself: its defaults and its validation.

use std::collections::HashSet;

use api::definition::{self, Definition, Dialect};
use api::object::{condition, set_condition};
use api::schema::check::{self, Findings};
use api::{FieldErrors, Json, Result, Status};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::builtins::{Kind, with_status};
use model::{Attributes, StrategyOptions};
use serde_json::{Value, json};

/// Keeps a CRD until its objects have gone.
pub const FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";
pub const APPROVAL: &str = "api-approved.kubernetes.io";

pub fn kind() -> Kind {
    Kind {
        short_names: &["crd", "crds"],
        categories: &["api-extensions"],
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
        fairness::blocking(|| validate_definition(write, &definition, errors));
        validate_conversion(&spec["conversion"], errors);
        let must_stay_valid =
            write.old.is_some_and(|old| condition(old, "Established")["status"] == "True" && !has_bad_ca_bundle(old));
        if must_stay_valid && has_bad_ca_bundle(crd) {
            let bundle = spec["conversion"]["webhook"]["clientConfig"]["caBundle"].clone();
            errors.invalid(
                "spec.conversion.webhookClientConfig.caBundle",
                bundle,
                "unable to load root certificates: unable to parse bytes as PEM block",
            );
        }
        let known: Vec<&str> = write.old.into_iter().flat_map(unknown_formats).collect();
        for format in unknown_formats(crd).filter(|format| !known.contains(format)) {
            write.context.warn(&format!("unrecognized format {format:?}"));
        }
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

/// What the CRD was already accepted with, by an earlier release, is only warned of.
fn validate_definition(write: &Attributes<'_>, definition: &Definition, errors: &mut FieldErrors) {
    let find = |definition: &Definition, mut findings: Findings| {
        definition::validate("spec", definition, Dialect::Crd, &mut findings);
        findings
    };
    let refused = find(definition, Findings::default()).all();
    let old = write.old.filter(|_| !refused.is_empty()).and_then(|old| Definition::from_spec(&old["spec"]).ok());
    let Some(old) = old else { return errors.extend(refused) };
    match find(definition, Findings::forgiving()).inherited_from(find(&old, Findings::forgiving())) {
        Ok(inherited) => {
            inherited.0.iter().for_each(|finding| write.context.warn(&format!("a new CRD would be refused: {finding}")))
        }
        Err(added) => errors.extend(added),
    }
}

fn unknown_formats(crd: &Value) -> impl Iterator<Item = &str> {
    crd["spec"]["versions"]
        .items()
        .iter()
        .flat_map(|version| check::unknown_formats(&version["schema"]["openAPIV3Schema"]))
}

pub fn has_bad_ca_bundle(crd: &Value) -> bool {
    let bundle = crd["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"].as_str();
    bundle.is_some_and(|bundle| {
        transport::parse_certificates(&BASE64_STANDARD.decode(bundle).unwrap_or_default()).is_err()
    })
}

fn validate_conversion(conversion: &Value, errors: &mut FieldErrors) {
    let webhook = &conversion["webhook"];
    let config_path = "spec.conversion.webhookClientConfig";
    errors.one_of("spec.conversion.strategy", conversion["strategy"].text(), &["None", "Webhook"]);
    let (versions_path, versions) = ("spec.conversion.conversionReviewVersions", &webhook["conversionReviewVersions"]);
    if conversion["strategy"] != "Webhook" {
        for (path, _) in [(config_path, &webhook["clientConfig"]), (versions_path, versions)]
            .iter()
            .filter(|(_, value)| !value.items().is_empty() || value.is_object())
        {
            errors.forbidden(path, "should not be set when strategy is not set to Webhook");
        }
        return;
    }
    match webhook.get("clientConfig") {
        None => errors.required(config_path, "required when strategy is set to Webhook"),
        Some(config) => definition::validate_client_config(config_path, config, errors),
    }
    let mut seen = HashSet::new();
    for (index, version) in versions.texts().enumerate() {
        if seen.insert(version) {
            errors.check(format!("{versions_path}[{index}]"), version, api::names::dns_1035_label);
        } else {
            errors.invalid(format!("{versions_path}[{index}]"), version, "duplicate version");
        }
    }
    if seen.is_empty() {
        errors.required(versions_path, "");
    } else if !seen.contains("v1") && !seen.contains("v1beta1") {
        errors.invalid(versions_path, versions.clone(), "must include at least one of v1, v1beta1");
    }
}
