//! A server in the caller's own process, on which an author tries a plugin. Requests skip the network and
//! authorization, and take the real pipeline.

mod controllers;
mod properties;

use std::sync::Arc;

use crate::start::{Running, start_with_resources};
use crate::wiring::Resources;
use api::object::split_api_version;
use api::options::Query;
use api::plugin::recording::Recording;
use api::request::{Action, User};
use api::{Json, Result, Status, Subresource, Verb};
use axum::body::Bytes;
use config::{Options, SetupError};
use http::ResourceHandlers;
use model::{Origin, RequestContext, Resource, Served, StoreBackend};
use serde::Deserialize;
use serde_json::{Value, json};
use sources::plugins::Installer;

pub use model::Target;

pub use self::controllers::{Controllers, Verdicts};
pub use self::properties::Findings;

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TestVerb {
    #[default]
    Create,
    Update,
    Patch,
    Delete,
    Get,
    List,
}

impl TestVerb {
    fn method_and_verb(self) -> (&'static str, Verb) {
        match self {
            Self::Create => ("POST", Verb::Create),
            Self::Update => ("PUT", Verb::Update),
            Self::Patch => ("PATCH", Verb::Patch),
            Self::Delete => ("DELETE", Verb::Delete),
            Self::Get => ("GET", Verb::Get),
            Self::List => ("GET", Verb::List),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Request {
    pub verb: TestVerb,
    /// Names what the request is about, and is its body unless `body` is given.
    pub object: Value,
    pub subresource: String,
    pub body: Option<Value>,
    /// The plural, where several resources have the object's kind.
    pub resource: Option<String>,
    pub label_selector: String,
    pub field_selector: String,
    pub dry_run: bool,
    pub user: Option<String>,
    pub groups: Vec<String>,
}

pub struct Reply {
    pub outcome: Result<Value>,
    pub warnings: Vec<String>,
}

pub struct TestServer {
    pub running: Running,
    resources: Resources,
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

impl TestServer {
    pub async fn start(options: Options) -> Result<Self, SetupError> {
        let (running, resources) = start_with_resources(options).await?;
        Ok(Self { running, resources, touched: Vec::new() })
    }

    /// Installs or upgrades a component with the grants that it asks for, whatever is stored. Returns its name.
    pub async fn install(
        &self,
        component: &[u8],
        config: &Value,
        allowed_hosts: &[String],
    ) -> Result<String, SetupError> {
        let installer =
            Installer { pipeline: self.resources.pipeline.clone(), checker: self.resources.checker.clone() };
        let configure = |spec: &mut api::plugin::PluginSpec| {
            spec.config = config.clone();
            spec.allowed_hosts = allowed_hosts.into();
            spec.force = spec.digest.clone();
        };
        let name = installer.install(component, configure).await?;
        for plugin in self.resources.loader.all_running() {
            self.add_clusters_kinds(&plugin.hooks.manifest)?;
        }
        Ok(name)
    }

    /// A kind that nothing serves, such as a cluster's Pod, gets a placeholder with no schema.
    pub fn locate(&mut self, object: &Value) -> Result<Target> {
        let api_version = object["apiVersion"].text();
        let kind = object["kind"].text();
        if api_version.is_empty() || kind.is_empty() {
            return Err(Status::bad_request("an object needs an apiVersion and a kind"));
        }

        let (group, version) = split_api_version(api_version);
        let catalog = self.resources.pipeline.catalog();
        let known = catalog.in_group(group).find(|resource| resource.definition.names.kind == kind).cloned();
        let served = match known {
            Some(resource) => resource
                .version(version)
                .ok_or_else(|| Status::bad_request(format!("{kind} has no version {version}")))?,
            None if !api::definition::is_reserved_group(group)
                && catalog.in_group(group).any(|other| matches!(other.origin, Origin::Plugin(_))) =>
            {
                return Err(Status::bad_request(format!("the group {group} has no kind {kind}")));
            }
            None => {
                let plural = guess_plural(kind);
                let resource = Resource::foreign(
                    [api_version, &plural, kind],
                    !object.namespace().is_empty(),
                    self.is_controlled(group, &plural),
                    StoreBackend::new(&self.resources.storage, group, &plural),
                )?;
                self.resources.registry.add_placeholder(resource.clone());
                resource.preferred()
            }
        };
        self.touched.push(served.clone());
        let namespace =
            if served.is_namespaced() { object.meta("namespace").as_str().unwrap_or("default") } else { "" };
        Ok(Target::new(served, namespace, object.name()))
    }

    /// As [`Self::locate`], for an object that must be in the store.
    pub fn locate_stored(&mut self, object: &Value) -> Result<Target> {
        let target = self.locate(object)?;
        if target.served.resource.is_computed() {
            let why = "is computed: give what its hooks read, or the replies of its source under `http`";
            return Err(Status::bad_request(format!("{} {why}", target.served.kind())));
        }
        Ok(target)
    }

    async fn create_namespace(&mut self, target: &Target) -> Result<()> {
        let context = self.resources.pipeline.internal_context();
        if !target.namespace.is_empty() {
            let namespace = context.builtin("", "namespaces", "", &target.namespace)?;
            self.touched.push(namespace.served.clone());
            self.resources.pipeline.create_if_absent(&context, &namespace, json!({})).await?;
        }
        Ok(())
    }

    /// These answer the plugins' HTTP requests from now on.
    pub fn play(&self, recordings: &[Recording]) {
        self.resources.loader.all_running().iter().for_each(|plugin| plugin.play(recordings));
    }

    /// The recordings that no plugin has used, and the requests that none has fitted.
    pub fn unmatched_http(&self) -> (Vec<String>, Vec<String>) {
        let (mut unused, mut unanswered) = (None::<Vec<String>>, Vec::new());
        for plugin in self.resources.loader.all_running() {
            let hosts = plugin.hooks.hosts.load();
            let Some(playback) = hosts.playback.as_ref().map(|own| own.lock()) else { continue };
            let own = playback.unused();
            unused.get_or_insert_with(|| own.clone()).retain(|recording| own.contains(recording));
            unanswered.extend_from_slice(playback.unanswered());
        }
        (unused.unwrap_or_default(), unanswered)
    }

    fn note_writes_since(&mut self, revision: store::Revision) {
        let catalog = self.resources.pipeline.catalog();
        let written = catalog.resources().filter(|resource| resource.collection.changed_at() > revision);
        self.touched.extend(written.map(|resource| resource.preferred()));
    }

    /// Stores an object as it is, status included, without asking admission or validation.
    pub async fn store(&mut self, object: &Value) -> Result<()> {
        let target = self.locate_stored(object)?;
        self.create_namespace(&target).await?;
        let mut object = object.clone();
        if target.served.resource.is_namespaces() {
            // A Namespace with no phase could never be updated.
            let phase = if object.is_deleting() { "Terminating" } else { "Active" };
            object.at("status").set_default("phase", phase);
        }
        pipeline::store_unchecked(&self.resources.pipeline.internal_context(), &target, object).await
    }

    /// Deletes whatever [`Self::store`] and [`Self::send`] have left.
    pub async fn clear(&mut self) -> Result<()> {
        for served in std::mem::take(&mut self.touched) {
            self.resources.storage.purge(&served.resource.collection, "").await?;
        }
        access::install_default_roles(&self.resources.pipeline).await?;
        sources::builtins::install_namespaces(&self.resources.pipeline).await
    }

    /// An error here is a mistake in the request itself. The server's refusals are in the reply.
    pub async fn send(&mut self, request: &Request, accept: &str) -> Result<Reply> {
        let mut target = self.locate(&request.object)?;
        if let Some(plural) = &request.resource {
            let named =
                self.resources.pipeline.catalog().served(target.served.group(), &target.served.declared().name, plural);
            target.served = named.ok_or_else(|| Status::bad_request(format!("the group has no resource {plural}")))?;
        }
        self.create_namespace(&target).await?;
        let before = self.resources.storage.cache.revision();
        let subresource = Subresource::from(request.subresource.as_str());
        let is_custom = subresource.is_custom();
        let (method, verb) = request.verb.method_and_verb();
        let has_body = matches!(verb, Verb::Create | Verb::Update | Verb::Patch) && !is_custom;
        let mut body = request.body.clone().or(has_body.then(|| request.object.clone()));
        let user = User {
            name: request.user.clone().unwrap_or("tester".into()),
            groups: request.groups.clone(),
            ..User::default()
        };
        let context = RequestContext::new(
            self.resources.pipeline.catalog(),
            Arc::new(user.authenticated()),
            verb.clone(),
            Arc::default(),
        );
        if let Some(body) = body.as_mut().filter(|_| verb == Verb::Update && !is_custom) {
            match target.current(&context).await {
                Ok(found) => {
                    body.at("metadata").set_default("resourceVersion", found.map(|own| own.revision.to_string()))
                }
                Err(status) => return Ok(Reply { outcome: Err(status), warnings: Vec::new() }),
            }
        }
        let names_collection = verb == Verb::List || (verb == Verb::Create && subresource.is_none());
        let served = &target.served;
        let resource = format!("{}/{}", target.served.plural(), request.subresource);
        let mut action = Action::on(
            verb.clone(),
            served.group(),
            &resource,
            &target.namespace,
            if names_collection { "" } else { &target.name },
        );
        action.version = served.declared().name.clone();

        let content_type = if verb == Verb::Patch { api::patch::MERGE_PATCH } else { api::encoding::media::JSON };
        let head =
            axum::http::Request::builder().method(method).header("content-type", content_type).header("accept", accept);
        let (head, body) = head
            .body(body.map_or(Bytes::new(), |body| body.to_string().into()))
            .map_err(Status::internal)?
            .into_parts();
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query
            .append_pair("fieldSelector", &request.field_selector)
            .append_pair("labelSelector", &request.label_selector);
        query.append_pair("fieldManager", "test").extend_pairs(request.dry_run.then_some(("dryRun", "All")));
        let query = Query::parse(&query.finish());
        let notes = context.notes.clone();
        let handlers =
            ResourceHandlers { pipeline: self.resources.pipeline.clone(), lifecycle: self.running.lifecycle.clone() };
        let outcome = async {
            let response = handlers.handle(context, &action, query, head, body).await?;
            let bytes = axum::body::to_bytes(response.into_body(), usize::MAX).await.map_err(Status::internal)?;
            api::encoding::json::parse_stored(&bytes).map_err(Status::internal)
        };
        let outcome = outcome.await;
        if target.served.resource.is_computed() {
            self.note_writes_since(before);
        }
        Ok(Reply { outcome, warnings: std::mem::take(&mut notes.lock().warnings) })
    }
}
