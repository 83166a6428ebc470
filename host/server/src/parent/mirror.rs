//! A copy of one of the parent's collections, kept current by a watch.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use api::{Json, Result, Status};
use serde_json::Value;
use store::cache::{Cache, Collection, object_key};
use store::{Change, Entry, Follower, Revision};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::client::{Client, escape};

/// The name of the one collection in a mirror's cache.
const COLLECTION: &str = "parent/objects";
const PAGE: usize = 500;
/// For a second attempt, since a page of large objects may not arrive in time.
const SMALL_PAGE: usize = 20;
const WATCH_SECONDS: u64 = 300;
const EVENT_BYTES: usize = 4 * api::limits::BODY_BYTES;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(3);

/// Counts the mirrors that are failing, so that an outage is logged once, however many there are.
#[derive(Default)]
pub struct Link(AtomicUsize);

impl Link {
    pub fn is_up(&self) -> bool {
        self.0.load(Ordering::Acquire) == 0
    }

    fn note(&self, failure: Option<&Status>) {
        match failure {
            Some(cause) if self.0.fetch_add(1, Ordering::AcqRel) == 0 => {
                tracing::warn!(cause = cause.message, "the parent cluster is not working; trying again")
            }
            None if self.0.fetch_sub(1, Ordering::AcqRel) == 1 => tracing::info!("the parent cluster is working again"),
            _ => {}
        }
    }
}

#[derive(Default)]
struct State {
    is_loaded: bool,
    failure: Option<Status>,
}

/// It stops following when it is dropped.
pub struct Mirror {
    pub collection: Arc<Collection>,
    state: watch::Receiver<State>,
    _task: AbortOnDropHandle<()>,
}

impl Mirror {
    /// `selector` is part of a query string.
    pub fn start(client: &Client, path: String, selector: &str, link: Option<&Arc<Link>>) -> Arc<Self> {
        let (cache, (sender, state)) = (Cache::default(), watch::channel(State::default()));
        let collection = cache.collection(COLLECTION);
        let follower = Feed {
            client: client.clone(),
            query: format!("{path}?{selector}"),
            cache,
            state: sender,
            link: link.cloned(),
            seen: None,
        };
        Arc::new(Self { collection, state, _task: AbortOnDropHandle::new(tokio::spawn(follower.run())) })
    }

    pub fn is_loaded(&self) -> bool {
        self.state.borrow().is_loaded
    }

    pub fn is_failing(&self) -> bool {
        self.state.borrow().failure.is_some()
    }

    pub async fn loaded(&self) {
        // The sender lives as long as `self`.
        let _ = self.state.clone().wait_for(|state| state.is_loaded).await;
    }

    /// Waits for the first attempt to load. Fails while the copy is not being kept current.
    pub async fn current(&self) -> Result<()> {
        let mut state = self.state.clone();
        let state =
            state.wait_for(|state| state.is_loaded || state.failure.is_some()).await.map_err(Status::internal)?;
        state.failure.clone().map_or(Ok(()), Err)
    }

    pub fn values(&self) -> Vec<Value> {
        self.collection.snapshot().all().map(|object| object.value()).collect()
    }
}

struct Feed {
    client: Client,
    query: String,
    cache: Cache,
    state: watch::Sender<State>,
    link: Option<Arc<Link>>,
    /// The `resourceVersion` to watch from. Without one, the collection is listed.
    seen: Option<String>,
}

impl Feed {
    async fn run(mut self) {
        let mut delay = FIRST_RETRY;
        loop {
            let outcome = match self.seen.clone() {
                Some(version) => self.watch(&version).await,
                None => self.list().await,
            };
            match outcome {
                Ok(()) => delay = FIRST_RETRY,
                Err(status) => {
                    // Too old, or from the future, as after the parent has been restored.
                    self.seen.take_if(|_| matches!(status.code, 410 | 504));
                    if status.code != 410 {
                        self.note(Some(status));
                    }
                    delay = LONGEST_RETRY.min(2 * delay);
                }
            }
            tokio::time::sleep(delay.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        }
    }

    fn note(&self, failure: Option<Status>) {
        self.state.send_modify(|state| {
            if let Some(link) = self.link.as_ref().filter(|_| state.failure.is_some() != failure.is_some()) {
                link.note(failure.as_ref());
            }
            state.is_loaded |= failure.is_none();
            state.failure = failure;
        });
    }

    /// A `resourceVersion` is a number in every server that we know of. Any other still counts as a change.
    fn revision(&self, object: &Value) -> Revision {
        object.meta("resourceVersion").text().parse().unwrap_or(self.cache.revision() + 1)
    }

    fn entry(&self, mut object: Value) -> Entry {
        let revision = self.revision(&object);
        ["managedFields", "resourceVersion"].iter().for_each(|key| object.set_meta(key, Value::Null));
        let key = format!("{COLLECTION}/{}", object_key(object.namespace(), object.name()));
        Entry { key, value: crate::catalog::encode_object(&object).into(), revision }
    }

    async fn list(&mut self) -> Result<()> {
        let (mut entries, mut token, mut limit) = (Vec::new(), String::new(), PAGE);
        loop {
            let path = |limit| format!("{}&limit={limit}&continue={}", self.query, escape(&token));
            let mut page = match self.client.get(&path(limit)).await {
                Err(status) if status.code == 503 && std::mem::replace(&mut limit, SMALL_PAGE) == PAGE => continue,
                page => page?,
            };
            // The items of a built-in kind's list do not say what they are.
            let (api_version, kind) =
                (page["apiVersion"].clone(), page["kind"].text().trim_end_matches("List").to_owned());
            for item in page.items_at("items") {
                item.set_default("apiVersion", api_version.clone());
                item.set_default("kind", kind.as_str());
                entries.push(self.entry(item.take()));
            }
            token = page.meta("continue").text().into();
            if token.is_empty() {
                self.cache.reset(self.revision(&page), entries);
                self.seen = Some(page.meta("resourceVersion").text().into());
                self.note(None);
                return Ok(());
            }
        }
    }

    async fn watch(&mut self, version: &str) -> Result<()> {
        let path = format!(
            "{}&watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}",
            self.query,
            escape(version)
        );
        let (mut reply, mut pending) = (self.client.stream(&path).await?, Vec::new());
        self.note(None);
        // A broken stream is no outage in itself: the next attempt tells.
        while let Ok(Ok(Some(piece))) =
            tokio::time::timeout(Duration::from_secs(WATCH_SECONDS + 30), reply.chunk()).await
        {
            for part in piece.split_inclusive(|byte| *byte == b'\n') {
                pending.extend_from_slice(part);
                if part.ends_with(b"\n") {
                    self.apply(
                        api::encoding::json::parse_stored(&std::mem::take(&mut pending))
                            .map_err(|cause| Status::new(504, cause))?,
                    )?;
                } else if pending.len() > EVENT_BYTES {
                    return Err(Status::new(504, "a watch event is too large"));
                }
            }
        }
        Ok(())
    }

    fn apply(&mut self, mut event: Value) -> Result<()> {
        let object = event.unset("object");
        if event["type"] == "ERROR" {
            return Err(api::encoding::typed(&object).unwrap_or_else(Status::internal));
        }
        self.seen = Some(object.meta("resourceVersion").text().into());
        if event["type"] != "BOOKMARK" {
            let Entry { key, value, revision } = self.entry(object);
            self.cache
                .apply(revision, vec![Change { key, value: (event["type"] != "DELETED").then_some(value), revision }]);
            self.cache.compact(revision);
        }
        Ok(())
    }
}
