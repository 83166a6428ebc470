//! What a plugin may do to objects that are not its own.

use serde::{Deserialize, Serialize};

use crate::rbac::{Rule, includes};
use crate::request::Action;
use crate::{FieldErrors, names};

/// Whatever a plugin reads is watched for it, so these are granted together.
pub const READ_VERBS: [&str; 3] = ["get", "list", "watch"];
const MAX_VERBS: usize = 16;
const MAX_NAMES: usize = 100;
const MAX_NAMESPACES: usize = 1_000;

/// Permission to act on one resource, or on `resource/subresource`. `*` stands for every group, resource or verb.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Grant {
    pub group: String,
    pub resource: String,
    /// With none, it reads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub verbs: Vec<String>,
    /// With none, it holds in every namespace, and for cluster-scoped objects.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// With none, it holds for every object. A grant that reads cannot have any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
}

/// `a, b and c`.
fn enumerate<T: std::borrow::Borrow<str>>(words: &[T]) -> String {
    match words {
        [others @ .., last] if !others.is_empty() => format!("{} and {}", others.join(", "), last.borrow()),
        _ => words.concat(),
    }
}

/// What two lists both allow, where an empty one allows all. None if that is nothing.
fn common(left: &[String], right: &[String]) -> Option<Vec<String>> {
    if left.is_empty() || right.is_empty() {
        return Some([left, right].concat());
    }
    Some(right.iter().filter(|own| left.contains(own)).cloned().collect::<Vec<_>>()).filter(|both| !both.is_empty())
}

impl Grant {
    pub fn new(group: &str, resource: &str, verbs: &[&str]) -> Self {
        let verbs = verbs.iter().map(|verb| (*verb).into()).collect();
        Self { group: group.into(), resource: resource.into(), verbs, ..Self::default() }
    }

    /// A `*` that only reads leaves out subresources, since a get of `nodes/proxy` does more than read.
    pub fn covers(&self, group: &str, resource: &str) -> bool {
        let is_wildcard = self.resource == "*" && !(self.verbs.is_empty() && resource.contains('/'));
        (self.group == "*" || self.group == group) && (is_wildcard || self.resource == resource)
    }

    pub fn reads(&self) -> bool {
        self.verbs.is_empty() || READ_VERBS.iter().any(|verb| includes(&self.verbs, verb))
    }

    pub fn only_reads(&self) -> bool {
        self.write_verbs().next().is_none()
    }

    pub fn has_verb(&self, verb: &str) -> bool {
        if READ_VERBS.contains(&verb) { self.reads() } else { includes(&self.verbs, verb) }
    }

    /// Its verbs, other than those that read.
    pub fn write_verbs(&self) -> impl Iterator<Item = &str> {
        self.verbs.iter().map(String::as_str).filter(|verb| !READ_VERBS.contains(verb))
    }

    fn all_verbs(&self) -> impl Iterator<Item = &str> {
        READ_VERBS.into_iter().filter(|_| self.reads()).chain(self.write_verbs())
    }

    /// An empty namespace stands for all of them at once, or for the cluster's scope.
    pub fn reaches(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|own| own == namespace)
    }

    pub fn allows(&self, action: &Action) -> bool {
        self.has_verb(action.verb.as_str())
            && self.reaches(&action.namespace)
            && (self.resource_names.is_empty() || self.resource_names.contains(&action.name))
            && self.covers(&action.group, &action.full_resource())
    }

    fn has_names_of(&self, other: &Self) -> bool {
        common(&self.resource_names, &other.resource_names).is_some_and(|both| both.len() == other.resource_names.len())
    }

    /// Whether `given` answers this request. An operator may answer one for every namespace with only some.
    pub fn is_met_by(&self, given: &[Self]) -> bool {
        self.all_verbs().all(|verb| {
            let fitting = || {
                given.iter().filter(|own| {
                    own.has_verb(verb) && own.covers(&self.group, &self.resource) && own.has_names_of(self)
                })
            };
            fitting().next().is_some()
                && self.namespaces.iter().all(|namespace| fitting().any(|own| own.reaches(namespace)))
        })
    }

    /// What both allow, if anything.
    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let group = if self.group == "*" { &other.group } else { &self.group };
        let resource = if self.resource == "*" { &other.resource } else { &self.resource };
        let mut verbs: Vec<String> = Vec::new();
        for verb in self.all_verbs().chain(other.all_verbs()) {
            if self.has_verb(verb) && other.has_verb(verb) && !verbs.iter().any(|own| own == verb) {
                verbs.push(verb.into());
            }
        }
        let namespaces = common(&self.namespaces, &other.namespaces)?;
        let resource_names = common(&self.resource_names, &other.resource_names)?;
        let is_shared = !verbs.is_empty() && [self, other].iter().all(|grant| grant.covers(group, resource));
        if self.verbs.is_empty() || other.verbs.is_empty() {
            verbs.clear();
        }
        is_shared.then(|| Self { group: group.clone(), resource: resource.clone(), verbs, namespaces, resource_names })
    }

    /// The same as an RBAC rule, which cannot say where it holds.
    pub fn rule(&self) -> Rule {
        Rule {
            verbs: self.all_verbs().map(String::from).collect(),
            api_groups: vec![self.group.clone()],
            resources: vec![self.resource.clone()],
            resource_names: self.resource_names.clone(),
            ..Rule::default()
        }
    }

    /// Such as `read and patch deployments.apps in the namespace web`.
    pub fn describe(&self) -> String {
        let verbs: Vec<&str> = self.reads().then_some("read").into_iter().chain(self.write_verbs()).collect();
        let what = if verbs.contains(&"*") { "do anything to".into() } else { enumerate(&verbs) };
        let named = if self.resource_names.is_empty() {
            String::new()
        } else {
            format!(" named {}", enumerate(&self.resource_names))
        };
        let within = match self.namespaces.as_slice() {
            [] => String::new(),
            [only] => format!(" in the namespace {only}"),
            several => format!(" in the namespaces {}", enumerate(several)),
        };
        format!("{what} {self}{named}{within}")
    }

    /// The same, in words that follow a plugin's name.
    pub fn in_words(&self) -> String {
        match self.describe().strip_prefix("read ").filter(|_| self.only_reads()) {
            Some(what) => format!("reads {what}"),
            None => format!("may {}", self.describe()),
        }
    }

    pub fn validate(&self, path: &str, errors: &mut FieldErrors) {
        if self.reads() && !self.resource_names.is_empty() {
            errors.forbidden(
                format!("{path}.resourceNames"),
                "a grant that reads is for every object, since reads are watched",
            );
        }
        for (key, items, most) in [
            ("verbs", &self.verbs, MAX_VERBS),
            ("namespaces", &self.namespaces, MAX_NAMESPACES),
            ("resourceNames", &self.resource_names, MAX_NAMES),
        ] {
            if items.len() > most {
                return errors.too_many(format!("{path}.{key}"), items.len(), most);
            }
        }
        for (index, verb) in self.verbs.iter().enumerate().filter(|(_, verb)| *verb != "*") {
            errors.check_required(format!("{path}.verbs[{index}]"), verb, names::dns_label);
        }
        for (index, namespace) in self.namespaces.iter().enumerate() {
            errors.check_required(format!("{path}.namespaces[{index}]"), namespace, names::dns_label);
        }
    }
}

