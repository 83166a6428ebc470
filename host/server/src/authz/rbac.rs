//! Role-based access control, indexed by subject, and rebuilt when a role or a binding has changed.

use std::collections::HashMap;
use std::sync::Arc;

use api::Json;
use api::rbac::Rule;
use api::request::{Action, User};
use arc_swap::ArcSwap;
use serde_json::Value;
use store::cache::{Cache, Collection, Object, object_key};

pub const GROUP: &str = "rbac.authorization.k8s.io";
/// The slot in which a role or binding remembers its parsed form.
const PARSED: u32 = 0;

pub struct Rbac {
    /// Roles, cluster roles, role bindings and cluster role bindings.
    collections: [Arc<Collection>; 4],
    policy: ArcSwap<Policy>,
    rebuilding: parking_lot::Mutex<()>,
}

struct Grant {
    reason: Arc<str>,
    rules: Arc<Vec<Rule>>,
}

/// By subject's name, then by namespace, which is empty for the whole cluster.
type Grants = HashMap<String, HashMap<String, Vec<Grant>>>;

#[derive(Default)]
pub struct Policy {
    stamp: [i64; 4],
    users: Grants,
    groups: Grants,
}

fn parsed<T: Send + Sync + 'static>(object: &Object, parse: impl FnOnce(Value) -> T) -> Arc<T> {
    object.memo(PARSED, 0).unwrap_or_else(|| {
        let value = Arc::new(parse(object.value()));
        object.remember(PARSED, 0, value.clone());
        value
    })
}

impl Rbac {
    pub fn new(cache: &Cache) -> Self {
        let collections = ["roles", "clusterroles", "rolebindings", "clusterrolebindings"]
            .map(|resource| cache.resource(GROUP, resource));
        Self { collections, policy: ArcSwap::default(), rebuilding: ().into() }
    }

    fn stamp(&self) -> [i64; 4] {
        self.collections.each_ref().map(|collection| collection.changed_at())
    }

    pub fn policy(&self) -> Arc<Policy> {
        let fresh = || Some(self.policy.load_full()).filter(|policy| policy.stamp == self.stamp());
        fresh().unwrap_or_else(|| {
            let _turn = self.rebuilding.lock();
            fresh().unwrap_or_else(|| {
                let policy = Arc::new(self.build());
                self.policy.store(policy.clone());
                policy
            })
        })
    }

    /// The rules of the role that a binding in `namespace` refers to.
    pub fn role(&self, reference: &Value, namespace: &str) -> Option<Arc<Vec<Rule>>> {
        let name = reference["name"].text();
        let role = if reference["kind"] == "Role" {
            self.collections[0].get(&object_key(namespace, name))
        } else {
            self.collections[1].get(name)
        }?;
        Some(parsed(&role, |role| api::encoding::typed(&role["rules"]).unwrap_or_default()))
    }

    fn build(&self) -> Policy {
        let mut policy = Policy { stamp: self.stamp(), ..Policy::default() };
        for stored in
            self.collections[2..].iter().flat_map(|bindings| bindings.snapshot().all().cloned().collect::<Vec<_>>())
        {
            let (binding, namespace) = (
                parsed(&stored, |mut binding| [binding.unset("roleRef"), binding.unset("subjects")]),
                stored.namespace(),
            );
            let [role, subjects] = &*binding;
            let Some(rules) = self.role(role, namespace) else { continue };
            for subject in subjects.items() {
                let (kind, name, home) = (
                    subject["kind"].text(),
                    subject["name"].text(),
                    subject["namespace"].as_str().unwrap_or(namespace),
                );
                let (grants, key, shown) = match kind {
                    "Group" => (&mut policy.groups, name.into(), name.into()),
                    "ServiceAccount" => {
                        (&mut policy.users, User::service_account(home, name).name, format!("{name}/{home}"))
                    }
                    _ => (&mut policy.users, name.into(), name.into()),
                };
                let by = if namespace.is_empty() {
                    format!("ClusterRoleBinding {:?}", stored.name())
                } else {
                    format!("RoleBinding \"{}/{namespace}\"", stored.name())
                };
                let reason =
                    format!("RBAC: allowed by {by} of {} {} to {kind} {shown:?}", role["kind"].text(), role["name"])
                        .into();
                grants
                    .entry(key)
                    .or_default()
                    .entry(namespace.into())
                    .or_default()
                    .push(Grant { reason, rules: rules.clone() });
            }
        }
        policy
    }
}

impl Policy {
    fn grants<'a>(&'a self, user: &'a User, namespace: &'a str) -> impl Iterator<Item = &'a Grant> {
        let subjects =
            self.users.get(&user.name).into_iter().chain(user.groups.iter().filter_map(|group| self.groups.get(group)));
        subjects
            .flat_map(move |scopes| [scopes.get(""), scopes.get(namespace).filter(|_| !namespace.is_empty())])
            .flatten()
            .flatten()
    }

    pub fn allows(&self, user: &User, action: &Action) -> Option<Arc<str>> {
        self.grants(user, &action.namespace)
            .find(|grant| grant.rules.iter().any(|rule| rule.allows(action)))
            .map(|grant| grant.reason.clone())
    }

    pub fn rules(&self, user: &User, namespace: &str) -> Vec<Rule> {
        self.grants(user, namespace).flat_map(|grant| grant.rules.iter().cloned()).collect()
    }
}
