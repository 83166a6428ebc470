//! Compiled components and their manifests, each made once however many loads want it.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use api::limits::MIB;
use api::manifest::Manifest;
use futures::FutureExt;
use futures::future::{BoxFuture, WeakShared};
use model::{Lifecycle, Storage};
use parking_lot::Mutex;
use runtime::{Component, Runtime};
use serde_json::Value;

use crate::plugins::components::chunks;

/// How long a compilation goes on with no request waiting for it.
const LINGER: Duration = Duration::from_secs(300);

/// A larger component takes some seconds to compile.
const SLOW_BYTES: usize = 4 * MIB;

/// It stops when the last that waits for it is dropped.
type Compilation = WeakShared<BoxFuture<'static, Result<Arc<Component>, String>>>;

pub struct CompiledComponents {
    pub runtime: Arc<Runtime>,
    storage: Arc<Storage>,
    /// Components that are in no store, by digest.
    prepared_files: BTreeMap<String, PathBuf>,
    loaded: Mutex<HashMap<String, Weak<Component>>>,
    compilations: Mutex<HashMap<String, Compilation>>,
    /// By digest and config.
    manifests: Mutex<HashMap<(String, String), Weak<Manifest>>>,
}

impl CompiledComponents {
    pub fn new(runtime: Arc<Runtime>, storage: Arc<Storage>, prepared_files: BTreeMap<String, PathBuf>) -> Self {
        let (loaded, compilations, manifests) = Default::default();
        Self { runtime, storage, prepared_files, loaded, compilations, manifests }
    }

    pub fn is_prepared(&self, digest: &str) -> bool {
        self.prepared_files.contains_key(digest)
    }

    /// The compiled component, from memory, from the disk, or from its bytes.
    pub async fn get(&self, digest: &str) -> Result<Arc<Component>, String> {
        let known = self.loaded.lock().get(digest).and_then(Weak::upgrade);
        let component = match known.or_else(|| self.runtime.cached(digest)) {
            Some(component) => component,
            None => self.compile(digest).await?,
        };
        let mut loaded = self.loaded.lock();
        loaded.retain(|_, component| component.strong_count() > 0);
        loaded.insert(digest.into(), Arc::downgrade(&component));
        Ok(component)
    }

    fn compile(&self, digest: &str) -> impl Future<Output = Result<Arc<Component>, String>> + use<> {
        let mut compilations = self.compilations.lock();
        compilations.retain(|_, own| own.upgrade().is_some_and(|own| own.peek().is_none()));
        if let Some(running) = compilations.get(digest).and_then(WeakShared::upgrade) {
            return running;
        }
        let (runtime, storage) = (self.runtime.clone(), self.storage.clone());
        let (name, file) = (digest.to_owned(), self.prepared_files.get(digest).cloned());
        let work = async move {
            let bytes = match file {
                Some(path) => {
                    tracing::warn!(
                        "a plugin has no compiled code for this release: run `wasm-apiserver envtest` again"
                    );
                    std::fs::read(&path).map_err(|error| error.to_string())?
                }
                None => chunks::read_component(&storage, &name).await?,
            };
            if bytes.len() > SLOW_BYTES {
                tracing::info!(digest = name, mib = bytes.len() / MIB, "compiling a plugin; a large one takes minutes");
            }
            runtime.compile(&name, &bytes).await.map_err(|error| error.to_string())
        };
        let shared = work.boxed().shared();
        compilations.extend(shared.downgrade().map(|weak| (digest.to_owned(), weak)));
        shared
    }

    /// Lets the compilations go on for a while, for a client that is to ask again. False if there are none.
    pub fn keep_compiling(&self, lifecycle: &Lifecycle) -> bool {
        let all = self.compilations.lock().values().filter_map(WeakShared::upgrade).collect::<Vec<_>>();
        let running = all.into_iter().filter(|own| own.peek().is_none());
        running.map(|own| lifecycle.spawn(tokio::time::timeout(LINGER, own).map(drop))).count() > 0
    }

    pub async fn manifest(
        &self,
        plugin: &runtime::Plugin,
        digest: &str,
        config: &Value,
    ) -> Result<Arc<Manifest>, String> {
        let key = (digest.to_owned(), config.to_string());
        if let Some(known) = self.manifests.lock().get(&key).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let manifest = Arc::new(fairness::off_executor(plugin.manifest()).await?);
        let mut manifests = self.manifests.lock();
        manifests.retain(|_, manifest| manifest.strong_count() > 0);
        manifests.insert(key, Arc::downgrade(&manifest));
        Ok(manifest)
    }
}
