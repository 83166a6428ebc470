//! Advances Wasmtime's epoch, which is what interrupts a plugin that does not return.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(2);
/// How long a plugin runs before it lets other requests have its thread. The first tick may come at once, so with
/// only one, even the shortest call would sometimes be interrupted.
pub(crate) const SLICE_TICKS: u64 = 2;
/// The clock stops after this many ticks without a call, so that an idle server sleeps.
const IDLE_TICKS: u32 = 500;

#[derive(Default)]
struct Activity {
    running: AtomicUsize,
    started: AtomicUsize,
}

/// Advances the engine's epoch while any plugin runs.
pub(crate) struct Clock {
    activity: Arc<Activity>,
    thread: std::thread::Thread,
}

/// Keeps the clock going.
pub(crate) struct Running<'a>(&'a Activity);

impl Clock {
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let activity = Arc::new(Activity::default());
        let watched = Arc::downgrade(&activity);
        let thread = std::thread::Builder::new().name("plugin-clock".into()).spawn(move || tick(&engine, &watched))?;
        Ok(Self { activity, thread: thread.thread().clone() })
    }

    pub fn run(&self) -> Running<'_> {
        self.activity.running.fetch_add(1, Ordering::SeqCst);
        self.activity.started.fetch_add(1, Ordering::SeqCst);
        self.thread.unpark();
        Running(&self.activity)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Ordering::SeqCst);
    }
}

fn tick(engine: &Engine, activity: &Weak<Activity>) {
    let mut idle = 0;
    while let Some(activity) = activity.upgrade() {
        std::thread::sleep(TICK);
        engine.increment_epoch();
        idle = if activity.started.swap(0, Ordering::SeqCst) + activity.running.load(Ordering::SeqCst) > 0 {
            0
        } else {
            idle + 1
        };
        if idle > IDLE_TICKS {
            std::thread::park();
        }
    }
}
