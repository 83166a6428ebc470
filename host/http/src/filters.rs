//! What every request passes on its way in. [`Filters::run`] has the order.

use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use access::{AuditEntry, AuditLog, Authenticator, PeerCertificates};
use api::limits::BODY_BYTES;
use api::options::Query;
use api::request::{Action, User};
use api::{Result, Status, Verb};
use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::request::Parts;
use axum::response::Response;
use cluster::parent::WEBHOOK_PATH_PREFIX;
use fairness::{ConnectionShare, Tenant};
use futures::FutureExt;
use model::{Authorizer, Origin, Storage};

use crate::admission_webhook::AdmissionWebhook;
use crate::dispatch::{Dispatcher, RequestInfo};
use crate::flow::FlowControl;
use crate::metrics::RequestMetrics;
use crate::{body, executor, reply};

const UNREAD_BODY_WAIT: Duration = Duration::from_millis(500);
const UNREAD_BODY_BYTES: usize = 256 << 10;

/// Where a request came from.
pub struct Sender<'a> {
    pub address: IpAddr,
    pub certificates: &'a PeerCertificates,
    pub audit_id: &'a HeaderValue,
    pub share: &'a ConnectionShare,
}

pub struct Filters {
    pub timeout: Duration,
    pub storage: Arc<Storage>,
    pub authenticator: Arc<dyn Authenticator>,
    pub audit: Option<AuditLog>,
    pub flow: Arc<FlowControl>,
    pub authorizer: Arc<dyn Authorizer>,
    pub metrics: Arc<RequestMetrics>,
    /// Only with `--api-service`.
    pub admission_webhook: Option<AdmissionWebhook>,
    pub dispatcher: Dispatcher,
}

impl Filters {
    /// Runs the filters under a timeout, turns a panic or an error into a reply, and records the outcome.
    pub(crate) async fn handle(&self, sender: Sender<'_>, request: Request) -> Response {
        let began = Instant::now();
        let (head, mut body) = request.into_parts();
        let query = Query::parse(head.uri.query().unwrap_or_default());
        // The rest of a webhook's path is a secret, which must reach no log.
        let path = if head.uri.path().starts_with(WEBHOOK_PATH_PREFIX) { WEBHOOK_PATH_PREFIX } else { head.uri.path() };
        let info = RequestInfo::parse(head.method.as_str(), path, &query);

        let accept = head.headers.get("accept").cloned();
        let mut audit = None;
        let outcome =
            self.within_timeout(&info.action, pin!(self.run(&sender, &info, query, head, &mut body, &mut audit))).await;
        if outcome.is_err() && !body.is_end_stream() {
            // A reply that overtakes its request's body resets the stream, and some clients then lose the refusal.
            let _ = tokio::time::timeout(UNREAD_BODY_WAIT, axum::body::to_bytes(body, UNREAD_BODY_BYTES)).await;
        }
        let accept = accept.as_ref().and_then(|value| value.to_str().ok()).unwrap_or_default();
        let response = self.conclude(&info, outcome, accept, began, audit).await;
        let (action, code) = (&info.action, response.status().as_u16());
        tracing::debug!(verb = action.verb.as_str(), path = action.path, code, elapsed = ?began.elapsed(), id = ?sender.audit_id, "request");
        response
    }

