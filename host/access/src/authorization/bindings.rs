//! An index of role bindings by subject. A change to one binding costs only that binding's work.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use api::Json;
use api::request::User;
use serde_json::Value;
use store::Revision;
use store::cache::{Collection, Object};

/// What one binding gives one subject.
pub struct Grant {
    binding: Arc<Binding>,
    /// As a reason names it.
    subject: String,
    reason: OnceLock<Arc<str>>,
}

/// What a binding's grants share. A name can be long, and there can be many subjects.
struct Binding {
    description: String,
    role_ref: Value,
}

impl Grant {
    pub fn role_ref(&self) -> &Value {
        &self.binding.role_ref
    }

    pub fn reason(&self) -> Arc<str> {
        let Binding { description, role_ref } = &*self.binding;
        let role = format_args!("{} {}", role_ref["kind"].text(), role_ref["name"]);
        self.reason
            .get_or_init(|| format!("RBAC: allowed by {description} of {role} to {}", self.subject).into())
            .clone()
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Subject {
    User(String),
    Group(String),
}

/// By namespace, which is empty for the whole cluster, and then by the binding's key.
type Grants = HashMap<String, BTreeMap<Arc<str>, Grant>>;

/// RoleBindings or ClusterRoleBindings.
#[derive(Default)]
pub struct Bindings {
    /// It has every change up to this one.
    pub changed_at: Revision,
    users: HashMap<String, Grants>,
    groups: HashMap<String, Grants>,
}

fn grants_of(stored: &Object) -> Vec<(Subject, Grant)> {
    let binding = stored.value();
    let namespace = stored.namespace();
    let description = if namespace.is_empty() {
        format!("ClusterRoleBinding {:?}", stored.name())
    } else {
        format!("RoleBinding \"{}/{namespace}\"", stored.name())
    };
    let shared = Arc::new(Binding { description, role_ref: binding["roleRef"].clone() });
    let grant = |subject: &Value| {
        let kind = subject["kind"].text();
        let name = subject["name"].text();
        let account_namespace = subject["namespace"].as_str().unwrap_or(namespace);
        let (subject, shown) = match kind {
            "Group" => (Subject::Group(name.into()), name.into()),
            "ServiceAccount" => (
                Subject::User(User::service_account(account_namespace, name).name),
                format!("{name}/{account_namespace}"),
            ),
            _ => (Subject::User(name.into()), name.into()),
        };
        (subject, Grant { binding: shared.clone(), subject: format!("{kind} {shown:?}"), reason: OnceLock::new() })
    };
    binding["subjects"].items().iter().map(grant).collect()
}

impl Bindings {
    pub fn grants<'a>(&'a self, user: &'a User, namespace: &'a str) -> impl Iterator<Item = &'a Grant> {
        let subjects =
            self.users.get(&user.name).into_iter().chain(user.groups.iter().filter_map(|group| self.groups.get(group)));
        subjects.filter_map(move |grants| grants.get(namespace)).flat_map(BTreeMap::values)
    }

    pub fn catch_up(&mut self, collection: &Collection) {
        if let Ok(events) = collection.events_since(self.changed_at) {
            let bytes = events
                .iter()
                .flat_map(|event| event.old.iter().chain(&event.new))
                .map(|binding| binding.json.len())
                .sum();
            return fairness::blocking_if_large(bytes, || {
                for event in events {
                    event.old.iter().for_each(|old| self.remove(old));
                    event.new.iter().for_each(|new| self.insert(new));
                    self.changed_at = event.revision;
                }
            });
        }
        // A change between these two lines is taken in twice, which does no harm.
        let changed_at = collection.changed_at();
        let snapshot = collection.snapshot();
        *self = Self { changed_at, ..Self::default() };
        fairness::blocking(|| snapshot.all().for_each(|binding| self.insert(binding)));
    }

    fn table(&mut self, subject: Subject) -> (&mut HashMap<String, Grants>, String) {
        match subject {
            Subject::User(name) => (&mut self.users, name),
            Subject::Group(name) => (&mut self.groups, name),
        }
    }

    fn insert(&mut self, binding: &Object) {
        for (subject, grant) in grants_of(binding) {
            let (table, name) = self.table(subject);
            table
                .entry(name)
                .or_default()
                .entry(binding.namespace().into())
                .or_default()
                .insert(binding.key.clone(), grant);
        }
    }

    fn remove(&mut self, binding: &Object) {
        for (subject, _) in grants_of(binding) {
            let (table, name) = self.table(subject);
            let Some(namespaces) = table.get_mut(&name) else { continue };
            let Some(grants) = namespaces.get_mut(binding.namespace()) else { continue };
            grants.remove(&binding.key);
            if grants.is_empty() {
                namespaces.remove(binding.namespace());
            }
            if namespaces.is_empty() {
                table.remove(&name);
            }
        }
    }
}
