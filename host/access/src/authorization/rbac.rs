//! Role-based access control.

use std::sync::Arc;

use api::rbac::{GROUP, Rule};
use api::request::{Action, User};
use api::{Json, Result};
use async_trait::async_trait;
use model::{Authorizer, Decision};
use parking_lot::{RwLock, RwLockReadGuard};
use serde_json::Value;
use store::cache::{Cache, Collection, object_key};

use super::Superusers;
use super::bindings::Bindings;

/// The slot in which a role remembers its parsed rules.
const RULES: u32 = 0;

struct Indexed {
    collection: Arc<Collection>,
    index: RwLock<Bindings>,
}

impl Indexed {
    fn current(&self) -> RwLockReadGuard<'_, Bindings> {
        if self.index.read().changed_at != self.collection.changed_at() {
            self.index.write().catch_up(&self.collection);
        }
        self.index.read()
    }
}

pub struct Rbac {
    roles: Arc<Collection>,
    cluster_roles: Arc<Collection>,
    role_bindings: Indexed,
    cluster_role_bindings: Indexed,
    plugins: Arc<Collection>,
    superusers: Superusers,
}

impl Rbac {
    pub fn new(cache: &Cache, superusers: Superusers) -> Self {
        let indexed = |resource| Indexed { collection: cache.resource(GROUP, resource), index: RwLock::default() };
        Self {
            roles: cache.resource(GROUP, "roles"),
            cluster_roles: cache.resource(GROUP, "clusterroles"),
            role_bindings: indexed("rolebindings"),
            cluster_role_bindings: indexed("clusterrolebindings"),
            plugins: cache.resource(api::manifest::HOST_GROUP, api::plugin::PLURAL),
            superusers,
        }
    }

    pub fn decide(&self, user: &User, action: &Action) -> Decision {
        if self.superusers.include(user) {
            return Decision::allow(Arc::default());
        }
        let reason = self.find_binding(user, &action.namespace, |rules| rules.iter().any(|rule| rule.allows(action)));
        reason.map(Decision::allow).unwrap_or_default()
    }

    /// The rules that a user holds in a namespace, those of cluster-wide bindings included.
    pub fn rules(&self, user: &User, namespace: &str) -> Vec<Rule> {
        let mut all = Vec::new();
        // Many bindings may name one large role.
        let mut seen = std::collections::HashSet::new();
        self.find_binding(user, namespace, |rules| {
            if seen.insert(rules.as_ptr()) {
                all.extend_from_slice(rules);
            }
            false
        });
        all
    }

    /// Describes the first of a user's bindings whose role's rules are enough.
    fn find_binding(
        &self,
        user: &User,
        namespace: &str,
        mut is_enough: impl FnMut(&[Rule]) -> bool,
    ) -> Option<Arc<str>> {
        let granted = super::plugins::rules_of(&self.plugins, user);
        let mut here = granted.iter().flat_map(|rules| rules.iter()).filter(|(grant, _)| grant.reaches(namespace));
        if here.any(|(_, rule)| is_enough(std::slice::from_ref(rule))) {
            return Some("allowed by the plugin's grants".into());
        }
        let mut search = |bindings: &Indexed, namespace: &str| {
            let index = bindings.current();
            let found = index
                .grants(user, namespace)
                .find(|grant| self.role(grant.role_ref(), namespace).is_some_and(|rules| is_enough(&rules)));
            found.map(|grant| grant.reason())
        };
        search(&self.cluster_role_bindings, "").or_else(|| search(&self.role_bindings, namespace))
    }

    /// The rules of the role that a binding in `namespace` refers to.
    pub fn role(&self, reference: &Value, namespace: &str) -> Option<Arc<Vec<Rule>>> {
        let name = reference["name"].text();
        let role = if reference["kind"] == "Role" {
            self.roles.get(&object_key(namespace, name))
        } else {
            self.cluster_roles.get(name)
        }?;
        Some(role.memo(RULES, 0).unwrap_or_else(|| {
            let rules = Arc::new(api::encoding::typed(&role.value()["rules"]).unwrap_or_default());
            role.remember(RULES, 0, Arc::clone(&rules));
            rules
        }))
    }
}

#[async_trait]
impl Authorizer for Rbac {
    async fn authorize(&self, user: &User, action: &Action) -> Result<Decision> {
        Ok(self.decide(user, action))
    }

    fn inputs(&self) -> Option<Vec<Arc<Collection>>> {
        let bindings = [&self.role_bindings.collection, &self.cluster_role_bindings.collection];
        Some([&self.roles, &self.cluster_roles, &self.plugins].into_iter().chain(bindings).cloned().collect())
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
            ("clusterrolebindings/x", &binding.replace("alice", "bob"), false),
            ("clusterrolebindings/x", binding, true),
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

    #[test]
    fn a_revocation_holds_after_its_event_has_been_forgotten_or_the_store_was_loaded_again() {
        let forget_history = |cache: &Cache| {
            put(cache, "clusterrolebindings/x", "");
            cache.compact(cache.revision());
        };
        let reload = |cache: &Cache| {
            cache.reset(cache.revision() + 1, Vec::new());
            put(cache, "clusterroles/reader", READER);
        };
        for revoke in [forget_history, reload] {
            let cache = Cache::default();
            let rbac = Rbac::new(&cache, Superusers(AuthorizationMode::Rbac));
            put(&cache, "clusterroles/reader", READER);
            put(
                &cache,
                "clusterrolebindings/x",
                "roleRef: {kind: ClusterRole, name: reader}, subjects: [{kind: User, name: alice}]",
            );
            assert!(may_get_pods(&rbac, &User::new("alice", &[]), "a"));
            revoke(&cache);
            assert!(!may_get_pods(&rbac, &User::new("alice", &[]), "a"));
        }
    }
}
