//! Which of a CRD's names are free of the other CRDs of its group.

use std::collections::HashSet;

use api::Json;
use api::definition::Names;
use serde_json::Value;

/// Why `NamesAccepted` is false.
pub struct Refusal {
    pub reason: &'static str,
    pub message: String,
    /// `status.acceptedNames`, with the names that are free.
    pub accepted: Value,
}

impl Refusal {
    pub fn of_all_names(crd: &Value, reason: &'static str, message: String) -> Self {
        Self { reason, message, accepted: crd["status"]["acceptedNames"].clone() }
    }
}

/// If several names are taken, the last of them is reported.
pub fn clash<'a>(crd: &Value, others: impl Iterator<Item = &'a Names>) -> Option<Refusal> {
    let (mut resources, mut kinds) = (HashSet::new(), HashSet::new());
    for names in others {
        resources.extend([&names.plural, &names.singular].into_iter().chain(&names.short_names).map(String::as_str));
        kinds.extend([names.kind.as_str(), &names.list_kind]);
    }
    let (wanted, mut accepted) = (&crd["spec"]["names"], crd["status"]["acceptedNames"].clone());
    let mut refusal = None;
    for (key, reason, taken) in [
        ("plural", "PluralConflict", &resources),
        ("singular", "SingularConflict", &resources),
        ("shortNames", "ShortNamesConflict", &resources),
        ("kind", "KindConflict", &kinds),
        ("listKind", "ListKindConflict", &kinds),
    ] {
        let names = wanted[key].texts().chain(wanted[key].as_str());
        let clashes: Vec<String> =
            names.filter(|name| taken.contains(name)).map(|name| format!("{name:?} is already in use")).collect();
        if clashes.is_empty() {
            accepted.set(key, wanted[key].clone());
        } else {
            refusal = Some((reason, api::field::aggregate(clashes)));
        }
    }
    accepted.set("categories", wanted["categories"].clone());
    refusal.map(|(reason, message)| Refusal { reason, message, accepted })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn resources_and_kinds_clash_only_among_themselves_and_free_names_are_accepted() {
        let taken = json!({"plural": "xs", "singular": "x", "kind": "X", "listKind": "XList", "shortNames": ["ex"]});
        let taken: Names = api::encoding::typed(&taken).unwrap();
        let claim = |names| clash(&json!({"spec": {"names": names}}), [&taken].into_iter());
        assert!(claim(json!({"plural": "ys", "kind": "xs"})).is_none());
        let refusal = claim(json!({"plural": "ys", "kind": "Y", "shortNames": ["y", "xs"]})).unwrap();
        assert_eq!((refusal.reason, refusal.message.as_str()), ("ShortNamesConflict", "\"xs\" is already in use"));
        assert_eq!(refusal.accepted, json!({"plural": "ys", "kind": "Y"}));
    }
}
