//! The imports `client` and `http`, for one reconcile or one call of a backend.

use std::sync::Arc;

use api::encoding::media;
use api::limits::RECONCILE_CALLS;
use api::options::Query;
use api::plugin::recording::Silence;
use api::request::Action;
use api::selector::FieldSelector;
use api::{Json, Result, Status, Verb};
use async_trait::async_trait;
use model::{Fences, RestReply, RestRequest};
use parking_lot::Mutex;
use runtime::{ApiReply, Caller, Headers, HttpError, HttpRequest, HttpResponse, ResourceName};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::dry_run::make_dry;
use super::outbound::{self, Failure};
use super::{Actor, Mode, describe};
use crate::plugins::serving::{ReadLog, selector};

/// The writes that one reconcile's report holds, and the length of each.
const NOTED_WRITES: usize = 100;
const NOTE_BYTES: usize = 512;

/// Creating one of these changes nothing.
const REVIEW_GROUPS: [&str; 2] = ["authentication.k8s.io", "authorization.k8s.io"];

/// What one reconcile, or one call of a backend, has done so far.
#[derive(Default)]
pub struct Tally {
    calls: usize,
    /// The host has changed an object for it.
    pub has_written: bool,
    /// It has made a call of its own that may have changed something.
    pub may_have_written: bool,
    /// In monitor mode or a preview.
    pub would_write: Vec<String>,
    /// A limit that it has gone past. That fails it, whatever the plugin makes of the error.
    pub exceeded: Option<String>,
    /// It has read what cannot be watched just now.
    pub is_blind: bool,
    /// It has asked another server, whose answers cannot be watched.
    pub has_called_host: bool,
    /// The code that its last call was answered with, or why there was no answer.
    pub last_call: Option<Result<u16, Silence>>,
}

impl Tally {
    pub fn note(&mut self, write: &str) {
        if self.would_write.len() < NOTED_WRITES {
            self.would_write.push(api::shorten(write, NOTE_BYTES).into());
        }
    }

    fn count_call(&mut self) -> Result<(), String> {
        self.calls += 1;
        if self.calls <= RECONCILE_CALLS {
            return Ok(());
        }
        Err(self.exceeded.insert(format!("it made more than {RECONCILE_CALLS} calls in one run")).clone())
    }
}

#[derive(Clone)]
pub struct Calls {
    pub actor: Arc<Actor>,
    pub tally: Arc<Mutex<Tally>>,
    pub reads: Arc<dyn ReadLog>,
}

/// Runs `work` apart from the plugin's call, whose CPU time it is not.
async fn detached<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T> {
    AbortOnDropHandle::new(tokio::spawn(Fences::current().around(work))).await.map_err(Status::internal)
}

/// The path, rebuilt from the parts that the grants were checked against. No other server can then read it differently.
fn canonical_path(action: &Action, sent: &str) -> Result<String> {
    let (path, query) = sent.split_at(sent.find('?').unwrap_or(sent.len()));
    let steps: Vec<&str> = action.path.split('/').skip(1).filter(|step| !step.is_empty()).collect();
    let is_discovery =
        action.verb == Verb::Get && matches!(steps.first(), Some(&("api" | "apis" | "version" | "openapi")));
    if !path.starts_with('/') || action.has_tail || !(action.is_resource() || (is_discovery && steps.len() <= 5)) {
        return Err(Status::bad_request(format!("{path:?} is not the path of a resource, or of discovery")));
    }
    if action.path.contains("//") {
        return Err(Status::bad_request(format!("{path:?} has an empty step")));
    }
    Ok(steps.iter().map(|step| format!("/{}", client::escape(step))).chain([query.into()]).collect())
}

impl Calls {
    async fn send(self, mut request: RestRequest) -> Result<RestReply> {
        let (action, query) = request.action();
        request.path = canonical_path(&action, &request.path)?;
        if !action.is_resource() {
            let group = action.path.strip_prefix("/apis/").and_then(|rest| rest.split('/').next());
            return self.actor.send(group.unwrap_or_default(), request).await;
        }
        if action.verb == Verb::Watch || query.flag("watch") || matches!(action.verb, Verb::Other(_)) {
            return Err(Status::new(405, "the client cannot do that. For a watch, get or list: the host watches that"));
        }
        self.actor.require_grant(&action)?;
        let mode = self.actor.mode;
        if mode.is_backend() && self.actor.catalogs.current().computed(&action.group, &action.resource).is_some() {
            return Err(Status::new(
                403,
                "a computed resource may not call a computed one, which could go on for ever",
            ));
        }
        match mode {
            _ if action.is_read() => self.watch(&action, &query).await,
            Mode::Live | Mode::Write => self.tally.lock().may_have_written = true,
            Mode::Monitor | Mode::Preview => return Ok(self.pretend(action, request)),
            Mode::DryRun => make_dry(&action, &mut request)?,
            Mode::Read if REVIEW_GROUPS.contains(&action.group.as_str()) => self.tally.lock().has_called_host = true,
            Mode::Read => return Err(Status::new(403, "a get or a list may not write")),
        }
        if action.verb == Verb::Patch && query.get("fieldManager").is_none() {
            let separator = if request.path.contains('?') { '&' } else { '?' };
            request.path += &format!("{separator}fieldManager={}", self.actor.hooks.name);
        }
        self.actor.send(&action.group, request).await
    }

