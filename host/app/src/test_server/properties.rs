//! What must hold for any object: it crashes no hook, its defaults are stable, and it survives a trip through every version.

use std::sync::Arc;

use super::TestServer;
use api::object::changes;
use api::schema::generate::Generator;
use api::{Json, Result, Status};
use model::{HookFailure, RequestContext, Served};
use serde_json::{Value, json};
use sources::stored_data;
use store::cache::Object;

const GENERATED: usize = 200;
const BATCH: usize = 20;

/// The outcome for one version of one resource.
pub struct Findings {
    pub subject: String,
    pub generated: usize,
    /// Those that the schema and the plugin accept. Only they need survive conversion.
    pub valid: usize,
    /// What went wrong with the smallest object that fails, and that object.
    pub failure: Option<(String, Value)>,
}

impl TestServer {
    /// `samples` are the author's own objects. They are checked too, and lend their strings to the generated ones.
    pub async fn check_properties(&self, plugin: &str, samples: &[Value]) -> Result<Vec<Findings>> {
        let loaded =
            self.resources.loader.running(plugin).ok_or_else(|| Status::internal("the plugin is not running"))?;
        let context = self.resources.pipeline.internal_context();
        let mut all = Vec::new();
        for served in loaded.resources.iter().flat_map(|resource| resource.all_versions()) {
            let schema = served.declared().schema.parse();
            let mut generator = Generator::new(&schema, samples, 1);
            let own = samples
                .iter()
                .filter(|sample| sample["apiVersion"] == served.api_version() && sample["kind"] == served.kind());
            let mut objects: Vec<Value> = own.cloned().chain((0..GENERATED).map(|_| generator.object())).collect();
            objects.sort_by_cached_key(|object| object.to_string().len());
            let subject = format!("{} {}", served.resource.definition.full_name(), served.declared().name);
            let mut findings = Findings { subject, generated: objects.len(), valid: 0, failure: None };
            for batch in objects.chunks(BATCH) {
                findings.failure = check(&context, &served, batch, &mut findings.valid).await.err();
                if findings.failure.is_some() {
                    break;
                }
            }
            all.push(findings);
        }
        Ok(all)
    }
}

async fn check(
    context: &RequestContext,
    served: &Served,
    batch: &[Value],
    valid: &mut usize,
) -> Result<(), (String, Value)> {
    let namespace = if served.is_namespaced() { "default" } else { "" };
    let stored = Arc::new(Object::new(&store::cache::object_key(namespace, "generated"), 1, b"{}"));
    let identify = |mut object: Value| {
        object.set("apiVersion", served.api_version());
        object.set("kind", served.kind());
        object.set("metadata", json!({ "name": stored.name() }));
        object.set_meta("namespace", served.is_namespaced().then_some(namespace));
        let mut errors = api::FieldErrors::default();
        served.schema().apply_defaults(&mut object);
        served.schema().validate(&object, None, &mut errors);
        errors.is_empty().then_some(object)
    };
    let sent: Vec<Value> = batch.iter().cloned().filter_map(identify).collect();
    let default_all = async |objects: &[Value]| {
        let results = served.default_and_convert(served.api_version(), objects.to_vec()).await.into_iter().zip(objects);
        results
            .map(|(result, object)| result.map_err(|failure| (failure.to_string(), object.clone())))
            .collect::<Result<Vec<_>, _>>()
    };
    let mut once = default_all(&sent).await?;
    for object in once.iter_mut().filter(|_| served.declared().hooks_from.is_some()) {
        // A write gets the hub's defaults too. If that fails, so does the validation below.
        let _ = served.strategy().default(&context.fork(), served, object).await;
    }
    let twice = default_all(&once).await?;
    let mut accepted = Vec::new();
    for (once, twice) in once.into_iter().zip(twice) {
        if once != twice {
            return Err((format!("defaulting it again changes {}", changes(&once, &twice).join(", ")), once));
        }
        match stored_data::validate(context, served, &stored, &once).await {
            Ok(()) => accepted.push(once),
            Err(failure @ HookFailure::Broken(_)) => return Err((failure.to_string(), once)),
            Err(_) => {}
        }
    }
    *valid += accepted.len();
    check_computed(served, accepted.clone()).await?;
    let problem = stored_data::round_trips(served, &accepted).await.into_iter().next();
    problem.map_or(Ok(()), |(index, problem)| Err((problem, accepted.swap_remove(index))))
}

/// Columns and selectable fields are computed from stored objects, which have more metadata.
async fn check_computed(served: &Served, mut objects: Vec<Value>) -> Result<(), (String, Value)> {
    for object in &mut objects {
        object.set_meta("uid", "123e4567-e89b-42d3-a456-426614174000");
        object.set_meta("creationTimestamp", "2024-02-29T12:30:00Z");
        object.set_meta("resourceVersion", "1");
        object.set_meta("generation", 1);
    }
    let mut failures = Vec::new();
    if served.columns().any_computed() {
        failures.extend(served.strategy().cells(&objects).await.into_iter().map(Result::err).zip(&objects));
    }
    if served.declared().selectable_fields.iter().any(|field| field.json_path.is_empty()) {
        failures.extend(served.strategy().fields(&objects).await.into_iter().map(Result::err).zip(&objects));
    }
    failures.into_iter().find_map(|(failure, object)| Some((failure?.to_string(), object.clone()))).map_or(Ok(()), Err)
}
