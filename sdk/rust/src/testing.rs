//! A fake host, so that hooks run under plain `cargo test`. Each test's thread has its own.

use std::cell::RefCell;

use serde_json::Value;

use crate::http::{self, HttpError, Response};
use crate::k8s::LabelSelector;
use crate::{Action, Level, Objects, Query, ReadError, Request, Resource};

/// An object for [`serve`]. Any JSON value converts into one.
pub struct Stored {
    object: Value,
    fields: Vec<(String, String)>,
}

impl Stored {
    /// Gives it a value in a computed selectable field.
    pub fn with_field(mut self, name: &str, value: &str) -> Self {
        self.fields.push((name.into(), value.into()));
        self
    }

    fn namespace(&self) -> &str {
        self.object["metadata"]["namespace"].as_str().unwrap_or_default()
    }
}

impl From<Value> for Stored {
    fn from(object: Value) -> Self {
        Self { object, fields: Vec::new() }
    }
}

/// A call that a controller or a backend has made, with the client or over HTTP.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Call {
    pub method: String,
    /// A path, or a URL.
    pub target: String,
    /// Null unless it is JSON.
    pub body: Value,
}

type Answer = Box<dyn Fn(&Call) -> (u16, Value)>;
type Authorizer = Box<dyn Fn(&Action) -> bool>;

thread_local! {
    static AUTHORIZER: RefCell<Authorizer> = RefCell::new(Box::new(|_| false));
    static CALLS: RefCell<Vec<Call>> = RefCell::default();
    static ANSWER: RefCell<Answer> = RefCell::new(Box::new(|call| (200, call.body.clone())));
    static CONFIG: RefCell<String> = RefCell::new("{}".into());
    static GUARDS: RefCell<Vec<String>> = RefCell::default();
    static RESOURCES: RefCell<Vec<(Objects, Vec<Stored>)>> = RefCell::default();
}

/// Sets what [`crate::config`] reads.
pub fn set_config(config: Value) {
    CONFIG.set(config.to_string());
}

/// Serves these objects. The resource is namespaced if any of them is in a namespace.
pub fn serve(resource: Objects, objects: impl IntoIterator<Item = impl Into<Stored>>) {
    RESOURCES
        .with_borrow_mut(|resources| resources.insert(0, (resource, objects.into_iter().map(Into::into).collect())));
}

/// Serves objects of one of the plugin's own kinds.
pub fn serve_own<R: Resource>(group: &str, objects: &[R]) {
    let stored = objects
        .iter()
        .map(|object| Stored { object: serde_json::json!(object), fields: crate::api::computed_fields(object) });
    serve(Objects::of::<R>(group), stored);
}

/// A request about one of the plugin's own objects, for hooks that read its siblings.
pub fn request<R: Resource>(group: &str, namespace: &str, name: &str) -> Request {
    let mut request = Request::default();
    [request.group, request.version, request.plural, request.kind] =
        [group, R::VERSION, R::PLURAL, R::KIND].map(String::from);
    [request.namespace, request.name] = [namespace, name].map(String::from);
    request
}

/// The guards that have been named so far.
pub fn guards() -> Vec<String> {
    GUARDS.with_borrow(Vec::clone)
}

/// The calls that have been made so far.
pub fn calls() -> Vec<Call> {
    CALLS.with_borrow(Vec::clone)
}

/// Gives each later call a code and a body. By default it gets 200, and its own body.
pub fn answer(answer: impl Fn(&Call) -> (u16, Value) + 'static) {
    ANSWER.set(Box::new(answer));
}

/// Says what the request's user may do. By default, they may do nothing.
pub fn allow(is_allowed: impl Fn(&Action) -> bool + 'static) {
    AUTHORIZER.set(Box::new(is_allowed));
}

pub(crate) fn check_access(actions: Vec<Action>) -> Result<Vec<bool>, String> {
    Ok(AUTHORIZER.with_borrow(|is_allowed| actions.iter().map(is_allowed).collect()))
}

pub(crate) fn call_api(method: &str, path: &str, _content_type: &str, body: &[u8]) -> (u16, Vec<u8>) {
    let call =
        Call { method: method.into(), target: path.into(), body: serde_json::from_slice(body).unwrap_or_default() };
    let (code, reply) = ANSWER.with_borrow(|answer| answer(&call));
    CALLS.with_borrow_mut(|calls| calls.push(call));
    (code, reply.to_string().into())
}

pub(crate) fn call_host(request: http::Request) -> Result<Response, HttpError> {
    let (code, body) = call_api(&request.method, &request.url, "", &request.body);
    Ok(Response { code, headers: Vec::new(), body })
}

pub(crate) fn guard(name: &str) {
    GUARDS.with_borrow_mut(|guards| guards.push(name.into()));
}

pub(crate) fn config() -> String {
    CONFIG.with_borrow(String::clone)
}

pub(crate) fn log(level: Level, message: &str) {
    eprintln!("{level:?}: {message}");
}

pub(crate) fn namespaced() -> Result<Vec<Objects>, ReadError> {
    let is_namespaced =
        |(_, objects): &&(Objects, Vec<Stored>)| objects.iter().any(|stored| !stored.namespace().is_empty());
    Ok(RESOURCES.with_borrow(|resources| {
        resources.iter().filter(is_namespaced).map(|(resource, _)| resource.clone()).collect()
    }))
}

pub(crate) fn get(source: &Objects, namespace: &str, name: &str) -> Result<Option<String>, ReadError> {
    Ok(list(source, &Query::all().namespace(namespace).field("metadata.name", name), 0, "")?.0.pop())
}

pub(crate) fn list(
    source: &Objects,
    query: &Query,
    _limit: u32,
    _after: &str,
) -> Result<(Vec<String>, String), ReadError> {
    let selector: LabelSelector =
        query.labels.join(",").parse().map_err(|error| ReadError::Invalid(format!("{error}")))?;
    let matches = |Stored { object, fields }: &&Stored| {
        let metadata = &object["metadata"];
        let labels = serde_json::from_value(metadata["labels"].clone()).unwrap_or_default();
        let at = |name: &str| name.split('.').fold(object, |value, step| &value[step]).to_string();
        (query.namespace.is_empty()
            || metadata["namespace"].as_str().is_none_or(|own| own.is_empty() || own == query.namespace))
            && selector.matches(&labels)
            && query.fields.iter().all(|field| fields.contains(field) || at(&field.0).trim_matches('"') == field.1)
    };
    RESOURCES.with_borrow(|resources| {
        let found = resources.iter().find(|(own, _)| own.group == source.group && own.plural == source.plural);
        let (_, objects) =
            found.ok_or_else(|| ReadError::NotServed(format!("{}.{} is not served", source.plural, source.group)))?;
        Ok((objects.iter().filter(matches).map(|stored| stored.object.to_string()).collect(), String::new()))
    })
}
