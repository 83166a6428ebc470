//! A copy of one of the parent cluster's collections, which `kube`'s watcher keeps current.

mod object;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use api::{Json, Result, Status};
use futures::StreamExt;
use kube::Api;
use kube::api::{ApiResource, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use serde_json::Value;
use store::cache::{Cache, Collection, object_key};
use store::{Change, Entry, Follower, Revision};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use self::object::AnyObject;
use crate::client::Client;

/// The name of the one collection in a reflector's cache.
const COLLECTION: &str = "parent/objects";
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(3);
/// The watcher has no time limit on a list, so a page that stalls is given up on after this.
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// The objects to copy. An empty namespace or selector stands for all.
#[derive(Clone, Copy, Default)]
pub struct Selection<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub plural: &'a str,
    pub namespace: &'a str,
    pub labels: &'a str,
    pub fields: &'a str,
}

/// Counts the reflectors that are failing, so that an outage is logged once, however many there are.
#[derive(Default)]
pub struct Connectivity(AtomicUsize);

impl Connectivity {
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

/// Publishes whether one reflector is working.
#[derive(Clone)]
struct Health {
    state: watch::Sender<State>,
    connectivity: Option<Arc<Connectivity>>,
}

impl Health {
    fn note(&self, failure: Option<Status>) {
        self.state.send_modify(|state| {
            if let Some(connectivity) =
                self.connectivity.as_ref().filter(|_| state.failure.is_some() != failure.is_some())
            {
                connectivity.note(failure.as_ref());
            }
            state.is_loaded |= failure.is_none();
            state.failure = failure;
        });
    }

    /// The watcher says nothing when it has resumed a watch, so this client reports each one that is accepted.
    fn reporting_client(self, client: kube::Client) -> kube::Client {
        let send = move |request: hyper::Request<kube::client::Body>| {
            let health = self.clone();
            let client = client.clone();
            async move {
                let is_watch = api::options::Query::parse(request.uri().query().unwrap_or_default()).flag("watch");
                let reply = client.send(request).await?;
                if is_watch && reply.status().is_success() {
                    health.note(None);
                }
                Ok::<_, kube::Error>(reply)
            }
        };
        kube::Client::new(tower::service_fn(send), "")
    }
}

/// It stops following when it is dropped.
pub struct Reflector {
    pub collection: Arc<Collection>,
    state: watch::Receiver<State>,
    _task: AbortOnDropHandle<()>,
}

impl Reflector {
    pub fn start(client: &Client, selection: Selection<'_>, connectivity: Option<&Arc<Connectivity>>) -> Arc<Self> {
        let (sender, state) = watch::channel(State::default());
        let health = Health { state: sender, connectivity: connectivity.cloned() };
        let (group, version) = api::object::split_api_version(selection.api_version);
        let resource =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, selection.kind), selection.plural);
        let reporting = health.clone().reporting_client(client.kube.clone());
        let api = match selection.namespace {
            "" => Api::all_with(reporting, &resource),
            namespace => Api::namespaced_with(reporting, namespace, &resource),
        };
        let given = |selector: &str| (!selector.is_empty()).then(|| selector.to_owned());
        let config = watcher::Config {
            label_selector: given(selection.labels),
            field_selector: given(selection.fields),
            ..Default::default()
        };

        let cache = Cache::default();
        let collection = cache.collection(COLLECTION);
        let copier = Copier { client: client.clone(), resource, cache, health, listed: None, lists: 0 };
        Arc::new(Self { collection, state, _task: AbortOnDropHandle::new(tokio::spawn(copier.run(api, config))) })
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