    pub(crate) async fn within_timeout(
        &self,
        action: &Action,
        work: impl Future<Output = Result<Response>>,
    ) -> Result<Response> {
        match tokio::time::timeout(self.timeout, AssertUnwindSafe(work).catch_unwind()).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => Err(Status::internal("the request caused a panic; the server's log has more")),
            Err(_) => {
                let culprit = self.computing_plugin(action).map(|plugin| format!(", waiting for {plugin}"));
                let culprit = culprit.unwrap_or_default();
                Err(Status::new(504, format!("Timeout: the request exceeded the limit of {:?}{culprit}", self.timeout)))
            }
        }
    }

    /// The plugin that computes the action's resource, if one does.
    pub(crate) fn computing_plugin(&self, action: &Action) -> Option<Origin> {
        Some(self.dispatcher.catalogs.last_built().computed(&action.group, &action.resource)?.origin.clone())
    }

    /// Makes the reply, and records it in the metrics and the audit log.
    pub(crate) async fn conclude(
        &self,
        info: &RequestInfo,
        outcome: Result<Response>,
        accept: &str,
        began: Instant,
        audit: Option<AuditEntry>,
    ) -> Response {
        let failure = outcome.as_ref().err().cloned();
        let mut response = outcome.unwrap_or_else(|status| reply::status_as(&status, accept));
        let notes = std::mem::take(&mut *info.notes.lock());
        reply::add_warnings(&mut response, &notes.warnings);
        let code = response.status().as_u16();
        self.metrics.record(&self.dispatcher.catalogs.last_built(), &info.action, code, began.elapsed());
        match audit {
            Some(entry) => Box::pin(entry.complete(response, failure, notes)).await,
            None => response,
        }
    }

    /// The filters, in order. The audit entry is the caller's, so that it outlives a panic or a timeout.
    async fn run(
        &self,
        sender: &Sender<'_>,
        info: &RequestInfo,
        query: Query,
        mut head: Parts,
        body: &mut Body,
        audit: &mut Option<AuditEntry>,
    ) -> Result<Response> {
        let action = &info.action;

        // The parent cluster's admission reviews carry a secret in place of a user, and skip the filters below.
        if let Some(webhook) = &self.admission_webhook
            && action.path == WEBHOOK_PATH_PREFIX
            && self.dispatcher.lifecycle.has_started()
        {
            executor::requeue().await;
            return Box::pin(webhook.serve(&self.flow, sender.share, head.uri.path(), body)).await;
        }

        // 1. Consistency: from here on, the cache has every write that was acknowledged before this request began.
        let may_be_stale = self.catch_up(info, &query).await?;

        // 2. Authentication, and the start of the audit entry.
        let authenticate = || self.authenticator.authenticate(sender.certificates, &head.headers);
        let authenticated = self.retry_if_stale(may_be_stale, authenticate).await;
        if let Some(log) = &self.audit {
            let user = authenticated.as_deref().cloned().unwrap_or_default();
            *audit = log.begin(sender.audit_id, sender.address, &head, action, user, &mut info.notes.lock());
        }
        let mut user = authenticated?;

        // 3. Impersonation.
        let impersonate = || access::impersonated(&*self.authorizer, &user, &head.headers);
        if let Some(assumed) = self.retry_if_stale(may_be_stale, impersonate).await? {
            audit.iter_mut().for_each(|entry| entry.impersonate(&assumed));
            user = Arc::new(assumed);
        }

        // 4. Authorization.
        self.retry_if_stale(may_be_stale, || self.authorize(&user, info)).await?;

        // 5. The body, and only then the limit on requests in progress, so that no seat waits for a client.
        let tenant = Tenant::new(&user.name, &action.namespace);
        let has_body = action.is_resource() && !action.is_read();
        let (body, _room) =
            if has_body { body::read(body, BODY_BYTES, &self.flow, tenant).await? } else { Default::default() };
        let is_limited = !info.is_probe && action.verb != Verb::Watch;
        let is_computed = self.computing_plugin(action).is_some();
        let _seat = match (is_limited, is_computed) {
            (false, _) => None,
            (true, false) => Some(self.flow.enter(tenant, action.is_read()).await?),
            (true, true) => Some(self.flow.enter_computed(&user.name, &action.group).await?),
        };
        let _writing = (is_limited && !is_computed && !action.is_read()).then(|| self.flow.begin_write());

        if action.verb == Verb::Watch {
            // The watch takes this over, since it outlives its handler.
            head.extensions.insert(Arc::new(self.flow.admit_watch(tenant).await?));
        }

        // 6. The handler. Only a quick one runs on the connection's own task.
        // A plugin's hook may not be, so it does only while there is no other tenant to hold up.
        let is_get = action.verb == Verb::Get && action.is_resource() && action.subresource.is_none();
        let is_quick = info.is_probe || (is_get && !(is_computed && sender.share.is_contended()));
        if !is_quick {
            executor::requeue().await;
        }
        let handling = pin!(self.dispatcher.dispatch(info, user, tenant, query, head, body));
        if info.is_probe { handling.await } else { sender.share.run_handler(tenant, handling).await }
    }

    /// Takes the barrier, if the request needs it. Returns whether the cache may be behind.
    async fn catch_up(&self, info: &RequestInfo, query: &Query) -> Result<bool> {
        if info.is_probe {
            return Ok(false);
        }
        let root = if info.action.is_resource() { "" } else { info.action.path.split('/').nth(1).unwrap_or_default() };
        // These are needed most while the store is away.
        match root {
            "metrics" | "version" => Ok(true),
            "api" | "apis" | "openapi" => Ok(self.storage.barrier().await.is_err()),
            _ if self.accepts_stale_read(info, query) => Ok(true),
            _ => self.storage.barrier().await.map(|()| false),
        }
    }

    /// Whether this is a read with `resourceVersion=0`, which may be answered from a cache that is behind.
    fn accepts_stale_read(&self, info: &RequestInfo, query: &Query) -> bool {
        let action = &info.action;
        action.is_read()
            && action.is_resource()
            && query.text("resourceVersion") == "0"
            && self.dispatcher.catalogs.current().served(&action.group, &action.version, &action.resource).is_some()
    }

    /// A stale read may get old objects, but is never refused because its account or its role is too new for the cache.
    async fn retry_if_stale<T, F: Future<Output = Result<T>>>(
        &self,
        may_be_stale: bool,
        check: impl Fn() -> F,
    ) -> Result<T> {
        match check().await {
            Err(_) if may_be_stale => {
                Box::pin(async {
                    self.storage.barrier().await?;
                    check().await
                })
                .await
            }
            outcome => outcome,
        }
    }

    pub(crate) async fn authorize(&self, user: &User, info: &RequestInfo) -> Result<()> {
        let decision = self.authorizer.authorize(user, &info.action).await?;
        if self.audit.is_some() {
            let annotations = &mut info.notes.lock().annotations;
            let verdict = if decision.is_allowed { "allow" } else { "forbid" };
            annotations.insert("authorization.k8s.io/decision".into(), verdict.into());
            annotations.insert("authorization.k8s.io/reason".into(), decision.reason.to_string());
        }
        decision.enforce(user, &info.action)
    }
}