    /// A read that cannot be watched is still made, and is repeated from time to time.
    async fn watch(&self, action: &Action, query: &Query) {
        let Action { group, version, resource, namespace, name, .. } = action.clone();
        let reader = self.actor.reader(Some(self.reads.clone()));
        let Ok(served) = reader.resolve(&ResourceName { group, version, plural: resource }, &namespace).await else {
            return self.reads.unavailable();
        };
        if action.verb == Verb::Get {
            self.reads.get(&served, &namespace, &name);
            return;
        }
        // The parent knows fields that its copy here does not.
        let select = |fields| selector(&served, &namespace, query.text("labelSelector"), FieldSelector::parse(fields)?);
        if let Ok(selector) = select(query.text("fieldSelector")).or_else(|_| select("")) {
            self.reads.list(&served, &selector);
        }
    }

    /// Reports a write, and answers with what was sent.
    fn pretend(&self, mut action: Action, request: RestRequest) -> RestReply {
        let sent = api::encoding::json::parse_stored(&request.body).ok().filter(|sent| sent.is_object());
        if action.name.is_empty() {
            action.name = sent.as_ref().map(|sent| sent.name().into()).unwrap_or_default();
        }
        self.tally.lock().note(&describe(&action));
        let success = || json!({ "apiVersion": "v1", "kind": "Status", "status": "Success" });
        let body = sent.filter(|_| request.method != "DELETE").unwrap_or_else(success).to_string().into();
        let code = if action.verb == Verb::Create { 201 } else { 200 };
        RestReply { code, headers: vec![("content-type".into(), media::JSON.into())], body }
    }

    async fn fetch(self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let (hosts, mode) = (self.actor.hooks.hosts.load_full(), self.actor.mode);
        let request = outbound::prepare(&hosts, request)?;
        if !request.is_safe() && matches!(mode, Mode::Monitor | Mode::Preview | Mode::DryRun) {
            self.tally.lock().note(&request.to_string());
            let why = match mode {
                Mode::DryRun => "this is a dry run, as the hook's request says",
                _ => "the plugin is only being tried: see the context's dry run",
            };
            return Err(HttpError::Forbidden(format!("{request} was not sent, since {why}")).into());
        }
        if !mode.is_backend() {
            self.actor.account.confirm_lead().await.map_err(|status| HttpError::Failed(status.message))?;
        }
        self.tally.lock().may_have_written |= !request.is_safe();
        request.send(&self.actor, &hosts).await
    }
}

#[async_trait]
impl Caller for Calls {
    async fn call_api(&self, method: String, path: String, headers: Headers, body: Vec<u8>) -> ApiReply {
        if let Err(limit) = self.tally.lock().count_call() {
            return Status::new(429, limit).into();
        }
        let header = |name| headers.iter().find(|own| own.0.eq_ignore_ascii_case(name)).map_or("", |own| &own.1);
        let accepted = header("accept").split(',').map(str::trim).filter(|own| own.starts_with(media::JSON));
        let accept = accepted.chain([media::JSON]).collect::<Vec<_>>().join(",");
        let request =
            RestRequest { method, path, content_type: header("content-type").into(), accept, body: body.into() };
        let outcome = detached(self.clone().send(request)).await.flatten();
        self.tally.lock().last_call = Some(Ok(outcome.as_ref().map_or_else(|status| status.code, |reply| reply.code)));
        match outcome {
            Ok(RestReply { code, headers, body }) => ApiReply { code, headers, body: body.into() },
            Err(status) => status.into(),
        }
    }

    async fn call_host(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.tally.lock().count_call().map_err(HttpError::Forbidden)?;
        let outcome =
            detached(self.clone().fetch(request)).await.map_err(|status| HttpError::Failed(status.message))?;
        let mut tally = self.tally.lock();
        (tally.has_called_host, tally.last_call) = (true, outcome.as_ref().ok().map(|response| Ok(response.code)));
        outcome.map_err(|failure| match failure {
            Failure::Silent(silence, why) => {
                tally.last_call = Some(Err(silence));
                HttpError::Failed(why)
            }
            Failure::Other(error) => error,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canonical(method: &str, path: &str) -> Option<String> {
        canonical_path(&RestRequest::json(method, path.into(), "", &json!(null)).action().0, path).ok()
    }

    #[test]
    fn a_path_means_to_any_server_what_it_meant_to_the_grants() {
        for (sent, expected) in [
            ("/api/v1/namespaces/a/pods?limit=1", "/api/v1/namespaces/a/pods?limit=1"),
            ("/api/v1/namespaces/a/pods/..", "/api/v1/namespaces/a/pods/%252E%252E"),
            ("/api/v1/namespaces/a/pods/..\\..\\secrets", "/api/v1/namespaces/a/pods/..%5C..%5Csecrets"),
            ("/api/v1/nodes/a%3Ab/", "/api/v1/nodes/a%3Ab"),
            ("/apis/apps/v1", "/apis/apps/v1"),
        ] {
            assert_eq!(canonical("GET", sent).as_deref(), Some(expected), "{sent}");
        }
        let past_the_subresource = "/api/v1/namespaces/a/pods/b%2F..%2F..%2Fsecrets";
        for path in
            ["", "https://example.com/api", "/metrics", "/api/v1//secrets", "/api//v1/secrets", past_the_subresource]
        {
            assert_eq!(canonical("GET", path), None, "{path}");
        }
        assert_eq!(canonical("POST", "/apis"), None);
    }
}
