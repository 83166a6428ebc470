//! CustomResourceDefinitions: resources with a schema and no code.

mod compiled;
mod controller;
mod kind;
mod names;
mod resource;

pub(crate) use self::compiled::CompiledCrds;
pub use self::controller::CrdController;
pub use self::kind::kind;

pub const GROUP: &str = "apiextensions.k8s.io";
pub const PLURAL: &str = "customresourcedefinitions";
