//! Why a component cannot be loaded, and why a call gives no answer.

/// Why a component cannot be loaded. Each message says what to do next.
#[derive(Debug, Clone, thiserror::Error)]
pub enum LoadError {
    #[error("the file is empty: build the plugin with `wasm-apiserver plugin build`")]
    Empty,
    #[error("the file is not WebAssembly: give the .wasm file that `wasm-apiserver plugin build` makes")]
    NotWasm,
    #[error("the file is a core WebAssembly module, not a component: build it with `wasm-apiserver plugin build`")]
    CoreModule,
    #[error("the component exceeds the limit of {} MiB", api::limits::COMPONENT_BYTES / api::limits::MIB)]
    TooLarge,
    #[error("the component does not compile ({0}): if it is damaged or cut short, build or download it again")]
    Invalid(String),
    #[error(
        "the component is not a plugin, since it does not export wasm-apiserver:plugin/manifest@1.x: build it against this server's WIT"
    )]
    NotAPlugin,
    #[error("the component needs something that this server lacks ({0}): upgrade the server, or build against its WIT")]
    Incompatible(String),
    /// A fault of this server, which may pass.
    #[error("the component could not be loaded: {0}")]
    Host(String),
}

/// Why a hook gave no answer. It reads well after the plugin's name.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Fault {
    #[error("exceeded its time limit of {0:?}")]
    Timeout(std::time::Duration),
    #[error("did not finish within {0:?}, with its waiting")]
    Deadline(std::time::Duration),
    #[error("exceeded {0}")]
    Memory(String),
    #[error("overflowed its stack")]
    StackOverflow,
    #[error("trapped: {0}")]
    Trap(String),
    #[error("gave a reply that exceeds the limit of {0} bytes")]
    ReplyTooLarge(usize),
    #[error("gave a malformed reply: {0}")]
    Malformed(String),
    #[error("has too many calls in progress")]
    Busy,
}
