//! Calls into a component, each within its plugin's limits.

use std::collections::BTreeSet;
use std::sync::Arc;

use api::limits::{BACKEND_TIME, BODY_BYTES, COMPUTED_LIST_BYTES, RECONCILE_TIME};
use fairness::Permit;
use wasmtime::component::Resource;
use wasmtime::{Store, Trap, UpdateDeadline};

use crate::clock::SLICE_TICKS;
use crate::imports::State;
use crate::{Change, Component, Failure, Fault, Outcome, Request};

/// What a hook decided, unless it faulted.
pub type Verdict<T> = Result<Result<T, Failure>, Fault>;
/// A controller's outcome or its error, unless it faulted.
pub type Reconciled = Result<Result<String, String>, Fault>;
/// A result for each object of a batch, unless the hook faulted.
type Batch<T> = Result<Vec<Result<T, String>>, Fault>;

/// A hook of a computed resource, with its arguments.
pub enum BackendCall {
    Get,
    List { selection: String },
    Create { object: String },
    Update { object: String, old: String },
    Delete { object: String },
}

/// An instance counts against its plugin's limit, and against the limit for all plugins.
pub(crate) type Permits = [Permit; 2];

/// One live copy of a plugin. After a fault it must be dropped.
pub struct Instance {
    pub(crate) store: Store<State>,
    pub(crate) instance: wasmtime::component::Instance,
    component: Arc<Component>,
    _permits: Permits,
}

/// Runs a future that borrows `$store`, and turns whatever goes wrong into a [`Fault`].
macro_rules! limited {
    ($component:expr, $store:expr, $call:expr) => {{
        let _running = $component.runtime.clock.run();
        let limit = $store.data().sandbox.time_limit;
        $store.set_epoch_deadline(SLICE_TICKS);
        match crate::time_limit::within(limit, async { $call }).await {
            Some(Ok(reply)) => Ok(reply),
            Some(Err(error)) => Err(explain(&error, $store.data())),
            None => Err(Fault::Timeout(limit)),
        }
    }};
}

/// Calls one function of an optional interface. The request is lent to the plugin for just that call.
macro_rules! hook {
    ($this:ident, $request:expr, $interface:ident.$function:ident($($argument:expr),*)) => {{
        $this.store.data_mut().request = $request;
        let missing = || Fault::Malformed(concat!("it does not export ", stringify!($interface)).into());
        let indices = $this.component.$interface.as_ref().ok_or_else(missing)?;
        limited!($this.component, $this.store, indices.load(&mut $this.store, &$this.instance)?.$function(&mut $this.store, $($argument),*).await)
    }};
}

/// As `hook`, for a controller, whose waiting is not held against it.
macro_rules! in_background {
    ($this:ident, $interface:ident.$function:ident($($argument:expr),*)) => {{
        let Self { store, instance, component, .. } = $this;
        let missing = || Fault::Malformed(concat!("it does not export ", stringify!($interface)).into());
        let indices = component.$interface.as_ref().ok_or_else(missing)?;
        let _running = component.runtime.clock.run();
        let limit = store.data().sandbox.time_limit;
        store.set_epoch_deadline(SLICE_TICKS);
        let work = async { indices.load(&mut *store, instance)?.$function(&mut *store, $($argument),*).await };
        let metered = crate::time_limit::in_background(limit, &component.runtime.long_turns, work);
        let ended = tokio::time::timeout(RECONCILE_TIME, metered).await.map_err(|_| Fault::Deadline(RECONCILE_TIME))?;
        bounded_text(ended.ok_or(Fault::Timeout(limit))?.map_err(|error| explain(&error, store.data()))?)
    }};
}

fn explain(error: &wasmtime::Error, state: &State) -> Fault {
    // A guest that is refused memory usually just aborts, so the refusal is the better explanation.
    if let Some(limit) = &state.memory.exceeded {
        return Fault::Memory(limit.clone());
    }
    match (error.downcast_ref::<Trap>(), state.last_error.lock().take()) {
        (Some(Trap::StackOverflow), _) => Fault::StackOverflow,
        // Wasmtime keeps the type of this error private, so only its text tells it from the others.
        (None, _) if format!("{error:#}").contains("fuel") => Fault::ReplyTooLarge(state.reply_limit),
        (_, Some(last_words)) => Fault::Trap(last_words),
        _ => Fault::Trap(error.root_cause().to_string()),
    }
}

fn bounded<T>(reply: T, bytes: usize) -> Result<T, Fault> {
    if bytes > BODY_BYTES { Err(Fault::ReplyTooLarge(BODY_BYTES)) } else { Ok(reply) }
}

