//! What is kept of recent questions. It is all forgotten in time, or to make room, unless a request is using it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use api::limits::MIB;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::answer::{Basis, Cached};
use super::mirror::Mirror;
use super::question::Question;
use super::refresh::Refresh;

/// For all of one plugin's inquiries that nothing is using.
const IDLE_BYTES: usize = 128 * MIB;
/// They are counted again after this much has been added.
const SWEEP_BYTES: usize = IDLE_BYTES / 8;
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);
/// How long after a list its pages and its watch can go on from it.
const IDLE_LIFE: Duration = Duration::from_secs(300);
/// What an inquiry takes if it holds nothing.
pub const INQUIRY_BYTES: usize = 4 << 10;

#[derive(Default)]
pub struct Inquiry {
    pub cached: Cached,
    /// Only a list has one.
    pub mirror: OnceLock<Mirror>,
    /// What the mirror's content rests on, whichever request brought it.
    pub mirrored: watch::Sender<Option<Basis>>,
    pub refresh: Mutex<Weak<Refresh>>,
}

impl Inquiry {
    pub fn note_mirrored(&self, basis: &Basis) {
        self.mirrored.send_if_modified(|last| {
            let is_later = last.as_ref().is_none_or(|last| last.sequence < basis.sequence);
            is_later.then(|| *last = Some(basis.clone())).is_some()
        });
    }

    pub fn bytes(&self) -> usize {
        INQUIRY_BYTES + self.cached.bytes() + self.mirror.get().map_or(0, Mirror::bytes)
    }
}

#[derive(Default)]
pub struct Inquiries {
    state: Mutex<State>,
    sweeper: OnceLock<AbortOnDropHandle<()>>,
}

#[derive(Default)]
struct State {
    by_id: HashMap<String, Kept>,
    added_bytes: usize,
}

struct Kept {
    inquiry: Arc<Inquiry>,
    used: Instant,
    life: Duration,
}

impl Inquiries {
    /// `lifetime` is that of the question's cached answers.
    pub fn of(self: &Arc<Self>, question: &Question, lifetime: Duration) -> Arc<Inquiry> {
        self.sweeper.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(Self::keep_sweeping(Arc::downgrade(self)))));
        let life = if question.selection.is_some() { lifetime.max(IDLE_LIFE) } else { lifetime };
        let (id, used) = (question.id(), Instant::now());
        let mut state = fairness::lock(&self.state);
        let kept = state.by_id.entry(id).or_insert_with(|| Kept { inquiry: Arc::default(), used, life });
        kept.used = used;
        kept.inquiry.clone()
    }

    /// Notes that an inquiry may have grown by this much.
    pub fn note_growth(&self, bytes: usize) {
        let mut state = fairness::lock(&self.state);
        state.added_bytes += bytes;
        if state.added_bytes > SWEEP_BYTES {
            fairness::blocking(|| state.sweep());
        }
    }

    async fn keep_sweeping(this: Weak<Self>) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            let Some(this) = this.upgrade() else { return };
            fairness::blocking(|| this.state.lock().sweep());
        }
    }
}

impl State {
    fn sweep(&mut self) {
        let now = Instant::now();
        let (mut idle, busy): (Vec<_>, Vec<_>) =
            self.by_id.drain().partition(|(_, kept)| Arc::strong_count(&kept.inquiry) == 1);
        idle.retain(|(_, kept)| now < kept.used + kept.life);
        idle.sort_unstable_by_key(|(_, kept)| std::cmp::Reverse(kept.used));
        let mut bytes = 0;
        let recent = idle.into_iter().take_while(|(_, kept)| {
            bytes += kept.inquiry.bytes();
            bytes <= IDLE_BYTES
        });
        let busy = busy.into_iter().map(|(id, kept)| (id, Kept { used: now, ..kept }));
        *self = Self { by_id: recent.chain(busy).collect(), added_bytes: 0 };
    }
}
