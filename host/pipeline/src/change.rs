//! The ways in which an update can say what the new object is.

use api::builtin::Type;
use api::encoding::Parsed;
use api::object::assign;
use api::options::{FieldValidation, WriteOptions};
use api::schema::Shape;
use api::status::Subject;
use api::{FieldErrors, Json, Operation, Result, Status, Subresource, patch};
use serde_json::{Value, json};

use model::{Attributes, SubresourceResult};

use crate::admission_chain::AdmissionChain;
use crate::conform::{Arrival, ConformError, conform};
use crate::{ownership, scale};

pub enum Change<'a> {
    Replace(Parsed),
    JsonPatch(Parsed),
    MergePatch(Parsed),
    StrategicPatch(Parsed),
    Apply(Parsed),
    /// A controller's own change.
    Edit(&'a (dyn Fn(&mut Value) + Sync)),
    /// The body of a request to a custom subresource.
    Custom(Option<Value>),
}

impl Change<'_> {
    /// `old` with this change made, as plain JSON. Apply and custom subresources need more than that.
    fn applied_to(&self, old: &Value, shape: Shape<'_>) -> Result<Value> {
        let mut object =
            if let Self::Replace(sent) | Self::Apply(sent) = self { sent.value.clone() } else { old.clone() };
        match self {
            Self::JsonPatch(sent) => patch::json::apply(&mut object, &sent.value)?,
            Self::MergePatch(sent) => patch::merge(&mut object, &sent.value),
            Self::StrategicPatch(sent) => patch::strategic::apply(&mut object, &sent.value, shape)?,
            Self::Edit(edit) => edit(&mut object),
            Self::Replace(_) | Self::Apply(_) | Self::Custom(_) => {}
        }
        Ok(object)
    }

    fn duplicates(&self) -> &[String] {
        match self {
            Self::Replace(sent) | Self::MergePatch(sent) | Self::StrategicPatch(sent) | Self::Apply(sent) => {
                &sent.duplicates
            }
            _ => &[],
        }
    }

    /// The new object, conformed and with its ownership recorded. Only a custom subresource may have none.
    pub(super) async fn propose(
        &self,
        admission: &AdmissionChain,
        write: &Attributes<'_>,
        options: &WriteOptions,
    ) -> Result<SubresourceResult> {
        let target = write.target;
        let old = write.old.unwrap_or(&Value::Null);
        let mut outcome = SubresourceResult::default();
        let mut object = match self {
            _ if target.subresource == Subresource::Scale => {
                Box::pin(propose_scale(admission, write, self, options)).await?
            }
            Self::Apply(config) => ownership::apply(target, options, write.old, &config.value).await?,
            Self::Custom(body) => {
                let mut body = body.clone();
                // A body with a kind of its own is what the request creates, and so is what admission judges.
                if let Some(body) = body.as_mut().filter(|body| body.is_object() && target.body_kind().is_some()) {
                    let create = Attributes { operation: Operation::Create, old: None, ..*write };
                    target.served.strategy().default_body(body);
                    admission.mutate(&create, body).await?;
                    admission.validate(&create, body).await?;
                }
                outcome = target
                    .served
                    .strategy()
                    .subresource(&Attributes { operation: Operation::Connect, ..*write }, old, body.as_ref())
                    .await?;
                let Some(object) = outcome.object.take() else { return Ok(outcome) };
                object
            }
            _ => self.applied_to(old, target.served.schema().root())?,
        };
        let is_patch = matches!(self, Self::JsonPatch(_) | Self::MergePatch(_) | Self::StrategicPatch(_));
        let validation =
            if matches!(self, Self::Custom(_) | Self::Edit(_)) { FieldValidation::Ignore } else { options.validation };
        let arrival = Arrival { duplicates: self.duplicates(), is_applied: matches!(self, Self::Apply(_)) };
        conform(write.context, target, &mut object, arrival, validation).await.map_err(|error| match error {
            ConformError::Undecodable { problem, .. } if is_patch => invalid_patch(&problem),
            other => other.into(),
        })?;
        if object.name() != target.name {
            return Err(Status::bad_request(format!(
                "the name of the object ({}) does not match the name on the URL ({})",
                object.name(),
                target.name
            )));
        }
        if !matches!(self, Self::Apply(_)) {
            ownership::record(target, options, write.old, &mut object).await;
        }
        Ok(SubresourceResult { object: Some(object), ..outcome })
    }
}

/// A patch whose result cannot be decoded is a 422, where the same object in a PUT would be a 400.
fn invalid_patch(problem: &str) -> Status {
    let mut errors = FieldErrors::default();
    errors.invalid("patch", "", problem);
    Subject { group: "", kind: "", name: "" }.invalid(&errors.0)
}

/// The parent object, with a change to its `Scale` made and admitted.
async fn propose_scale(
    admission: &AdmissionChain,
    write: &Attributes<'_>,
    change: &Change<'_>,
    options: &WriteOptions,
) -> Result<Value> {
    let target = write.target;
    let old = write.old.unwrap_or(&Value::Null);
    let paths = target.served.declared().subresources.scale.as_ref().ok_or_else(Status::no_route)?;
    let old_scale = scale::of(&target.served, old)?;
    let mut scale = change.applied_to(&old_scale, Shape::unknown())?;
    Type::named("Scale")
        .normalize(&mut scale)
        .map_err(|problem| Status::bad_request(format!("the body cannot be handled as a Scale: {problem}")))?;
    scale.set_default("apiVersion", "autoscaling/v1");
    scale.set_default("kind", "Scale");
    if scale["kind"] != "Scale" {
        return Err(Status::bad_request(format!("{} cannot be handled as a Scale", scale["kind"])));
    }
    let on_scale = Attributes { old: Some(&old_scale), ..*write };
    admission.mutate(&on_scale, &mut scale).await?;
    admission.validate(&on_scale, &scale).await?;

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
