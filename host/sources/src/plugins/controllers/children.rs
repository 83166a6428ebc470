//! Applies the children that an outcome lists, and deletes those that it no longer does.

use std::collections::HashSet;
use std::sync::Arc;

use api::plugin::outcome::{mark_child, place_children};
use api::status::qualified;
use api::{Json, Result, Status};
use model::Served;
use serde_json::Value;
use store::cache::{Object, object_key};

use super::feeds::{Feeds, Role, controller_of};
use super::memory::{Applied, fingerprint};
use super::split_key;
use super::writer::{Writer, revision_of};
use crate::plugins::serving::ReadLog;

pub struct Children<'a> {
    pub feeds: &'a Feeds,
    pub writer: &'a Writer<'a>,
    pub reads: &'a dyn ReadLog,
    pub owner: &'a Value,
    pub controller: &'a str,
}

/// What is to be done about one child.
enum Step {
    Keep(Option<Applied>),
    /// Unless it turns out to be as `known` left it.
    Apply {
        served: Served,
        child: Value,
        config: u64,
        stored: Option<Arc<Object>>,
        known: Option<Applied>,
    },
}

/// A fingerprint of all that an apply can change.
fn content(served: &Served, object: &Value) -> u64 {
    let is_applied = |key: &String| key != "metadata" && !(key == "status" && served.has_status());
    let fields: Vec<_> = object.entries().iter().filter(|(key, _)| is_applied(key)).collect();
    fingerprint((fields, ["uid", "labels", "annotations", "finalizers", "ownerReferences"].map(|key| object.meta(key))))
}

fn about(kind: &str, name: &str, status: Status) -> Status {
    Status { message: format!("the child {kind} {name:?}: {status}"), ..status }
}

