//! Deletes objects whose owners have gone, and carries out foreground and orphan deletion.
//! An owner whose type is not served is unknown, unless it was seen to go.

mod collect;
mod graph;

use std::sync::Arc;

use async_trait::async_trait;
use model::Controller;
use parking_lot::Mutex;
use pipeline::Pipeline;
use serde_json::Value;
use store::cache::{Cache, Object};
use tokio::sync::mpsc;

use self::collect::Collector;
use self::graph::{Item, is_tracked};
use crate::queue::{WorkQueue, Workers};

struct Change {
    item: Item,
    old: Option<Arc<Object>>,
    new: Option<Arc<Object>>,
}

pub struct GarbageCollector {
    pipeline: Arc<Pipeline>,
    cache: Arc<Cache>,
    /// Where the changes that can matter are sent, once the collector is running.
    feed: Arc<Mutex<Option<mpsc::UnboundedSender<Change>>>>,
}

impl GarbageCollector {
    pub fn new(pipeline: Arc<Pipeline>, cache: Arc<Cache>) -> Self {
        let collector = Self { pipeline, cache, feed: Arc::default() };
        let feed = collector.feed.clone();
        collector.cache.observe(Box::new(move |collection, event| {
            if (event.new.as_deref().is_none_or(is_tracked) || event.old.as_deref().is_some_and(is_tracked))
                && let Some(sender) = &*feed.lock()
            {
                let item = Item { collection: (*collection.name).into(), key: event.key.clone() };
                // This fails only if the collector has stopped.
                let _ = sender.send(Change { item, old: event.old.clone(), new: event.new.clone() });
            }
        }));
        collector
    }

    /// Builds the graph from the cache, and then follows it.
    async fn collect_all(&self) {
        let (sender, mut changes) = mpsc::unbounded_channel();
        *self.feed.lock() = Some(sender);
        let collector = Arc::new(Collector {
            pipeline: self.pipeline.clone(),
            cache: self.cache.clone(),
            graph: Mutex::default(),
            queue: WorkQueue::new(),
        });
        let note = |Change { item, old, new }| {
            let [old, new]: [Value; 2] =
                [old, new].map(|object| object.and_then(|object| object.lineage()).unwrap_or_default());
            collector.graph.lock().note(item, &old, &new, |owner, item| collector.queue.add(owner, item));
        };
        fairness::blocking(|| {
            for collection in self.cache.collections() {
                let name: Arc<str> = (*collection.name).into();
                for object in collection.snapshot().all().filter(|object| is_tracked(object)) {
                    let item = Item { collection: name.clone(), key: object.key.clone() };
                    note(Change { item, old: None, new: Some(object.clone()) });
                }
            }
            // The collections were read one after another, so the graph is whole only with what happened meanwhile.
            std::iter::from_fn(|| changes.try_recv().ok()).for_each(note);
        });
        let follow = async {
            while let Some(change) = changes.recv().await {
                note(change);
            }
        };
        let work = collector.queue.run(Workers::default(), |item| collector.clone().reconcile(item));
        futures::future::join(follow, work).await;
    }
}

#[async_trait]
impl Controller for GarbageCollector {
    fn name(&self) -> &str {
        "garbage-collector"
    }

    async fn run(&self) {
        loop {
            let reset = self.cache.next_reset();
            tokio::select! {
                () = reset => {}
                () = self.collect_all() => {}
            }
        }
    }
}
