//! Picks the handler of an authorized request.

use std::sync::Arc;

use api::manifest::HOST_GROUP;
use api::options::Query;
use api::request::{Action, User};
use api::{Result, Status};
use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;
use fairness::Tenant;
use model::{Absence, CatalogSource, Lifecycle, Notes, RequestContext};
use parking_lot::Mutex;

use crate::peers::PeerProxy;
use crate::resources::ResourceHandlers;
use crate::routes::{BACKUP_RESOURCE_PATH, Probe, Routes};

/// What a request asks for, as read from its first line, and what it gathers on its way.
pub struct RequestInfo {
    pub action: Action,
    pub is_probe: bool,
    pub notes: Arc<Mutex<Notes>>,
}

impl RequestInfo {
    pub fn parse(method: &str, path: &str, query: &Query) -> Self {
        let action = Action::parse(method, path, query);
        Self { is_probe: Probe::of(&action.path).is_some(), action, notes: Arc::default() }
    }

    /// Whether the request may depend on something that is absent.
    fn needs(&self, absence: &Absence) -> bool {
        let action = &self.action;
        let is_wanted = |(group, plural): &(String, String)| {
            !action.is_resource() || (*group == action.group && *plural == action.resource)
        };
        absence.resources.iter().any(is_wanted)
            || (!action.is_read() && action.group != HOST_GROUP && !absence.rules.is_empty())
    }
}

pub struct Dispatcher {
    pub catalogs: Arc<dyn CatalogSource>,
    pub lifecycle: Arc<Lifecycle>,
    pub resources: ResourceHandlers,
    pub routes: Routes,
    /// Only with `--peer-ca-file`.
    pub peers: Option<PeerProxy>,
}

impl Dispatcher {
    pub(crate) async fn dispatch(
        &self,
        info: &RequestInfo,
        user: Arc<User>,
        tenant: Tenant,
        query: Query,
        head: Parts,
        body: Bytes,
    ) -> Result<Response> {
        let action = &info.action;
        if let Some((peers, address)) = self.better_replica(info, &head) {
            return Box::pin(peers.forward(&address, &user, &head, body)).await;
        }
        // Plugin objects stay within reach, so that an admin can repair a bad start.
        if !self.lifecycle.has_started() && !info.is_probe && action.group != HOST_GROUP {
            return Err(Status::try_later("the server is starting"));
        }
        let catalog = if info.is_probe {
            self.catalogs.last_built()
        } else {
            self.catalogs.wait_briefly(|catalog| !catalog.loading().any(|absence| info.needs(absence))).await
        };
        let mut context = RequestContext::new(catalog, user, action.verb.clone(), info.notes.clone());
        context.tenant = tenant;
        if action.is_resource() && action.path != BACKUP_RESOURCE_PATH {
            self.resources.handle(context, action, query, head, body).await
        } else {
            Box::pin(self.routes.handle(context, query, head)).await
        }
    }

    /// A replica that runs the plugins which this request needs, if this one does not.
    fn better_replica(&self, info: &RequestInfo, head: &Parts) -> Option<(&PeerProxy, String)> {
        let peers = self.peers.as_ref().filter(|_| info.action.is_resource())?;
        let catalog = self.catalogs.current();
        let missing: Vec<&Absence> = catalog.absences.iter().filter(|absence| info.needs(absence)).collect();
        Some((peers, peers.find_peer(head, &missing)?))
    }
}
