//! Each limit, against a component of a few instructions.

use std::sync::Arc;
use std::time::Duration;

use api::limits::{BODY_BYTES, MIB};
use futures::FutureExt;
use serde_json::Value;

use crate::{Compiler, Component, Fault, Limits, LoadError, Plugin, Runtime, check_header};

const PAGES_PER_MIB: usize = 16;

/// A plugin whose `describe` runs `body`, and then returns the first `length` bytes of its memory.
fn plugin(body: &str, length: usize, limits: Limits) -> Arc<Plugin> {
    plugin_starting_with(1, body, length, limits)
}

fn plugin_starting_with(pages: usize, body: &str, length: usize, limits: Limits) -> Arc<Plugin> {
    let text = format!(
        r#"(component
            (core module $module
                (memory (export "memory") {pages})
                (table $table 1 funcref)
                (func $recurse (call $recurse))
                (func (export "describe") (result i32)
                    {body}
                    (i32.store (i32.const 8) (i32.const {length}))
                    (i32.const 0)))
            (core instance $core (instantiate $module))
            (func $describe (result (result string (error string)))
                (canon lift (core func $core "describe") (memory (core memory $core "memory"))))
            (instance $manifest (export "describe" (func $describe)))
            (export "wasm-apiserver:plugin/manifest@1.0.0" (instance $manifest)))"#
    );
    let cache_dir = tempfile::tempdir().unwrap();
    let runtime = Runtime::new(cache_dir.path().into(), Compiler::Optimizing).unwrap();
    let compiled = wasmtime::component::Component::new(&runtime.engine, wat::parse_str(text).unwrap()).unwrap();
    Plugin::new("test", Arc::new(Component::link(runtime, &compiled).unwrap()), &Value::Null, limits)
}

/// Grows the memory by this many MiB, and traps if that is refused, as a guest's allocator does.
fn grow(mib: usize) -> String {
    format!("(if (i32.eq (memory.grow (i32.const {})) (i32.const -1)) (then unreachable))", mib * PAGES_PER_MIB)
}

async fn call(plugin: &Plugin) -> Result<(), Fault> {
    plugin.pure("").await?.manifest().await.map(drop)
}

const ROOMY: Limits = Limits { time: Duration::from_secs(60), memory: Some(16 * MIB) };

#[tokio::test]
async fn a_call_past_a_limit_ends_with_the_fault_that_names_it() {
    let large_table =
        "(if (i32.eq (table.grow $table (ref.null func) (i32.const 90000)) (i32.const -1)) (then unreachable))";
    let brief = Limits { time: Duration::from_millis(20), ..ROOMY };
    let tiny = Limits { memory: Some(MIB / 2), ..ROOMY };
    let cases = [
        ("", 0, ROOMY, None),
        ("(loop $again (br $again))", 0, brief, Some("exceeded its time limit of 20ms")),
        (&grow(15), 0, ROOMY, None),
        (&grow(16), 0, ROOMY, Some("exceeded its memory limit of 16 MiB")),
        (large_table, 0, ROOMY, None),
        (large_table, 0, tiny, Some("exceeded its memory limit")),
        ("(call $recurse)", 0, ROOMY, Some("overflowed its stack")),
        ("unreachable", 0, ROOMY, Some("trapped")),
        ("", MIB, ROOMY, Some("trapped")),
        (&grow(15), BODY_BYTES, ROOMY, None),
        (&grow(15), BODY_BYTES + 1, ROOMY, Some("gave a reply that exceeds the limit")),
        (&grow(15), 4 * BODY_BYTES, ROOMY, Some("gave a reply that exceeds the limit")),
    ];
    for (body, length, limits, expected) in cases {
        let plugin = plugin(body, length, limits);
        // Twice, since a fault must leave nothing behind.
        for _ in 0..2 {
            let fault = call(&plugin).await.err().map(|fault| fault.to_string());
            let is_expected = match (&fault, expected) {
                (Some(fault), Some(expected)) => fault.starts_with(expected),
                (fault, expected) => fault.is_none() && expected.is_none(),
            };
            assert!(is_expected, "{body} with a reply of {length}: {fault:?}");
        }
    }
}

#[tokio::test]
async fn a_plugins_instances_share_one_memory_pool_and_give_back_what_they_took() {
    let plugin = plugin(&grow(400), 0, Limits { memory: Some(512 * MIB), ..ROOMY });
    let mut held = Vec::new();
    for _ in 0..2 {
        let mut instance = plugin.pure("").await.unwrap();
        instance.manifest().await.unwrap().unwrap();
        held.push(instance);
    }
    assert!(matches!(call(&plugin).await, Err(Fault::Memory(limit)) if limit.contains("1024 MiB")));
    held.pop();
    call(&plugin).await.unwrap();
}

#[tokio::test]
async fn the_default_memory_limit_follows_what_a_component_starts_with() {
    for (start, more, limit) in [(1, 62, 64), (40, 79, 120), (200, 183, 384)] {
        let growing = |mib| plugin_starting_with(start * PAGES_PER_MIB, &grow(mib), 0, Limits::default());
        call(&growing(more)).await.unwrap();
        let fault = call(&growing(more + 2)).await.unwrap_err().to_string();
        assert_eq!(fault, format!("exceeded its memory limit of {limit} MiB"));
    }
}

#[tokio::test(start_paused = true)]
async fn calls_of_a_large_component_wait_and_do_not_run_out_of_memory() {
    let plugin = plugin_starting_with(60 * PAGES_PER_MIB, "", 0, Limits::default());
    let mut held = Vec::new();
    let fault = loop {
        match plugin.pure(&held.len().to_string()).await {
            Ok(instance) => held.push(instance),
            Err(fault) => break fault,
        }
    };
    assert!(matches!(fault, Fault::Busy), "{fault}");
    assert_eq!(held.len(), 6);
}

#[tokio::test(start_paused = true)]
async fn the_seventeenth_call_waits_and_then_finds_the_plugin_busy() {
    let plugin = plugin("", 0, ROOMY);
    let mut held = Vec::new();
    for _ in 0..16 {
        held.push(plugin.pure("").await.unwrap());
    }
    assert!(plugin.pure("").now_or_never().is_none());
    assert!(matches!(plugin.pure("").await, Err(Fault::Busy)));
    assert!(plugin.pure("another-namespace").await.is_ok());
    held.pop();
    assert!(plugin.pure("").await.is_ok());
}

#[test]
fn a_file_that_cannot_be_a_component_is_refused_before_it_is_compiled() {
    assert!(check_header(&wat::parse_str("(component)").unwrap()).is_ok());
    assert!(matches!(check_header(&wat::parse_str("(module)").unwrap()), Err(LoadError::CoreModule)));
    assert!(matches!(check_header(b""), Err(LoadError::Empty)));
    assert!(matches!(check_header(b"#!/bin/sh"), Err(LoadError::NotWasm)));
    assert!(matches!(check_header(&vec![0; api::limits::COMPONENT_BYTES + 1]), Err(LoadError::TooLarge)));
}
