//! The SDK's side of the WIT contract.

use std::cell::OnceCell;
use std::marker::PhantomData;

use self::bindings::exports::wasm_apiserver::plugin::{
    admission, backend, columns, controller, conversion, defaults, manifest, strategy, subresources,
};
use self::bindings::wasm_apiserver::plugin::request::Context;
use self::bindings::wasm_apiserver::plugin::types::{Denial, Failure, FieldError};
use self::bindings::wasm_apiserver::plugin::{access, client, config, guards, http, log, objects};
use crate::api::{Hooks, Kind, Outline};
use crate::backend::BackendHooks;
use crate::http::{HttpError, Response};
use crate::{Action, Error, Level, Objects, Plugin, Query, ReadError, Request, Result};

#[allow(missing_docs)]
pub mod bindings {
    wit_bindgen::generate!({ path: "wit", world: "plugin", pub_export_macro: true, export_macro_name: "export_world" });
}

pub(crate) fn config() -> String {
    config::get()
}

pub(crate) fn log(level: Level, message: &str) {
    log::write([log::Level::Debug, log::Level::Info, log::Level::Warn, log::Level::Error][level as usize], message);
}

pub(crate) fn guard(name: &str) {
    guards::guard(name);
}

pub(crate) fn check_access(actions: Vec<Action>) -> Result<Vec<bool>, String> {
    let for_host = |Action { verb, group, resource: mut plural, namespace, name }| {
        let subresource = plural.split_off(plural.find('/').unwrap_or(plural.len())).trim_start_matches('/').into();
        access::Action { verb, group, plural, subresource, namespace, name }
    };
    access::check(&actions.into_iter().map(for_host).collect::<Vec<_>>())
}

pub(crate) fn call_api(method: &str, path: &str, content_type: &str, body: &[u8]) -> (u16, Vec<u8>) {
    let reply = client::send(method, path, &[("content-type".into(), content_type.into())], body);
    (reply.code, reply.body)
}

pub(crate) fn call_host(request: crate::http::Request) -> Result<Response, HttpError> {
    let crate::http::Request { method, url, headers, body, timeout } = request;
    let timeout_milliseconds = timeout.map(|own| own.as_millis().try_into().unwrap_or(u32::MAX));
    match http::send(&http::HttpRequest { method, url, headers, body, timeout_milliseconds }) {
        Ok(http::HttpResponse { code, headers, body }) => Ok(Response { code, headers, body }),
        Err(http::HttpError::Forbidden(message)) => Err(HttpError::Forbidden(message)),
        Err(http::HttpError::Invalid(message)) => Err(HttpError::Invalid(message)),
        Err(http::HttpError::Failed(message)) => Err(HttpError::Failed(message)),
    }
}

fn name(source: &Objects) -> objects::ResourceName {
    objects::ResourceName {
        group: source.group.clone(),
        version: source.version.clone(),
        plural: source.plural.clone(),
    }
}

fn read_error(error: objects::ReadError) -> ReadError {
    match error {
        objects::ReadError::NotServed(message) => ReadError::NotServed(message),
        objects::ReadError::Forbidden(message) => ReadError::Forbidden(message),
        objects::ReadError::Invalid(message) => ReadError::Invalid(message),
        objects::ReadError::Unavailable(message) => ReadError::Unavailable(message),
    }
}

pub(crate) fn namespaced() -> Result<Vec<Objects>, ReadError> {
    let all = objects::readable().map_err(read_error)?.into_iter().filter(|served| served.namespaced);
    Ok(all.map(|served| Objects::new(&served.name.group, &served.name.version, &served.name.plural)).collect())
}

pub(crate) fn get(source: &Objects, namespace: &str, object: &str) -> Result<Option<String>, ReadError> {
    objects::get(&name(source), namespace, object).map_err(read_error)
}

