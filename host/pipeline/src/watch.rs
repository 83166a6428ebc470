//! The events of one watch, in order.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use api::options::ListOptions;
use api::plugin::{Hold, adoption};
use api::selector::FieldTerm;
use api::{Result, Status};
use model::{CatalogSource, Contents, Lifecycle, Refresher, RequestContext, Selector, Served, Target, View, batches};
use store::Revision;
use store::cache::{Collection, Delivery, Event, Object, Watcher};
use tokio::time::{Instant, Sleep};

use crate::Pipeline;

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);
/// A watch with no timeout of its own ends after between one and two of these, so that clients spread out.
const DEFAULT_TIMEOUT_SECONDS: u64 = 1800;
const LONGEST_TIMEOUT_SECONDS: u64 = 365 * 86_400;

/// The least time between two packets to one watcher, given how many watchers get the same events. Sending a packet
/// costs far more than adding an event to it, so a burst of writes to many watchers would otherwise starve requests.
/// A lone event never waits.
fn packet_gap(watchers: usize) -> Duration {
    Duration::from_millis((watchers / 10).min(10) as u64)
}

pub enum WatchEvent {
    Added(Arc<View>),
    Modified(Arc<View>),
    Deleted(Arc<View>),
    Bookmark { revision: Revision, ends_initial_events: bool },
}

/// What is still to be sent. Objects are converted only when their turn comes.
enum Pending {
    Initial(Vec<Arc<Object>>),
    Change(Arc<Event>),
    Ready(WatchEvent),
    Error(Status),
}

pub struct Watch {
    catalogs: Arc<dyn CatalogSource>,
    lifecycle: Arc<Lifecycle>,
    served: Served,
    collection: Arc<Collection>,
    refresher: Option<Arc<dyn Refresher>>,
    selector: Selector,
    /// The client is shown a table, so the watch must end if the columns change.
    shows_columns: bool,
    bookmarks: bool,
    /// None once the watch is ending, and only `pending` is left to send.
    watcher: Option<Watcher>,
    pending: VecDeque<Pending>,
    last_taken: Instant,
    deadline: Instant,
    timer: Pin<Box<Sleep>>,
}

impl Pipeline {
    /// It fails on a bad selector, or if a computed resource cannot be listed. As in Kubernetes, a bad `resourceVersion` is the watch's first event.
    pub async fn watch(
        &self,
        context: &RequestContext,
        target: &Target,
        mut options: ListOptions,
        shows_columns: bool,
        lifecycle: Arc<Lifecycle>,
    ) -> Result<Watch> {
        if !target.name.is_empty() {
            options.fields.0.push(FieldTerm { field: "metadata.name".into(), equal: true, value: target.name.clone() });
        }
        let seconds = options
            .timeout_seconds
            .unwrap_or_else(|| fastrand::u64(DEFAULT_TIMEOUT_SECONDS..2 * DEFAULT_TIMEOUT_SECONDS));
        let deadline = Instant::now() + Duration::from_secs(seconds.min(LONGEST_TIMEOUT_SECONDS));
        let selector =
            Selector::new(&target.served, &target.namespace, options.labels.clone(), options.fields.clone())?;
        let named = options.revision.unwrap_or_default();
        let wants_state = options.send_initial_events.unwrap_or(named == 0);
        // client-go would answer a 410 to this by asking again at once.
        if wants_state && named == 0 && target.served.strategy().hold() == Some(Hold::All) {
            target.require_not_held()?;
        }
        let resumed = if wants_state { 0 } else { named };
        let Contents { collection, at, refresher } =
            target.served.resource.backend.watch(context, target, &options, resumed, &self.catalogs).await?;
        let mut watch = Watch {
            catalogs: self.catalogs.clone(),
            lifecycle,
            served: target.served.clone(),
            collection,
            refresher,
            selector,
            shows_columns,
            bookmarks: options.bookmarks,
            watcher: None,
            pending: VecDeque::new(),
            last_taken: Instant::now(),
            deadline,
            timer: Box::pin(tokio::time::sleep_until(deadline.min(Instant::now() + BOOKMARK_INTERVAL))),
        };
        if let Err(status) = watch.start(&options, at, wants_state).await {
            watch.pending = [Pending::Error(status)].into();
        }
        Ok(watch)
    }
}

impl Watch {
    /// The version that events are in. It follows a plugin's upgrade.
    pub fn served(&self) -> &Served {
        &self.served
    }

    /// The next event that has already happened. With none, the caller sends what it has, and calls [`Self::wait`].
    pub async fn next_ready(&mut self) -> Result<Option<WatchEvent>> {
        while let Some(pending) = self.pending.pop_front() {
            match pending {
                Pending::Ready(event) => return Ok(Some(event)),
                Pending::Error(status) => return Err(status),
                Pending::Initial(objects) => {
                    for view in Box::pin(self.served.views(&objects)).await?.into_iter().rev() {
                        self.pending.push_front(Pending::Ready(WatchEvent::Added(view)));
                    }
                }
                Pending::Change(change) => {
                    if let Some(event) = self.describe(&change).await? {
                        return Ok(Some(event));
                    }
                }
            }
        }
        Ok(None)
    }

    /// Ends the watch, and drops the events that have not been sent.
    pub fn close(&mut self) {
        self.watcher = None;
        self.pending.clear();
    }

