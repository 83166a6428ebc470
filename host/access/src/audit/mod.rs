//! The audit log: one `audit.k8s.io/v1` Event a line.

mod file;
mod policy;

use std::io::Write;
use std::sync::Arc;

use api::request::{Action, User};
use api::{Json, Status};
use axum::body::{Body, HttpBody};
use axum::http::HeaderValue;
use axum::http::request::Parts;
use axum::response::Response;
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::file::{LogFile, Rotation};
use self::policy::{Decision, Level, Policy, Stage};
use crate::headers::header;
use config::files::{Reloading, reloading};
use config::{AuditOptions, SetupError};
use model::{Notes, Outage};

struct Sink {
    file: Mutex<Box<dyn Write + Send>>,
    outage: Outage,
}

pub struct AuditLog {
    policy: Reloading<Policy>,
    sink: Arc<Sink>,
}

impl AuditLog {
    pub fn open(options: &AuditOptions) -> Result<Option<Self>, SetupError> {
        let Some((path, policy)) = options.audit_log_path.as_ref().zip(options.audit_policy_file.as_ref()) else {
            return Ok(None);
        };
        let policy = reloading([policy], |[bytes]| api::encoding::yaml::parse_config(bytes))?;
        let rotation = Rotation::of(options);
        let file: Box<dyn Write + Send> = if path.as_os_str() == "-" {
            rotation.inspect(|_| {
                tracing::warn!("the audit log is standard output, so the flags that rotate it have no effect")
            });
            Box::new(std::io::stdout())
        } else {
            Box::new(LogFile::open(path, rotation).map_err(|error| SetupError::about(path.display(), error))?)
        };
        Ok(Some(Self { policy, sink: Arc::new(Sink { file: file.into(), outage: Outage::of("the audit log") }) }))
    }

    pub fn begin(
        &self,
        id: &HeaderValue,
        peer: std::net::IpAddr,
        head: &Parts,
        action: &Action,
        user: User,
        notes: &mut Notes,
    ) -> Option<AuditEntry> {
        let decision = self.policy.load().decide(&user, action)?;
        notes.is_audited = true;
        notes.body = (decision.level >= Level::Request).then_some(Value::Null);
        let forwarded =
            header(&head.headers, "x-forwarded-for").split(',').filter_map(|address| address.trim().parse().ok());
        let mut event = json!({
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": decision.level, "auditID": String::from_utf8_lossy(id.as_bytes()),
            "requestURI": head.uri.path_and_query().map(ToString::to_string), "verb": action.verb, "user": user,
            "sourceIPs": forwarded.chain([peer]).collect::<Vec<_>>(), "userAgent": header(&head.headers, "user-agent"),
            "requestReceivedTimestamp": api::time::micros(chrono::Utc::now()),
        });
        let parts = [
            ("resource", action.resource.as_str()),
            ("namespace", &action.namespace),
            ("name", &action.name),
            ("apiGroup", &action.group),
            ("apiVersion", &action.version),
            ("subresource", action.subresource.as_str()),
        ];
        parts
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .for_each(|(key, value)| event.at("objectRef").set(key, value));
        let mut entry =
            AuditEntry { sink: self.sink.clone(), decision, event, is_watch: action.verb == api::Verb::Watch };
        entry.write(Stage::RequestReceived);
        Some(entry)
    }
}

/// One request's record. Its last stage is written when it is dropped, so even an abandoned request has one.
pub struct AuditEntry {
    sink: Arc<Sink>,
    decision: Decision,
    event: Value,
    is_watch: bool,
}

impl AuditEntry {
    pub fn impersonate(&mut self, user: &User) {
        self.event.set("impersonatedUser", json!(user));
    }

    fn write(&mut self, stage: Stage) {
        if !self.decision.omitted_stages.contains(&stage) {
            self.event.set("stage", json!(stage));
            self.event.set("stageTimestamp", api::time::micros(chrono::Utc::now()));
            self.sink.outage.note(&self.sink.file.lock().write_all(format!("{}\n", self.event).as_bytes()));
        }
    }

    fn attach(&mut self, key: &str, mut object: Value) {
        if let Some(metadata) = object.get_mut("metadata").filter(|_| self.decision.omits_managed_fields) {
            metadata.unset("managedFields");
        }
        self.event.set(key, object);
    }

    pub async fn complete(mut self, response: Response, failure: Option<Status>, notes: Notes) -> Response {
        let mut status = json!({ "metadata": {}, "code": response.status().as_u16() });
        if let Some(failure) = failure {
            status.set("status", "Failure");
            status.set("reason", failure.reason);
            // A 422 quotes the values that it refuses, which belong to the body.
            status.set(
                "message",
                (failure.code == 403 || self.decision.level >= Level::Request).then_some(failure.message),
            );
        }
        self.event.set("responseStatus", status);
        self.event.set("annotations", json!(notes.annotations));
        if let Some(name) = notes.created_name {
            self.event.at("objectRef").set_default("name", name);
        }
        self.attach("requestObject", notes.body.unwrap_or_default());
        let (head, body) = response.into_parts();
        let body = if self.is_watch && head.status.is_success() {
            self.write(Stage::ResponseStarted);
            // The stream owns the entry, which is therefore complete when the watch ends.
            Body::from_stream(body.into_data_stream().inspect(move |_| {
                let _ = &self;
            }))
        } else if self.decision.level == Level::RequestResponse && body.size_hint().exact().is_some() {
            let bytes = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
            self.attach("responseObject", api::encoding::json::parse_stored(&bytes).unwrap_or_default());
            bytes.into()
        } else {
            body
        };
        Response::from_parts(head, body)
    }
}

impl Drop for AuditEntry {
    fn drop(&mut self) {
        self.write(Stage::ResponseComplete);
    }
}
