//! Aggregated mode: the cluster that we run behind, which owns the users, the permissions and the built-in kinds.

mod delegation;
pub mod left_behind;
mod mirror;
mod recent;
pub mod registration;
mod resources;
pub mod webhook;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use api::{Json, Result};
use serde_json::Value;

pub use self::delegation::Delegation;
use self::mirror::Link;
pub use self::mirror::Mirror;
pub use self::resources::Resources;
use crate::client::{Client, collection_path};
use crate::{Options, SetupError, admission, home};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Parent {
    pub client: Client,
    /// Ours. The Leases go there.
    pub namespace: String,
    pub delegation: Delegation,
    pub resources: Resources,
    pub namespaces: Arc<Mirror>,
    /// Mutating, then validating.
    pub webhooks: [Arc<Mirror>; 2],
    /// Only where there can be several replicas.
    pub leases: Option<Arc<Mirror>>,
    /// Only with `--api-service`.
    api_services: Option<Arc<Mirror>>,
    link: Arc<Link>,
}

impl Parent {
    /// Reads the credentials, and starts to follow the parent. It need not be there yet.
    pub fn connect(options: &Options) -> Result<Option<Arc<Self>>, SetupError> {
        let own = &options.parent;
        if !own.is_aggregated() {
            return Ok(None);
        }
        let from_file =
            |path: &PathBuf| Client::connect(Some(path), None).map(|client| client.impatient(REQUEST_TIMEOUT));
        let client = own
            .kubeconfig
            .as_ref()
            .map_or_else(|| Client::in_cluster().map(|client| client.impatient(REQUEST_TIMEOUT)), from_file)?;
        let [authentication, authorization] = [&own.authentication_kubeconfig, &own.authorization_kubeconfig]
            .map(|path| path.as_ref().map_or(Ok(client.clone()), from_file));
        let namespace = own.api_service.as_ref().map_or(&client.namespace, |service| &service.namespace).clone();

        let link = Arc::new(Link::default());
        let follow = |group: &str, plural: &str| {
            Mirror::start(&client, collection_path(group, "v1", "", plural), "", Some(&link))
        };
        let (group, plural) = home::LEASES;
        let leases = || {
            Mirror::start(
                &client,
                collection_path(group, "v1", &namespace, plural),
                crate::replicas::identity::SELECTOR,
                None,
            )
        };
        Ok(Some(Arc::new(Self {
            delegation: Delegation::new(own, authentication?, authorization?, &link),
            resources: Resources::new(client.clone()),
            namespaces: follow("", "namespaces"),
            webhooks: admission::CONFIGURATIONS.map(|plural| follow(admission::WEBHOOK_GROUP, plural)),
            leases: options.storage.is_shared().then(leases),
            api_services: own.api_service.is_some().then(|| follow(registration::GROUP, "apiservices")),
            namespace,
            client,
            link,
        })))
    }

    /// Waits until all that a request can depend on has been read once.
    pub async fn loaded(&self) {
        for mirror in
            self.webhooks.iter().chain([&self.namespaces]).chain(&self.api_services).chain(&self.delegation.lookup)
        {
            mirror.loaded().await;
        }
    }

    pub fn is_reachable(&self) -> bool {
        self.link.is_up()
    }

    /// A namespace as the parent has it at this moment, for when the mirror may be behind.
    pub async fn namespace_now(&self, name: &str) -> Result<Option<Value>> {
        match self.client.get(&format!("/api/v1/namespaces/{}", crate::client::escape(name))).await {
            Ok(namespace) => Ok(Some(namespace)),
            Err(status)
                if status.code == 404 && status.details.as_ref().is_some_and(|details| details.name == name) =>
            {
                Ok(None)
            }
            Err(status) => Err(unanswered("look up the namespace", &status)),
        }
    }

    /// Why a plugin may not serve `group`, if the parent has another server for it.
    pub async fn rival(&self, options: &Options, group: &str) -> Result<Option<String>> {
        let Some(ours) = &options.parent.api_service else { return Ok(None) };
        let all = self.client.get(&collection_path(registration::GROUP, "v1", "", "apiservices")).await?;
        let is_rival = |own: &&Value| {
            let service = &own["spec"]["service"];
            own["spec"]["group"] == group && (service["namespace"] != *ours.namespace || service["name"] != *ours.name)
        };
        let rival = all["items"].items().iter().find(is_rival);
        Ok(rival.map(|rival| {
            format!("the cluster already serves the group {group} (APIService {}): choose another group", rival.name())
        }))
    }
}

/// The parent's own status would be taken for ours: its 403 for us, as a 403 for the client.
fn unanswered(what: &str, cause: &api::Status) -> api::Status {
    api::Status::try_later(format!("cannot {what} in the parent cluster: {cause}"))
}
