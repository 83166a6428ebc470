//! One request's context, from authorization to the reply.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use api::request::{MASTERS, User};
use api::{Result, Status, Verb};
use fairness::Tenant;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Catalog, Target};

const ANNOTATION_BYTES: usize = 10 << 10;
/// All of a reply's warnings together stay near this, so that proxies accept the headers.
const WARNING_BYTES: usize = 4 << 10;

/// What a request gathers on its way, for its reply's headers and the audit log.
#[derive(Default)]
pub struct Notes {
    pub warnings: Vec<String>,
    /// Whether the audit log records this request. If not, the fields below are left empty.
    pub is_audited: bool,
    pub annotations: BTreeMap<String, String>,
    /// The audit log sets this to null to ask for the request's body.
    pub body: Option<Value>,
    /// A create names its object in the body, not in the path.
    pub created_name: Option<String>,
}

pub struct RequestContext {
    /// A request sees one catalog, and so one version of each plugin, from start to end.
    pub catalog: Arc<Catalog>,
    pub user: Arc<User>,
    pub verb: Verb,
    /// Whose share the request's work comes out of.
    pub tenant: Tenant,
    pub time: api::time::Instant,
    /// The server is writing one of its own objects. Admission is skipped, so that no policy can block that.
    pub is_internal: bool,
    /// It comes from one of a cluster's controllers that list every resource, and stall if one fails. They are shown
    /// no computed objects.
    pub is_housekeeping: bool,
    pub notes: Arc<Mutex<Notes>>,
    /// The `CreateOptions`, `UpdateOptions` or `DeleteOptions` that the client sent, for webhooks.
    pub options: OnceLock<Value>,
    /// What one hook has left for the request's next, such as a plugin's instance.
    held: Mutex<Vec<Box<dyn Any + Send>>>,
}

impl RequestContext {
    pub fn new(catalog: Arc<Catalog>, user: Arc<User>, verb: Verb, notes: Arc<Mutex<Notes>>) -> Self {
        Self {
            catalog,
            tenant: Tenant::new(&user.name, ""),
            user,
            verb,
            time: chrono::Utc::now(),
            is_internal: false,
            is_housekeeping: false,
            notes,
            options: OnceLock::new(),
            held: Mutex::default(),
        }
    }

    /// For a controller that acts on users' objects. Admission applies.
    pub fn controller(catalog: Arc<Catalog>, name: &str, verb: Verb) -> Self {
        let user = User::new(&format!("system:controller:{name}"), &[MASTERS]);
        Self::new(catalog, Arc::new(user), verb, Arc::default())
    }

    /// For the server's writes to its own objects. Admission does not apply.
    pub fn internal(catalog: Arc<Catalog>) -> Self {
        let user = User::new("system:apiserver", &[MASTERS]);
        Self { is_internal: true, ..Self::new(catalog, Arc::new(user), Verb::Update, Arc::default()) }
    }

    /// A context for one of the several writes that this request makes.
    pub fn fork(&self) -> Self {
        let fresh = Self::new(self.catalog.clone(), self.user.clone(), self.verb.clone(), self.notes.clone());
        Self { is_internal: self.is_internal, tenant: self.tenant, options: self.options.clone(), ..fresh }
    }

    pub fn warn(&self, text: &str) {
        let text: String = text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(512).collect();
        let warnings = &mut self.notes.lock().warnings;
        if !warnings.contains(&text) && warnings.iter().map(String::len).sum::<usize>() < WARNING_BYTES {
            warnings.push(text);
        }
    }

    /// Adds an annotation to the request's audit event.
    pub fn annotate(&self, key: impl FnOnce() -> String, value: &str) {
        let mut notes = self.notes.lock();
        if notes.is_audited {
            notes.annotations.insert(key(), api::shorten(value, ANNOTATION_BYTES).into());
        }
    }

    /// An object of a built-in resource, whether or not `--runtime-config` lets clients see it.
    pub fn builtin(&self, group: &str, resource: &str, namespace: &str, name: &str) -> Result<Target> {
        Ok(Target::new(self.catalog.preferred(group, resource).ok_or_else(Status::no_route)?, namespace, name))
    }

    /// Keeps something for a later hook of this request.
    pub fn hold<T: Any + Send>(&self, value: Box<T>) {
        self.held.lock().push(value);
    }

    pub fn take_held<T: Any + Send>(&self, is_wanted: impl Fn(&T) -> bool) -> Option<Box<T>> {
        let mut held = self.held.lock();
        let index = held.iter().position(|value| value.downcast_ref().is_some_and(&is_wanted))?;
        held.swap_remove(index).downcast().ok()
    }

    /// Drops all that is held. It is called before a wait, since other requests may be queueing for the same things.
    pub fn release_held(&self) {
        self.held.lock().clear();
    }
}
