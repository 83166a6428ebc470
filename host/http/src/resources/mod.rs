//! The verbs on resources: from an authorized request to a reply.

mod decode;
mod render;
mod watch;
mod write;

use access::headers::header;
use api::encoding::media::{Format, Projection};
use api::options::{ListOptions, Query, read_revision};
use api::plugin::Hold;
use api::request::Action;
use api::{Result, Status, Verb};
use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;
use fairness::LARGE_BYTES;
use model::{Lifecycle, RequestContext, Target};
use pipeline::{Listed, Pipeline};
use std::sync::Arc;

/// An authorized request for a resource.
pub struct ResourceRequest {
    pub context: RequestContext,
    pub target: Target,
    pub head: Parts,
    pub query: Query,
    pub format: Format,
    pub body: Bytes,
}

pub struct ResourceHandlers {
    pub pipeline: Arc<Pipeline>,
    /// Watches end when the server stops.
    pub lifecycle: Arc<Lifecycle>,
}

impl ResourceHandlers {
    pub async fn handle(
        &self,
        mut context: RequestContext,
        action: &Action,
        query: Query,
        head: Parts,
        body: Bytes,
    ) -> Result<Response> {
        let target = resolve(&context, action)?;
        require_not_held(&target, &action.verb, &query)?;
        context.is_housekeeping = target.served.resource.is_computed() && is_housekeeper(&head);
        let format = Format::negotiate(header(&head.headers, "accept"))?;
        if let Some(warning) = target.served.deprecation_warning() {
            context.warn(warning);
        }
        let is_copied = action.is_read() && format.projection == Projection::Whole;
        let is_large =
            !is_copied && body.len().max(target.stored().map_or(0, |stored| stored.json.len())) > LARGE_BYTES;
        let request = ResourceRequest { context, target, head, query, format, body };
        fairness::off_executor_if(is_large, std::pin::pin!(self.perform(action, request))).await
    }

    async fn perform(&self, action: &Action, request: ResourceRequest) -> Result<Response> {
        let pipeline = &*self.pipeline;
        match action.verb {
            Verb::Get => get(&request).await,
            Verb::List => Box::pin(list(&request)).await,
            Verb::Watch => Box::pin(watch::watch(pipeline, self.lifecycle.clone(), request)).await,
            Verb::Create if action.subresource.is_none() => Box::pin(write::create(pipeline, &request)).await,
            Verb::Create | Verb::Update | Verb::Patch => Box::pin(write::update(pipeline, &request)).await,
            Verb::Delete => Box::pin(write::delete(pipeline, &request)).await,
            Verb::DeleteCollection => Box::pin(write::delete_collection(pipeline, &request)).await,
            Verb::Other(_) => Err(Status::wrong_method()),
        }
    }
}

/// Whether this is kube-controller-manager's namespace controller, or the informers of its garbage collector. Their user
/// depends on its flags, and the end of their user agent does not. A client that poses as one only hides objects from itself.
fn is_housekeeper(head: &Parts) -> bool {
    let client = header(&head.headers, "user-agent")
        .split_once(") kubernetes/")
        .and_then(|(_, rest)| rest.rsplit(['/', ':']).next());
    matches!(client, Some("namespace-controller" | "metadata-informers"))
}

/// A watch is let through, since it must hear of a hold as its first event.
fn require_not_held(target: &Target, verb: &Verb, query: &Query) -> Result<()> {
    match (target.served.strategy().hold(), verb) {
        (_, Verb::Watch) | (Some(Hold::Writes), Verb::List) => Ok(()),
        (Some(Hold::All), Verb::List) if !["", "0"].contains(&query.text("resourceVersion")) => {
            Err(api::plugin::adoption::moving())
        }
        _ => target.require_not_held(),
    }
}

async fn get(request: &ResourceRequest) -> Result<Response> {
    let view = pipeline::get(&request.context, &request.target, read_revision(&request.query)?).await?;
    render::object(request, 200, &view).await
}

async fn list(request: &ResourceRequest) -> Result<Response> {
    match pipeline::list(&request.context, &request.target, ListOptions::parse(&request.query, false)?).await? {
        Listed::Page { metadata, items } => render::list(request, metadata, items).await,
        Listed::Expired(status) => render::plain(request, 410, &status),
    }
}

/// Finds what the path names, and checks that it takes this verb.
fn resolve(context: &RequestContext, action: &Action) -> Result<Target> {
    let Some(served) = context.catalog.served(&action.group, &action.version, &action.resource) else {
        return Err(context
            .catalog
            .absence(&action.group, &action.resource)
            .map_or_else(Status::no_route, |absence| absence.status()));
    };
    // For authorization, a request for the Namespace `a` has the namespace `a`, although the object has none.
    let is_namespace = served.resource.is_namespaces();
    let namespace = if is_namespace { "" } else { action.namespace.as_str() };
    let is_collection_read = matches!(action.verb, Verb::List | Verb::Watch);
    let is_misplaced = if served.is_namespaced() {
        namespace.is_empty() && !is_collection_read && (!action.name.is_empty() || !served.resource.is_typed())
    } else {
        !namespace.is_empty()
    };
    // Otherwise a role in one namespace would reach every other Namespace object.
    let is_in_another = is_namespace && !action.namespace.is_empty() && action.namespace != action.name;
    if is_misplaced || is_in_another || action.has_tail {
        return Err(Status::no_route());
    }
    let verb = &action.verb;
    let is_allowed = if action.subresource.is_none() {
        let takes_no_name = matches!(verb, Verb::Create | Verb::DeleteCollection);
        let lacks_namespace = served.is_namespaced() && namespace.is_empty();
        served.resource.verbs.contains(verb)
            && (is_collection_read || (!lacks_namespace && takes_no_name == action.name.is_empty()))
    } else {
        let verbs = served.declared().subresources.verbs(&action.subresource);
        let is_typed = served.resource.is_typed();
        let missing = || if is_typed { Status::no_route() } else { served.subject(&action.name).not_found() };
        verbs.ok_or_else(missing)?.contains(verb)
    };
    if is_allowed {
        Ok(Target::new(served, namespace, &action.name).with_subresource(action.subresource.clone()))
    } else if served.resource.is_typed() {
        Err(Status::wrong_method())
    } else {
        Err(served.subject("").unsupported_verb(verb.as_str()))
    }
}