pub(crate) fn list(
    source: &Objects,
    query: &Query,
    limit: u32,
    after: &str,
) -> Result<(Vec<String>, String), ReadError> {
    let escaped = |value: &str| value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    let field_selector =
        query.fields.iter().map(|(name, value)| [name, "=", &escaped(value)].concat()).collect::<Vec<_>>().join(",");
    let query = objects::Query {
        namespace: query.namespace.clone(),
        label_selector: query.labels.join(","),
        field_selector,
        limit,
        after: after.into(),
    };
    objects::list(&name(source), &query).map(|page| (page.items, page.next)).map_err(read_error)
}

pub trait Define {
    fn define() -> Result<Plugin>;
}

pub struct Guest<D>(PhantomData<D>);

impl<D: Define> Guest<D> {
    fn with<T>(run: impl FnOnce(&Plugin) -> Result<T>) -> Result<T> {
        thread_local!(static PLUGIN: OnceCell<Result<Plugin>> = const { OnceCell::new() });
        let define = || {
            // The host quotes the last error that was logged when it reports the trap that follows.
            std::panic::set_hook(Box::new(|panic| log(Level::Error, &panic.to_string())));
            D::define()
        };
        PLUGIN.with(|plugin| run(plugin.get_or_init(define).as_ref().map_err(Error::clone)?))
    }

    fn each<T>(
        objects: &[String],
        run: impl Fn(&dyn Kind, &dyn Hooks, &Outline<'_>, &str) -> Result<T>,
    ) -> Vec<Result<T, String>> {
        let one = |plugin: &Plugin, object: &str| {
            let outline: Outline<'_> = serde_json::from_str(object)?;
            let (group, version) = outline.api_version.split_once('/').unwrap_or_default();
            let (kind, hooks) = find(plugin, group, version, outline.kind)?;
            run(kind, hooks, &outline, object)
        };
        objects.iter().map(|object| Self::with(|plugin| one(plugin, object)).map_err(|error| error.encode())).collect()
    }

    fn serve<T>(context: &Context, run: impl FnOnce(&Plugin, &Request) -> Result<T>) -> Result<T, Failure> {
        let request: Request =
            serde_json::from_str(&context.facts()).map_err(|error| Failure::Broken(error.to_string()))?;
        let outcome = Self::with(|plugin| run(plugin, &request));
        request.warnings().iter().for_each(|warning| context.warn(warning));
        let field = |error: crate::error::FieldError| FieldError {
            field: error.field,
            reason: error.reason.into(),
            detail: error.detail,
            value: error.value,
        };
        outcome.map_err(|error| match error {
            Error::Invalid(errors) => Failure::Invalid(errors.0.into_iter().map(field).collect()),
            Error::Denied(code, message) => Failure::Denied(Denial { code, message }),
            Error::Broken(message) => Failure::Broken(message),
        })
    }

    fn control(call: &str, object: Option<&str>, finalizes: bool) -> Result<String, String> {
        let outcome = Self::with(|plugin| {
            let context: crate::Context = serde_json::from_str(call)?;
            let found = plugin.controllers.iter().find(|own| own.name == context.controller);
            let controller =
                found.ok_or_else(|| Error::Broken(format!("there is no controller {}", context.controller)))?;
            Ok(serde_json::to_string(&controller.call(&context, object, finalizes)?)?)
        });
        outcome.map_err(|error| match error {
            Error::Invalid(errors) => errors.0.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "),
            other => other.to_string(),
        })
    }

    fn compute<T>(context: &Context, run: impl FnOnce(&BackendHooks, &Request) -> Result<T>) -> Result<T, Failure> {
        Self::serve(context, |plugin, request| {
            let found = plugin.kinds.iter().find_map(|kind| kind.backend(&request.group, &request.plural));
            run(found.ok_or_else(|| Error::Broken(format!("the plugin does not compute {}", request.plural)))?, request)
        })
    }

    fn own<T>(context: &Context, run: impl FnOnce(&dyn Hooks, &Request) -> Result<T>) -> Result<T, Failure> {
        Self::serve(context, |plugin, request| {
            run(find(plugin, &request.group, &request.version, &request.kind)?.1, request)
        })
    }
}

fn find<'a>(plugin: &'a Plugin, group: &str, version: &str, kind: &str) -> Result<(&'a dyn Kind, &'static dyn Hooks)> {
    let found = plugin.kinds.iter().find_map(|own| Some((&**own, own.hooks(group, version, kind)?)));
    found.ok_or_else(|| Error::Broken(format!("the plugin does not serve {group}/{version} {kind}")))
}

