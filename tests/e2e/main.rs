//! End-to-end tests: the real binary and compiled components, with real kubectl, etcd and kube-apiserver.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod aggregation;
mod authentication;
mod authoring;
mod authorization;
mod backup;
mod certificates;
mod computed;
mod containment;
mod controllers;
mod differential;
mod durability;
mod encryption;
mod fairness;
mod grants;
mod guards;
mod harness;
mod kubeconfig;
mod kubectl;
mod late_controllers;
mod limits;
mod loopholes;
mod operating;
mod operators;
mod policies;
mod released;
mod replicas;
mod store_faults;
mod stores;
mod stricter_checks;
mod upgrades;
mod wardle;
mod webhooks;
