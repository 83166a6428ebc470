//! A compiled component, and the interfaces that it exports.

use std::sync::Arc;

use api::manifest::Interface;
use wasmtime::component::InstancePre;

use crate::bindings::exports::wasm_apiserver::plugin::{
    admission, backend, codec, columns, controller, conversion, defaults, deletion, manifest, strategy, subresources,
    watches,
};
use crate::imports::State;
use crate::{LoadError, Runtime};

const PAGE_BYTES: usize = 64 << 10;

/// A compiled component, linked and ready to instantiate.
pub struct Component {
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) pre: InstancePre<State>,
    pub(crate) manifest: manifest::GuestIndices,
    pub(crate) defaults: Option<defaults::GuestIndices>,
    pub(crate) strategy: Option<strategy::GuestIndices>,
    pub(crate) conversion: Option<conversion::GuestIndices>,
    pub(crate) admission: Option<admission::GuestIndices>,
    pub(crate) subresources: Option<subresources::GuestIndices>,
    pub(crate) columns: Option<columns::GuestIndices>,
    pub(crate) controller: Option<controller::GuestIndices>,
    pub(crate) watches: Option<watches::GuestIndices>,
    pub(crate) codec: Option<codec::GuestIndices>,
    pub(crate) deletion: Option<deletion::GuestIndices>,
    pub(crate) backend: Option<backend::GuestIndices>,
    /// The bytes of memory that an instance starts with.
    pub(crate) initial_memory: usize,
    pub imports_guards: bool,
    /// It was built against WIT 1.0.0.
    pub is_of_first_release: bool,
}

impl Component {
    pub(crate) fn link(runtime: Arc<Runtime>, compiled: &wasmtime::component::Component) -> Result<Self, LoadError> {
        let incompatible = |error: wasmtime::Error| LoadError::Incompatible(format!("{error:#}"));
        let has = |name: &str| {
            compiled.get_export_index(None, format!("wasm-apiserver:plugin/{name}@1.0.0").as_str()).is_some()
        };
        if !has("manifest") {
            return Err(LoadError::NotAPlugin);
        }
        let pre = runtime.linker.instantiate_pre(compiled).map_err(incompatible)?;
        macro_rules! optional {
            ($interface:ident) => {
                has(stringify!($interface))
                    .then(|| $interface::GuestIndices::new(&pre))
                    .transpose()
                    .map_err(incompatible)?
            };
        }
        let is_guards = |name: &str| name.starts_with("wasm-apiserver:plugin/guards@");
        let imports_guards = compiled.component_type().imports(&runtime.engine).any(|(name, _)| is_guards(name));
        let is_first = |name: &str| name == "wasm-apiserver:plugin/manifest@1.0.0";
        let is_of_first_release = compiled.component_type().exports(&runtime.engine).any(|(name, _)| is_first(name));
        let pages = compiled.resources_required().and_then(|required| required.max_initial_memory_size);
        Ok(Self {
            imports_guards,
            is_of_first_release,
            initial_memory: (pages.unwrap_or_default() as usize).saturating_mul(PAGE_BYTES),
            manifest: manifest::GuestIndices::new(&pre).map_err(incompatible)?,
            defaults: optional!(defaults),
            strategy: optional!(strategy),
            conversion: optional!(conversion),
            admission: optional!(admission),
            subresources: optional!(subresources),
            columns: optional!(columns),
            controller: optional!(controller),
            watches: optional!(watches),
            codec: optional!(codec),
            deletion: optional!(deletion),
            backend: optional!(backend),
            pre,
            runtime,
        })
    }

    pub fn exports(&self, interface: Interface) -> bool {
        match interface {
            Interface::Defaults => self.defaults.is_some(),
            Interface::Strategy => self.strategy.is_some(),
            Interface::Conversion => self.conversion.is_some(),
            Interface::Admission => self.admission.is_some(),
            Interface::Subresources => self.subresources.is_some(),
            Interface::Columns => self.columns.is_some(),
            Interface::Controller => self.controller.is_some(),
            Interface::Watches => self.watches.is_some(),
            Interface::Codec => self.codec.is_some(),
            Interface::Deletion => self.deletion.is_some(),
            Interface::Backend => self.backend.is_some(),
        }
    }
}
