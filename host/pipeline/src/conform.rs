//! Brings what a client or a plugin sent into its resource's shape.

use api::object::nests_deeper;
use api::options::FieldValidation;
use api::schema::Nulls;
use api::{FieldErrors, Json, Result, Status, limits, metadata};
use serde_json::Value;

use model::{HookFailure, RequestContext, Served, Target};

pub enum ConformError {
    /// The object does not fit its resource's type. The `Status` is for a request that sent the whole object.
    Undecodable {
        status: Status,
        problem: String,
    },
    Other(Status),
}

impl From<Status> for ConformError {
    fn from(status: Status) -> Self {
        Self::Other(status)
    }
}

impl From<ConformError> for Status {
    fn from(error: ConformError) -> Self {
        let (ConformError::Undecodable { status, .. } | ConformError::Other(status)) = error;
        status
    }
}

/// How an object came about.
#[derive(Clone, Copy, Default)]
pub struct Arrival<'a> {
    /// The keys that its text repeated.
    pub duplicates: &'a [String],
    /// A server-side apply has already refused unknown fields, and its nulls are meant.
    pub is_applied: bool,
}

/// Checks the object's type and namespace, prunes it, and defaults it.
pub async fn conform(
    context: &RequestContext,
    target: &Target,
    object: &mut Value,
    Arrival { duplicates, is_applied }: Arrival<'_>,
    validation: FieldValidation,
) -> Result<(), ConformError> {
    let served = &target.served;
    check_type(served, object)?;
    let undecodable = |problem| {
        let kind = served.kind();
        let version = &served.declared().name;
        let status =
            Status::bad_request(format!("{kind} in version {version:?} cannot be handled as a {kind}: {problem}"));
        ConformError::Undecodable { status, problem }
    };
    let unknown = served.prune_with(object, if is_applied { Nulls::Keep } else { Nulls::Drop }).map_err(undecodable)?;
    let mut complaints: Vec<String> = duplicates.iter().map(|path| format!("duplicate field {path:?}")).collect();
    complaints.extend(unknown.iter().filter(|_| !is_applied).map(|path| format!("unknown field {path:?}")));
    match validation {
        FieldValidation::Strict if !complaints.is_empty() => {
            return Err(undecodable(format!("strict decoding error: {}", complaints.join(", "))));
        }
        FieldValidation::Warn => complaints.iter().for_each(|complaint| context.warn(complaint)),
        _ => {}
    }
    if served.is_namespaced() && !object.namespace().is_empty() && object.namespace() != target.namespace {
        return Err(Status::bad_request(
            "the namespace of the provided object does not match the namespace sent on the request",
        )
        .into());
    }
    object.set_meta("namespace", served.is_namespaced().then_some(target.namespace.as_str()));
    object.set_meta("selfLink", Value::Null);
    let repeated = metadata::dedupe_owners(object);
    if !repeated.is_empty() {
        context.warn(&format!(
            ".metadata.ownerReferences contains duplicate entries, which were dropped; duplicate UID(s) observed: {}",
            repeated.join(", ")
        ));
    }
    if !served.resource.definition.strategy.typed {
        return Ok(apply_defaults(context, served, object).await?);
    }
    served.strategy().default(context, served, object).await.map_err(|failure| match failure {
        HookFailure::Unreadable(status) => {
            let causes = status.details.unwrap_or_default().causes;
            undecodable(causes.iter().map(|cause| cause.message.trim_start_matches("Invalid value: ")).collect())
        }
        other => Status::from(other).into(),
    })
}

fn check_type(served: &Served, object: &mut Value) -> Result<()> {
    if !object.is_object() {
        return Err(Status::bad_request(format!("the body must be an object, not {}", api::object::type_name(object))));
    }
    if served.resource.is_typed() {
        object.set_default("apiVersion", served.api_version());
        object.set_default("kind", served.kind());
    }
    let api_version = object["apiVersion"].text();
    let kind = object["kind"].text();
    if kind.is_empty() {
        return Err(Status::bad_request("Object 'Kind' is missing in the request's body"));
    }
    if api_version != served.api_version() {
        let expected = served.api_version();
        return Err(Status::bad_request(format!(
            "the API version in the data ({api_version}) does not match the expected API version ({expected})"
        )));
    }
    let mut errors = FieldErrors::default();
    match served.resource.is_typed() {
        _ if kind == served.kind() => {}
        true => {
            return Err(Status::bad_request(format!(
                "{kind} in version {api_version:?} cannot be handled as a {}",
                served.kind()
            )));
        }
        false => errors.invalid("kind", kind, format!("must be {}", served.kind())),
    }
    errors.finish(api::status::Subject { kind, ..served.invalid_subject(object.name()) })
}

/// The schema's defaults, then the strategy's.
pub async fn apply_defaults(context: &RequestContext, served: &Served, object: &mut Value) -> Result<()> {
    if served.schema().apply_defaults(object) && nests_deeper(object, limits::NESTING) {
        return Err(Status::bad_request(format!(
            "with its defaults, the object's nesting exceeds the limit of {} levels",
            limits::NESTING
        )));
    }
    let outcome = served.strategy().default(context, served, object).await;
    // A hook may break on an object that does not fit its schema or its type. That is left for validation to report,
    // unless admission mends the object, which is then defaulted again.
    outcome.or_else(|failure| if served.blames_object(&failure, object) { Ok(()) } else { Err(failure.into()) })
}
