//! A plugin's calls to this server. They skip the socket and authentication, and are otherwise a client's requests.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Instant;

use api::limits::{BODY_BYTES, CALL_REPLY_BYTES};
use api::request::User;
use api::{Result, Status};
use async_trait::async_trait;
use axum::http::HeaderValue;
use fairness::Tenant;
use model::{RestReply, RestRequest, RestServer};

use crate::dispatch::RequestInfo;
use crate::filters::Filters;

#[async_trait]
impl RestServer for Filters {
    /// It takes no seat among the requests in progress, so that no client queues behind a controller.
    async fn send(&self, user: &Arc<User>, agent: &str, request: RestRequest) -> Result<RestReply> {
        let began = Instant::now();
        let (action, query) = request.action();
        let info = RequestInfo { action, is_probe: false, notes: Arc::default() };
        let head = axum::http::Request::builder().method(&*request.method).uri(request.path);
        let head = head
            .header("content-type", request.content_type)
            .header("accept", request.accept)
            .header("user-agent", agent);
        let (head, body) = head.body(request.body).map_err(Status::bad_request)?.into_parts();
        let audit = self.audit.as_ref().and_then(|log| {
            let id = HeaderValue::try_from(uuid::Uuid::new_v4().to_string()).ok()?;
            log.begin(&id, Ipv4Addr::LOCALHOST.into(), &head, &info.action, User::clone(user), &mut info.notes.lock())
        });

        let handle = async {
            self.authorize(user, &info).await?;
            if body.len() > BODY_BYTES {
                return Err(Status::too_large(format!("limit is {BODY_BYTES}")));
            }
            let is_stored_write = !info.action.is_read() && self.computing_plugin(&info.action).is_none();
            let _writing = is_stored_write.then(|| self.flow.begin_write());
            let tenant = Tenant::new(&user.name, &info.action.namespace);
            self.dispatcher.dispatch(&info, user.clone(), tenant, query, head, body).await
        };
        let outcome = self.within_timeout(&info.action, handle).await;
        let (head, body) = self.conclude(&info, outcome, "", began, audit).await.into_parts();
        let too_large = |_| Status::too_large(format!("a reply may have {CALL_REPLY_BYTES} bytes: list in pages"));
        let body = axum::body::to_bytes(body, CALL_REPLY_BYTES).await.map_err(too_large)?;
        let headers = head.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        RestReply::new(head.status.as_u16(), headers, body).successful()
    }
}