    /// A change as this watch sees it: an object that stops matching the selectors is deleted, for instance.
    async fn describe(&self, change: &Event) -> Result<Option<WatchEvent>> {
        let (event, object): (fn(Arc<View>) -> WatchEvent, _) =
            match (self.matches(&change.old).await?, self.matches(&change.new).await?) {
                (false, false) => return Ok(None),
                (false, true) => (WatchEvent::Added, change.new.as_ref()),
                (true, true) => (WatchEvent::Modified, change.new.as_ref()),
                (true, false) => (WatchEvent::Deleted, change.departed()),
            };
        let Some(object) = object else { return Ok(None) };
        Ok(Some(event(self.served.view(object).await?)))
    }

    async fn matches(&self, object: &Option<Arc<Object>>) -> Result<bool> {
        match object {
            Some(object) => self.served.matches(&self.selector, object).await,
            None => Ok(false),
        }
    }

    /// It goes on from the revision `at`, or if that is 0, from now.
    async fn start(&mut self, options: &ListOptions, at: Option<Revision>, wants_state: bool) -> Result<()> {
        self.require_not_held()?;
        let collection = self.collection.clone();
        let named = options.revision.unwrap_or_default();
        self.served.resource.backend.wait_for(named).await?;
        let snapshot = collection.snapshot();
        let too_old = |from, oldest| Status::new(410, format!("too old resource version: {from} ({oldest})"));
        let from = match at.ok_or_else(|| too_old(named, snapshot.revision))? {
            0 => snapshot.revision,
            at => at,
        };
        let watcher =
            collection.watch(self.selector.scope.clone(), from).map_err(|expired| too_old(from, expired.oldest))?;
        if wants_state {
            let objects = self.served.select(&self.selector, &snapshot, "", usize::MAX).await?;
            self.pending.extend(batches(&objects).into_iter().map(|batch| Pending::Initial(batch.to_vec())));
        }
        if options.send_initial_events == Some(true) && options.bookmarks {
            self.pending.push_back(Pending::Ready(WatchEvent::Bookmark { revision: from, ends_initial_events: true }));
        }
        self.watcher = Some(watcher);
        Ok(())
    }

    fn require_not_held(&self) -> Result<()> {
        match self.served.strategy().hold() {
            Some(Hold::All) => Err(adoption::moving()),
            _ => Ok(()),
        }
    }

    /// Waits until there may be more events. None at the end of the watch.
    pub async fn wait(&mut self) -> Option<()> {
        let watcher = self.watcher.as_ref()?;
        let paced = async {
            watcher.woken().await;
            let earliest = self.last_taken + packet_gap(watcher.crowd());
            if earliest > Instant::now() {
                Box::pin(tokio::time::sleep_until(earliest)).await;
            }
        };
        // At a shutdown the store wakes its watchers, which spares each of them a place in the token's list.
        let stopping = self.served.resource.is_computed().then(|| Box::pin(self.lifecycle.stopping.cancelled()));
        let is_due = tokio::select! {
            biased;
            () = &mut self.timer => true,
            () = paced => false,
            Some(()) = futures::future::OptionFuture::from(stopping) => false,
        };
        self.last_taken = Instant::now();
        // Read before the events are taken, so that a bookmark never passes one that is still to come.
        let revision = self.collection.revision();
        let stopped = self.refresher.as_ref().and_then(|refresher| refresher.outcome());
        let stopped = stopped.or_else(|| self.require_not_held().err().map(Err));
        let Delivery::Events(events) = watcher.take() else { return None };
        let revision = events.last().map_or(revision, |last| last.revision.max(revision));
        self.pending.extend(events.into_iter().map(Pending::Change));
        if let Some(outcome) = stopped {
            self.pending.extend(outcome.err().map(Pending::Error));
            self.watcher = None;
            return Some(());
        }
        if !self.follow_upgrade()
            || self.lifecycle.stopping.is_cancelled()
            || (is_due && Instant::now() >= self.deadline)
        {
            self.watcher = None;
        }
        if is_due {
            self.timer.as_mut().reset(self.deadline.min(Instant::now() + BOOKMARK_INTERVAL));
            self.pending.extend(
                self.bookmarks.then_some(Pending::Ready(WatchEvent::Bookmark { revision, ends_initial_events: false })),
            );
        }
        Some(())
    }

    /// Moves to the resource as it is now served. False if its version has gone, or no longer means the same.
    fn follow_upgrade(&mut self) -> bool {
        let old = &self.served;
        let Some(new) = self.catalogs.current().served(old.group(), &old.declared().name, old.plural()) else {
            return false;
        };
        if Arc::ptr_eq(&new.resource, &old.resource) {
            return true;
        }
        let before = old.declared();
        let after = new.declared();
        // kube-apiserver ends every watch of a CRD whose spec changes.
        let is_plugin = matches!(new.resource.origin, model::Origin::Plugin(_));
        let is_same = Arc::ptr_eq(&new.resource.collection, &self.collection)
            && (is_plugin || old.resource.fingerprint() == new.resource.fingerprint())
            && before.schema == after.schema
            && old.kind() == new.kind()
            && before.selectable_fields.iter().all(|field| after.selectable_fields.contains(field))
            && (!self.shows_columns || before.additional_printer_columns == after.additional_printer_columns);
        if is_same {
            self.served = new;
        }
        is_same
    }
}
