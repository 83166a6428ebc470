//! Asks a question of the plugin, or takes the answer from its cache.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use api::{Operation, Result, Verb};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared};
use model::Catalog;
use parking_lot::Mutex;
use runtime::BackendCall;

use super::Computation;
use super::accept::Item;
use super::call::{Call, Called};
use super::dependencies::Dependencies;
use super::question::Question;
use crate::plugins::serving::Hosts;

pub struct Answer {
    pub items: Result<Vec<Item>>,
    /// What they take.
    pub bytes: usize,
    pub warnings: Vec<String>,
    pub basis: Basis,
}

/// What an answer rests on.
#[derive(Clone)]
pub struct Basis {
    /// It is greater for an answer whose call began later.
    pub sequence: u64,
    pub dependencies: Arc<Dependencies>,
    /// The count of the plugin's writes when the call began.
    pub writes: u64,
    hosts: Weak<Hosts>,
}

type Asking = BoxFuture<'static, Arc<Answer>>;

/// The latest call for one question.
#[derive(Default)]
pub struct Cached(Mutex<Option<Latest>>);

struct Latest {
    basis: Basis,
    /// It stops when the last that waits for it is dropped.
    call: Option<WeakShared<Asking>>,
    /// With the time at which it expires.
    answer: Option<(Arc<Answer>, Instant)>,
}

impl Cached {
    pub fn bytes(&self) -> usize {
        self.0.lock().as_ref().and_then(|latest| latest.answer.as_ref()).map_or(0, |(answer, _)| answer.bytes)
    }
}

impl Computation {
    fn basis(&self) -> Basis {
        Basis {
            sequence: self.calls.fetch_add(1, Ordering::Relaxed) + 1,
            dependencies: Arc::default(),
            writes: *self.writes.borrow(),
            hosts: Arc::downgrade(&self.hooks.hosts.load()),
        }
    }

    fn holds(&self, basis: &Basis) -> bool {
        basis.writes == *self.writes.borrow()
            && basis.hosts.as_ptr() == Arc::as_ptr(&self.hooks.hosts.load())
            && !basis.dependencies.have_changed()
    }

    /// Calls the hook.
    pub(super) async fn ask(&self, catalog: &Arc<Catalog>, question: &Question) -> Answer {
        self.begin(catalog, question, self.basis()).await
    }

    fn begin(&self, catalog: &Arc<Catalog>, question: &Question, basis: Basis) -> impl Future<Output = Answer> + use<> {
        let Question { target, user, selection, tenant } = question;
        let served = &target.served;
        let (verb, arguments) = match selection {
            Some(selection) => (Verb::List, BackendCall::List { selection: selection.to_string() }),
            None => (Verb::Get, BackendCall::Get),
        };
        let request = runtime::Request {
            user: user.clone(),
            verb,
            operation: Operation::Connect,
            group: served.group().into(),
            version: served.declared().name.clone(),
            plural: served.plural().into(),
            kind: served.kind().into(),
            namespace: target.namespace.clone(),
            name: target.name.clone(),
            time: chrono::Utc::now(),
            ..runtime::Request::default()
        };
        let call = Call {
            hooks: self.hooks.clone(),
            catalog: catalog.clone(),
            target: target.clone(),
            tenant: *tenant,
            request,
            arguments,
        };
        async move {
            let Called { items, warnings } = call.run(&basis.dependencies).await;
            let bytes = items.iter().flatten().map(|item| item.key.len() + item.json.len() + size_of::<Item>()).sum();
            Answer { items, bytes, warnings, basis }
        }
    }

    /// As [`Self::ask`], unless an answer that still holds is at hand or on its way. A failure is not kept.
    pub(super) async fn ask_or_reuse(
        &self,
        catalog: &Arc<Catalog>,
        question: &Question,
        cached: &Cached,
        lifetime: Duration,
    ) -> Arc<Answer> {
        let call: Shared<Asking> = {
            let mut slot = cached.0.lock();
            let latest = slot.as_ref().filter(|latest| self.holds(&latest.basis));
            if let Some((answer, _)) = latest.and_then(|own| own.answer.as_ref()).filter(|own| own.1 > Instant::now()) {
                return answer.clone();
            }
            let running = latest.and_then(|own| own.call.as_ref()?.upgrade()).filter(|call| call.peek().is_none());
            running.unwrap_or_else(|| {
                let basis = self.basis();
                let call = self.begin(catalog, question, basis.clone()).map(Arc::new).boxed().shared();
                *slot = Some(Latest { basis, call: call.downgrade(), answer: None });
                call
            })
        };
        let answer = call.await;
        let is_its_own = |latest: &&mut Latest| latest.basis.sequence == answer.basis.sequence;
        if let Some(latest) = cached.0.lock().as_mut().filter(is_its_own).filter(|latest| latest.call.is_some()) {
            let is_kept = answer.items.is_ok() && !lifetime.is_zero();
            (latest.call, latest.answer) = (None, is_kept.then(|| (answer.clone(), Instant::now() + lifetime)));
        }
        answer
    }
}
