//! How one controller is doing, for its plugin's status, its metrics and the log.

use std::collections::BTreeMap;
use std::sync::Arc;

use api::plugin::{ControllerState, ControllerStatus};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Key;
use super::feeds::{Feeds, Role};
use crate::plugins::serving::{ControllerMetrics, Hooks};

const SHOWN_FAILURES: usize = 10;
const SHOWN_WRITES: usize = 100;
const MESSAGE_BYTES: usize = 512;

#[derive(Default)]
struct Findings {
    failures: BTreeMap<Key, String>,
    would_write: BTreeMap<Key, Vec<String>>,
    /// Whether it cannot follow the resource that it is for.
    is_waiting: bool,
    obstacle: String,
}

/// Those who are told as a report changes. A preview has none.
pub struct Audience {
    pub hooks: Arc<Hooks>,
    pub metrics: Arc<ControllerMetrics>,
    pub changed: Arc<Notify>,
}

pub struct Report {
    controller: String,
    state: ControllerState,
    findings: Mutex<Findings>,
    audience: Option<Audience>,
}

/// Returns whether that is a change.
fn replace<T: PartialEq + Clone>(map: &mut BTreeMap<Key, T>, key: &Key, value: Option<&T>) -> bool {
    let old = match value {
        Some(value) => map.insert(key.clone(), value.clone()),
        None => map.remove(key),
    };
    old.as_ref() != value
}

impl Report {
    pub fn new(controller: &str, state: ControllerState, audience: Option<Audience>) -> Arc<Self> {
        Arc::new(Self { controller: controller.into(), state, findings: Mutex::default(), audience })
    }

    /// The result of an object's last reconcile.
    pub fn set(&self, key: &Key, failure: Option<&str>, mut would_write: Vec<String>) {
        would_write
            .iter_mut()
            .filter(|write| !write.contains(&**key))
            .for_each(|write| *write += &format!(", for {key}"));
        let failure = failure.map(|message| api::shorten(message, MESSAGE_BYTES).to_owned());
        let mut findings = self.findings.lock();
        let has_new_failure = replace(&mut findings.failures, key, failure.as_ref());
        let has_new_writes = replace(&mut findings.would_write, key, Some(&would_write).filter(|own| !own.is_empty()));
        let Some(Audience { hooks, metrics, changed }) = &self.audience else { return };
        if let Some(failure) = failure.filter(|_| has_new_failure) {
            hooks.plugin.warn(&format!("the controller {} failed on {key}: {failure}", self.controller));
        }
        for write in would_write.iter().filter(|_| has_new_writes) {
            hooks.metrics.monitored.inc();
            hooks.plugin.warn(&format!("in monitor mode, the controller {} would {write}", self.controller));
        }
        if has_new_failure || has_new_writes {
            metrics.failing.set(findings.failures.len() as i64);
            changed.notify_one();
        }
    }

    pub fn set_obstacles(&self, feeds: &Feeds) {
        let own = feeds.obstacle(Role::Subject);
        let mut findings = self.findings.lock();
        findings.is_waiting = own.is_some();
        findings.obstacle = own
            .clone()
            .into_iter()
            .chain(feeds.others().filter_map(|role| feeds.obstacle(role)).filter(|other| Some(other) != own.as_ref()))
            .collect::<Vec<_>>()
            .join("; ");
        self.audience.iter().for_each(|audience| audience.changed.notify_one());
    }

    pub fn status(&self) -> ControllerStatus {
        let findings = self.findings.lock();
        let failures = findings.failures.iter().take(SHOWN_FAILURES).map(|(key, message)| format!("{key}: {message}"));
        ControllerStatus {
            name: self.controller.clone(),
            state: if findings.is_waiting { ControllerState::Waiting } else { self.state },
            message: api::shorten(&findings.obstacle, MESSAGE_BYTES).into(),
            failing: findings.failures.len(),
            failures: failures.collect(),
            would_write: findings.would_write.values().flatten().take(SHOWN_WRITES).cloned().collect(),
        }
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        self.audience.iter().for_each(|audience| _ = audience.metrics.failing.set(0));
    }
}
