//! The ways in which an update can say what the new object is.

use api::encoding::Parsed;
use api::options::{FieldValidation, WriteOptions};
use api::schema::Shape;
use api::status::Subject;
use api::{FieldErrors, Json, Result, Status, patch};
use serde_json::Value;

use super::{conform, ownership, scale};
use crate::strategy::{CONNECT, Outcome, Write};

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
    pub(super) fn applied_to(&self, old: &Value, shape: Shape<'_>) -> Result<Value> {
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
    pub(super) async fn propose(&self, write: &Write<'_>, options: &WriteOptions) -> Result<Outcome> {
        let (target, old) = (write.target, write.old.unwrap_or(&Value::Null));
        let mut outcome = Outcome::default();
        let mut object = match self {
            _ if target.subresource == "scale" => Box::pin(scale::propose(write, self, options)).await?,
            Self::Apply(config) => ownership::apply(target, options, write.old, &config.value).await?,
            Self::Custom(body) => {
                let mut body = body.clone();
                // A body with a kind of its own is what the request creates, and so is what admission judges.
                if let Some(body) = body.as_mut().filter(|body| body.is_object() && target.body_kind().is_some()) {
                    let create = Write { operation: crate::strategy::CREATE, old: None, ..*write };
                    crate::admission::mutate(&create, body).await?;
                    crate::admission::validate(&create, body).await?;
                }
                outcome = target
                    .served
                    .strategy()
                    .subresource(&Write { operation: CONNECT, ..*write }, old, body.as_ref())
                    .await?;
                let Some(object) = outcome.object.take() else { return Ok(outcome) };
                object
            }
            _ => self.applied_to(old, target.served.schema().root())?,
        };
        let is_patch = matches!(self, Self::JsonPatch(_) | Self::MergePatch(_) | Self::StrategicPatch(_));
        let validation =
            if matches!(self, Self::Custom(_) | Self::Edit(_)) { FieldValidation::Ignore } else { options.validation };
        conform(write.call, target, &mut object, self.duplicates(), validation)
            .await
            .map_err(|refusal| if is_patch { invalid_patch(refusal) } else { refusal })?;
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
        Ok(Outcome { object: Some(object), ..outcome })
    }
}

/// A patch whose result cannot be decoded is a 422, where the same object in a PUT would be a 400.
fn invalid_patch(refusal: Status) -> Status {
    let Some((_, problem)) =
        refusal.message.split_once("cannot be handled as a ").and_then(|(_, rest)| rest.split_once(": "))
    else {
        return refusal;
    };
    let mut errors = FieldErrors::default();
    errors.invalid("patch", "", problem);
    Subject { group: "", kind: "", name: "" }.invalid(&errors.0)
}
