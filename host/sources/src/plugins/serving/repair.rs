//! Lets a stored object be repaired or deleted although its plugin can no longer read it, as after a forced upgrade.

use api::{Json, Subresource};
use model::{Attributes, HookFailure, HookResult, Origin};
use serde_json::Value;

/// Whose hook has failed.
#[derive(Clone, Copy, PartialEq)]
pub enum Judge {
    Strategy,
    /// Its type may simply be wrong for a sound object, so only the resource's schema can excuse it.
    Policy,
}

/// The old object to run a failed hook with again, or None if the write is to go ahead without that hook.
/// On a delete, `object` is null.
pub fn recover(
    judge: Judge,
    write: &Attributes<'_>,
    object: &Value,
    failure: HookFailure,
) -> HookResult<Option<Value>> {
    let served = &write.target.served;
    let is_scale = write.target.subresource == Subresource::Scale && !write.is_scaled_object();
    let applies = failure.is_broken() && matches!(served.resource.origin, Origin::Plugin(_)) && !is_scale;
    let Some(old) = write.old.filter(|_| applies) else { return Err(failure) };
    let mut faulty = if old["apiVersion"] == served.api_version() { served.misfits(old) } else { vec![String::new()] };
    if let (Judge::Strategy, HookFailure::Unreadable(status)) = (judge, &failure) {
        faulty.extend(status.details.iter().flat_map(|details| &details.causes).map(|cause| cause.field.clone()));
    }
    if faulty.is_empty() {
        return Err(failure);
    }
    if object.is_null() || only_lets_go(old, object) {
        write.context.warn(&format!("a rule was skipped, since it cannot read the stored object: {failure}"));
        return Ok(None);
    }
    let mut mended = old.clone();
    mend("", &mut mended, object, &faulty);
    if mended == *old { Err(failure) } else { Ok(Some(mended)) }
}

/// Whether an update does no more than take finalizers from an object that is being deleted.
fn only_lets_go(old: &Value, object: &Value) -> bool {
    let is_allowed = |path: &String| ["metadata.finalizers", "metadata.managedFields"].contains(&path.as_str());
    old.is_deleting() && api::object::differences(old, object).iter().all(is_allowed)
}

fn is_within(path: &str, outer: &str) -> bool {
    outer.is_empty() || path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// Gives the faulty fields their new values, and no others, so that rules about changes still hold for the rest.
fn mend(path: &str, old: &mut Value, new: &Value, faulty: &[String]) {
    if !faulty.iter().any(|field| is_within(field, path) || is_within(path, field)) {
        return;
    }
    if !(old.is_object() && new.is_object()) {
        return old.clone_from(new);
    }
    let keys: Vec<String> = old.entries().keys().chain(new.entries().keys()).cloned().collect();
    for key in keys.iter().filter(|key| !path.is_empty() || *key != "metadata") {
        let mut inner = old.unset(key);
        mend(&api::field::child(path, key), &mut inner, &new[key], faulty);
        old.set(key, inner);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn only_the_faulty_fields_take_their_new_values() {
        let mut old = json!({"spec": {"engine": "Gone", "engineSize": 9, "extra": 1, "ports": [{"kind": "Gone"}]}});
        let new = json!({"spec": {"engine": "New", "engineSize": 1, "needed": 2, "ports": []}});
        let faulty = ["spec.engine", "spec.extra", "spec.needed", "spec.ports[0].kind"].map(String::from);
        super::mend("", &mut old, &new, &faulty);
        assert_eq!(old, json!({"spec": {"engine": "New", "engineSize": 9, "needed": 2, "ports": []}}));
    }
}
