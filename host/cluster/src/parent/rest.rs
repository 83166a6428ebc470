//! A plugin's calls to the parent cluster.

use std::sync::Arc;
use std::time::Duration;

use api::limits::CALL_REPLY_BYTES;
use api::request::User;
use api::{Json, Result, Status};
use async_trait::async_trait;
use model::{RestReply, RestRequest, RestServer, Served};
use store::Revision;
use store::cache::object_key;

use super::MirroredResources;

const TIMEOUT: Duration = Duration::from_secs(30);
/// How long a write waits for a copy to show it. After that, the copy's event brings another reconcile.
const CATCH_UP: Duration = Duration::from_secs(3);

#[async_trait]
impl RestServer for MirroredResources {
    /// The client already acts as the account.
    async fn send(&self, _: &Arc<User>, agent: &str, request: RestRequest) -> Result<RestReply> {
        let (action, query) = request.action();
        let is_write = !action.is_read() && query.get("dryRun").is_none();
        let copies = if is_write { self.copies(&action) } else { Vec::new() };
        let key =
            |copy: &Served, name: &str| object_key(if copy.is_namespaced() { &action.namespace } else { "" }, name);
        let before: Vec<Revision> = copies.iter().map(|copy| revision_in(copy, &key(copy, &action.name))).collect();

        let head = client::Request::builder().method(&*request.method).uri(request.path);
        let head = head.header("content-type", request.content_type).header("accept", request.accept);
        let request = head.header("user-agent", agent).body(request.body).map_err(Status::bad_request)?;
        let late = |_| Status::new(504, format!("the parent cluster did not answer within {TIMEOUT:?}"));
        let reply =
            tokio::time::timeout(TIMEOUT, self.client.exchange(request, CALL_REPLY_BYTES)).await.map_err(late)??;
        let (head, body) = reply.into_parts();
        let headers = head.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let reply = RestReply::new(head.status.as_u16(), headers, body).successful()?;

        let object = if copies.is_empty() { Default::default() } else { reply.parse().unwrap_or_default() };
        let written: Option<Revision> = object.meta("resourceVersion").text().parse().ok();
        let name = if action.name.is_empty() { object.name() } else { &action.name };
        for (copy, before) in copies.iter().zip(before).filter(|_| !name.is_empty()) {
            let key = key(copy, name);
            // A delete's reply may have no revision, and a write that removes the last finalizer leaves no object.
            let shows_it = || match (revision_in(copy, &key), written) {
                (0, _) if before != 0 => true,
                (now, Some(written)) => now.max(copy.resource.collection.changed_at()) >= written,
                (now, None) => now != before || now == 0,
            };
            let _ = tokio::time::timeout(CATCH_UP, wait_until(copy, shows_it)).await;
        }
        Ok(reply)
    }
}

/// 0 if the object is absent.
fn revision_in(copy: &Served, key: &str) -> Revision {
    copy.resource.collection.get(key).map_or(0, |object| object.revision)
}

async fn wait_until(copy: &Served, is_done: impl Fn() -> bool) {
    let collection = &copy.resource.collection;
    loop {
        let seen = collection.changed_at();
        if is_done() {
            return;
        }
        collection.change_after(seen).await;
    }
}
