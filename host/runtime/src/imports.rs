//! What a plugin can call.

use std::collections::BTreeSet;
use std::sync::Arc;

use api::limits::{ACCESS_CHECKS, BODY_BYTES};
use api::plugin::follow_up::MAX_FOLLOW_UPS;
use api::request::{Action, User};
use api::{Operation, Subresource, Verb};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde::ser::{SerializeMap, Serializer};
use wasmtime::component::Resource;
use wasmtime_wasi::{WasiCtxView, WasiView};

use crate::bindings::wasm_apiserver::plugin::request::Context;
use crate::bindings::wasm_apiserver::plugin::{access, client, config, guards, http, log, objects, request, types};
use crate::memory::Meter;
use crate::sandbox::{Purpose, Sandbox};
use crate::wasi::Wasi;
use crate::{
    ApiReply, Headers, HttpError, HttpRequest, HttpResponse, Page, Query, ReadError, ResourceName, ServedResource,
};

const MAX_WARNINGS: usize = 32;
/// More than a write may name, so that the caller can tell when a plugin is past that limit.
const KEPT_GUARDS: usize = 128;

/// Answers a plugin's reads, within its grants.
#[async_trait]
pub trait ObjectReader: Send + Sync {
    async fn get(&self, source: ResourceName, namespace: String, name: String) -> Result<Option<String>, ReadError>;
    /// `own_key` is the `[namespace/]name` of the request's object, if that is of this resource.
    async fn list(&self, source: ResourceName, query: Query, own_key: Option<String>) -> Result<Page, ReadError>;
    async fn readable(&self) -> Result<Vec<ServedResource>, ReadError>;
    /// Whether the user may do each of these.
    async fn check_access(&self, user: &User, actions: Vec<Action>) -> Result<Vec<bool>, String>;
}

/// Makes a controller's or a backend's calls, within its grants and its allowed hosts. Time in these methods is the plugin's, so
/// they must do their work in a task of its own.
#[async_trait]
pub trait Caller: Send + Sync {
    async fn call_api(&self, method: String, path: String, headers: Headers, body: Vec<u8>) -> ApiReply;
    async fn call_host(&self, request: HttpRequest) -> Result<HttpResponse, HttpError>;
}

impl From<api::Status> for ApiReply {
    fn from(status: api::Status) -> Self {
        let body = status.to_json().to_string().into();
        let retry = status.details.as_ref().and_then(|details| details.retry_after_seconds);
        let mut headers = vec![("content-type".into(), api::encoding::media::JSON.into())];
        headers.extend(retry.map(|seconds| ("retry-after".into(), seconds.to_string())));
        Self { code: status.code, headers, body }
    }
}

/// What a hook may know of its request.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub user: Arc<User>,
    pub verb: Verb,
    pub operation: Operation,
    pub group: String,
    pub version: String,
    pub plural: String,
    pub kind: String,
    pub subresource: Subresource,
    pub namespace: String,
    pub name: String,
    pub dry_run: bool,
    pub time: api::time::Instant,
    /// Which of the plugin's policies is being asked.
    pub policy: u32,
}

impl Request {
    fn facts(&self) -> String {
        let user = &self.user;
        let time = api::time::seconds(self.time);
        let texts = [
            ("user", user.name.as_str()),
            ("userUid", &user.uid),
            ("verb", self.verb.as_str()),
            ("operation", self.operation.as_str()),
            ("group", &self.group),
            ("version", &self.version),
            ("plural", &self.plural),
            ("kind", &self.kind),
            ("subresource", self.subresource.as_str()),
            ("namespace", &self.namespace),
            ("name", &self.name),
            ("time", &time),
        ];
        let mut serializer = serde_json::Serializer::new(Vec::with_capacity(512));
        let write = |mut map: serde_json::ser::Compound<'_, _, _>| {
            texts.iter().try_for_each(|(key, text)| map.serialize_entry(key, text))?;
            map.serialize_entry("groups", &user.groups)?;
            map.serialize_entry("extra", &user.extra)?;
            map.serialize_entry("dryRun", &self.dry_run)?;
            map.serialize_entry("policy", &self.policy)?;
            map.end()
        };
        serializer
            .serialize_map(None)
            .and_then(write)
            .ok()
            .and_then(|()| String::from_utf8(serializer.into_inner()).ok())
            .unwrap_or_default()
    }
}

