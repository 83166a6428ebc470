//! The parts of a case that are about controllers.

use anyhow::{Context, Result, bail};
use api::Json;
use app::test_server::{Controllers, Target, TestServer, Verdicts};
use serde_json::{Value, json};

use super::{Case, Expected, containing, project};

/// What was expected and what was found, by the key of `expect`.
type Comparisons = Vec<(&'static str, [Value; 2])>;

/// A case whose controllers have settled on its existing objects.
pub struct Reconciled<'a> {
    case: &'a Case,
    controllers: Controllers,
    /// The object whose children, status and events the case is about.
    subject: Target,
    /// The subject may have gone by the end.
    uid: String,
}

fn uid_of(target: &Target) -> Option<String> {
    target.stored().map(|stored| stored.value().uid().into())
}

fn names(object: &Value) -> Value {
    json!({ "kind": object["kind"], "metadata": { "name": object.name() } })
}

/// The found children in the order of the expected ones that they answer to, and then the names of any others.
fn pair_up(expected: &[Value], mut found: Vec<Value>) -> Value {
    let mut paired = Vec::new();
    for wanted in expected {
        let is_named = |child: &Value| {
            ["kind", "metadata.name", "metadata.namespace"].iter().all(|path| {
                let own = api::object::lookup(wanted, path);
                own.is_null() || own == api::object::lookup(child, path)
            })
        };
        let fits = |child: &Value| project(child, wanted) == *wanted;
        let at = found.iter().position(fits).or_else(|| found.iter().position(is_named));
        paired.extend(at.map(|at| project(&found.remove(at), wanted)));
    }
    paired.into_iter().chain(found.iter().map(names)).collect()
}

impl<'a> Reconciled<'a> {
    /// The subject is the request's object, or else the first existing one, of a resource that a controller is for.
    pub async fn begin(case: &'a Case, server: &mut TestServer) -> Result<Self> {
        let mut targets = case.objects().map(|object| server.locate(object)).collect::<api::Result<Vec<_>>>()?;
        targets.rotate_right(case.request.iter().len());
        let Some(subject) = targets.into_iter().find(|target| !server.controllers_for(target).is_empty()) else {
            bail!("the case needs a request, or an existing object of a resource that a controller is for")
        };
        for (index, child) in case.existing_children.iter().enumerate() {
            server.store_child(&subject, child).await.with_context(|| format!("existingChildren[{index}]"))?;
        }
        // A kind that nothing serves gets its placeholder from being named.
        let expected = &case.expect;
        for named in expected.children.iter().chain([&expected.objects, &expected.absent]).flatten() {
            if named["apiVersion"].is_string() {
                let mut named = named.clone();
                named.at("metadata").set_default("namespace", subject.namespace.as_str());
                server.locate(&named).context("expect")?;
            }
        }
        let begun =
            Self { case, controllers: server.controllers(), uid: uid_of(&subject).unwrap_or_default(), subject };
        if case.request.is_some() {
            server.settle(&begun.controllers).await?;
            server.forget_events().await?;
        }
        Ok(begun)
    }

    pub fn subject(&self) -> Value {
        let Target { served, namespace, name, .. } = &self.subject;
        let mut object =
            json!({ "apiVersion": served.api_version(), "kind": served.kind(), "metadata": { "name": name } });
        object.set_meta("namespace", Some(namespace.as_str()).filter(|namespace| !namespace.is_empty()));
        object
    }

    /// Lets the controllers settle, and looks at what they have done. `reply` is the request's.
    pub async fn finish(&mut self, server: &mut TestServer, reply: &Value) -> Result<Comparisons> {
        if self.subject.name.is_empty() {
            self.subject.name = reply.name().into();
        }
        let uid = uid_of(&self.subject).unwrap_or(self.uid.clone());
        let verdicts = server.settle(&self.controllers).await?;
        let expected = &self.case.expect;
        let mut all = self.compare_verdicts(&verdicts);
        if let Some(wanted) = &expected.children {
            let is_child = |object: &Value| object.meta("ownerReferences").items().iter().any(|own| own["uid"] == *uid);
            all.push(("children", [json!(wanted), pair_up(wanted, server.find_all(is_child).await?)]));
        }
        if let Some(wanted) = &expected.status {
            all.push(("status", [wanted.clone(), project(&read(&self.subject).await?["status"], wanted)]));
        }
        if let Some(wanted) = &expected.events {
            let events = server.find_all(|object| object["involvedObject"]["uid"] == *uid).await?;
            all.push(("events", [json!(wanted), compare_events(wanted, &events)]));
        }
        Ok(all)
    }

    /// With no `reconcileError`, every object's last reconcile must succeed.
    fn compare_verdicts(&self, verdicts: &Verdicts) -> Comparisons {
        let expected = &self.case.expect;
        let own = verdicts.get(&(self.subject.served.resource.collection.name.to_string(), self.subject.key()));
        let of_any =
            || verdicts.iter().find_map(|((_, key), verdict)| Some(format!("{key}: {}", verdict.error.as_ref()?)));
        let error = own.and_then(|own| own.error.clone()).or_else(of_any);
        let error = error.map(|error| containing(&error, expected.reconcile_error.as_ref()));
        let mut all = vec![("reconcileError", [json!(expected.reconcile_error), json!(error)])];
        if let Some(wanted) = &expected.requeue_after_seconds {
            let seconds = own.and_then(|own| own.requeue_after).map(|delay| delay.as_secs_f64());
            all.push(("requeueAfterSeconds", [json!(wanted.as_f64()), json!(seconds)]));
        }
        all
    }
}

/// `objects` and `absent`, which a controller or a computed resource may have written.
pub(super) async fn compare_objects(expected: &Expected, server: &mut TestServer) -> Result<Comparisons> {
    let (mut found, mut present) = (Vec::new(), Vec::new());
    for wanted in &expected.objects {
        let object = read(&server.locate_stored(wanted).context("expect.objects")?).await?;
        found.extend((!object.is_null()).then(|| project(&object, wanted)));
    }
    for unwanted in &expected.absent {
        present
            .extend(server.locate_stored(unwanted).context("expect.absent")?.stored().map(|own| own.key.to_string()));
    }
    let objects = (!expected.objects.is_empty()).then(|| ("objects", [json!(expected.objects), found.into()]));
    Ok(objects.into_iter().chain((!present.is_empty()).then(|| ("exists", [Value::Null, present.into()]))).collect())
}

/// Null if there is no such object.
async fn read(target: &Target) -> api::Result<Value> {
    match target.stored() {
        Some(stored) => Ok(target.served.read(&stored).await?),
        None => Ok(Value::Null),
    }
}

fn compare_events(expected: &[Value], found: &[Value]) -> Value {
    let describe = |(index, event): (usize, &Value)| {
        let Some(wanted) = expected.get(index) else {
            return json!({ "type": event["type"], "reason": event["reason"], "message": event["message"] });
        };
        let mut event = event.clone();
        event
            .set("message", containing(event["message"].text(), wanted["message"].as_str().map(String::from).as_ref()));
        project(&event, wanted)
    };
    found.iter().enumerate().map(describe).collect()
}
