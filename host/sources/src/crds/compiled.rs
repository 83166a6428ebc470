//! The resources of the established CRDs. A CRD is compiled again only when its definition changes.

use std::collections::HashMap;
use std::sync::Arc;

use api::Json;
use api::object::condition;
use model::{Absence, Resource, Source, Storage};
use store::cache::{Object, Snapshot};

use super::resource;

struct Compiled {
    stored: Arc<Object>,
    /// The parts of the CRD that `resource` depends on.
    inputs: String,
    resource: Option<Arc<Resource>>,
    /// The controller has not yet accepted or refused it.
    is_undecided: bool,
    /// Why it cannot be read, if it cannot.
    failure: Option<String>,
}

#[derive(Default)]
pub struct CompiledCrds(HashMap<Arc<str>, Compiled>);

impl CompiledCrds {
    pub fn update(&mut self, storage: &Arc<Storage>, crds: &Snapshot) {
        self.0 = crds.all().map(|crd| (crd.key.clone(), compile(storage, crd, self.0.remove(&crd.key)))).collect();
    }

    pub fn resources(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.0.values().flat_map(|compiled| &compiled.resource)
    }

    pub fn absences(&self) -> impl Iterator<Item = Absence> {
        self.0.iter().filter(|(_, compiled)| compiled.is_undecided).map(|(name, compiled)| Absence {
            source: Source::Crd(name.to_string()),
            resources: name.split_once('.').map(|(plural, group)| (group.into(), plural.into())).into_iter().collect(),
            rules: Vec::new(),
            failure: compiled.failure.clone(),
        })
    }
}

fn compile(storage: &Arc<Storage>, stored: &Arc<Object>, known: Option<Compiled>) -> Compiled {
    let known = match known {
        Some(known) if Arc::ptr_eq(&known.stored, stored) => return known,
        other => other,
    };
    let crd = stored.value();
    let established = condition(&crd, "Established");
    let is_established = established["status"] == "True";
    let inputs =
        format!("{}/{}/{}/{is_established}", crd.uid(), crd.meta("generation"), crd["status"]["acceptedNames"]);
    let compile_afresh = || {
        let log = |problem: &String| {
            tracing::error!(name = stored.name(), problem, "cannot serve a CustomResourceDefinition")
        };
        is_established.then(|| resource::compile(storage, &crd))?.inspect_err(log).ok().map(Arc::new)
    };
    Compiled {
        stored: stored.clone(),
        resource: known.filter(|known| known.inputs == inputs).map_or_else(compile_afresh, |known| known.resource),
        inputs,
        is_undecided: established.is_null(),
        failure: stored.parse().err(),
    }
}
