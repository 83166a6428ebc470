//! Shares an object's computed cells among the watches that show it in a table.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;

use super::{Served, View};
use crate::HookResult;

/// A cell may depend on the date, as an age does.
const FRESH: Duration = Duration::from_secs(1);
const KEPT_OBJECTS: usize = 256;
const KEPT_BYTES: usize = 4 << 10;

/// The cells that were computed last, as JSON.
#[derive(Default)]
pub(super) struct RecentCells(Mutex<VecDeque<(Weak<View>, Instant, String)>>);

impl RecentCells {
    fn get(&self, view: &Arc<View>) -> Option<Value> {
        let recent = self.0.lock();
        let (_, made, cells) = recent.iter().find(|(own, ..)| own.as_ptr() == Arc::as_ptr(view))?;
        serde_json::from_str(cells).ok().filter(|_| made.elapsed() < FRESH)
    }

    fn keep(&self, view: &Arc<View>, cells: String) {
        if cells.len() <= KEPT_BYTES {
            let mut recent = self.0.lock();
            recent.truncate(KEPT_OBJECTS - 1);
            recent.push_front((Arc::downgrade(view), Instant::now(), cells));
        }
    }
}

impl Served {
    /// The computed cells of a watch event's object, which is `view` parsed. No watch waits for another's call, so
    /// those that run at the same moment each make one.
    pub async fn event_cells(&self, view: &Arc<View>, object: &Value) -> HookResult<Value> {
        let recent = &self.version().recent_cells;
        if let Some(cells) = recent.get(view) {
            return Ok(cells);
        }
        let cells = self.strategy().cells(std::slice::from_ref(object)).await.pop().unwrap_or(Ok(Value::Null))?;
        recent.keep(view, cells.to_string());
        Ok(cells)
    }
}
