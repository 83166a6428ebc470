//! A policy's message can show its parameters, so whoever chooses them must be allowed to read them.

use std::sync::Arc;

use api::manifest::WEBHOOK_GROUP;
use api::request::Action;
use api::{FieldErrors, Json, Result, Verb};
use async_trait::async_trait;
use model::{Attributes, Authorizer};
use serde_json::Value;

use crate::builtins::Handler;

pub struct ParamAccess(pub Arc<dyn Authorizer>);

#[async_trait]
impl Handler for ParamAccess {
    async fn authorize(&self, write: &Attributes<'_>, object: &Value, _: &FieldErrors) -> Result<()> {
        let (spec, catalog) = (&object["spec"], &write.context.catalog);
        let is_kept = |key: &str| write.old.is_some_and(|old| old["spec"][key] == spec[key]);
        let (field, kind) = match (&spec["paramKind"], &spec["paramRef"]) {
            (kind @ Value::Object(_), _) if !is_kept("paramKind") => ("spec.paramKind", kind.clone()),
            (_, Value::Object(_)) if !is_kept("paramRef") || !is_kept("policyName") => {
                let policies = catalog.resource(WEBHOOK_GROUP, admission::POLICIES);
                let policy = policies.and_then(|policies| policies.collection.get(spec["policyName"].text()));
                ("spec.paramRef", policy.map(|policy| policy.value()["spec"]["paramKind"].clone()).unwrap_or_default())
            }
            _ => return Ok(()),
        };
        // A kind that is not known yet may turn out to be anything.
        let served = catalog.by_kind(kind["apiVersion"].text(), kind["kind"].text());
        let (group, plural) = served.as_ref().map_or(("*", "*"), |served| (served.group(), served.plural()));
        let [namespace, name] = ["namespace", "name"].map(|key| spec["paramRef"][key].as_str().unwrap_or("*"));
        let user = &write.context.user;
        let mut errors = FieldErrors::default();
        if !self.0.allows(user, &Action::on(Verb::Get, group, plural, namespace, name)).await? {
            let objects =
                format!("resource {plural:?} in API group {group:?}, with name {name:?} in namespace {namespace:?}");
            errors.forbidden(
                field,
                format!("user {:?} must have \"get\" permission on the parameters: {objects}", user.name),
            );
        }
        errors.finish(write.target.served.invalid_subject(object.name()))
    }
}
