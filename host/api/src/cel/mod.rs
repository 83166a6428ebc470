//! The Common Expression Language, with Kubernetes' libraries, type checks and costs.
//!
//! It is our own because the available crates have neither the checks nor the costs. An expression is parsed
//! (`syntax`), checked and priced (`analysis`), and then evaluated (`eval`). It can be evaluated without having passed
//! the checks, so a rule that an earlier release accepted still runs.

mod analysis;
mod budget;
mod described;
mod equality;
mod eval;
mod library;
mod syntax;
mod types;
mod value;

pub use self::budget::{Budget, Limit};
pub use self::eval::Activation;
use self::library::Overload;
pub use self::library::authorizer::{AccessCheck, Decision};
pub use self::library::quantity::whole_quantity;
use self::syntax::Tree;
pub use self::types::Type;
pub use self::value::Val;
use crate::pattern::Allowance;
use crate::shape::Shape;

/// Why an expression has no value. Only an `Error` is ever absorbed by `||`, `&&` or a macro.
#[derive(Debug, Clone, PartialEq)]
pub enum Failure {
    Error(String),
    OverBudget(Limit),
    /// The caller is to ask the authorizer, and evaluate again with the decision in the [`Activation`].
    Undecided(Box<AccessCheck>),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Error(message) => f.write_str(message),
            Self::OverBudget(limit) => limit.fmt(f),
            Self::Undecided(_) => f.write_str("there is no authorizer to ask"),
        }
    }
}

pub type Outcome<'a> = Result<Val<'a>, Failure>;

pub const NO_OVERLOAD: &str = "no such overload";

fn fail<T>(message: impl Into<String>) -> Result<T, Failure> {
    Err(Failure::Error(message.into()))
}

fn no_overload<T>() -> Result<T, Failure> {
    fail(NO_OVERLOAD)
}

/// Each accepts all that the one before it does.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Strictness {
    /// What kube-apiserver 1.34 takes in a new expression, which 1.33 must be able to run too.
    New,
    /// What it takes in an expression that is already stored.
    Stored,
    /// Whatever can work here. Plugins may rely on it.
    Lenient,
}

/// What an expression may refer to.
pub struct Declarations<'a> {
    pub variables: Vec<(&'a str, Type<'a>)>,
    pub strictness: Strictness,
    /// The schema that bounds the sizes of the variables.
    pub sizes: Option<Shape<'a>>,
}

/// What the checks find out about an expression that passes them.
#[derive(Debug)]
pub struct Checked<'a> {
    pub result: Type<'a>,
    /// The most that it can cost.
    pub cost: u64,
}

impl<'a> Checked<'a> {
    /// Kubernetes does not take `dyn` for another type, even where it would work.
    pub fn gives(&self, wanted: &Type<'a>, strictness: Strictness) -> bool {
        self.result == *wanted || (strictness == Strictness::Lenient && self.result == Type::Dyn)
    }
}

/// Why an expression does not pass the checks.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    Compilation(String),
    /// A constant in it cannot be evaluated.
    Instantiation(String),
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Compilation(problem) => write!(f, "compilation failed: {problem}"),
            Self::Instantiation(problem) => write!(f, "program instantiation failed: {problem}"),
        }
    }
}

#[derive(Debug)]
pub struct Program {
    source: String,
    tree: Tree,
    /// For each node, the one overload that its types allow. Empty until the expression has passed the checks.
    overloads: Vec<Option<&'static Overload>>,
    /// Whether it may read fields that Kubernetes hides from rules.
    is_lenient: bool,
}

impl Program {
    pub fn parse(source: &str) -> Result<Self, Refusal> {
        Self::parse_within(source, &mut Allowance::default())
    }

    /// For one of several expressions whose patterns share a limit.
    pub fn parse_within(source: &str, patterns: &mut Allowance) -> Result<Self, Refusal> {
        let tree = syntax::parse(source, patterns)
            .map_err(|issue| Refusal::Compilation(syntax::describe(source, vec![issue])))?;
        Ok(Self { source: source.into(), tree, overloads: Vec::new(), is_lenient: true })
    }