impl Children<'_> {
    /// The owned resource that a child is of.
    fn resource_of(&self, child: &Value) -> Result<(Role, Served), String> {
        let group = api::object::split_api_version(child["apiVersion"].text()).0;
        let mut obstacle = None;
        for (role, _) in self.feeds.owned().filter(|(_, owned)| owned.group == group) {
            match self.feeds.any_source(role) {
                Ok(served) if served.kind() == child["kind"] => return Ok((role, served)),
                Ok(_) => {}
                Err(why) => obstacle = Some(format!("cannot be made: {why}")),
            }
        }
        let owned = self.feeds.owned().filter_map(|(role, _)| self.feeds.any_source(role).ok());
        let kinds: Vec<String> = owned.map(|served| qualified(served.kind(), served.group())).collect();
        let kinds = if kinds.is_empty() { "none".into() } else { kinds.join(", ") };
        Err(obstacle.unwrap_or(format!(
            "is of a kind that the controller does not own, and so is not granted (`owns` has {kinds})"
        )))
    }

    /// Nothing is written unless the whole list is sound, and no name in it is taken. Nothing is deleted unless every
    /// child has been applied.
    pub async fn converge(&self, mut wanted: Vec<Value>, applied: &mut Vec<Applied>) -> Result<()> {
        place_children(&mut wanted, self.owner.namespace(), |child| Ok(self.resource_of(child)?.1.is_namespaced()))
            .map_err(Status::bad_request)?;
        let mut listed = HashSet::new();
        let mut steps = Vec::with_capacity(wanted.len());
        for child in wanted {
            let (role, _) = self.resource_of(&child).map_err(Status::bad_request)?;
            listed.insert((role, object_key(child.namespace(), child.name())));
            let [kind, name] = [child["kind"].text(), child.name()].map(String::from);
            steps.push(self.plan(role, child, applied).await.map_err(|status| about(&kind, &name, status))?);
            tokio::task::consume_budget().await;
        }
        *applied = Vec::with_capacity(steps.len());
        let outcome = self.apply_all(steps, applied).await;
        applied.sort_by_key(|done| done.config);
        outcome?;
        for (role, key) in self.feeds.children_of(self.owner.uid()) {
            if !listed.contains(&(role, key.to_string())) {
                self.prune(role, &key).await?;
            }
        }
        Ok(())
    }

    async fn plan(&self, role: Role, mut child: Value, before: &[Applied]) -> Result<Step> {
        let served = self.feeds.source(role, child.namespace()).map_err(|why| Status::new(403, why))?;
        mark_child(&mut child, self.owner, &self.writer.actor.hooks.name, self.controller);
        if served.has_status() {
            child.unset("status");
        }
        let config = fingerprint(&child);
        let known = before.binary_search_by_key(&config, |done| done.config).ok().map(|index| before[index]);
        let stored = served.resource.collection.get(&object_key(child.namespace(), child.name()));
        if let Some(stored) = &stored {
            if known.is_some_and(|known| known.revision == stored.revision) {
                return Ok(Step::Keep(known));
            }
            self.require_own(&served, stored).await?;
            // It is made anew once it has gone.
            if stored.is_deleting {
                return Ok(Step::Keep(None));
            }
        }
        Ok(Step::Apply { served, child, config, stored, known })
    }

    /// One child's refusal does not hold up the others, except those that would go in it.
    async fn apply_all(&self, mut steps: Vec<Step>, applied: &mut Vec<Applied>) -> Result<()> {
        steps.sort_by_key(|step| !matches!(step, Step::Apply { served, .. } if served.resource.is_namespaces()));
        let mut refused_namespaces = HashSet::new();
        let mut failure = None::<Status>;
        for step in steps {
            let (served, child, config, stored, known) = match step {
                Step::Apply { served, child, config, stored, known } => (served, child, config, stored, known),
                Step::Keep(known) => {
                    applied.extend(known);
                    continue;
                }
            };
            if refused_namespaces.contains(child.namespace()) {
                continue;
            }
            let name = child.name().to_owned();
            match self.apply(&served, child, config, stored, known).await {
                Ok(done) => applied.extend(done),
                Err(status) => {
                    // A conflict passes, so another error says more.
                    failure =
                        failure.filter(|first| !first.is_conflict()).or(Some(about(served.kind(), &name, status)));
                    refused_namespaces.extend(served.resource.is_namespaces().then_some(name));
                }
            }
        }
        failure.map_or(Ok(()), Err)
    }

    async fn apply(
        &self,
        served: &Served,
        child: Value,
        config: u64,
        stored: Option<Arc<Object>>,
        known: Option<Applied>,
    ) -> Result<Option<Applied>> {
        let mut live = None;
        if let Some(stored) = stored {
            let object = served.resource.at(child["apiVersion"].text()).unwrap_or(served.clone()).read(&stored).await?;
            if let Some(known) = known.filter(|known| known.result == content(served, &object)) {
                return Ok(Some(Applied { revision: stored.revision, ..known }));
            }
            live = Some(object);
        }
        let result = self.writer.apply(served, "", child, live.as_ref()).await?;
        let done = Applied { config, result: content(served, &result), revision: revision_of(&result) };
        Ok(self.writer.is_live().then_some(done))
    }

    async fn require_own(&self, served: &Served, stored: &Object) -> Result<()> {
        let whose = match controller_of(stored) {
            Some(owner) if owner.uid != self.owner.uid() => format!("belongs to {} {:?}", owner.kind, owner.name),
            // The operator that the plugin has taken over from made it.
            Some(_) if self.writer.actor.hooks.adopts => return Ok(()),
            // Its labels may have been edited away.
            Some(_) if self.feeds.is_marked(stored) || self.writer.has_applied(served, stored).await? => return Ok(()),
            _ => "was not made by this controller".into(),
        };
        self.reads.get(served, stored.namespace(), stored.name());
        Err(Status::new(403, format!("it already exists, and {whose}")))
    }

    async fn prune(&self, role: Role, key: &str) -> Result<()> {
        let Ok(served) = self.feeds.source(role, split_key(key).0) else { return Ok(()) };
        // An owner reference means nothing across namespaces, and whoever can write there could have forged it.
        let is_own = |child: &Arc<Object>| {
            self.feeds.is_marked(child)
                && controller_of(child).is_some_and(|owner| owner.uid == self.owner.uid())
                && ["", child.namespace()].contains(&self.owner.namespace())
        };
        match served.resource.collection.get(key).filter(|child| is_own(child) && !child.is_deleting) {
            Some(child) => {
                self.writer.delete(&served, &child).await.map_err(|status| about(served.kind(), child.name(), status))
            }
            None => Ok(()),
        }
    }
}
