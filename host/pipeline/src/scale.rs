//! The `scale` subresource: a small view of an object's replica counts.

use api::builtin::Type;
use api::object::lookup;

use api::selector::LabelSelector;
use api::table::{Column, Columns};
use api::{FieldErrors, Json, Result, Status};
use serde_json::{Value, json};

use model::{Origin, Served};

pub fn of(served: &Served, object: &Value) -> Result<Value> {
    let paths = served.declared().subresources.scale.as_ref().ok_or_else(Status::no_route)?;
    let selector = paths.label_selector_path.as_ref().map(|path| match lookup(object, path) {
        selector @ Value::Object(_) if matches!(served.resource.origin, Origin::Plugin(_)) => {
            LabelSelector::format_object(selector).into()
        }
        text => text.clone(),
    });
    let mut scale = json!({
        "apiVersion": "autoscaling/v1", "kind": "Scale",
        "spec": { "replicas": lookup(object, &paths.spec_replicas_path) },
        "status": { "replicas": lookup(object, &paths.status_replicas_path), "selector": selector },
    });
    for key in ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"] {
        scale.set_meta(key, object.meta(key).clone());
    }
    Type::named("Scale").normalize(&mut scale).map_err(Status::internal)?;
    Ok(scale)
}

pub fn columns() -> Columns {
    let declared = [
        ("Desired", "integer", ".spec.replicas", "How many replicas are wanted."),
        ("Available", "integer", ".status.replicas", "How many replicas there are."),
        ("Age", "date", ".metadata.creationTimestamp", "The time since it was created."),
    ];
    Columns::new(&declared.map(|(name, kind, path, description)| Column {
        name: name.into(),
        kind: kind.into(),
        json_path: path.into(),
        description: description.into(),
        ..Column::default()
    }))
}

/// What a GET answers. It needs a replica count to show.
pub fn read(served: &Served, object: &Value) -> Result<Value> {
    match served
        .declared()
        .subresources
        .scale
        .as_ref()
        .filter(|paths| lookup(object, &paths.spec_replicas_path).is_null())
    {
        Some(paths) => {
            Err(Status::internal(format!("the spec replicas field {:?} does not exist", paths.spec_replicas_path)))
        }
        None => of(served, object),
    }
}

pub(super) fn validate(served: &Served, object: &Value, errors: &mut FieldErrors) {
    for path in served
        .declared()
        .subresources
        .scale
        .iter()
        .flat_map(|paths| [&paths.spec_replicas_path, &paths.status_replicas_path])
    {
        let parent = lookup(object, path.rsplit_once('.').unwrap_or_default().0);
        match lookup(object, path).as_i64() {
            None if !lookup(object, path).is_null() || !(parent.is_null() || parent.is_object()) => {
                errors.invalid(path, 0, "should be an integer")
            }
            Some(count @ ..0) => errors.invalid(path, count, "should be a non-negative integer"),
            Some(count) if count > i32::MAX.into() => {
                errors.invalid(path, count, format!("should be less than or equal to {}", i32::MAX))
            }
            _ => {}
        }
    }
}
