//! An author's test cases, and how one is judged. `docs/authors/testing-plugins.md` describes the format.

mod reconciled;

use std::path::Path;

use anyhow::{Context, Result, bail};
use api::encoding::{media, yaml};
use api::plugin::recording::Recording;
use api::{Json, Status};
use app::test_server::{Reply, Request, TestServer, TestVerb};
use serde::Deserialize;
use serde_json::{Value, json};

use self::reconciled::Reconciled;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Case {
    pub name: String,
    #[serde(default)]
    pub config: Value,
    #[serde(default)]
    existing: Vec<Value>,
    #[serde(default)]
    existing_children: Vec<Value>,
    #[serde(default)]
    http: Vec<Recording>,
    request: Option<Request>,
    #[serde(default)]
    expect: Expected,
}

/// With no `error`, the request must succeed.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Expected {
    error: Option<ExpectedError>,
    warnings: Option<Vec<String>>,
    #[serde(default, deserialize_with = "given")]
    reply: Option<Value>,
    #[serde(default, deserialize_with = "given")]
    object: Option<Value>,
    cells: Option<Value>,
    children: Option<Vec<Value>>,
    #[serde(default, deserialize_with = "given")]
    status: Option<Value>,
    events: Option<Vec<Value>>,
    #[serde(default)]
    objects: Vec<Value>,
    #[serde(default)]
    absent: Vec<Value>,
    reconcile_error: Option<String>,
    #[serde(default, deserialize_with = "given")]
    requeue_after_seconds: Option<Value>,
}