    pub fn check<'a>(&mut self, declarations: &Declarations<'a>) -> Result<Checked<'a>, Refusal> {
        let typed = analysis::check(&self.tree, declarations)
            .map_err(|issues| Refusal::Compilation(syntax::describe(&self.source, issues)))?;
        analysis::check_constants(&self.tree.root, declarations.strictness).map_err(Refusal::Instantiation)?;
        let only = |overloads: &Vec<&'static Overload>| if let [only] = overloads[..] { Some(only) } else { None };
        self.overloads = typed.overloads.iter().map(only).collect();
        self.is_lenient = declarations.strictness == Strictness::Lenient;
        let cost = analysis::estimate(&self.tree.root, &typed, declarations.sizes);
        Ok(Checked { result: typed.of(&self.tree.root).clone(), cost })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn mentions(&self, variable: &str) -> bool {
        self.tree.root.mentions(variable)
    }
}

pub fn is_identifier(name: &str) -> bool {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_word && name.starts_with(|first: char| !first.is_ascii_digit()) && !syntax::RESERVED.contains(&name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits;

    fn run(source: &str, budget: &mut Budget) -> Result<bool, Failure> {
        let program = Program::parse(source).unwrap();
        Activation::new(Vec::new()).evaluate(&program, budget).map(|value| matches!(value, Val::Bool(true)))
    }

    #[test]
    fn errors_are_absorbed_only_where_the_answer_is_already_known() {
        let run = |source| run(source, &mut Budget::default());
        assert_eq!(run("1 / 0 == 1 || true"), Ok(true));
        assert_eq!(run("[0, 1].exists(x, 1 / x == 1)"), Ok(true));
        assert_eq!(run("1 / 0 == 1 || false"), fail("division by zero"));
        assert_eq!(run("9223372036854775807 + 1 > 0"), fail("integer overflow"));
    }

    #[test]
    fn runaway_expressions_exhaust_the_budget() {
        let forty_times = |first: &str, step: &str, last: &str| {
            format!("cel.bind(a, {first}, {}{last}{}", format!("cel.bind(a, {step}, ").repeat(40), ")".repeat(41))
        };
        for source in [
            &forty_times("'xxxxxxxxxx'", "a + a", "a.size() > 0"),
            &forty_times("[1]", "a + a", "a.size() > 0"),
            &forty_times("'xx'", "a.replace('x', a)", "a.size() > 0"),
            &forty_times("[1]", "[a, a]", "a == a"),
            &forty_times("[1]", "[a, a]", "'%s'.format([a]) == ''"),
            &forty_times("[1]", "[a, a]", "a.flatten(40).size() > 0"),
            "lists.range(1000).all(a, lists.range(1000).all(b, lists.range(1000).all(c, true))) || true",
            "lists.range(9000000000).size() > 0",
        ] {
            assert!(matches!(run(source, &mut Budget::default()), Err(Failure::OverBudget(_))), "{source}");
        }
    }

    #[test]
    fn deep_expressions_are_refused_before_they_can_overflow_the_stack() {
        for source in [
            "(".repeat(50_000),
            format!("1{}", "+1".repeat(40_000)),
            format!("a{}", ".b".repeat(40_000)),
            "!-".repeat(40_000),
            "a?b:".repeat(20_000),
            "a?".repeat(40_000),
        ] {
            assert!(Program::parse(&source).unwrap_err().to_string().contains("limit"));
        }
    }

    #[test]
    fn values_cannot_be_nested_until_they_overflow_the_stack() {
        let wrap = format!(".map(x, dyn({}x{}))", "[".repeat(100), "]".repeat(100));
        let outcome = run(&format!("[1]{}.all(x, x == x)", wrap.repeat(100)), &mut Budget::default());
        assert!(outcome.unwrap_err().to_string().contains("limit of 250 levels"));
    }

    #[test]
    fn types_that_double_are_refused_before_they_can_fill_the_memory() {
        let mut program = Program::parse(&format!("[1]{}", ".map(a, {a: a})".repeat(60))).unwrap();
        let declarations = Declarations { variables: Vec::new(), strictness: Strictness::New, sizes: None };
        assert!(program.check(&declarations).unwrap_err().to_string().contains("limit"));
    }

    #[test]
    fn time_that_the_thread_spends_waiting_is_not_charged() {
        let mut budget = Budget::default();
        assert_eq!(run("lists.range(9000).all(a, a >= 0)", &mut budget), Ok(true));
        std::thread::sleep(limits::CEL_CPU_TIME + std::time::Duration::from_millis(100));
        assert_eq!(run("lists.range(9000).all(a, a >= 0)", &mut budget), Ok(true));
    }
}
