use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

/// A queue for each flow. The flows take turns, so a long queue does not hold up a short one.
pub struct RoundRobin<F, T> {
    queues: HashMap<F, VecDeque<T>>,
    turns: VecDeque<F>,
}

impl<F, T> Default for RoundRobin<F, T> {
    fn default() -> Self {
        Self { queues: HashMap::new(), turns: VecDeque::new() }
    }
}

impl<F: Hash + Eq + Clone, T> RoundRobin<F, T> {
    pub fn push(&mut self, flow: F, item: T) {
        let queue = self.queues.entry(flow.clone()).or_default();
        if queue.is_empty() {
            self.turns.push_back(flow);
        }
        queue.push_back(item);
    }

    pub fn pop(&mut self) -> Option<T> {
        self.pop_if(|_| true)
    }

    /// The oldest item of the next flow, of those whose oldest item `may_go`.
    pub fn pop_if(&mut self, may_go: impl Fn(&T) -> bool) -> Option<T> {
        let turn = self.turns.iter().position(|flow| self.queues[flow].front().is_some_and(&may_go))?;
        let flow = self.turns.remove(turn)?;
        let queue = self.queues.get_mut(&flow)?;
        let item = queue.pop_front();
        if queue.is_empty() {
            self.queues.remove(&flow);
        } else {
            self.turns.push_back(flow);
        }
        item
    }

    /// Takes the first of a flow's items that `is_it` picks out of the queue.
    pub fn remove(&mut self, flow: &F, is_it: impl Fn(&T) -> bool) -> Option<T> {
        let queue = self.queues.get_mut(flow)?;
        let item = queue.remove(queue.iter().position(is_it)?);
        if queue.is_empty() {
            self.queues.remove(flow);
            self.turns.retain(|other| other != flow);
        }
        item
    }
}