pub(crate) struct State {
    pub sandbox: Arc<Sandbox>,
    /// None in a pure instance.
    pub objects: Option<Arc<dyn ObjectReader>>,
    /// Only a controller or a backend has one.
    pub caller: Option<Arc<dyn Caller>>,
    /// None during a pure hook or a reconcile.
    pub request: Option<Request>,
    pub warnings: Vec<String>,
    pub follow_ups: Vec<String>,
    /// A pure hook whose result is never cached may know the date.
    pub knows_date: bool,
    /// Hashes of the names.
    pub guards: BTreeSet<String>,
    /// Whether a hook has listed the resource that its request writes.
    pub has_listed_siblings: bool,
    access_checks: usize,
    /// The bytes that the hook's reply may have.
    pub reply_limit: usize,
    pub last_error: Arc<Mutex<Option<String>>>,
    pub memory: Meter,
    /// Made when it is first used. Most plugins never do.
    pub wasi: Option<Box<Wasi>>,
}

impl State {
    pub fn new(
        sandbox: Arc<Sandbox>,
        objects: Option<Arc<dyn ObjectReader>>,
        caller: Option<(Purpose, Arc<dyn Caller>)>,
    ) -> Self {
        let (purpose, caller) = caller.unzip();
        Self {
            memory: sandbox.meter(purpose.unwrap_or(Purpose::Hooks)),
            sandbox,
            objects,
            caller,
            request: None,
            warnings: Vec::new(),
            follow_ups: Vec::new(),
            knows_date: false,
            guards: BTreeSet::new(),
            has_listed_siblings: false,
            access_checks: 0,
            reply_limit: BODY_BYTES,
            last_error: Arc::default(),
            wasi: None,
        }
    }

    fn reader(&self) -> Result<Arc<dyn ObjectReader>, ReadError> {
        self.objects
            .clone()
            .filter(|_| self.request.is_some() || self.caller.is_some())
            .ok_or_else(|| ReadError::Forbidden("a pure hook cannot read objects".into()))
    }

    fn fact<T: Default>(&self, read: impl FnOnce(&Request) -> T) -> T {
        self.request.as_ref().map(read).unwrap_or_default()
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        // A key that a plugin makes at start-up must not be the same for everyone.
        let is_pure = self.objects.is_none() && !self.knows_date && !self.sandbox.log.is_for_author();
        let make = || Box::new(Wasi::new(&self.sandbox.log, &self.last_error, is_pure));
        self.wasi.get_or_insert_with(make).view()
    }
}

impl types::Host for State {}

impl config::Host for State {
    fn get(&mut self) -> String {
        self.sandbox.config.clone()
    }

    fn server(&mut self) -> String {
        // What a pure hook gives must be the same on every replica.
        self.reader().map_or_else(|_| "{}".into(), |_| self.sandbox.server_settings.clone())
    }
}

impl log::Host for State {
    fn write(&mut self, level: log::Level, message: String) {
        let message = crate::log::shorten(&message);
        if level == log::Level::Error {
            *self.last_error.lock() = Some(message.into());
        }
        self.sandbox.log.write(level, message);
    }
}

impl objects::Host for State {
    async fn get(
        &mut self,
        source: ResourceName,
        namespace: String,
        name: String,
    ) -> Result<Option<String>, ReadError> {
        self.reader()?.get(source, namespace, name).await
    }

