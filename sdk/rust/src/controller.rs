use std::fmt::Display;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::k8s::{Condition, ConditionStatus, Conditions, Time};
use crate::{Error, Objects, Result, read};

/// The reconcile that a controller is running. In a test, start from `Context::default()`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Context {
    /// The controller's name.
    pub controller: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The object's generation, or 0 if it has none.
    pub generation: i64,
    /// When the reconcile began, in RFC 3339.
    pub time: String,
    /// The plugin is only being tried, and nothing that it writes is stored.
    pub dry_run: bool,
}

impl Context {
    /// When the reconcile began. In a test that has set no time, it is the start of 1970.
    pub fn now(&self) -> Time {
        self.time.parse().unwrap_or_default()
    }

    /// Sets a condition for this generation. Start from the object's own conditions: one whose status stays the same
    /// then keeps its time, and the reconcile writes nothing.
    pub fn set_condition(
        &self,
        conditions: &mut Conditions,
        kind: &str,
        holds: impl Into<ConditionStatus>,
        reason: &str,
        message: impl Display,
    ) {
        conditions.set(Condition::new(kind, holds, reason, message).observed(self.generation), self.now());
    }
}

/// What a reconcile asks the host to do. `Outcome::new()` asks for nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[must_use]
#[allow(missing_docs, reason = "the methods describe them")]
pub struct Outcome {
    pub children: Option<Vec<Value>>,
    pub status: Option<Value>,
    pub events: Vec<Value>,
    pub requeue_after_seconds: Option<f64>,
    pub error: Option<String>,
}

impl Outcome {
    /// Leaves the children and the status as they are.
    pub fn new() -> Self {
        Self::default()
    }

    /// All the children that the object should have. The host applies these, and deletes the others that it made.
    /// Put children of several types in one list with `json!(child)`.
    pub fn children(self, children: impl IntoIterator<Item = impl Serialize>) -> Self {
        Self { children: Some(children.into_iter().map(|child| json!(child)).collect()), ..self }
    }

    /// The status that the object should have. It is written after the children, if it differs.
    pub fn status(self, status: impl Serialize) -> Self {
        Self { status: Some(json!(status)), ..self }
    }

    /// Records an Event on the object. `reason` is one CamelCase word.
    pub fn event(mut self, reason: &str, message: impl Display) -> Self {
        self.events.push(json!({ "type": "Normal", "reason": reason, "message": message.to_string() }));
        self
    }

    /// As [`Self::event`], for something that is amiss.
    pub fn warning(mut self, reason: &str, message: impl Display) -> Self {
        self.events.push(json!({ "type": "Warning", "reason": reason, "message": message.to_string() }));
        self
    }

    /// Runs again after this time, even if nothing has changed. From `finalize`, it also keeps the object.
    pub fn requeue_after(self, delay: Duration) -> Self {
        Self { requeue_after_seconds: Some(delay.as_secs_f64()), ..self }
    }

    /// Fails as an `Err` does, but writes the status and the events first. The children are left as they are.
    pub fn error(self, message: impl Display) -> Self {
        Self { error: Some(message.to_string()), ..self }
    }
}

type OnObject = Box<dyn Fn(&str, &Context) -> Result<Outcome>>;
type OnGone = Box<dyn Fn(&Context) -> Result>;

/// Brings the world into line with each object of one resource.
pub struct Controller {
    pub(crate) name: String,
    subject: Objects,
    owns: Vec<Objects>,
    writes_status: bool,
    resync: Option<Duration>,
    reconcile: OnObject,
    finalize: Option<OnObject>,
    gone: Option<OnGone>,
}

fn on_json<T: DeserializeOwned>(hook: impl Fn(T, &Context) -> Result<Outcome> + 'static) -> OnObject {
    Box::new(move |text, context| {
        let misfit = |misfit| Error::Broken(format!("the object does not fit its type: {misfit}"));
        hook(read::typed(text).map_err(misfit)?, context)
    })
}

impl Controller {
    /// `reconcile` runs whenever an object changes, or one of its children, or anything that its last run read.
    /// `T` is any type that has the fields you need.
    pub fn new<T: DeserializeOwned>(
        subject: Objects,
        reconcile: impl Fn(T, &Context) -> Result<Outcome> + 'static,
    ) -> Self {
        Self {
            name: subject.plural.clone(),
            subject,
            owns: Vec::new(),
            writes_status: true,
            resync: None,
            reconcile: on_json(reconcile),
            finalize: None,
            gone: None,
        }
    }

    /// By default it has its resource's plural name. To a running server, another name is another controller.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Lets it have children of this resource, and read it.
    pub fn owns(mut self, resource: Objects) -> Self {
        self.owns.push(resource);
        self
    }

    /// Has the host hold each object that is deleted until `finalize` has succeeded on it. Children need none of this.
    pub fn finalize<T: DeserializeOwned>(self, finalize: impl Fn(T, &Context) -> Result<Outcome> + 'static) -> Self {
        Self { finalize: Some(on_json(finalize)), ..self }
    }

    /// Runs once an object has gone, unless no controller was running then. What must be done needs [`Self::finalize`].
    pub fn gone(self, gone: impl Fn(&Context) -> Result + 'static) -> Self {
        Self { gone: Some(Box::new(gone)), ..self }
    }

    /// Reconciles every object this often, and not every 10 hours.
    pub fn resync_every(self, period: Duration) -> Self {
        Self { resync: Some(period), ..self }
    }

    /// Does not ask to write the status of a resource that is not the plugin's own.
    pub fn without_status(self) -> Self {
        Self { writes_status: false, ..self }
    }

    pub(crate) fn manifest(&self) -> Value {
        let reference = |own: &Objects| json!({ "group": own.group, "version": own.version, "resource": own.plural });
        json!({
            "name": self.name, "for": reference(&self.subject), "owns": self.owns.iter().map(reference).collect::<Value>(),
            "finalizes": self.finalize.is_some(), "writesStatus": self.writes_status,
            "resyncSeconds": self.resync.map(|period| period.as_secs()),
        })
    }

    pub(crate) fn call(&self, context: &Context, object: Option<&str>, finalizes: bool) -> Result<Outcome> {
        match (object, self.finalize.as_ref().filter(|_| finalizes)) {
            (Some(object), finalize) => finalize.unwrap_or(&self.reconcile)(object, context),
            (None, _) => self.gone.as_ref().map_or(Ok(()), |gone| gone(context)).map(|()| Outcome::new()),
        }
    }
}
