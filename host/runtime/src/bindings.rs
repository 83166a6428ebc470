//! The Rust types and traits of `wit/plugin.wit`.

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "plugin",
    imports: { "wasm-apiserver:plugin/objects": async },
    exports: { default: async },
});
