//! One request's context, from authorization to the reply.

use std::collections::BTreeMap;
use std::sync::Arc;

use api::request::{MASTERS, User};
use api::{Result, Status};
use parking_lot::Mutex;
use serde_json::Value;

use crate::catalog::{Catalog, Served};
use crate::state::Server;

/// All of a reply's warnings together stay near this, so that proxies accept the headers.
const WARNING_BYTES: usize = 4 << 10;

/// What a request gathers on its way, for its reply's headers and the audit log.
#[derive(Default)]
pub struct Notes {
    pub warnings: Vec<String>,
    pub annotations: BTreeMap<String, String>,
    /// Set to null by the audit log when it wants the request's body.
    pub body: Option<Value>,
    /// A create names its object in the body, not in the path.
    pub created_name: Option<String>,
}

pub struct Call {
    pub server: Arc<Server>,
    /// A request sees one catalog, and so one version of each plugin, from start to end.
    pub catalog: Arc<Catalog>,
    pub user: Arc<User>,
    pub verb: String,
    pub time: api::time::Instant,
    /// The server's own bookkeeping, which no policy may block.
    pub skips_admission: bool,
    pub notes: Arc<Mutex<Notes>>,
    /// Plugin instances that have run a hook for this request, and may run its next.
    pub instances: Mutex<Vec<runtime::Instance>>,
}

impl Call {
    pub fn new(
        server: &Arc<Server>,
        catalog: Arc<Catalog>,
        user: Arc<User>,
        verb: &str,
        notes: Arc<Mutex<Notes>>,
    ) -> Self {
        Self {
            server: server.clone(),
            catalog,
            user,
            verb: verb.into(),
            time: chrono::Utc::now(),
            skips_admission: false,
            notes,
            instances: Mutex::default(),
        }
    }

    /// A controller acting on users' objects. Admission applies.
    pub fn controller(server: &Arc<Server>, name: &str, verb: &str) -> Self {
        Self::new(
            server,
            server.catalog(),
            Arc::new(User::new(&format!("system:controller:{name}"), &[MASTERS])),
            verb,
            Arc::default(),
        )
    }

    /// The server keeping its own objects in order.
    pub fn bookkeeping(server: &Arc<Server>) -> Self {
        let user = Arc::new(User::new("system:apiserver", &[MASTERS]));
        Self { skips_admission: true, ..Self::new(server, server.catalog(), user, "update", Arc::default()) }
    }

    /// The same request, for one of the several writes that it makes.
    pub fn fork(&self) -> Self {
        Self {
            skips_admission: self.skips_admission,
            ..Self::new(&self.server, self.catalog.clone(), self.user.clone(), &self.verb, self.notes.clone())
        }
    }

    pub fn warn(&self, text: &str) {
        let text: String = text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(512).collect();
        let warnings = &mut self.notes.lock().warnings;
        if !warnings.contains(&text) && warnings.iter().map(String::len).sum::<usize>() < WARNING_BYTES {
            warnings.push(text);
        }
    }

    pub fn annotate(&self, key: impl FnOnce() -> String, value: &str) {
        if self.server.audit.is_some() {
            self.notes.lock().annotations.insert(key(), api::shorten(value, 1024).into());
        }
    }

    /// An object of a built-in resource, whether or not `--runtime-config` lets clients see it.
    pub fn builtin(&self, group: &str, resource: &str, namespace: &str, name: &str) -> Result<Target> {
        Ok(Target::new(self.catalog.preferred(group, resource).ok_or_else(Status::no_route)?, namespace, name))
    }
}

/// What a request is about.
#[derive(Clone)]
pub struct Target {
    pub served: Served,
    pub namespace: String,
    pub name: String,
    pub subresource: String,
}

impl Target {
    pub fn new(served: Served, namespace: &str, name: &str) -> Self {
        Self { served, namespace: namespace.into(), name: name.into(), subresource: String::new() }
    }

    pub fn through(self, subresource: &str) -> Self {
        Self { subresource: subresource.into(), ..self }
    }

    /// The group, version and kind of the request's body, where that is not the resource's own.
    pub fn body_kind(&self) -> Option<[&'static str; 3]> {
        match self.subresource.as_str() {
            "scale" => Some(["autoscaling", "v1", "Scale"]),
            "token" if self.served.resource.native.is_some() => Some(["authentication.k8s.io", "v1", "TokenRequest"]),
            _ => None,
        }
    }

    pub fn key(&self) -> String {
        store::cache::object_key(&self.namespace, &self.name)
    }

    pub fn subject(&self) -> api::status::Subject<'_> {
        self.served.subject(&self.name)
    }

    pub fn stored(&self) -> Option<Arc<store::cache::Object>> {
        self.served.resource.collection.get(&self.key())
    }
}
