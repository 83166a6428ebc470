//! A backup of a live server.

use std::sync::Arc;

use super::RouteRequest;
use crate::reply;
use api::request::Action;
use api::request::User;
use api::{Result, Status};
use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use futures::{StreamExt, stream};
use model::{Authorizer, Storage, to_status};
use store::archive::Line;

pub const BACKUP_PATH: &str = "/backup";
/// The same, where an aggregator passes it on. With `?watch=true`, that sets it no time limit.
pub const BACKUP_RESOURCE_PATH: &str = "/apis/wasm-apiserver.io/v1alpha1/backups";

/// Each backup in progress holds a copy of every object.
static IN_PROGRESS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(2);

#[derive(Clone)]
pub struct Backups {
    pub storage: Arc<Storage>,
    pub authorizer: Arc<dyn Authorizer>,
}

pub async fn serve(State(backups): State<Backups>, Extension(request): Extension<RouteRequest>) -> Response {
    match stream(&backups, &request.context.user).await {
        Ok(body) => reply::with_body(200, "application/jsonl", body),
        Err(status) => reply::status(&status),
    }
}

/// Every entry at one revision, as it is stored, so that what is encrypted stays so.
async fn stream(backups: &Backups, user: &User) -> Result<Body> {
    // It holds the keys that sign tokens, so permission to read every path, or every resource, is not enough.
    // A verb, a group and a resource that nothing else has can be given to an account that only takes backups.
    if !backups
        .authorizer
        .allows(user, &Action::on("backup".into(), "backup.wasm-apiserver.io", "serverarchives", "", ""))
        .await?
    {
        backups.authorizer.require(user, &Action::on("*".into(), "*", "*", "", "")).await?;
    }
    let permit = IN_PROGRESS
        .try_acquire()
        .map_err(|_| Status::new(429, "two backups are already in progress").retry_after(1))?;
    let store = Arc::clone(&backups.storage.raw);
    let (revision, entries) = store.dump().await.map_err(to_status)?;
    // A blob never changes, and outlives its last use by half an hour, so it need not be read at that revision.
    let blobs = store.blobs().await.map_err(to_status)?;
    let start = Line::Start { format: store::FORMAT_VERSION, revision };
    let end = Line::End { entries: entries.len() + blobs.len() };
    let blobs = stream::iter(blobs).then(move |(key, _)| {
        let store = store.clone();
        async move { store.get(&key).await?.map(Line::of).ok_or(store::Error::Conflict) }
    });
    let lines = stream::iter(std::iter::once(start).chain(entries.into_iter().map(Line::of)).map(Ok))
        .chain(blobs)
        .chain(stream::iter([Ok(end)]));
    Ok(Body::from_stream(lines.map(move |line| {
        let _ = &permit;
        line.map(|line| line.encode())
    })))
}
