//! The order of admission and validation, which every create and update takes.

use api::schema::Schema;
use api::{FieldErrors, Json, Result, Subresource, metadata, names};
use model::{Attributes, Origin};
use serde_json::Value;

use crate::admission_chain::AdmissionChain;
use crate::{conform, scale};

/// Takes a pruned and defaulted object through mutating admission.
pub async fn mutate(admission: &AdmissionChain, write: &Attributes<'_>, object: &mut Value) -> Result<()> {
    if admission.mutate(write, object).await? {
        conform::apply_defaults(write.context, &write.target.served, object).await?;
    }
    Ok(())
}

/// Takes a mutated object through its strategy, validation and validating admission.
pub async fn admit(admission: &AdmissionChain, write: &Attributes<'_>, object: &mut Value) -> Result<()> {
    let served = &write.target.served;
    set_host_fields(write, object);
    let prepared = served.strategy().prepare(write, object).await;
    prepared.map_err(|failure| write.prefer_schema_errors(object, failure))?;
    update_generation(write, object);
    validate(write, object).await?;
    if matches!(served.resource.origin, Origin::Crd { .. }) {
        metadata::finalizer_warnings(object, write.old).for_each(|warning| write.context.warn(&warning));
    }
    admission.validate(write, object).await
}

/// Sets the metadata that the host owns, and keeps each endpoint to its own part of the object.
fn set_host_fields(write: &Attributes<'_>, object: &mut Value) {
    let served = &write.target.served;
    let splits_status = served.has_status() && !served.resource.definition.strategy.own_status;
    let Some(old) = write.old else {
        metadata::HOST_OWNED.iter().for_each(|key| object.set_meta(key, Value::Null));
        object.set_meta("uid", uuid::Uuid::new_v4().to_string());
        object.set_meta("creationTimestamp", api::time::seconds(write.context.time));
        if splits_status {
            object.unset("status");
        }
        return;
    };
    match write.target.subresource {
        Subresource::Status if splits_status => {
            let mut sent = std::mem::replace(object, old.clone());
            object.set("status", sent.unset("status"));
            object.set_meta("managedFields", sent.at("metadata").unset("managedFields"));
        }
        _ if splits_status && !write.target.has_handler() => object.set("status", old["status"].clone()),
        _ => {}
    }
    for key in metadata::HOST_OWNED {
        // A changed uid, or a deletion made up by the client, is left for validation to refuse.
        let is_checked = key == "uid" || (key.starts_with("deletion") && !old.is_deleting());
        if !is_checked || object.meta(key).is_null() {
            object.set_meta(key, old.meta(key).clone());
        }
    }
}

fn update_generation(write: &Attributes<'_>, object: &mut Value) {
    let served = &write.target.served;
    let is_desired_state =
        |(key, _): &(&String, &Value)| *key != "metadata" && !(*key == "status" && served.has_status());
    let generation = match write.old {
        _ if !served.resource.options.tracks_generation => return,
        Some(old)
            if old.entries().iter().filter(is_desired_state).eq(object.entries().iter().filter(is_desired_state)) =>
        {
            return;
        }
        Some(old) => old.meta("generation").as_i64().unwrap_or_default().saturating_add(1),
        None => 1,
    };
    object.set_meta("generation", generation);
}

async fn validate(write: &Attributes<'_>, object: &Value) -> Result<()> {
    let served = &write.target.served;
    let mut errors = FieldErrors::default();
    let check_name = served.resource.options.validate_name;
    match &served.resource.definition.computed {
        // A review needs no name, and a source may have names that no client could have given.
        Some(computed) if !computed.is_readable() => {
            metadata::validate_at("metadata", &object["metadata"], check_name, &mut errors)
        }
        Some(_) if write.old.is_some() => {
            metadata::validate(object, names::path_segment, served.is_namespaced(), &mut errors)
        }
        _ => metadata::validate(object, check_name, served.is_namespaced(), &mut errors),
    }
    if let Some(old) = write.old {
        metadata::validate_update(object, old, &mut errors);
    }
    let check =
        if write.target.subresource == Subresource::Status { Schema::validate_status } else { Schema::validate };
    fairness::blocking_if(served.schema().is_cold(), || check(served.schema(), object, write.old, &mut errors));
    scale::validate(served, object, &mut errors);
    write.target.validate_rules(write.context, object, write.old, &mut errors).await?;
    if errors.0.iter().all(|error| error.reason != api::field::Reason::TypeInvalid) {
        // A typed hook cannot read an object that breaks its schema, and the schema's errors say why.
        match served.strategy().validate(write, object, &mut errors).await {
            Err(failure) if !failure.is_broken() || errors.is_empty() => return Err(failure.into()),
            _ => {}
        }
    }
    errors.finish(served.invalid_subject(object.name()))
}
