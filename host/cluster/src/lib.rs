//! The cluster that this server belongs to, and its other replicas.
//!
//! `standalone` and `parent` each implement the traits in `model`'s `cluster.rs`.

pub mod parent;
pub mod replicas;
pub mod standalone;
