//! A server in the caller's own process, on which an author tries a plugin. Requests skip the network and
//! authorization, and take the real pipeline.

mod properties;

use std::sync::Arc;

use api::object::split_api_version;
use api::options::Query;
use api::request::{Action, User};
use api::{Json, Result, Status};
use axum::body::Body;
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::properties::Findings;
use crate::call::{Call, Target};
use crate::catalog::{Origin, Resource, Served};
use crate::plugins::startup;
use crate::state::Server;
use crate::{Options, Running, SetupError, builtins, pipeline, rest};

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    #[default]
    Create,
    Update,
    Patch,
    Delete,
    Get,
    List,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Request {
    pub verb: Verb,
    /// Names what the request is about, and is its body unless `body` is given.
    pub object: Value,
    pub subresource: String,
    pub body: Option<Value>,
    pub field_selector: String,
    pub user: Option<String>,
    pub groups: Vec<String>,
}

pub struct Reply {
    pub outcome: Result<Value>,
    pub warnings: Vec<String>,
}

pub struct Rehearsal {
    pub running: Running,
    /// Where cases have left objects.
    touched: Vec<Served>,
}

/// What English would make the plural of a kind, as kubectl guesses it.
fn guess_plural(kind: &str) -> String {
    match kind.to_lowercase() {
        word if word == "endpoints" => word,
        word if word.ends_with('s') => word + "es",
        word if word.ends_with('y') && !word.ends_with("ay") && !word.ends_with("ey") => {
            format!("{}ies", &word[..word.len() - 1])
        }
        word => word + "s",
    }
}

impl Rehearsal {
    pub async fn start(options: Options) -> Result<Self, SetupError> {
        Ok(Self { running: crate::start(options).await?, touched: Vec::new() })
    }

    fn server(&self) -> &Arc<Server> {
        &self.running.server
    }

    /// Installs or upgrades a component with the grants that it asks for, whatever is stored. Returns its name.
    pub async fn install(&self, component: &[u8], config: &Value) -> Result<String, SetupError> {
        startup::install_one(
            self.server(),
            component,
            &json!({ "config": config, "force": crate::plugins::digest(component) }),
        )
        .await
    }

    /// A kind that nothing serves, such as a cluster's Pod, gets a stand-in with no schema.
    fn locate(&mut self, object: &Value) -> Result<Target> {
        let (api_version, kind) = (object["apiVersion"].text(), object["kind"].text());
        if api_version.is_empty() || kind.is_empty() {
            return Err(Status::bad_request("an object needs an apiVersion and a kind"));
        }
        let (server, (group, version)) = (self.server().clone(), split_api_version(api_version));
        let catalog = server.catalog();
        let known = catalog.in_group(group).find(|resource| resource.definition.names.kind == kind).cloned();
        let served = match known {
            Some(resource) => resource
                .version(version)
                .ok_or_else(|| Status::bad_request(format!("{kind} has no version {version}")))?,
            None if catalog.in_group(group).any(|other| matches!(other.origin, Origin::Plugin(_))) => {
                return Err(Status::bad_request(format!("the group {group} has no kind {kind}")));
            }
            None => {
                let plural = guess_plural(kind);
                let resource = Resource::foreign(
                    [api_version, &plural, kind],
                    !object.namespace().is_empty(),
                    server.storage.cache.resource(group, &plural),
                )?;
                server.registry.add_stand_in(&server, resource.clone());
                resource.preferred()
            }
        };
        self.touched.push(served.clone());
        let namespace =
            if served.is_namespaced() { object.meta("namespace").as_str().unwrap_or("default") } else { "" };
        Ok(Target::new(served, namespace, object.name()))
    }

    async fn make_room(&mut self, object: &Value) -> Result<Target> {
        let (target, call) = (self.locate(object)?, Call::bookkeeping(self.server()));
        if !target.namespace.is_empty() {
            let namespace = call.builtin("", "namespaces", "", &target.namespace)?;
            self.touched.push(namespace.served.clone());
            pipeline::ensure(&call, &namespace, json!({})).await?;
        }
        Ok(target)
    }

    /// Stores an object as it is, status included, without asking admission or validation.
    pub async fn store(&mut self, object: &Value) -> Result<()> {
        let target = self.make_room(object).await?;
        pipeline::plant(&Call::bookkeeping(self.server()), &target, object.clone()).await
    }

    /// Deletes whatever [`Self::store`] and [`Self::send`] have left.
    pub async fn clear(&mut self) -> Result<()> {
        for served in std::mem::take(&mut self.touched) {
            self.server().storage.purge(&served.resource.collection, "").await?;
        }
        builtins::install_namespaces(&Call::bookkeeping(self.server())).await
    }

    /// An error here is a mistake in the request itself. The server's refusals are in the reply.
    pub async fn send(&mut self, request: &Request, accept: &str) -> Result<Reply> {
        let target = self.make_room(&request.object).await?;
        let is_custom = !["", "status", "scale"].contains(&request.subresource.as_str());
        let (method, verb) = match request.verb {
            Verb::Create => ("POST", "create"),
            Verb::Update => ("PUT", "update"),
            Verb::Patch => ("PATCH", "patch"),
            Verb::Delete => ("DELETE", "delete"),
            Verb::Get => ("GET", "get"),
            Verb::List => ("GET", "list"),
        };
        let has_body = method != "GET" && method != "DELETE" && !is_custom;
        let mut body = request.body.clone().or(has_body.then(|| request.object.clone()));
        if let Some((body, stored)) = body.as_mut().zip(target.stored()).filter(|_| verb == "update" && !is_custom) {
            body.at("metadata").set_default("resourceVersion", stored.revision.to_string());
        }
        let names_collection = verb == "list" || (verb == "create" && request.subresource.is_empty());
        let (served, resource) = (&target.served, format!("{}/{}", target.served.plural(), request.subresource));
        let mut action = Action::on(
            verb,
            served.group(),
            &resource,
            &target.namespace,
            if names_collection { "" } else { &target.name },
        );
        action.version = served.declared().name.clone();

        let content_type = if verb == "patch" { api::patch::MERGE_PATCH } else { api::encoding::media::JSON };
        let head =
            axum::http::Request::builder().method(method).header("content-type", content_type).header("accept", accept);
        let (head, mut body) = head
            .body(body.map_or(Body::empty(), |body| body.to_string().into()))
            .map_err(Status::internal)?
            .into_parts();
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        let query = Query::parse(
            &query.append_pair("fieldSelector", &request.field_selector).append_pair("fieldManager", "test").finish(),
        );
        let user = User {
            name: request.user.clone().unwrap_or("tester".into()),
            groups: request.groups.clone(),
            ..User::default()
        };
        let call =
            Call::new(self.server(), self.server().catalog(), Arc::new(user.authenticated()), verb, Arc::default());
        let notes = call.notes.clone();
        let outcome = async {
            let response = rest::handle(call, &action, query, head, &mut body).await?;
            let bytes = axum::body::to_bytes(response.into_body(), usize::MAX).await.map_err(Status::internal)?;
            api::encoding::json::parse_stored(&bytes).map_err(Status::internal)
        };
        let outcome = outcome.await;
        Ok(Reply { outcome, warnings: std::mem::take(&mut notes.lock().warnings) })
    }
}
