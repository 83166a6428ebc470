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
    /// Of another plugin than the resource's. Nothing but its own word that it cannot read the object will do.
    ForeignPolicy,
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
    let blamed: Vec<&str> = match &failure {
        HookFailure::Unreadable(status) if judge == Judge::Strategy => {
            status.details.iter().flat_map(|details| &details.causes).map(|cause| cause.field.as_str()).collect()
        }
        HookFailure::Broken(_) if judge == Judge::ForeignPolicy => return Err(failure),
        _ => Vec::new(),
    };
    // A client chooses the request's version, so only the stored one can show that the object is at fault.
    if blamed.is_empty() && !write.target.stored().is_some_and(|stored| served.resource.is_misfit(&stored.value())) {
        return Err(failure);
    }
    if object.is_null() || only_lets_go(old, object) {
        write.context.warn(&format!("a rule was skipped, since it cannot read the stored object: {failure}"));
        return Ok(None);
    }
    let misfits = served.misfits(old);
    let is_vaguer = |field: &&str| misfits.iter().any(|misfit| is_within(misfit, field));
    let faulty: Vec<String> =
        blamed.into_iter().filter(|field| !is_vaguer(field)).map(String::from).chain(misfits.clone()).collect();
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
    if let (Value::Array(old), Value::Array(new)) = (&mut *old, new)
        && old.len() == new.len()
    {
        let pairs = old.iter_mut().zip(new).enumerate();
        return pairs.for_each(|(index, (old, new))| mend(&format!("{path}[{index}]"), old, new, faulty));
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
        let mut old =
            json!({"spec": {"engine": "Gone", "engineSize": 9, "extra": 1, "ports": [{"kind": "Gone", "n": 1}]}});
        let new = json!({"spec": {"engine": "New", "engineSize": 1, "needed": 2, "ports": [{"kind": "New", "n": 2}]}});
        let faulty = ["spec.engine", "spec.extra", "spec.needed", "spec.ports[0].kind"].map(String::from);
        super::mend("", &mut old, &new, &faulty);
        assert_eq!(
            old,
            json!({"spec": {"engine": "New", "engineSize": 9, "needed": 2, "ports": [{"kind": "New", "n": 1}]}})
        );
    }
}