/// The resource, as kubectl spells it: `deployments.apps/scale`.
impl std::fmt::Display for Grant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (resource, subresource) = self.resource.split_at(self.resource.find('/').unwrap_or(self.resource.len()));
        write!(f, "{}{subresource}", crate::status::qualified(resource, &self.group))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grant(resource: &str, verbs: &[&str], namespaces: &[&str]) -> Grant {
        Grant { namespaces: namespaces.iter().map(|own| (*own).into()).collect(), ..Grant::new("", resource, verbs) }
    }

    #[test]
    fn an_intersection_allows_just_what_both_allow() {
        let mut grants = Vec::new();
        for resource in ["*", "pods", "pods/log"] {
            for verbs in [&[][..], &["get"], &["patch"], &["list", "delete", "patch"], &["*"]] {
                grants.extend([&[][..], &["a"], &["a", "b"], &["c"]].map(|within| grant(resource, verbs, within)));
            }
        }
        for names in [&["x"][..], &["x", "y"], &["z"]] {
            grants.push(Grant {
                resource_names: names.iter().map(|own| (*own).into()).collect(),
                ..grant("pods", &["patch"], &[])
            });
        }
        let mut actions = Vec::new();
        for resource in ["pods", "pods/log", "secrets"] {
            for verb in ["get", "watch", "patch", "delete", "bind"] {
                actions.extend(
                    [("", "x"), ("a", "y"), ("b", "")]
                        .map(|(namespace, name)| Action::on(verb.into(), "", resource, namespace, name)),
                );
            }
        }
        for (left, right) in grants.iter().flat_map(|left| grants.iter().map(move |right| (left, right))) {
            let both = left.intersection(right);
            for action in &actions {
                let is_allowed = both.as_ref().is_some_and(|both| both.allows(action));
                assert_eq!(is_allowed, left.allows(action) && right.allows(action), "{left:?} {right:?} {action:?}");
            }
        }
    }

    #[test]
    fn a_request_is_met_verb_by_verb_and_may_be_narrowed_only_if_it_names_no_namespace() {
        let given = [grant("pods", &[], &["a"]), grant("pods", &["patch"], &["a", "b"])];
        let named = Grant { resource_names: vec!["x".into()], ..grant("pods", &["patch"], &[]) };
        assert!(named.is_met_by(&given) && !grant("pods", &["patch"], &[]).is_met_by(&[named]));
        for (asked, expected) in [
            (grant("pods", &["get", "patch"], &[]), true),
            (grant("pods", &["get", "patch"], &["a"]), true),
            (grant("pods", &["get", "patch"], &["b"]), false),
            (grant("pods", &["delete"], &[]), false),
            (grant("pods", &["*"], &[]), false),
            (grant("*", &[], &[]), false),
        ] {
            assert_eq!(asked.is_met_by(&given), expected, "{asked:?}");
        }
    }

    #[test]
    fn reading_everything_does_not_reach_subresources() {
        let action = Action::on(crate::Verb::Get, "", "nodes/proxy", "", "n");
        assert!(!grant("*", &[], &[]).allows(&action));
        assert!(grant("*", &["get"], &[]).allows(&action));
    }
}
