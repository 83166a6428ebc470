//! A resource whose objects come from its plugin's hooks, and are not stored.

use serde::Deserialize;

use super::Definition;
use crate::{FieldErrors, Verb};

/// Of a cache's lifetime, and of a watch's interval.
const MOST_SECONDS: f64 = 86_400.0;
const LEAST_INTERVAL_SECONDS: f64 = 0.1;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ComputedDefinition {
    pub hooks: Vec<BackendHook>,
    /// With none, it has every verb that its hooks can serve.
    pub verbs: Option<Vec<String>>,
    pub cache: Option<CacheDefinition>,
    pub watch_interval_seconds: Option<f64>,
    /// `list` applies the label selector itself, so the host does not.
    pub selects_labels: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct CacheDefinition {
    pub seconds: f64,
    /// Every user gets the same answer, so `get` and `list` are not told who asks.
    pub shared: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BackendHook {
    Get,
    List,
    Create,
    Update,
    Delete,
}

impl BackendHook {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
        }
    }
}

impl ComputedDefinition {
    pub fn has(&self, hook: BackendHook) -> bool {
        self.hooks.contains(&hook)
    }

    /// Whether an object can be found by its name. If not, the resource is a review, and its objects need no name.
    pub fn is_readable(&self) -> bool {
        self.has(BackendHook::Get) || self.has(BackendHook::List)
    }

    pub fn is_shared(&self) -> bool {
        self.cache.is_some_and(|cache| cache.shared)
    }

    fn can_serve(&self, verb: &Verb) -> bool {
        match verb {
            Verb::Get => self.is_readable(),
            Verb::List | Verb::Watch => self.has(BackendHook::List),
            Verb::Create => self.has(BackendHook::Create),
            Verb::Update | Verb::Patch => self.is_readable() && self.has(BackendHook::Update),
            Verb::Delete => self.is_readable() && self.has(BackendHook::Delete),
            Verb::DeleteCollection => self.has(BackendHook::List) && self.has(BackendHook::Delete),
            Verb::Other(_) => false,
        }
    }

    pub fn offered_verbs(&self) -> Vec<Verb> {
        let is_listed = |verb: &Verb| self.verbs.as_ref().is_none_or(|own| own.iter().any(|own| own == verb.as_str()));
        Verb::ALL.iter().filter(|verb| self.can_serve(verb) && is_listed(verb)).cloned().collect()
    }

    pub(super) fn validate(&self, path: &str, definition: &Definition, errors: &mut FieldErrors) {
        let hooks = format!("{path}.computed.hooks");
        if !self.is_readable() && self.hooks != [BackendHook::Create] {
            errors.required(&hooks, "a computed resource needs `get` or `list`, or else only `create`");
        }
        let possible: Vec<&str> = Verb::ALL.iter().filter(|verb| self.can_serve(verb)).map(Verb::as_str).collect();
        for verb in self.verbs.iter().flatten() {
            errors.one_of(format!("{path}.computed.verbs"), verb, &possible);
        }
        if self.verbs.as_ref().is_some_and(Vec::is_empty) {
            errors.required(format!("{path}.computed.verbs"), "leave it out for all that the hooks can serve");
        }
        for (key, seconds, least) in [
            ("cache.seconds", self.cache.map(|cache| cache.seconds), 0.0),
            ("watchIntervalSeconds", self.watch_interval_seconds, LEAST_INTERVAL_SECONDS),
        ] {
            if seconds.is_some_and(|seconds| !(least..=MOST_SECONDS).contains(&seconds)) {
                errors.invalid(
                    format!("{path}.computed.{key}"),
                    seconds,
                    format!("must be from {least} to {MOST_SECONDS}"),
                );
            }
        }
        for version in &definition.versions {
            let subresources = &version.subresources;
            for name in subresources.all() {
                let needed = if subresources.has_handler(&name) { Verb::Get } else { Verb::Update };
                if !self.can_serve(&needed) {
                    errors.required(&hooks, format!("the subresource /{name} needs `{needed}`"));
                }
            }
        }
        if definition.strategy.deletion_terms {
            errors.forbidden(format!("{path}.strategy.deletionTerms"), "a computed resource's `delete` decides that");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(computed: &str) -> (String, String) {
        let spec = crate::encoding::yaml::parse(format!("{{computed: {computed}}}").as_bytes()).unwrap().value;
        let definition = Definition::from_spec(&spec).unwrap();
        let computed = definition.computed.as_ref().unwrap();
        let mut errors = FieldErrors::default();
        computed.validate("", &definition, &mut errors);
        (computed.offered_verbs().iter().map(Verb::as_str).collect::<Vec<_>>().join(" "), errors.to_string())
    }

    #[test]
    fn the_verbs_follow_from_the_hooks_and_may_be_narrowed() {
        for (computed, verbs) in [
            ("{hooks: [create]}", "create"),
            ("{hooks: [get, update]}", "get patch update"),
            ("{hooks: [list]}", "get list watch"),
            ("{hooks: [list], verbs: [list]}", "list"),
            ("{hooks: [get, delete]}", "delete get"),
            ("{hooks: [list, create, update, delete]}", "create delete deletecollection get list patch update watch"),
        ] {
            assert_eq!(read(computed), (verbs.into(), FieldErrors::default().to_string()), "{computed}");
        }
    }

    #[test]
    fn what_no_hook_can_serve_is_refused() {
        for (computed, problem) in [
            ("{}", "needs `get` or `list`"),
            ("{hooks: [create, delete]}", "needs `get` or `list`"),
            ("{hooks: [get], verbs: [watch]}", "Unsupported value: \"watch\""),
            ("{hooks: [get], verbs: []}", "verbs: Required"),
            ("{hooks: [get], cache: {seconds: -1}}", "must be from 0 to 86400"),
            ("{hooks: [list], watchIntervalSeconds: 0}", "must be from 0.1"),
        ] {
            assert!(read(computed).1.contains(problem), "{computed}: {}", read(computed).1);
        }
    }
}