    async fn list(&mut self, source: ResourceName, query: Query) -> Result<Page, ReadError> {
        let own =
            self.request.as_ref().filter(|request| request.group == source.group && request.plural == source.plural);
        let own_key = own.map(|own| format!("{}/{}", own.namespace, own.name).trim_start_matches('/').to_owned());
        self.has_listed_siblings |= own.is_some();
        self.reader()?.list(source, query, own_key).await
    }

    async fn readable(&mut self) -> Result<Vec<ServedResource>, ReadError> {
        self.reader()?.readable().await
    }
}

impl access::Host for State {
    async fn check(&mut self, actions: Vec<access::Action>) -> Result<Vec<bool>, String> {
        let user = self.request.as_ref().map(|request| request.user.clone()).filter(|user| !user.name.is_empty());
        let nobody = "there is no user to ask about in a pure hook, a controller, or an answer that all users share";
        let (user, reader) = user.zip(self.objects.clone()).ok_or(nobody)?;
        self.access_checks += actions.len();
        if self.access_checks > ACCESS_CHECKS {
            return Err(format!("a hook may ask about at most {ACCESS_CHECKS} actions"));
        }
        let read = |access::Action { verb, group, plural, subresource, namespace, name }| Action {
            verb: verb.as_str().into(),
            subresource: subresource.as_str().into(),
            resource: plural,
            group,
            namespace,
            name,
            ..Action::default()
        };
        if actions.iter().any(|action| action.verb.is_empty() || action.plural.is_empty()) {
            return Err("an action needs a verb and a resource".into());
        }
        reader.check_access(&user, actions.into_iter().map(read).collect()).await
    }
}

impl client::Host for State {
    async fn send(&mut self, method: String, path: String, headers: Headers, body: Vec<u8>) -> ApiReply {
        match self.caller.clone() {
            Some(caller) => caller.call_api(method, path, headers, body).await,
            None => api::Status::new(403, "only a controller or a backend may use the client").into(),
        }
    }
}

impl http::Host for State {
    async fn send(&mut self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let refusal = || HttpError::Forbidden("only a controller or a backend may make HTTP requests".into());
        self.caller.clone().ok_or_else(refusal)?.call_host(request).await
    }
}

impl guards::Host for State {
    fn guard(&mut self, name: String) {
        if self.request.is_some() && self.guards.len() < KEPT_GUARDS {
            self.guards.insert(api::sha256(name.as_bytes()));
        }
    }
}

impl request::Host for State {}

macro_rules! getters {
    ($($method:ident -> $result:ty = $read:expr;)*) => {$(
        fn $method(&mut self, _: Resource<Context>) -> $result {
            self.fact($read)
        }
    )*};
}

impl request::HostContext for State {
    getters! {
        user_name -> String = |request| request.user.name.clone();
        user_uid -> String = |request| request.user.uid.clone();
        user_groups -> Vec<String> = |request| request.user.groups.clone();
        user_extra -> Vec<(String, Vec<String>)> = |request| request.user.extra.clone().into_iter().collect();
        verb -> String = |request| request.verb.to_string();
        operation -> String = |request| request.operation.as_str().into();
        group -> String = |request| request.group.clone();
        version -> String = |request| request.version.clone();
        plural -> String = |request| request.plural.clone();
        kind -> String = |request| request.kind.clone();
        subresource -> String = |request| request.subresource.to_string();
        namespace -> String = |request| request.namespace.clone();
        name -> String = |request| request.name.clone();
        dry_run -> bool = |request| request.dry_run;
        time -> String = |request| api::time::seconds(request.time);
        facts -> String = Request::facts;
    }

    fn warn(&mut self, _: Resource<Context>, message: String) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(crate::log::shorten(&message).into());
        }
    }

    /// One more than the limit is kept, so that the caller can tell when a plugin is past it.
    fn follow_up(&mut self, _: Resource<Context>, write: String) {
        if self.follow_ups.len() <= MAX_FOLLOW_UPS {
            self.follow_ups.push(write);
        }
    }

    fn drop(&mut self, _: Resource<Context>) -> wasmtime::Result<()> {
        Ok(())
    }
}
