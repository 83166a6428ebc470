//! What evaluation may spend.
//!
//! **Cost** is counted as Kubernetes counts it, so that the same objects pass. It does not bound the real work:
//! comparing two large objects may cost 1. So **steps** count that work, to decide when to look at the clock, and
//! memory is counted too.

use std::time::Duration;

use super::Failure;
use crate::limits;

/// A millisecond's worth, or less.
const STEPS_BETWEEN_CLOCK_CHECKS: u64 = 20_000;
const BYTES_IN_A_STEP: usize = 32;
/// How many times the usual cost a lenient rule may begin in one operation.
const LENIENCE: u64 = 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Limit {
    ExpressionCost,
    TotalCost,
    Memory,
    CpuTime,
    Brevity,
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("operation cancelled: ")?;
        match self {
            Self::ExpressionCost | Self::TotalCost | Self::Brevity => f.write_str("actual cost limit exceeded"),
            Self::Memory => write!(f, "memory exceeds limit of {} bytes", limits::CEL_MEMORY_BYTES),
            Self::CpuTime => write!(f, "CPU time exceeds limit of {:?}", limits::CEL_CPU_TIME),
        }
    }
}

/// For all the expressions that judge one write.
#[derive(Clone, Copy)]
pub struct Budget {
    most_cost: u64,
    cost: u64,
    /// Of the expression that is running.
    pub(super) expression_cost: u64,
    pub(super) bytes: usize,
    /// Whether the running rule is a plugin's, or a stored one that kube-apiserver would refuse. Those were written
    /// without its prices or its accidents in mind, so each operation costs one.
    pub(crate) is_lenient: bool,
    is_brief: bool,
    steps: u64,
    next_check: u64,
    /// The thread's CPU time at the first look at the clock.
    began: Option<Duration>,
    time_allowed: Duration,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            most_cost: limits::CEL_OBJECT_COST,
            cost: 0,
            expression_cost: 0,
            bytes: 0,
            is_lenient: false,
            is_brief: false,
            steps: 0,
            next_check: STEPS_BETWEEN_CLOCK_CHECKS,
            began: None,
            time_allowed: limits::CEL_CPU_TIME,
        }
    }
}

impl Budget {
    /// Stops after a millisecond or so, for work that is first tried on the executor.
    pub fn brief() -> Self {
        Self { is_brief: true, ..Self::default() }
    }

    /// For expressions that share their time with others, which have already taken `spent`.
    pub fn after(spent: Duration) -> Self {
        Self { time_allowed: limits::CEL_CPU_TIME.saturating_sub(spent), next_check: 0, ..Self::default() }
    }

    /// Whether a brief budget was too short, so that the work must be done again with a whole one.
    pub fn was_too_brief(&self) -> bool {
        self.is_brief && self.steps >= STEPS_BETWEEN_CLOCK_CHECKS
    }

    /// Allows so much more cost from here on. Time goes on being counted.
    pub fn renew(&mut self, most_cost: u64) {
        (self.cost, self.most_cost) = (0, most_cost);
    }

    pub fn cost(&self) -> u64 {
        self.cost
    }

    /// Fails now if a charge of `cost` would.
    pub(super) fn afford(&self, cost: u64) -> Result<(), Failure> {
        self.has_room(if self.is_lenient { cost.div_ceil(LENIENCE) } else { cost })
    }

    fn has_room(&self, cost: u64) -> Result<(), Failure> {
        if self.expression_cost.saturating_add(cost) > limits::CEL_RULE_COST {
            Err(Failure::OverBudget(Limit::ExpressionCost))
        } else if self.cost.saturating_add(cost) > self.most_cost {
            Err(Failure::OverBudget(Limit::TotalCost))
        } else {
            Ok(())
        }
    }

    pub(super) fn charge(&mut self, cost: u64) -> Result<(), Failure> {
        let cost = if self.is_lenient { cost.min(1) } else { cost };
        self.has_room(cost)?;
        self.expression_cost += cost;
        self.cost += cost;
        self.work(1)
    }

    pub(super) fn work(&mut self, steps: usize) -> Result<(), Failure> {
        self.steps = self.steps.saturating_add(steps as u64);
        if self.steps < self.next_check { Ok(()) } else { self.check_clock() }
    }

    fn check_clock(&mut self) -> Result<(), Failure> {
        if self.is_brief {
            return Err(Failure::OverBudget(Limit::Brevity));
        }
        let now = limits::thread_cpu_time();
        if now.saturating_sub(*self.began.get_or_insert(now)) >= self.time_allowed {
            return Err(Failure::OverBudget(Limit::CpuTime));
        }
        self.next_check = self.steps.saturating_add(STEPS_BETWEEN_CLOCK_CHECKS);
        Ok(())
    }

    pub(super) fn read(&mut self, bytes: usize) -> Result<(), Failure> {
        self.work(bytes / BYTES_IN_A_STEP)
    }

    /// To be called before the memory is taken, unless that is no more than the arguments already have.
    pub(super) fn allocate(&mut self, bytes: usize) -> Result<(), Failure> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > limits::CEL_MEMORY_BYTES {
            return Err(Failure::OverBudget(Limit::Memory));
        }
        self.read(bytes)
    }

    pub(super) fn allocate_values(&mut self, count: usize) -> Result<(), Failure> {
        self.allocate(count.saturating_mul(size_of::<super::Val<'_>>()))
    }
}