/// A null that is written out is something to check.
fn given<'de, D: serde::Deserializer<'de>>(source: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(source).map(Some)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExpectedError {
    code: Option<u16>,
    message: Option<String>,
    fields: Option<Vec<String>>,
}

/// A file holds a list of cases, or one case in each document.
pub fn read(path: &Path) -> Result<Vec<Case>> {
    let documents = yaml::parse_all(&std::fs::read(path)?).map_err(anyhow::Error::msg)?;
    if let Some(key) = documents.iter().flat_map(|document| &document.duplicates).next() {
        bail!("{key} is given twice");
    }
    let listed = documents
        .iter()
        .flat_map(|document| document.value.as_array().map_or(std::slice::from_ref(&document.value), Vec::as_slice));
    let read = |(case, number): (&Value, usize)| {
        api::encoding::typed(case)
            .map_err(anyhow::Error::msg)
            .with_context(|| format!("case {number} ({})", case["name"].as_str().unwrap_or("unnamed")))
    };
    listed.zip(1..).map(read).collect()
}

/// The parts of `actual` that `expected` speaks of. A list keeps all its items, and null stands for absent.
fn project(actual: &Value, expected: &Value) -> Value {
    match (actual, expected) {
        (Value::Object(_) | Value::Null, Value::Object(wanted)) if !wanted.is_empty() => {
            Value::Object(wanted.iter().map(|(key, inner)| (key.clone(), project(&actual[key], inner))).collect())
        }
        (Value::Object(_), Value::Object(_)) => json!({}),
        (Value::Array(items), Value::Array(wanted)) => items
            .iter()
            .enumerate()
            .map(|(index, item)| project(item, wanted.get(index).or(wanted.last()).unwrap_or(&Value::Null)))
            .collect(),
        _ => actual.clone(),
    }
}

/// A text that holds the part that was expected counts as that part.
fn containing(actual: &str, part: Option<&String>) -> String {
    part.filter(|part| actual.contains(*part)).map_or(actual, String::as_str).into()
}

/// The notice that CEL rules were not checked counts as a field only `with_notice`.
fn describe(status: &Status, with_notice: bool) -> Value {
    let mut fields: Vec<&str> = status
        .details
        .iter()
        .flat_map(|details| &details.causes)
        .filter(|cause| with_notice || !cause.message.ends_with(api::schema::RULES_NOT_CHECKED))
        .map(|cause| cause.field.as_str())
        .filter(|field| !field.is_empty())
        .collect();
    fields.sort_unstable();
    json!({ "code": status.code, "message": status.message, "fields": fields })
}

impl ExpectedError {
    /// What was expected and what happened. Where nothing was said, whatever happened will do, short of a crash.
    fn compare(&self, status: &Status) -> [Value; 2] {
        let mut actual = describe(status, self.fields.iter().flatten().any(|field| field == "<nil>"));
        actual.set("message", containing(&status.message, self.message.as_ref()));
        let mut expected = actual.clone();
        let code = self.code.map(Value::from).or((status.code >= 500).then(|| "from 400 to 499".into()));
        let fields = self.fields.clone().map(|mut fields| {
            fields.sort();
            json!(fields)
        });
        for (key, value) in [("code", code), ("message", self.message.clone().map(Value::from)), ("fields", fields)] {
            value.into_iter().for_each(|value| expected.set(key, value));
        }
        [expected, actual]
    }
}

impl Case {
    /// The existing objects, and then the request's.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.existing.iter().chain(self.request.iter().map(|request| &request.object))
    }

    /// A case that is only about a request runs no controller.
    fn is_about_controllers(&self, server: &TestServer) -> bool {
        let expect = &self.expect;
        self.request.is_none()
            || !self.existing_children.is_empty()
            || (server.has_controllers() && [&expect.objects, &expect.absent].iter().any(|own| !own.is_empty()))
            || [&expect.children, &expect.events].iter().any(|own| own.is_some())
            || [&expect.status, &expect.requeue_after_seconds].iter().any(|own| own.is_some())
            || expect.reconcile_error.is_some()
    }

    /// Returns the difference between what was expected and what happened, if there is any.
    pub async fn run(&self, server: &mut TestServer) -> Result<Option<String>> {
        server.play(&self.http);
        for (index, object) in self.existing.iter().enumerate() {
            server.store(object).await.with_context(|| format!("existing[{index}]"))?;
        }
        let mut reconciled =
            if self.is_about_controllers(server) { Some(Reconciled::begin(self, server).await?) } else { None };
        let reply = match &self.request {
            Some(request) => server.send(request, media::JSON).await.context("request.object")?,
            None => Reply { outcome: Ok(Value::Null), warnings: Vec::new() },
        };
        let mut expected = json!({});
        let mut actual = json!({});
        let mut note = |key: &str, [wanted, got]: [Value; 2]| {
            expected.set(key, wanted);
            actual.set(key, got);
        };
        match (&self.expect.error, &reply.outcome) {
            (Some(wanted), Err(status)) => note("error", wanted.compare(status)),
            (Some(_), Ok(_)) => note("outcome", ["refused".into(), "accepted".into()]),
            (None, Err(status)) => note("error", [Value::Null, describe(status, false)]),
            (None, Ok(_)) => {}
        }
        if let Some(wanted) = &self.expect.warnings {
            let got = reply.warnings.iter().enumerate().map(|(index, warning)| containing(warning, wanted.get(index)));
            note("warnings", [json!(wanted), got.collect()]);
        }
        let body = reply.outcome.unwrap_or_default();
        if let Some(reconciled) = &mut reconciled {
            reconciled.finish(server, &body).await?.into_iter().for_each(|(key, both)| note(key, both));
        }
        for (key, both) in reconciled::compare_objects(&self.expect, server).await? {
            note(key, both);
        }
        let named = self.request.as_ref().map(|request| request.object.clone());
        let named = named.or(reconciled.map(|own| own.subject())).unwrap_or_default();
        let (object, cells) = self.look(server, &named, &body).await?;
        for (key, wanted, got) in [
            ("reply", &self.expect.reply, body),
            ("object", &self.expect.object, object),
            ("cells", &self.expect.cells, cells),
        ] {
            wanted.iter().for_each(|wanted| note(key, [wanted.clone(), project(&got, wanted)]));
        }
        let (unused, unanswered) = server.unmatched_http();
        if !self.http.is_empty() && unused.len() + unanswered.len() > 0 {
            note("http", [json!(unused), json!(unanswered)]);
        }
        let text = |value: &Value| {
            if value.entries().is_empty() { String::new() } else { yaml::encode(value).unwrap_or_default() }
        };
        let diff = || {
            similar::TextDiff::from_lines(&text(&expected), &text(&actual))
                .unified_diff()
                .context_radius(8)
                .header("expected", "actual")
                .to_string()
        };
        Ok((expected != actual).then(diff))
    }

    /// The object as it now stands, in the version that is expected, and its row in `kubectl get`.
    async fn look(&self, server: &mut TestServer, named: &Value, reply: &Value) -> Result<(Value, Value)> {
        let mut get = Request { verb: TestVerb::Get, object: named.clone(), ..Request::default() };
        // A computed object may differ from one user to another.
        if let Some(request) = &self.request {
            (get.user, get.groups, get.resource) =
                (request.user.clone(), request.groups.clone(), request.resource.clone());
        }
        get.object.at("metadata").set_default("name", reply.name());
        let mut cells = json!({});
        if self.expect.cells.is_some() {
            let table = server.send(&get, media::TABLE).await?.outcome.context("expect.cells")?;
            let row = table["columnDefinitions"].items().iter().zip(table["rows"][0]["cells"].items());
            row.for_each(|(column, cell)| cells.set(column["name"].text(), cell.clone()));
        }
        let Some(wanted) = &self.expect.object else { return Ok((Value::Null, cells)) };
        get.object.set("apiVersion", wanted.get("apiVersion").unwrap_or(&named["apiVersion"]).clone());
        match server.send(&get, media::JSON).await.context("expect.object")?.outcome {
            Ok(object) => Ok((object, cells)),
            Err(status) if status.is_not_found() && wanted.is_null() => Ok((Value::Null, cells)),
            Err(status) => Ok((status.message.into(), cells)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_notice_of_unchecked_rules_need_not_be_expected_as_a_field() {
        let mut errors = api::FieldErrors::default();
        errors.invalid("spec.size", 0, "is too small");
        errors.invalid("", Value::Null, api::schema::RULES_NOT_CHECKED);
        let status = api::status::Subject { group: "g", kind: "K", name: "n" }.invalid(&errors.0);
        for (fields, passes) in [("spec.size", true), ("spec.size <nil>", true), ("<nil>", false), ("spec", false)] {
            let fields = Some(fields.split(' ').map(String::from).collect());
            let [expected, actual] = ExpectedError { code: None, message: None, fields }.compare(&status);
            assert_eq!(expected == actual, passes, "{expected}");
        }
    }
}
