//! The verbs on resources: from an authorized request to a reply.

pub mod body;
mod list;
mod render;
mod watch;
mod write;

use api::encoding::media::Format;
use api::options::{Query, read_revision};
use api::request::Action;
use api::{Result, Status};
use axum::body::Body;
use axum::http::request::Parts;
use axum::response::Response;

use crate::call::{Call, Target};
use crate::catalog::{Served, View};
use crate::http::header;
use crate::pipeline::scale;
use crate::strategy::{CONNECT, Write};

/// An authorized request for a resource.
pub struct Exchange {
    pub call: Call,
    pub target: Target,
    pub head: Parts,
    pub query: Query,
    pub format: Format,
}

pub async fn handle(call: Call, action: &Action, query: Query, head: Parts, body: &mut Body) -> Result<Response> {
    let target = resolve(&call, action)?;
    let format = Format::negotiate(header(&head.headers, "accept"))?;
    if let Some(warning) = target.served.deprecation_warning() {
        call.warn(warning);
    }
    let exchange = Exchange { call, target, head, query, format };
    match action.verb.as_str() {
        "get" => get(&exchange).await,
        "list" => Box::pin(list::list(&exchange)).await,
        "watch" => Box::pin(watch::watch(exchange)).await,
        "create" if action.subresource.is_empty() => Box::pin(write::create(&exchange, body)).await,
        "create" | "update" | "patch" => Box::pin(write::update(&exchange, body)).await,
        "delete" => Box::pin(write::delete(&exchange, body)).await,
        _ => Box::pin(write::delete_collection(&exchange, body)).await,
    }
}

/// Finds what the path names, and checks that it takes this verb.
fn resolve(call: &Call, action: &Action) -> Result<Target> {
    let Some(served) = call.catalog.served(&action.group, &action.version, &action.resource) else {
        return Err(call
            .catalog
            .absence(&action.group, &action.resource)
            .map_or_else(Status::no_route, |absence| absence.status()));
    };
    // A namespace is authorized as if it were inside itself.
    let is_namespace = action.group.is_empty() && action.resource == "namespaces";
    let namespace = if is_namespace { "" } else { action.namespace.as_str() };
    let is_collection_read = matches!(action.verb.as_str(), "list" | "watch");
    let is_misplaced = if served.is_namespaced() {
        namespace.is_empty() && !is_collection_read && (!action.name.is_empty() || served.resource.native.is_none())
    } else {
        !namespace.is_empty()
    };
    // Otherwise a role in one namespace would reach every other Namespace object.
    let is_in_another = is_namespace && !action.namespace.is_empty() && action.namespace != action.name;
    if is_misplaced || is_in_another || action.has_tail {
        return Err(Status::no_route());
    }
    let verb = action.verb.as_str();
    let is_allowed = match action.subresource.as_str() {
        "" if served.is_namespaced() && namespace.is_empty() && !is_collection_read => false,
        "" => {
            served.resource.verbs.contains(&verb)
                && (matches!(verb, "create" | "deletecollection") == action.name.is_empty() || is_collection_read)
        }
        name => {
            subresource_verbs(&served, name).ok_or_else(|| served.subject(&action.name).not_found())?.contains(&verb)
        }
    };
    match served.resource.native {
        _ if is_allowed => Ok(Target::new(served, namespace, &action.name).through(&action.subresource)),
        Some(_) => Err(Status::wrong_method()),
        None => Err(served.subject("").unsupported_verb(verb)),
    }
}

fn subresource_verbs<'a>(served: &'a Served, name: &str) -> Option<Vec<&'a str>> {
    let declared = &served.declared().subresources;
    if (name == "status" && declared.status.is_some()) || (name == "scale" && declared.scale.is_some()) {
        return Some(vec!["get", "update", "patch"]);
    }
    declared
        .custom
        .iter()
        .find(|custom| custom.name == name)
        .map(|custom| custom.verbs.iter().map(String::as_str).collect())
}

async fn get(exchange: &Exchange) -> Result<Response> {
    let Exchange { call, target, .. } = exchange;
    if let Some(revision) = read_revision(&exchange.query)? {
        call.server.storage.reach(revision).await?;
    }
    let view = target.served.view(&target.stored().ok_or_else(|| target.subject().not_found())?).await?;
    let view = match target.subresource.as_str() {
        "" | "status" => view,
        "scale" => View::of(&scale::read(&target.served, &view.parse()?)?),
        _ => {
            let write = Write { call, target, operation: CONNECT, old: None, dry_run: false };
            let reply = target.served.strategy().subresource(&write, &view.parse()?, None).await?.reply;
            reply.map_or(view, |reply| View(reply.to_string().into()).into())
        }
    };
    render::object(exchange, 200, &view).await
}
