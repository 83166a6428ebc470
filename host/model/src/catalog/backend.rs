//! Where a resource's objects live: in the store, in a parent cluster, or behind a plugin's hooks.

use std::sync::Arc;

use api::options::ListOptions;
use api::{Result, Status};
use async_trait::async_trait;
use bytes::Bytes;
use store::cache::{Collection, Object};
use store::{Guards, Revision};
use tokio::sync::OwnedMutexGuard;

use super::{Attributes, CatalogSource, RequestContext, Target};

/// Objects are in the resource's storage version. The methods' defaults suit a backend that keeps them all in memory.
#[async_trait]
pub trait Backend: Send + Sync {
    /// The objects that are stored. A computed resource has none.
    fn collection(&self) -> &Arc<Collection>;

    /// Waits until reads are no older than a revision that a client has named.
    async fn wait_for(&self, revision: Revision) -> Result<()>;

    async fn get(&self, _context: &RequestContext, target: &Target) -> Result<Option<Arc<Object>>> {
        Ok(target.stored())
    }

    /// At least the objects that the options select. `at` is the revision that they are wanted at, or 0 for the latest.
    async fn list(&self, _: &RequestContext, _: &Target, _: &ListOptions, at: Revision) -> Result<Contents> {
        Ok(Contents { collection: self.collection().clone(), at: Some(at), refresher: None })
    }

    /// As [`Self::list`], and the collection is then kept up to date.
    async fn watch(
        &self,
        context: &RequestContext,
        target: &Target,
        options: &ListOptions,
        at: Revision,
        _catalogs: &Arc<dyn CatalogSource>,
    ) -> Result<Contents> {
        self.list(context, target, options, at).await
    }

    /// Whether a revision that a client has sent stands for the object as it is now.
    fn is_current(&self, stored: &Object, revision: Revision) -> bool {
        stored.revision == revision
    }

    /// A backend that cannot compare and swap has the writes to one object take turns, each from its read to its end.
    async fn take_turn(&self, _context: &RequestContext, _target: &Target) -> Option<OwnedMutexGuard<()>> {
        None
    }

    /// Puts `object` in place of `stored`, and returns it as it now stands. None if another write got in first.
    /// Only a computed resource's backend is asked in a dry run.
    async fn put(
        &self,
        write: &Attributes<'_>,
        object: Bytes,
        stored: Option<&Arc<Object>>,
        guards: Guards,
    ) -> Result<Option<Arc<Object>>>;

    /// False if another write got in first.
    async fn delete(&self, write: &Attributes<'_>, stored: &Object, guards: Guards) -> Result<bool>;

    /// Whether writing an object back unchanged would still change what is stored, as after a key rotation.
    async fn needs_rewrite(&self, _key: &str) -> Result<bool> {
        Ok(false)
    }
}

/// What one list or one watch is answered from.
pub struct Contents {
    pub collection: Arc<Collection>,
    /// What the collection calls the revision that was asked for. None if it does not know that one.
    pub at: Option<Revision>,
    pub refresher: Option<Arc<dyn Refresher>>,
}

/// Keeps a collection up to date until it is dropped.
pub trait Refresher: Send + Sync {
    /// Why it has stopped, if it has. It then wakes the collection's watchers.
    fn outcome(&self) -> Option<Result<(), Status>>;
}
