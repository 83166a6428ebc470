//! The Common Expression Language, with Kubernetes' libraries.
//!
//! It is our own because every step must be charged to a budget, which the available crates cannot do.

mod check;
mod eval;
mod lexer;
mod library;
mod parser;
mod value;

use std::time::Duration;

pub use check::Ty;
pub use value::Val;

use self::parser::Expr;
use crate::limits;

/// Why an expression has no value.
#[derive(Debug, Clone, PartialEq)]
pub enum Failure {
    Error(String),
    /// Unlike an error, this is never absorbed by `||`, `&&` or a macro.
    OverBudget(String),
}

type Outcome<'a> = Result<Val<'a>, Failure>;

fn fail<T>(message: impl Into<String>) -> Result<T, Failure> {
    Err(Failure::Error(message.into()))
}

fn no_overload<T>() -> Result<T, Failure> {
    fail("no such overload")
}

/// What all the rules of one object may spend together.
pub struct Budget {
    limit: u64,
    spent: u64,
    rule_started_at: u64,
    next_clock_check: u64,
    /// The thread's CPU time at the first look at the clock.
    began: Option<Duration>,
}

const STEPS_BETWEEN_CLOCK_CHECKS: u64 = 1000;

impl Default for Budget {
    fn default() -> Self {
        Self::of(limits::CEL_OBJECT_COST)
    }
}

impl Budget {
    pub fn of(limit: u64) -> Self {
        Self { limit, spent: 0, rule_started_at: 0, next_clock_check: STEPS_BETWEEN_CLOCK_CHECKS, began: None }
    }

    pub(crate) fn is_overdrawn(&self) -> bool {
        self.spent > self.limit
    }

    fn charge(&mut self, cost: usize) -> Result<(), Failure> {
        self.spent = self.spent.saturating_add(cost as u64);
        let over = |limit: String| Err(Failure::OverBudget(limit));
        if self.spent - self.rule_started_at > limits::CEL_RULE_COST {
            return over(format!("call cost exceeds limit of {}", limits::CEL_RULE_COST));
        }
        if self.spent > self.limit {
            return over(format!("the object's cost exceeds limit of {}", self.limit));
        }
        if self.spent >= self.next_clock_check {
            self.next_clock_check = self.spent + STEPS_BETWEEN_CLOCK_CHECKS;
            let now = limits::thread_cpu_time();
            if now.saturating_sub(*self.began.get_or_insert(now)) > limits::CEL_CPU_TIME {
                return over(format!("CPU time exceeds limit of {:?}", limits::CEL_CPU_TIME));
            }
        }
        Ok(())
    }

    /// Text is charged by the ten bytes.
    fn charge_text(&mut self, bytes: usize) -> Result<(), Failure> {
        self.charge(bytes / 10)
    }
}

#[derive(Debug)]
pub struct Program(Expr);

impl Program {
    pub fn parse(source: &str) -> Result<Self, String> {
        parser::parse(source).map(Self)
    }

    /// Parses, and checks names and types as far as `variables` tell them.
    pub fn compile(source: &str, variables: &[(&str, Ty<'_>)], wanted: &Ty<'_>) -> Result<Self, String> {
        let program = Self::parse(source)?;
        check::check(&program.0, variables, wanted).map(|()| program)
    }

    pub fn mentions(&self, variable: &str) -> bool {
        self.0.mentions(variable)
    }

    pub fn evaluate<'a>(&'a self, variables: &[(&'a str, Val<'a>)], budget: &mut Budget) -> Outcome<'a> {
        budget.rule_started_at = budget.spent;
        eval::Evaluator { scope: variables.to_vec(), budget }.eval(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(source: &str) -> Result<bool, Failure> {
        let program = Program::compile(source, &[], &Ty::Bool).map_err(Failure::Error)?;
        program.evaluate(&[], &mut Budget::default()).map(|value| matches!(value, Val::Bool(true)))
    }

    #[test]
    fn errors_are_absorbed_only_where_the_answer_is_already_known() {
        assert_eq!(run("1 / 0 == 1 || true"), Ok(true));
        assert_eq!(run("[0, 1].exists(x, 1 / x == 1)"), Ok(true));
        assert_eq!(run("1 / 0 == 1 || false"), fail("division by zero"));
        assert_eq!(run("9223372036854775807 + 1 > 0"), fail("integer overflow"));
    }

    #[test]
    fn runaway_expressions_exhaust_the_budget() {
        let doubling =
            format!("cel.bind(a, 'xxxxxxxxxx', {}a.size() > 0{}", "cel.bind(a, a + a, ".repeat(40), ")".repeat(41));
        let sharing = format!("cel.bind(a, [1], {}a == a{}", "cel.bind(a, [a, a], ".repeat(40), ")".repeat(41));
        let nested = "lists.range(1000).all(a, lists.range(1000).all(b, lists.range(1000).all(c, true))) || true";
        for source in [&doubling, &sharing, nested, "lists.range(9000000000).size() > 0"] {
            assert!(matches!(run(source), Err(Failure::OverBudget(_))), "{source}");
        }
    }

    #[test]
    fn deep_expressions_are_refused_before_they_can_overflow_the_stack() {
        for source in [
            "(".repeat(50_000),
            format!("1{}", "+1".repeat(40_000)),
            format!("a{}", ".b".repeat(40_000)),
            "!".repeat(50_000),
        ] {
            assert!(Program::parse(&source).is_err());
        }
    }

    #[test]
    fn time_that_the_thread_spends_waiting_is_not_charged() {
        let program = Program::parse("lists.range(5000).all(a, a >= 0)").unwrap();
        let mut budget = Budget::default();
        assert!(program.evaluate(&[], &mut budget).is_ok());
        std::thread::sleep(limits::CEL_CPU_TIME + Duration::from_millis(100));
        assert!(program.evaluate(&[], &mut budget).is_ok());
    }
}