fn bounded_text(reply: Result<String, String>) -> Result<Result<String, String>, Fault> {
    let bytes = reply.as_ref().map_or_else(String::len, String::len);
    bounded(reply, bytes)
}

fn bounded_object(reply: Result<Option<String>, Failure>) -> Verdict<Option<String>> {
    let bytes = reply.as_ref().map_or(0, |object| object.as_ref().map_or(0, String::len));
    bounded(reply, bytes)
}

fn complete<T>(results: Vec<Result<T, String>>, objects: &[String], size: impl Fn(&T) -> usize) -> Batch<T> {
    if results.len() != objects.len() {
        return Err(Fault::Malformed(format!("{} results for {} objects", results.len(), objects.len())));
    }
    let bytes = results.iter().map(|result| result.as_ref().map_or_else(String::len, &size)).sum();
    bounded(results, bytes)
}

impl Instance {
    pub(crate) async fn new(component: Arc<Component>, state: State, permits: Permits) -> Result<Self, Fault> {
        let mut store = Store::new(&component.runtime.engine, state);
        store.limiter(|state| &mut state.memory);
        // Stops a reply from being copied out at all when it is far past the limit.
        store.set_hostcall_fuel(2 * BODY_BYTES);
        // Tokio's own yield lets the I/O driver run first, so that spinning plugins do not starve the sockets.
        store.epoch_deadline_callback(|_| {
            Ok(UpdateDeadline::YieldCustom(SLICE_TICKS, Box::pin(tokio::task::yield_now())))
        });
        let instance = limited!(component, store, component.pre.instantiate_async(&mut store).await)?;
        Ok(Self { store, instance, component, _permits: permits })
    }

