//! The identity under which a plugin's controllers and computed resources act, and the server that each of their calls goes to.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use api::plugin::SecretReference;
use api::request::User;
use api::{Result, Status};
use client::TtlCache;
use model::{Catalog, Fences, ParentResources, RestReply, RestRequest, RestServer, Storage};
use serde_json::Value;
use store::cache::object_key;

/// How long a copy of a parent cluster's Secret is used.
const SECRET_LIFE: Duration = Duration::from_secs(10);

/// This server's own request handling, which is made after the plugins' loader and holds it.
pub type LocalServer = Arc<OnceLock<Weak<dyn RestServer>>>;

pub struct Account {
    plugin: String,
    pub user: Arc<User>,
    /// The parent's resources, as the account may read them.
    pub parent_resources: Arc<dyn ParentResources>,
    parent: Option<Arc<dyn RestServer>>,
    local: LocalServer,
    storage: Arc<Storage>,
    parents_secrets: TtlCache<Value>,
}

impl Account {
    pub fn new(plugin: &str, parent: &Arc<dyn ParentResources>, local: LocalServer, storage: Arc<Storage>) -> Self {
        let (user, parent_resources, parent) = match parent.account(plugin) {
            Some(account) => (account.user, account.resources, Some(account.server)),
            None => (Arc::new(api::plugin::account::standalone_user(plugin)), parent.clone(), None),
        };
        Self {
            plugin: plugin.into(),
            user,
            parent_resources,
            parent,
            local,
            storage,
            parents_secrets: TtlCache::default(),
        }
    }

    pub fn has_parent(&self) -> bool {
        self.parent.is_some()
    }

    /// A Secret that the operator has named for a host. It is for the server's use, so no grant need cover it.
    pub async fn secret(&self, SecretReference { namespace, name }: &SecretReference) -> Result<Value> {
        let Some(parent) = &self.parent else {
            let stored = self.storage.cache.resource("", "secrets").get(&object_key(namespace, name));
            return stored.ok_or_else(|| Status::new(404, "there is none"))?.parse().map_err(Status::internal);
        };
        let path = client::object_path("", "v1", namespace, "secrets", name);
        let get = RestRequest::json("GET", path.clone(), "", &Value::Null);
        let ask = async { Ok((parent.send(&self.user, &self.plugin, get).await?.parse()?, SECRET_LIFE)) };
        self.parents_secrets.get(&path, ask).await
    }

    /// Catches up with the store, and fails if this replica no longer leads. It comes just before whatever the store
    /// cannot fence.
    pub async fn confirm_lead(&self) -> Result<()> {
        self.storage.barrier().await?;
        Fences::current().require_holding()
    }

    /// Sends a request about `group`, with no check of the plugin's grants.
    pub async fn send(&self, catalog: &Catalog, group: &str, request: RestRequest) -> Result<RestReply> {
        self.send_as(&self.user, catalog, group, request).await
    }

    /// A parent cluster sees the account, whatever `user` is.
    pub async fn send_as(
        &self,
        user: &Arc<User>,
        catalog: &Catalog,
        group: &str,
        request: RestRequest,
    ) -> Result<RestReply> {
        if let Some(parent) = self.parent.as_ref().filter(|_| catalog.is_foreign(group)) {
            if request.method != "GET" {
                self.confirm_lead().await?;
            }
            return parent.send(&self.user, &self.plugin, request).await;
        }
        let local =
            self.local.get().and_then(Weak::upgrade).ok_or_else(|| Status::try_later("the server is starting"))?;
        local.send(user, &self.plugin, request).await
    }
}
