//! Records Events about an object. A repeat raises the count of the Event that is already there.

use std::time::Duration;

use api::encoding::media;
use api::plugin::outcome::Event;
use api::{Json, Result};
use model::RestRequest;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::memory::fingerprint;
use crate::plugins::acting::{Actor, Mode};

const MESSAGE_BYTES: usize = 1024;
const REASON_BYTES: usize = 128;
/// The different Events of one object whose repeats can be folded.
const REMEMBERED: usize = 32;
/// A controller may record this many Events about one object at once, and then one in each interval.
const BURST: u32 = 50;
const INTERVAL: Duration = Duration::from_secs(10);

struct Recorded {
    fingerprint: u64,
    /// The end of the Event's name.
    suffix: i64,
    count: u32,
    is_in_last_outcome: bool,
}

#[derive(Default)]
pub struct EventLog {
    /// The most recent comes last.
    recorded: Vec<Recorded>,
    /// The host's Events have their own, so that the controller's cannot crowd them out.
    for_outcomes: Allowance,
    for_failures: Allowance,
}

/// When the whole burst can be had again.
#[derive(Default)]
struct Allowance(Option<Instant>);

impl Allowance {
    fn take(&mut self) -> bool {
        let now = Instant::now();
        let refilled_at = self.0.map_or(now, |at| at.max(now)) + INTERVAL;
        let is_allowed = refilled_at <= now + BURST * INTERVAL;
        self.0 = is_allowed.then_some(refilled_at).or(self.0);
        is_allowed
    }
}

impl EventLog {
    pub async fn record_failure(&mut self, actor: &Actor, about: &Value, event: &Event) {
        if self.for_failures.take() {
            self.record(actor, about, event).await;
        }
    }

    /// A reconcile that has changed no child and no status, and says what the last one said has no news.
    pub async fn record_outcome(&mut self, actor: &Actor, about: &Value, events: &[Event], has_written: bool) {
        let fingerprints: Vec<u64> = events.iter().map(fingerprint).collect();
        for (event, own) in events.iter().zip(&fingerprints) {
            let is_repeat = self.recorded.iter().any(|old| old.fingerprint == *own && old.is_in_last_outcome);
            if (has_written || !is_repeat) && self.for_outcomes.take() {
                self.record(actor, about, event).await;
            }
        }
        self.recorded.iter_mut().for_each(|old| old.is_in_last_outcome = fingerprints.contains(&old.fingerprint));
    }

    /// An Event that cannot be recorded fails no reconcile.
    async fn record(&mut self, actor: &Actor, about: &Value, event: &Event) {
        if actor.mode != Mode::Live {
            return;
        }
        let fingerprint = fingerprint(event);
        let known = self.recorded.iter().position(|old| old.fingerprint == fingerprint);
        let mut recorded = known.map(|index| self.recorded.remove(index)).unwrap_or_else(|| {
            let suffix = chrono::Utc::now().timestamp_nanos_opt().unwrap_or_default();
            Recorded { fingerprint, suffix, count: 0, is_in_last_outcome: false }
        });
        recorded.count = recorded.count.saturating_add(1);
        if let Err(status) = write(actor, about, event, &recorded).await {
            tracing::debug!(plugin = actor.hooks.name, cause = status.message, "cannot record an Event");
        }
        self.recorded.drain(..self.recorded.len().saturating_sub(REMEMBERED - 1));
        self.recorded.reserve_exact(1);
        self.recorded.push(recorded);
    }
}

async fn write(actor: &Actor, about: &Value, event: &Event, recorded: &Recorded) -> Result<()> {
    let namespace = Some(about.namespace()).filter(|own| !own.is_empty()).unwrap_or("default");
    let is_plain = api::names::dns_subdomain(about.name()).is_empty() && about.name().len() <= 200;
    let name = format!("{}.{:x}", if is_plain { about.name() } else { about.uid() }, recorded.suffix);
    let now = api::time::now();
    if recorded.count > 1 {
        let path = client::object_path("", "v1", namespace, "events", &name);
        let repeat = json!({ "count": recorded.count, "lastTimestamp": now });
        match actor.send("", RestRequest::json("PATCH", path, api::patch::MERGE_PATCH, &repeat)).await {
            // It has expired.
            Err(status) if status.is_not_found() => {}
            outcome => return outcome.map(drop),
        }
    }
    let plugin = &actor.hooks.name;
    let mut involved = json!({ "apiVersion": about["apiVersion"], "kind": about["kind"] });
    ["name", "namespace", "uid", "resourceVersion"].iter().for_each(|key| involved.set(key, about.meta(key).clone()));
    let body = json!({
        "apiVersion": "v1", "kind": "Event", "metadata": { "name": name }, "involvedObject": involved,
        "type": event.kind, "reason": api::shorten(&event.reason, REASON_BYTES),
        "message": api::shorten(&event.message, MESSAGE_BYTES),
        "source": { "component": plugin }, "reportingComponent": plugin,
        "firstTimestamp": now, "lastTimestamp": now, "count": recorded.count,
    });
    let path = client::collection_path("", "v1", namespace, "events");
    actor.send("", RestRequest::json("POST", path, media::JSON, &body)).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_of_events_is_followed_by_one_in_each_interval() {
        let mut allowance = Allowance::default();
        let mut allowed = || std::iter::repeat_with(|| allowance.take()).take(1000).filter(|own| *own).count();
        assert_eq!(allowed(), BURST as usize);
        tokio::time::sleep(2 * INTERVAL).await;
        assert_eq!(allowed(), 2);
    }
}