impl<D: Define> manifest::Guest for Guest<D> {
    fn describe() -> Result<String, String> {
        Self::with(|plugin| Ok(plugin.manifest().to_string())).map_err(|error| error.to_string())
    }
}

impl<D: Define> defaults::Guest for Guest<D> {
    fn apply(objects: Vec<String>) -> Vec<Result<Option<String>, String>> {
        Self::each(&objects, |_, hooks, _, object| hooks.defaults(object))
    }
}

impl<D: Define> strategy::Guest for Guest<D> {
    fn prepare(context: &Context, object: String, old: Option<String>) -> Result<Option<String>, Failure> {
        Self::own(context, |hooks, request| hooks.prepare(request, &object, old.as_deref()))
    }

    fn validate(context: &Context, object: String, old: Option<String>) -> Result<(), Failure> {
        Self::own(context, |hooks, request| hooks.validate(request, &object, old.as_deref()))
    }

    fn validate_delete(context: &Context, object: String) -> Result<(), Failure> {
        Self::own(context, |hooks, request| hooks.validate_delete(request, &object))
    }
}

impl<D: Define> conversion::Guest for Guest<D> {
    fn convert(objects: Vec<String>, api_version: String) -> Vec<Result<String, String>> {
        Self::each(&objects, |kind, _, outline, object| kind.convert(object, outline, &api_version))
    }
}

impl<D: Define> admission::Guest for Guest<D> {
    fn mutate(context: &Context, object: String, old: Option<String>) -> Result<Option<String>, Failure> {
        Self::serve(context, |plugin, request| plugin.policy(request)?.mutate(request, &object, old.as_deref()))
    }

    fn validate(context: &Context, object: Option<String>, old: Option<String>) -> Result<(), Failure> {
        Self::serve(context, |plugin, request| {
            plugin.policy(request)?.validate(request, object.as_deref(), old.as_deref())
        })
    }
}

impl<D: Define> subresources::Guest for Guest<D> {
    fn handle(context: &Context, object: String, body: Option<String>) -> Result<subresources::Outcome, Failure> {
        let (reply, object) =
            Self::own(context, |hooks, request| hooks.subresource(request, &object, body.as_deref()))?;
        Ok(subresources::Outcome { reply: reply.map(|reply| reply.to_string()), object })
    }
}

impl<D: Define> columns::Guest for Guest<D> {
    fn cells(objects: Vec<String>) -> Vec<Result<String, String>> {
        Self::each(&objects, |_, hooks, _, object| hooks.cells(object))
    }

    fn fields(objects: Vec<String>) -> Vec<Result<Vec<(String, String)>, String>> {
        Self::each(&objects, |_, hooks, _, object| hooks.fields(object))
    }
}

impl<D: Define> controller::Guest for Guest<D> {
    fn reconcile(call: String, object: Option<String>) -> Result<String, String> {
        Self::control(&call, object.as_deref(), false)
    }

    fn finalize(call: String, object: String) -> Result<String, String> {
        Self::control(&call, Some(&object), true)
    }
}

impl<D: Define> backend::Guest for Guest<D> {
    fn get(context: &Context) -> Result<Option<String>, Failure> {
        Self::compute(context, |hooks, request| (hooks.get)(request))
    }

    fn list(context: &Context, selection: String) -> Result<Vec<String>, Failure> {
        Self::compute(context, |hooks, request| (hooks.list)(request, &selection))
    }

    fn create(context: &Context, object: String) -> Result<String, Failure> {
        Self::compute(context, |hooks, request| (hooks.create)(request, &object))
    }

    fn update(context: &Context, object: String, old: String) -> Result<String, Failure> {
        Self::compute(context, |hooks, request| (hooks.update)(request, &object, &old))
    }

    fn delete(context: &Context, object: String) -> Result<(), Failure> {
        Self::compute(context, |hooks, request| (hooks.delete)(request, &object))
    }
}
