//! The first version, which counted standbys and not copies. It has no rules of its own, since those of `v1` hold.

use wasm_apiserver_sdk::k8s::Quantity;
use wasm_apiserver_sdk::prelude::*;

use crate::{self as v1, Engine, Status};

/// A database, with one primary and any number of standbys.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Database {
    spec: Spec,
    status: Option<Status>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Spec {
    /// The software that it runs. It cannot be changed.
    #[serde(default)]
    engine: Engine,
    /// How many copies there are, besides the primary.
    #[serde(default)]
    #[schemars(range(max = 2_147_483_646))]
    standbys: u32,
    /// The size of each copy's disk.
    size: Quantity,
}

#[hooks]
impl Resource for Database {
    const KIND: &str = "Database";
    const PLURAL: &str = "databases";
    const VERSION: &str = "v1alpha1";
}

impl From<Database> for v1::Database {
    fn from(Database { spec: Spec { engine, standbys, size }, status }: Database) -> Self {
        Self { spec: v1::Spec { engine, replicas: standbys + 1, storage: v1::Storage { size } }, status }
    }
}

impl TryFrom<v1::Database> for Database {
    type Error = Error;

    fn try_from(v1::Database { spec, status }: v1::Database) -> Result<Self> {
        let stopped = || Error::invalid("spec.replicas", 0, "v1alpha1 cannot describe a database with no primary");
        let standbys = spec.replicas.checked_sub(1).ok_or_else(stopped)?;
        Ok(Self { spec: Spec { engine: spec.engine, standbys, size: spec.storage.size }, status })
    }
}
