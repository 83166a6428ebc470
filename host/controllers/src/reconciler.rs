//! A controller for the objects of one stored resource.

use std::sync::Arc;

use api::Result;
use async_trait::async_trait;
use model::{Controller, Fence, fenced};
use store::cache::{Collection, Delivery, Object, Scope};

use crate::queue::{Requeue, WorkQueue, Workers};

#[async_trait]
pub trait Reconciler: Send + Sync {
    /// For logs.
    fn name(&self) -> &str;

    fn workers(&self) -> Workers {
        Workers::default()
    }

    /// Whether there may be anything to do for an object. It must be quick.
    fn cares_about(&self, _object: &Object) -> bool {
        true
    }

    /// Brings the world into line with one object. Once another has changed or deleted it, each write fails.
    async fn reconcile(&self, object: Arc<Object>) -> Result<Requeue>;
}

/// Reconciles each object when it changes, and again when its reconciler asks.
pub struct ObjectController {
    collection: Arc<Collection>,
    reconciler: Arc<dyn Reconciler>,
}

impl ObjectController {
    pub fn new(collection: Arc<Collection>, reconciler: impl Reconciler + 'static) -> Arc<Self> {
        Arc::new(Self { collection, reconciler: Arc::new(reconciler) })
    }

    /// Adds every object, and then each that changes, until changes have been missed.
    async fn feed(&self, queue: &WorkQueue<Arc<str>>) {
        let add = |object: &Arc<Object>, revision| {
            if self.reconciler.cares_about(object) {
                queue.add_change(object.namespace(), object.key.clone(), revision);
            }
        };
        let snapshot = self.collection.snapshot();
        let Ok(watcher) = self.collection.follow(Scope::default(), snapshot.revision) else { return };
        snapshot.all().for_each(|object| add(object, store::Revision::MAX));
        drop(snapshot);
        while let Delivery::Events(events) = watcher.take() {
            events
                .into_iter()
                .for_each(|event| event.old.iter().chain(&event.new).for_each(|object| add(object, event.revision)));
            watcher.woken().await;
        }
    }
}

#[async_trait]
impl Controller for ObjectController {
    fn name(&self) -> &str {
        self.reconciler.name()
    }

    async fn run(&self) {
        let queue = WorkQueue::new();
        let reconcile = |key: Arc<str>| {
            let collection = self.collection.clone();
            let reconciler = self.reconciler.clone();
            async move {
                match collection.get(&key).filter(|object| reconciler.cares_about(object)) {
                    Some(object) => {
                        let fence = Fence::on(&collection, &object);
                        Ok(fenced(fence.clone(), reconciler.reconcile(object)).await?.having_written(fence.revision()))
                    }
                    None => Ok(Requeue::never()),
                }
            }
        };
        let feed = async {
            loop {
                self.feed(&queue).await;
                tokio::task::yield_now().await;
            }
        };
        futures::future::join(feed, queue.run(self.reconciler.workers(), reconcile)).await;
    }
}
