//! Role-based access control, indexed by subject, and rebuilt when a role or a binding has changed.

use std::collections::HashMap;
use std::sync::Arc;

use api::rbac::{GROUP, Rule};
use api::request::{Action, User};
use api::{Json, Result};
use arc_swap::ArcSwap;
use async_trait::async_trait;
use model::{Authorizer, Decision};
use serde_json::Value;
use store::cache::{Cache, Collection, Object, object_key};

use super::Superusers;
/// The slot in which a role or binding remembers its parsed form.
const PARSED: u32 = 0;

pub struct Rbac {
    /// Roles, cluster roles, role bindings and cluster role bindings.
    collections: [Arc<Collection>; 4],
    superusers: Superusers,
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
struct Policy {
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
    pub fn new(cache: &Cache, superusers: Superusers) -> Self {
        let collections = ["roles", "clusterroles", "rolebindings", "clusterrolebindings"]
            .map(|resource| cache.resource(GROUP, resource));
        Self { collections, superusers, policy: ArcSwap::default(), rebuilding: ().into() }
    }

    fn stamp(&self) -> [i64; 4] {
        self.collections.each_ref().map(|collection| collection.changed_at())
    }

    pub fn decide(&self, user: &User, action: &Action) -> Decision {
        if self.superusers.include(user) {
            return Decision::allow(Arc::default());
        }
        self.policy().allows(user, action).map(Decision::allow).unwrap_or_default()
    }

    /// The rules that a user holds in a namespace, those of cluster-wide bindings included.
    pub fn rules(&self, user: &User, namespace: &str) -> Vec<Rule> {
        self.policy().rules(user, namespace)
    }

    fn policy(&self) -> Arc<Policy> {
        let fresh = || Some(self.policy.load_full()).filter(|policy| policy.stamp == self.stamp());
        fresh().unwrap_or_else(|| {
            let _guard = self.rebuilding.lock();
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
            let binding = parsed(&stored, |mut binding| [binding.unset("roleRef"), binding.unset("subjects")]);
            let namespace = stored.namespace();
            let [role, subjects] = &*binding;
            let Some(rules) = self.role(role, namespace) else { continue };
            for subject in subjects.items() {
                let kind = subject["kind"].text();
                let name = subject["name"].text();
                let account_namespace = subject["namespace"].as_str().unwrap_or(namespace);
                let (grants, key, shown) = match kind {
                    "Group" => (&mut policy.groups, name.into(), name.into()),
                    "ServiceAccount" => (
                        &mut policy.users,
                        User::service_account(account_namespace, name).name,
                        format!("{name}/{account_namespace}"),
                    ),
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

#[async_trait]
impl Authorizer for Rbac {
    async fn authorize(&self, user: &User, action: &Action) -> Result<Decision> {
        Ok(self.decide(user, action))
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

    fn allows(&self, user: &User, action: &Action) -> Option<Arc<str>> {
        self.grants(user, &action.namespace)
            .find(|grant| grant.rules.iter().any(|rule| rule.allows(action)))
            .map(|grant| grant.reason.clone())
    }

    fn rules(&self, user: &User, namespace: &str) -> Vec<Rule> {
        self.grants(user, namespace).flat_map(|grant| grant.rules.iter().cloned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use config::AuthorizationMode;
    use store::{Change, Follower};

    use super::*;

    /// Stores an object at `RESOURCE/[NAMESPACE/]NAME`, or deletes it if `yaml` is empty.
    fn put(cache: &Cache, key: &str, yaml: &str) {
        let revision = cache.revision() + 1;
        let encode =
            || api::encoding::yaml::parse(format!("{{metadata: {{}}, {yaml}}}").as_bytes()).unwrap().value.to_string();
        let value = (!yaml.is_empty()).then(|| encode().into());
        cache.apply(revision, vec![Change { key: format!("{GROUP}/{key}"), value, revision }]);
    }

    fn may_get_pods(rbac: &Rbac, user: &User, namespace: &str) -> bool {
        rbac.decide(user, &Action::on(api::Verb::Get, "", "pods", namespace, "p")).is_allowed
    }

    const READER: &str = "rules: [{verbs: [get], apiGroups: [''], resources: [pods]}]";

    #[test]
    fn a_binding_grants_its_role_to_its_subjects_in_its_scope() {
        let alice = User::new("alice", &["team"]);
        let robot = User::service_account("a", "robot");
        let cluster_wide = "clusterrolebindings/x";
        // The last column is whether the user may read in the namespace a, in b, and in all.
        for (key, role, subject, user, expected) in [
            (cluster_wide, "ClusterRole", "{kind: User, name: alice}", &alice, [true, true, true]),
            (cluster_wide, "ClusterRole", "{kind: Group, name: team}", &alice, [true, true, true]),
            (cluster_wide, "ClusterRole", "{kind: Group, name: alice}", &alice, [false, false, false]),
            (cluster_wide, "ClusterRole", "{kind: User, name: team}", &alice, [false, false, false]),
            ("rolebindings/b/x", "ClusterRole", "{kind: User, name: alice}", &alice, [false, true, false]),
            ("rolebindings/a/x", "Role", "{kind: User, name: alice}", &alice, [true, false, false]),
            ("rolebindings/b/x", "Role", "{kind: User, name: alice}", &alice, [false, false, false]),
            ("rolebindings/a/x", "Role", "{kind: ServiceAccount, name: robot}", &robot, [true, false, false]),
            ("rolebindings/b/x", "ClusterRole", "{kind: ServiceAccount, name: robot}", &robot, [false, false, false]),
        ] {
            let cache = Cache::default();
            let rbac = Rbac::new(&cache, Superusers(AuthorizationMode::Rbac));
            put(&cache, "clusterroles/reader", READER);
            put(&cache, "roles/a/reader", READER);
            put(&cache, key, &format!("roleRef: {{kind: {role}, name: reader}}, subjects: [{subject}]"));
            assert_eq!(
                ["a", "b", ""].map(|namespace| may_get_pods(&rbac, user, namespace)),
                expected,
                "{key} {role} {subject}"
            );
        }
    }

    #[test]
    fn each_change_to_a_role_or_a_binding_holds_at_once() {
        let cache = Cache::default();
        let rbac = Rbac::new(&cache, Superusers(AuthorizationMode::Rbac));
        let binding = "roleRef: {kind: ClusterRole, name: reader}, subjects: [{kind: User, name: alice}]";
        for (key, yaml, expected) in [
            ("clusterrolebindings/x", binding, false),
            ("clusterroles/reader", READER, true),
            ("clusterroles/reader", "rules: []", false),
            ("clusterroles/reader", READER, true),
            ("clusterrolebindings/x", "", false),
        ] {
            put(&cache, key, yaml);
            assert_eq!(may_get_pods(&rbac, &User::new("alice", &[]), "a"), expected, "after {key}: {yaml}");
        }
    }

    #[test]
    fn superusers_need_no_binding() {
        for (mode, group, expected) in [
            (AuthorizationMode::Rbac, "system:masters", true),
            (AuthorizationMode::Rbac, "system:authenticated", false),
            (AuthorizationMode::AlwaysAllow, "system:authenticated", true),
            (AuthorizationMode::AlwaysAllow, "system:unauthenticated", false),
        ] {
            let rbac = Rbac::new(&Cache::default(), Superusers(mode));
            assert_eq!(may_get_pods(&rbac, &User::new("someone", &[group]), "a"), expected, "{mode:?} {group}");
        }
    }
}
