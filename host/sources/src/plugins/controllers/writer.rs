//! The writes that the host makes for one reconcile. Each holds only if its object is still as it was seen.

use std::sync::Arc;

use api::encoding::media;
use api::request::Action;
use api::{Json, Result, Status, Verb};
use model::{Fence, RestRequest, Served};
use parking_lot::Mutex;
use serde_json::{Value, json};
use store::Revision;
use store::cache::Object;

use crate::plugins::acting::{Actor, Mode, Tally, describe};

/// No object has this version, so an apply with it can only create.
const ONLY_IF_ABSENT: Revision = Revision::MAX;
/// The changed fields that a report names.
const SHOWN_FIELDS: usize = 5;

pub struct Writer<'a> {
    pub actor: &'a Actor,
    pub manager: &'a str,
    pub tally: &'a Mutex<Tally>,
    /// On the reconciled object. The store cannot check one on a parent's object, so it is checked here too.
    pub fence: Option<Arc<Fence>>,
}

pub fn revision_of(object: &Value) -> Revision {
    object.meta("resourceVersion").text().parse().unwrap_or_default()
}

/// The least that names an object, as of its present revision.
pub fn identity(object: &Value) -> Value {
    let mut identity = json!({ "apiVersion": object["apiVersion"], "kind": object["kind"] });
    ["name", "namespace", "resourceVersion"].iter().for_each(|key| identity.set_meta(key, object.meta(key).clone()));
    identity
}

/// Roughly what an apply would make of `live`. It cannot know of defaults, or of fields that are no longer applied.
fn overlay(live: &mut Value, config: &Value) {
    match (live, config) {
        (Value::Object(live), Value::Object(config)) => {
            config.iter().for_each(|(key, inner)| overlay(live.entry(key).or_insert(Value::Null), inner))
        }
        (Value::Array(live), Value::Array(config)) if live.len() == config.len() => {
            live.iter_mut().zip(config).for_each(|(live, config)| overlay(live, config))
        }
        (live, config) => *live = config.clone(),
    }
}

/// Kubernetes begins its complaint about an unknown field with words that mean nothing to an author.
fn in_plain_words(status: Status) -> Status {
    let rest =
        status.message.strip_prefix("failed to create typed patch object").and_then(|rest| rest.split_once("): "));
    match rest {
        Some((_, cause)) => Status::new(status.code, format!("it does not fit its kind's schema: {cause}")),
        None => status,
    }
}

