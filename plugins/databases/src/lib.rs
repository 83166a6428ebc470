//! Databases, with two versions, a quota on storage, `/scale` and `/failover`.

mod v1alpha1;

use wasm_apiserver_sdk::k8s::{Condition, Conditions, Quantity};
use wasm_apiserver_sdk::prelude::*;

const GROUP: &str = "db.example.com";

export!(|_: NoConfig| {
    plugin!()
        .serve(Api::<Database>::new(GROUP).spoke::<v1alpha1::Database>())
        .lets("view", &["get", "list", "watch"], GROUP, "databases")
        .lets("edit", &["create", "update", "patch", "delete"], GROUP, "databases")
        .lets("edit", &["get", "update", "patch"], GROUP, "databases/scale")
});

/// A database, with one primary and any number of standbys.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Database {
    spec: Spec,
    status: Option<Status>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Spec {
    /// The software that it runs. It cannot be changed.
    #[serde(default)]
    engine: Engine,
    /// How many copies there are, with the primary.
    #[serde(default = "one")]
    replicas: u32,
    storage: Storage,
}

fn one() -> u32 {
    1
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Engine {
    #[default]
    Postgres,
    MySQL,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Storage {
    /// The size of each copy's disk. It may only grow. All the copies in a namespace may total 100Gi.
    size: Quantity,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Status {
    /// How many copies are running.
    replicas: u32,
    /// Which copy takes the writes, counting from 0.
    primary: u32,
    conditions: Conditions,
}

impl Database {
    fn total(&self) -> Quantity {
        self.spec.storage.size * self.spec.replicas
    }
}

#[hooks]
impl Resource for Database {
    const KIND: &str = "Database";
    const PLURAL: &str = "databases";
    const VERSION: &str = "v1";
    const STATUS_SUBRESOURCE: bool = true;
    const SCALE: Option<(&str, &str)> = Some((".spec.replicas", ".status.replicas"));
    const SUBRESOURCES: &[Subresource] =
        &[Subresource::new("failover", &["create"], "Makes the next copy the primary.")];
    const COLUMNS: &[Column] = &[
        Column::string("Engine").at(".spec.engine"),
        Column::integer("Replicas").at(".spec.replicas"),
        Column::string("Size").at(".spec.storage.size"),
        Column::AGE,
    ];

    fn validate(&self, old: Option<&Self>, request: &Request, errors: &mut Errors) -> Result {
        let size = self.spec.storage.size;
        match old {
            _ if size <= Quantity::default() => errors.invalid("spec.storage.size", size, "must be more than 0"),
            Some(old) if size < old.spec.storage.size => {
                errors.invalid("spec.storage.size", size, format!("may not shrink from {}", old.spec.storage.size));
            }
            Some(old) if self.spec.engine != old.spec.engine => errors.forbidden("spec.engine", "cannot be changed"),
            // What takes no more than before passes, even in a namespace that is over its quota.
            Some(old) if self.total() <= old.total() => {}
            _ => {
                let total: Quantity = request.siblings::<Self>()?.iter().chain([self]).map(Self::total).sum();
                if total > Quantity::new("100Gi") {
                    return Err(Error::forbidden(format!(
                        "exceeded quota: this namespace would have {total} of 100Gi"
                    )));
                }
            }
        }
        Ok(())
    }

    fn subresource(&mut self, request: &Request, _body: Option<Value>) -> Result<Option<Value>> {
        if self.spec.replicas < 2 {
            return Err(Error::denied(409, "there is no standby to fail over to"));
        }
        let status = self.status.get_or_insert_default();
        status.primary = status.primary.wrapping_add(1) % self.spec.replicas;
        let message = format!("{} made copy {} the primary", request.user, status.primary);
        status.conditions.set(Condition::new("FailedOver", true, "Requested", message), request.now());
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use wasm_apiserver_sdk::testing;

    use super::*;

    #[test]
    fn the_quota_counts_every_copy_under_a_guard() {
        let other = json!({"metadata": {"name": "other"}, "spec": {"replicas": 2, "storage": {"size": "30Gi"}}});
        testing::serve(Objects::of::<Database>(GROUP), [other]);
        let create = |size: &str| {
            let database = Database::deserialize(json!({"spec": {"storage": {"size": size}}}))?;
            database.validate(None, &testing::request::<Database>(GROUP, "default", "new"), &mut Errors::default())
        };
        assert_eq!(create("40Gi"), Ok(()));
        assert_eq!(testing::guards().len(), 1);
        assert_eq!(create("41Gi"), Err(Error::forbidden("exceeded quota: this namespace would have 101Gi of 100Gi")));
    }
}
