//! The Rust types and traits of `wit/plugin.wit`.

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "full-plugin",
    imports: {
        "wasm-apiserver:plugin/objects": async,
        "wasm-apiserver:plugin/access": async,
        "wasm-apiserver:plugin/client": async,
        "wasm-apiserver:plugin/http": async,
    },
    exports: { default: async },
});
