//! Whether a plugin or a webhook sees a write, and in which version.

use std::borrow::Cow;
use std::sync::Arc;

use api::Subresource;
use api::manifest::AdmissionRule;
use api::rbac::includes;
use api::selector::LabelSelector;
use model::{Attributes, HookFailure, HookResult, Origin, Resource, Served};
use serde_json::Value;
use store::cache::Collection;

pub struct Selectors {
    namespace: LabelSelector,
    object: LabelSelector,
    namespaces: Arc<Collection>,
}

impl Selectors {
    /// `namespaces` is where the labels of a write's namespace are looked up.
    pub fn new(namespace: &Value, object: &Value, namespaces: Arc<Collection>) -> Self {
        Self {
            namespace: LabelSelector::from_object(namespace),
            object: LabelSelector::from_object(object),
            namespaces,
        }
    }

    pub fn select(&self, write: &Attributes<'_>, object: &Value) -> bool {
        // The parent cluster has already applied them, to a namespace that may be newer than our copy.
        if write.target.served.resource.origin == Origin::Foreign {
            return true;
        }
        let mut objects = [Some(object), write.old].into_iter().flatten().filter(|object| !object.is_null());
        let in_namespace = match write.target.namespace.as_str() {
            _ if self.namespace.is_empty() => true,
            "" if write.target.served.resource.is_namespaces() => {
                objects.clone().any(|own| self.namespace.matches_object(own))
            }
            "" => true,
            name => {
                self.namespaces.get(name).is_none_or(|namespace| self.namespace.matches(|key| namespace.label(key)))
            }
        };
        in_namespace && objects.any(|object| self.object.matches_object(object))
    }
}

pub fn names_write(rule: &AdmissionRule, write: &Attributes<'_>, group: &str) -> bool {
    let served = &write.target.served;
    let subresource = &write.target.subresource;
    let names =
        |subresource| rule.matches(write.operation, group, (served.plural(), subresource), served.is_namespaced());
    if *subresource == Subresource::Scale && served.resource.origin != Origin::Foreign {
        return match rule.includes_scale {
            Some(true) => write.is_scaled_object() && (names(subresource) || names(&Subresource::None)),
            _ => !write.is_scaled_object() && names(subresource),
        };
    }
    // A plugin's subresource can change any part of the object, so the rules about the object itself hold for it too.
    let is_custom =
        matches!(served.resource.origin, Origin::Plugin(_)) && subresource.is_custom() && !write.is_subresource_body();
    // Rules for Kubernetes' own kinds are written for kube-apiserver, where that is not so.
    let is_kubernetes_own = served.resource.is_typed() && api::definition::is_reserved_group(served.group());
    names(subresource) || (is_custom && !is_kubernetes_own && names(&Subresource::None))
}

/// The request's own version if a rule names it. Failing that, and if `equivalent`, another that one does.
pub fn version<'r>(
    write: &Attributes<'_>,
    rules: impl Iterator<Item = &'r AdmissionRule> + Clone,
    equivalent: bool,
) -> Option<Served> {
    let own = &write.target.served;
    let is_named = |served: &Served| {
        rules.clone().any(|rule| {
            names_write(rule, write, served.group()) && includes(&rule.api_versions, &served.declared().name)
        })
    };
    if is_named(own) {
        return Some(own.clone());
    }
    // Only built-in kinds have a second name in another group.
    let aliases = write
        .context
        .catalog
        .resources()
        .take_while(|_| own.resource.is_builtin())
        .filter(|other| Arc::ptr_eq(&other.collection, &own.resource.collection));
    std::iter::once(&own.resource).chain(aliases).filter(|_| equivalent).flat_map(Resource::all_versions).find(is_named)
}

/// A subresource's own kind has no other versions, and the parent cluster converts its objects itself.
fn has_one_form(write: &Attributes<'_>) -> bool {
    write.is_subresource_body()
        || (write.target.subresource == Subresource::Scale && !write.is_scaled_object())
        || write.target.served.resource.origin == Origin::Foreign
}

/// The object as a hook on `served` is to see it.
pub async fn shown<'v>(write: &Attributes<'_>, served: &Served, object: &'v Value) -> HookResult<Cow<'v, Value>> {
    if object.is_null() || has_one_form(write) || object["apiVersion"] == served.api_version() {
        return Ok(Cow::Borrowed(object));
    }
    // Conversion may wait for a webhook, or for an instance.
    write.context.release_held();
    Box::pin(served.resource.convert_one(object.clone(), served.api_version())).await.map(Cow::Owned)
}

/// A changed object, back in the request's version.
pub async fn taken_back(write: &Attributes<'_>, served: &Served, mut changed: Value) -> HookResult<Value> {
    if has_one_form(write) {
        return Ok(changed);
    }
    served
        .prune(&mut changed)
        .map_err(|problem| HookFailure::Broken(format!("admission made a malformed object: {problem}")))?;
    write.context.release_held();
    served.resource.convert_one(changed, write.target.served.api_version()).await
}
