//! What the server needs of the cluster that it belongs to. A standalone server is that cluster, and an aggregated one
//! asks its parent. The `cluster` crate has both implementations of each trait.

use std::sync::Arc;

use api::Result;
use api::manifest::Grant;
use api::plugin::PluginStatus;
use api::plugin::account::ServerAccount;
use api::request::User;
use async_trait::async_trait;
use serde_json::Value;
use store::cache::Collection;

use crate::catalog::Served;
use crate::rest::RestServer;

#[async_trait]
pub trait Namespaces: Send + Sync {
    /// Every namespace. A copy of the parent's may be a moment behind.
    fn cached(&self) -> &Arc<Collection>;

    /// The namespace as it is at this moment.
    async fn latest(&self, name: &str) -> Result<Option<Value>>;
}

/// The kinds that the server writes for its own purposes. Each is in version `v1`.
#[derive(Clone, Copy)]
pub enum ObjectKind {
    Event,
    Lease,
}

impl ObjectKind {
    pub fn group(self) -> &'static str {
        match self {
            Self::Event => "",
            Self::Lease => "coordination.k8s.io",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Event => "events",
            Self::Lease => "leases",
        }
    }
}

/// Where the server's pull secrets come from.
#[async_trait]
pub trait Secrets: Send + Sync {
    async fn get(&self, namespace: &str, name: &str) -> Result<Value>;
}

/// Where the server's own Events and Leases go.
#[async_trait]
pub trait Objects: Send + Sync {
    async fn create(&self, kind: ObjectKind, namespace: &str, object: &Value) -> Result<()>;

    /// Merges `object` into what is there, or creates it.
    async fn upsert(&self, kind: ObjectKind, namespace: &str, object: &Value) -> Result<()>;

    /// With a `resource_version`, only if the object is still at it.
    async fn delete(&self, kind: ObjectKind, namespace: &str, name: &str, resource_version: Option<&str>)
    -> Result<()>;
}

/// One version of a resource that can be listed and watched.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Discovered {
    pub group: String,
    pub version: String,
    pub plural: String,
    pub kind: String,
    pub namespaced: bool,
    pub has_status: bool,
}

/// One of the parent's APIServices.
pub struct OtherServer {
    pub version: String,
    pub is_for_crds: bool,
}

/// A plugin's ServiceAccount in the parent cluster, and the parent as that account sees it.
pub struct ParentAccount {
    pub user: Arc<User>,
    pub resources: Arc<dyn ParentResources>,
    pub server: Arc<dyn RestServer>,
}

/// The resources that the parent cluster serves, as plugins read them. A standalone server has none.
#[async_trait]
pub trait ParentResources: Send + Sync {
    fn exists(&self) -> bool {
        true
    }

    /// Each group's preferred version comes first.
    async fn discover(&self) -> Result<Arc<[Discovered]>>;

    /// A copy of a resource's objects, or None if the parent does not serve it. An empty version means the preferred one.
    async fn mirror(&self, group: &str, version: &str, plural: &str) -> Result<Option<Served>> {
        self.mirror_in("", group, version, plural).await
    }

    /// As [`Self::mirror`], for an account that may read only some namespaces. An empty one stands for all.
    async fn mirror_in(&self, namespace: &str, group: &str, version: &str, plural: &str) -> Result<Option<Served>>;

    /// None on a standalone server. The account's copies last as long as it does.
    fn account(&self, plugin: &str) -> Option<ParentAccount>;

    /// What a plugin's roles must say of this server. None on a standalone one.
    async fn server_account(&self) -> Result<Option<ServerAccount>>;

    /// Starts to copy what these grants name, so that a first read need not wait, and drops the copies that none covers.
    async fn prefetch(&self, grants: &[Grant]);

    /// Whether the server's own account may read what this grant covers.
    async fn may_read(&self, grant: &Grant) -> Result<bool>;

    /// The versions of `group` that the parent does not send to this server.
    async fn served_elsewhere(&self, group: &str) -> Result<Vec<OtherServer>>;

    /// The CRDs of `group` by name, with the versions that each would serve.
    async fn crds_in(&self, group: &str) -> Result<Vec<(String, Vec<String>)>>;

    /// Whether the webhook configuration with this uid still holds off writes to CRDs.
    async fn is_holding(&self, uid: &str) -> Result<bool>;
}

/// Takes part in the activation of a plugin.
#[async_trait]
pub trait ActivationHook: Send + Sync {
    /// Runs before a plugin's resources are checked against their stored objects, while no other can claim them.
    async fn before_claim(&self) -> Result<()> {
        Ok(())
    }

    /// Adds to the status that is about to make a plugin active.
    fn amend_status(&self, _status: &mut PluginStatus) {}
}