    /// As [`Self::loaded`], but fails if the server forbids the read, or does not serve the resource. It goes on trying.
    pub async fn loaded_unless_refused(&self) -> Result<()> {
        let refusal = |state: &State| state.failure.clone().filter(|status| [403, 404].contains(&status.code));
        let mut state = self.state.clone();
        let state =
            state.wait_for(|state| state.is_loaded || refusal(state).is_some()).await.map_err(Status::internal)?;
        refusal(&state).map_or(Ok(()), Err)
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

/// Puts the watcher's events into the cache.
struct Copier {
    client: Client,
    resource: ApiResource,
    cache: Cache,
    health: Health,
    /// The pages so far, while a list is in progress.
    listed: Option<Vec<Entry>>,
    lists: Revision,
}

impl Copier {
    async fn run(mut self, api: Api<AnyObject>, config: watcher::Config) {
        let start = || watcher::watcher(api.clone(), config.clone()).boxed();
        let mut events = start();
        let mut delay = FIRST_RETRY;
        let mut last_failure = Instant::now();
        loop {
            let limit = if self.listed.is_some() { PAGE_TIMEOUT } else { Duration::MAX };
            let must_list_again = match tokio::time::timeout(limit, events.next()).await {
                Ok(Some(Ok(event))) => {
                    self.apply(event);
                    continue;
                }
                Ok(Some(Err(error))) => self.report(error),
                Ok(None) | Err(_) => {
                    self.health.note(Some(Status::new(503, format!("a list did not finish within {PAGE_TIMEOUT:?}"))));
                    true
                }
            };
            if must_list_again {
                events = start();
            }
            delay = if last_failure.elapsed() > 2 * LONGEST_RETRY { FIRST_RETRY } else { LONGEST_RETRY.min(2 * delay) };
            last_failure = Instant::now();
            tokio::time::sleep(delay.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        }
    }

    /// Notes a failure, and returns whether the watch can no longer be resumed.
    fn report(&self, error: watcher::Error) -> bool {
        let status = match error {
            // An event that cannot be decoded has been missed.
            watcher::Error::WatchFailed(kube::Error::SerdeError(cause)) => {
                self.health.note(Some(Status::new(502, cause)));
                return true;
            }
            // A broken stream is no outage in itself: the next attempt tells.
            watcher::Error::WatchFailed(_) => return false,
            watcher::Error::InitialListFailed(cause) | watcher::Error::WatchStartFailed(cause) => {
                self.client.to_status(cause)
            }
            watcher::Error::WatchError(status) => Status::new(status.code, status.message),
            error @ watcher::Error::NoResourceVersion => Status::new(502, error),
        };
        // 410 says that our resourceVersion is too old. 504 says that it is too new, as after the parent was restored.
        let must_list_again = matches!(status.code, 410 | 504);
        if status.code != 410 {
            self.health.note(Some(status));
        }
        must_list_again
    }

    fn apply(&mut self, event: Event<AnyObject>) {
        match event {
            Event::Init => self.listed = Some(Vec::new()),
            Event::InitApply(object) => {
                let entry = self.entry(object.value);
                self.listed.get_or_insert_default().push(entry);
            }
            Event::InitDone => {
                // Whatever is derived from the collection compares revisions for equality. The watcher hides the list's
                // resourceVersion, so each list takes a negative number, which no event and no other list has.
                self.lists += 1;
                self.cache.reset(-self.lists, self.listed.take().unwrap_or_default());
                self.health.note(None);
            }
            Event::Apply(object) => self.change(object.value, true),
            Event::Delete(object) => self.change(object.value, false),
        }
    }

    fn change(&self, object: Value, exists: bool) {
        let Entry { key, value, revision } = self.entry(object);
        self.cache.apply(revision, vec![Change { key, value: exists.then_some(value), revision }]);
        self.cache.compact(revision);
    }

    fn entry(&self, mut object: Value) -> Entry {
        // A `resourceVersion` is a number in every server that we know of. Any other still counts as a change.
        let revision = object.meta("resourceVersion").text().parse().unwrap_or(self.cache.revision().max(0) + 1);
        ["managedFields", "resourceVersion"].iter().for_each(|key| object.set_meta(key, Value::Null));
        // The items of a built-in kind's list do not say what they are.
        object.set_default("apiVersion", self.resource.api_version.as_str());
        object.set_default("kind", self.resource.kind.as_str());
        let key = format!("{COLLECTION}/{}", object_key(object.namespace(), object.name()));
        Entry { key, value: api::encoding::json::encode_object(&object).into(), revision }
    }
}
