//! Runs a component's start-up once, while it is built, and keeps its memory. Each instance then begins from there.

use std::sync::Arc;
use std::time::Duration;

use api::limits::MIB;
use api::manifest::Manifest;
use serde_json::Value;
use wasmtime::component::{Lift, WasmList};
use wasmtime_wizer::{ComponentInstanceState, Wizer};

use crate::log::Log;
use crate::{Component, Instance, Limits, Plugin, Runtime};

const START_UP: Limits = Limits { time: Duration::from_secs(30), memory: Some(1024 * MIB) };

/// A component that has started.
pub struct Snapshot {
    pub component: Vec<u8>,
    pub manifest: Manifest,
    pub warnings: Vec<String>,
}

/// Calls the component's `start` with `input`, takes the snapshot, and then calls its `check`, whose effects are not
/// kept. An error ends with what the component logged.
pub async fn snapshot(runtime: Arc<Runtime>, component: &[u8], input: &str) -> Result<Snapshot, String> {
    let explain = |error: wasmtime::Error| format!("{error:#}");
    let wizer = Wizer::new();
    let (context, instrumented) = wizer.instrument_component(component).map_err(explain)?;
    let compiled = wasmtime::component::Component::new(&runtime.engine, instrumented).map_err(explain)?;
    let linked = Component::link(runtime, &compiled).map_err(|error| error.to_string())?;
    let plugin = Plugin::with_log("", Arc::new(linked), &Value::Null, START_UP, Log::keeping());
    let run = async {
        let faulted = |fault| format!("at start-up, it {fault}");
        let mut instance = plugin.pure("").await.map_err(faulted)?;
        instance.call_export::<()>("start", input).await.map_err(faulted)??;
        let mut state = State { instance: &mut instance, failure: None };
        let component = wizer.snapshot_component(&context, &mut state).await;
        let component = state.failure.map_or(component, Err).map_err(explain)?;
        let manifest = plugin.manifest_from(&mut instance).await?;
        let warnings = instance.call_export("check", "").await.map_err(faulted)??;
        Ok(Snapshot { component, manifest, warnings })
    };
    run.await.map_err(|problem: String| match plugin.sandbox.log.take() {
        lines if lines.is_empty() => problem,
        lines => format!("{problem}\n\nIts log:\n{}", lines.join("\n")),
    })
}

/// Reads an instance's globals and memories, through the functions that Wizer has added.
struct State<'a> {
    instance: &'a mut Instance,
    /// Wizer's trait has no way to say it.
    failure: Option<wasmtime::Error>,
}

impl State<'_> {
    async fn read<T: Lift + Send + 'static>(&mut self, interface: &str, function: &str) -> Option<T> {
        let Instance { store, instance, .. } = &mut *self.instance;
        let call = async {
            let interface = instance.get_export_index(&mut *store, None, interface);
            let index = instance.get_export_index(&mut *store, interface.as_ref(), function);
            let index = index.ok_or_else(|| wasmtime::format_err!("{function} is not exported"))?;
            store.set_hostcall_fuel(usize::MAX);
            instance.get_typed_func::<(), (T,)>(&mut *store, index)?.call_async(&mut *store, ()).await
        };
        call.await.map_err(|error| self.failure = Some(error)).ok().map(|(value,)| value)
    }
}

impl ComponentInstanceState for State<'_> {
    async fn call_func_ret_list_u8(&mut self, interface: &str, function: &str, contents: impl FnOnce(&[u8]) + Send) {
        let list = self.read::<WasmList<u8>>(interface, function).await;
        contents(list.map_or(&[], |list| list.as_le_slice(&self.instance.store)));
    }

    async fn call_func_ret_s32(&mut self, interface: &str, function: &str) -> i32 {
        self.read(interface, function).await.unwrap_or_default()
    }

    async fn call_func_ret_s64(&mut self, interface: &str, function: &str) -> i64 {
        self.read(interface, function).await.unwrap_or_default()
    }

    async fn call_func_ret_f32(&mut self, interface: &str, function: &str) -> u32 {
        self.read(interface, function).await.map_or(0, f32::to_bits)
    }

    async fn call_func_ret_f64(&mut self, interface: &str, function: &str) -> u64 {
        self.read(interface, function).await.map_or(0, f64::to_bits)
    }
}
