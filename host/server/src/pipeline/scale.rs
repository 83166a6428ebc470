//! The `scale` subresource: a small view of an object's replica counts.

use api::builtin::Type;
use api::object::{assign, lookup};
use api::options::WriteOptions;
use api::schema::Shape;
use api::table::{Column, Columns};
use api::{FieldErrors, Json, Result, Status};
use serde_json::{Value, json};

use super::{Change, ownership};
use crate::admission;
use crate::catalog::Served;
use crate::strategy::Write;

pub fn of(served: &Served, object: &Value) -> Result<Value> {
    let paths = served.declared().subresources.scale.as_ref().ok_or_else(Status::no_route)?;
    let mut scale = json!({
        "apiVersion": "autoscaling/v1", "kind": "Scale",
        "spec": { "replicas": lookup(object, &paths.spec_replicas_path) },
        "status": { "replicas": lookup(object, &paths.status_replicas_path), "selector": paths.label_selector_path.as_ref().map(|path| lookup(object, path)) },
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

/// The parent object, with a change to its `Scale` made and admitted.
pub(super) async fn propose(write: &Write<'_>, change: &Change<'_>, options: &WriteOptions) -> Result<Value> {
    let (target, old) = (write.target, write.old.unwrap_or(&Value::Null));
    let paths = target.served.declared().subresources.scale.as_ref().ok_or_else(Status::no_route)?;
    let old_scale = of(&target.served, old)?;
    let mut scale = change.applied_to(&old_scale, Shape::unknown())?;
    Type::named("Scale")
        .normalize(&mut scale)
        .map_err(|problem| Status::bad_request(format!("the body cannot be handled as a Scale: {problem}")))?;
    scale.set_default("apiVersion", "autoscaling/v1");
    scale.set_default("kind", "Scale");
    if scale["kind"] != "Scale" {
        return Err(Status::bad_request(format!("{} cannot be handled as a Scale", scale["kind"])));
    }
    let on_scale = Write { old: Some(&old_scale), ..*write };
    admission::mutate(&on_scale, &mut scale).await?;
    admission::validate(&on_scale, &scale).await?;

    let is_apply = matches!(change, Change::Apply(_));
    let mut object =
        if is_apply { json!({ "apiVersion": old["apiVersion"], "kind": old["kind"] }) } else { old.clone() };
    object.set_meta("name", scale.name());
    assign(&mut object, &paths.spec_replicas_path, scale["spec"]["replicas"].as_i64().unwrap_or_default().into());
    if let Some(revision) = scale.meta("resourceVersion").as_str() {
        object.set_meta("resourceVersion", revision);
    }
    if is_apply { ownership::apply(target, options, write.old, &object).await } else { Ok(object) }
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