impl Writer<'_> {
    pub fn is_live(&self) -> bool {
        self.actor.mode == Mode::Live
    }

    /// Checks the grant, and returns the action with its path.
    fn plan(&self, verb: Verb, served: &Served, object: &Value, subresource: &str) -> Result<(Action, String)> {
        let (group, version) = api::object::split_api_version(object["apiVersion"].text());
        let resource = format!("{}/{subresource}", served.plural());
        let action = Action::on(verb, group, &resource, object.namespace(), object.name());
        self.actor.require_grant(&action)?;
        if self.fence.as_ref().is_some_and(|fence| !fence.holds()) {
            return Err(Status::new(409, "the object has changed since its reconcile began"));
        }
        let path = client::object_path(group, version, object.namespace(), served.plural(), object.name());
        Ok((action, if subresource.is_empty() { path } else { format!("{path}/{subresource}") }))
    }

    /// Returns the object as it then stands.
    pub async fn apply(
        &self,
        served: &Served,
        subresource: &str,
        mut config: Value,
        live: Option<&Value>,
    ) -> Result<Value> {
        let (mut action, path) = self.plan(Verb::Patch, served, &config, subresource)?;
        action.verb = if live.is_some() { Verb::Update } else { Verb::Create };
        if live.is_none() {
            self.actor.require_grant(&action)?;
        }
        config.set_meta("resourceVersion", live.map_or(ONLY_IF_ABSENT, revision_of).to_string());
        let dry_run = if self.is_live() { "" } else { "&dryRun=All" };
        let path = format!("{path}?force=true&fieldManager={}{dry_run}", client::escape(self.manager));
        let result = if self.actor.mode == Mode::Preview {
            let mut result = live.cloned().unwrap_or_default();
            overlay(&mut result, &config);
            result
        } else {
            let request = RestRequest::json("PATCH", path, api::patch::APPLY_PATCH, &config);
            match self.actor.send(&action.group, request).await {
                // Its namespace may be another child, which has not really been made.
                Err(status) if status.is_not_found() && live.is_none() && !self.is_live() => config,
                Err(status) => return Err(in_plain_words(status)),
                Ok(reply) => reply.parse()?,
            }
        };
        match live {
            _ if self.is_live() => {
                self.tally.lock().has_written |= live.is_none_or(|live| revision_of(live) != revision_of(&result))
            }
            Some(live) => self.note_changes(&action, live, &result),
            None => self.tally.lock().note(&describe(&action)),
        }
        Ok(result)
    }

    /// Only the fields' names, since whoever reads the report may have no right to their values.
    fn note_changes(&self, action: &Action, live: &Value, result: &Value) {
        let mut fields = api::object::differences(live, result);
        fields.retain(|path| !["metadata.managedFields", "metadata.generation"].contains(&path.as_str()));
        if !fields.is_empty() {
            let more = if fields.len() > SHOWN_FIELDS { ", and more" } else { "" };
            fields.truncate(SHOWN_FIELDS);
            self.tally.lock().note(&format!("{}: {}{more}", describe(action), fields.join(", ")));
        }
    }

    /// Whether this controller manages any of an object's fields. A copy of a parent's objects does not say.
    pub async fn has_applied(&self, served: &Served, seen: &Object) -> Result<bool> {
        let path = client::object_path(
            served.group(),
            &served.declared().name,
            seen.namespace(),
            served.plural(),
            seen.name(),
        );
        let live = self
            .actor
            .send(served.group(), RestRequest::json("GET", path, media::JSON, &Value::Null))
            .await?
            .parse()?;
        Ok(live.meta("managedFields").items().iter().any(|entry| entry["manager"] == self.manager))
    }

    /// It succeeds if the object has gone.
    pub async fn delete(&self, served: &Served, seen: &Object) -> Result<()> {
        let named = json!({ "apiVersion": served.api_version(), "metadata": { "namespace": seen.namespace(), "name": seen.name() } });
        let (action, path) = self.plan(Verb::Delete, served, &named, "")?;
        if !self.is_live() {
            self.tally.lock().note(&describe(&action));
            return Ok(());
        }
        self.tally.lock().has_written = true;
        let preconditions = json!({ "resourceVersion": seen.revision.to_string() });
        let options = json!({ "propagationPolicy": "Background", "preconditions": preconditions });
        match self.actor.send(&action.group, RestRequest::json("DELETE", path, media::JSON, &options)).await {
            Err(status) if !status.is_not_found() => Err(status),
            _ => Ok(()),
        }
    }

    /// Returns the object as it then stands.
    pub async fn set_finalizer(&self, served: &Served, object: Value, name: &str, is_wanted: bool) -> Result<Value> {
        let (action, path) = self.plan(Verb::Patch, served, &object, "")?;
        if !self.is_live() {
            let change = if is_wanted { "add" } else { "remove" };
            self.tally.lock().note(&format!("{}: {change} the finalizer {name}", describe(&action)));
            return Ok(object);
        }
        self.tally.lock().has_written = true;
        self.actor.send(&action.group, finalizer_patch(path, object, name, is_wanted)).await?.parse()
    }
}

pub fn finalizer_patch(path: String, mut object: Value, name: &str, is_wanted: bool) -> RestRequest {
    api::metadata::set_finalizer(&mut object, name, is_wanted);
    let metadata =
        json!({ "resourceVersion": object.meta("resourceVersion"), "finalizers": object.meta("finalizers") });
    RestRequest::json("PATCH", path, api::patch::MERGE_PATCH, &json!({ "metadata": metadata }))
}
