//! One get or one list, with all that its answer may depend on.

use std::sync::Arc;

use api::options::ListOptions;
use api::request::User;
use api::selector::LabelSelector;
use fairness::Tenant;
use model::{RequestContext, Served, Target};
use serde_json::{Map, Value, json};

#[derive(Clone)]
pub struct Question {
    /// In the storage version. It has no name if this is a list.
    pub target: Target,
    /// Nobody, if all users share the answer.
    pub user: Arc<User>,
    /// What the `list` hook is told. None for the `get` hook.
    pub selection: Option<Value>,
    pub tenant: Tenant,
}

impl Question {
    pub fn get(context: &RequestContext, target: &Target) -> Self {
        let resource = &target.served.resource;
        let is_shared = resource.definition.computed.as_ref().is_some_and(|computed| computed.is_shared());
        Self {
            target: Target::new(resource.storage_version(), &target.namespace, &target.name),
            user: if is_shared { Arc::default() } else { context.user.clone() },
            selection: None,
            tenant: context.tenant,
        }
    }

    pub fn list(context: &RequestContext, target: &Target, options: &ListOptions) -> Self {
        let mut question = Self::get(context, target);
        // Another version's fields mean nothing to the hook.
        let is_own_version = target.served.api_version() == question.served().api_version();
        let equalities = options.fields.0.iter().filter(|term| term.equal);
        let known = equalities.filter(|term| is_own_version || term.field.starts_with("metadata."));
        let fields: Map<_, _> = known.map(|term| (term.field.clone(), term.value.as_str().into())).collect();
        let labels = options.labels.to_object();
        let text = LabelSelector::format_object(&labels);
        question.selection = Some(json!({ "labels": labels, "labelSelector": text, "fields": fields }));
        question.target.name.clear();
        question
    }

    pub fn served(&self) -> &Served {
        &self.target.served
    }

    /// The key of the only object that a list can select, if it names one.
    pub fn single_key(&self) -> Option<String> {
        let has_one_scope = !self.served().is_namespaced() || !self.target.namespace.is_empty();
        let name = self.selection.as_ref()?["fields"]["metadata.name"].as_str().filter(|_| has_one_scope)?;
        Some(store::cache::object_key(&self.target.namespace, name))
    }

    /// Equal only for questions that must get the same answer.
    pub fn id(&self) -> String {
        let Target { served, namespace, name, .. } = &self.target;
        api::sha256(
            json!([served.group(), served.plural(), namespace, name, *self.user, self.selection])
                .to_string()
                .as_bytes(),
        )
    }

    /// Whose revision of which object this is.
    pub fn revision_id<'a>(&'a self, key: &'a str) -> impl std::hash::Hash + use<'a> {
        (self.served().group(), self.served().plural(), &self.user.name, key)
    }
}
