//! End-to-end tests: the real binary and compiled components, with real kubectl, etcd and kube-apiserver.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod aggregation;
mod authentication;
mod authoring;
mod authorization;
mod backup;
mod containment;
mod controllers;
mod differential;
mod durability;
mod harness;
mod kubeconfig;
mod kubectl;
mod limits;
mod operating;
mod released;
mod replicas;
mod stores;
mod wardle;