    /// The warnings that hooks have sent since the last call of this.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.store.data_mut().warnings)
    }

    /// The writes that hooks have asked for since the last call of this.
    pub fn take_follow_ups(&mut self) -> Vec<String> {
        std::mem::take(&mut self.store.data_mut().follow_ups)
    }

    /// The guards that hooks have named since the last call of this. If they listed the resource that is being
    /// written and named none, their rule may have a race, which the plugin's log says once.
    pub fn take_guards(&mut self) -> BTreeSet<String> {
        let state = self.store.data_mut();
        if std::mem::take(&mut state.has_listed_siblings) && state.guards.is_empty() {
            state.sandbox.warn_of_race();
        }
        std::mem::take(&mut state.guards)
    }

    /// A function's type is only checked when it is loaded, which should not first happen in a request.
    pub(crate) fn check_exports(&mut self) -> wasmtime::Result<()> {
        macro_rules! check {
            ($($interface:ident),*) => {$(
                self.component.$interface.as_ref().map(|indices| indices.load(&mut self.store, &self.instance)).transpose()?;
            )*};
        }
        check!(
            defaults,
            strategy,
            conversion,
            admission,
            subresources,
            columns,
            controller,
            watches,
            codec,
            deletion,
            backend
        );
        self.component.manifest.load(&mut self.store, &self.instance).map(drop)
    }

    pub(crate) async fn manifest(&mut self) -> Result<Result<String, String>, Fault> {
        let indices = &self.component.manifest;
        let reply = limited!(
            self.component,
            self.store,
            indices.load(&mut self.store, &self.instance)?.call_describe(&mut self.store).await
        )?;
        bounded_text(reply)
    }

    /// Calls a function that is in no interface, as a component that is being built has.
    pub(crate) async fn call_export<T>(&mut self, name: &str, input: &str) -> Result<Result<T, String>, Fault>
    where
        T: wasmtime::component::Lift + Send + 'static,
    {
        limited!(self.component, self.store, {
            let function = self.instance.get_typed_func::<(&str,), (Result<T, String>,)>(&mut self.store, name)?;
            function.call_async(&mut self.store, (input,)).await.map(|(reply,)| reply)
        })
    }

    pub async fn defaults(&mut self, objects: &[String]) -> Batch<Option<String>> {
        complete(hook!(self, None, defaults.call_apply(objects))?, objects, |object| {
            object.as_ref().map_or(0, String::len)
        })
    }

    pub async fn convert(&mut self, objects: &[String], api_version: &str) -> Batch<String> {
        complete(hook!(self, None, conversion.call_convert(objects, api_version))?, objects, String::len)
    }

    pub async fn cells(&mut self, objects: &[String]) -> Batch<String> {
        self.store.data_mut().knows_date = true;
        complete(hook!(self, None, columns.call_cells(objects))?, objects, String::len)
    }

    pub async fn fields(&mut self, objects: &[String]) -> Batch<Vec<(String, String)>> {
        complete(hook!(self, None, columns.call_fields(objects))?, objects, |pairs| {
            pairs.iter().map(|(name, value)| name.len() + value.len()).sum()
        })
    }

    pub async fn prepare(
        &mut self,
        request: Request,
        object: &String,
        old: Option<&String>,
    ) -> Verdict<Option<String>> {
        bounded_object(hook!(self, Some(request), strategy.call_prepare(Resource::new_borrow(0), object, old))?)
    }

    pub async fn validate(&mut self, request: Request, object: &String, old: Option<&String>) -> Verdict<()> {
        hook!(self, Some(request), strategy.call_validate(Resource::new_borrow(0), object, old))
    }

    pub async fn validate_delete(&mut self, request: Request, object: &String) -> Verdict<()> {
        hook!(self, Some(request), strategy.call_validate_delete(Resource::new_borrow(0), object))
    }

    pub async fn decode(&mut self, body: &[u8]) -> Result<Result<String, String>, Fault> {
        bounded_text(hook!(self, None, codec.call_decode(body))?)
    }

    pub async fn deletion_terms(&mut self, request: Request, object: &String, options: &String) -> Verdict<String> {
        let reply = hook!(self, Some(request), deletion.call_terms(Resource::new_borrow(0), object, options))?;
        let bytes = reply.as_ref().map_or(0, String::len);
        bounded(reply, bytes)
    }

    pub async fn mutate(&mut self, request: Request, object: &String, old: Option<&String>) -> Verdict<Option<String>> {
        bounded_object(hook!(self, Some(request), admission.call_mutate(Resource::new_borrow(0), object, old))?)
    }

    pub async fn admit(&mut self, request: Request, object: Option<&String>, old: Option<&String>) -> Verdict<()> {
        hook!(self, Some(request), admission.call_validate(Resource::new_borrow(0), object, old))
    }

    pub async fn reconcile(&mut self, call: &String, object: Option<&String>) -> Reconciled {
        in_background!(self, controller.call_reconcile(call, object))
    }

    pub async fn finalize(&mut self, call: &String, object: &String) -> Reconciled {
        in_background!(self, controller.call_finalize(call, object))
    }

    pub async fn requests(&mut self, call: &String, changes: &[Change]) -> Reconciled {
        in_background!(self, watches.call_requests(call, changes))
    }

    /// The objects that the hook gives. Its waiting is not held against its time limit.
    pub async fn backend(&mut self, request: Request, call: &BackendCall) -> Verdict<Vec<String>> {
        let Self { store, instance, component, .. } = self;
        let indices =
            component.backend.as_ref().ok_or_else(|| Fault::Malformed("it does not export backend".into()))?;
        let most_bytes = if matches!(call, BackendCall::List { .. }) { COMPUTED_LIST_BYTES } else { BODY_BYTES };
        let state = store.data_mut();
        (state.request, state.reply_limit) = (Some(request), most_bytes);
        let limit = state.sandbox.time_limit;
        store.set_hostcall_fuel(2 * most_bytes);
        store.set_epoch_deadline(SLICE_TICKS);
        let _running = component.runtime.clock.run();
        let work = async {
            let (guest, store, context) = (indices.load(&mut *store, instance)?, &mut *store, Resource::new_borrow(0));
            Ok(match call {
                BackendCall::Get => guest.call_get(store, context).await?.map(Vec::from_iter),
                BackendCall::List { selection } => guest.call_list(store, context, selection).await?,
                BackendCall::Create { object } => guest.call_create(store, context, object).await?.map(|own| vec![own]),
                BackendCall::Update { object, old } => {
                    guest.call_update(store, context, object, old).await?.map(|own| vec![own])
                }
                BackendCall::Delete { object } => guest.call_delete(store, context, object).await?.map(|()| Vec::new()),
            })
        };
        let ended = tokio::time::timeout(BACKEND_TIME, crate::time_limit::metered(limit, work)).await;
        let ended = ended.map_err(|_| Fault::Deadline(BACKEND_TIME))?.ok_or(Fault::Timeout(limit))?;
        let reply = ended.map_err(|error| explain(&error, store.data()))?;
        let bytes: usize = reply.iter().flatten().map(String::len).sum();
        if bytes > most_bytes { Err(Fault::ReplyTooLarge(most_bytes)) } else { Ok(reply) }
    }

    pub async fn subresource(&mut self, request: Request, object: &String, body: Option<&String>) -> Verdict<Outcome> {
        let reply = hook!(self, Some(request), subresources.call_handle(Resource::new_borrow(0), object, body))?;
        let bytes = reply.iter().flat_map(|outcome| [&outcome.reply, &outcome.object]).flatten().map(String::len).sum();
        bounded(reply, bytes)
    }
}
