//! What is known of an expression before it runs: its types, its constants, and the most that it can cost.

mod check;
mod estimate;
mod inference;
mod literals;
mod places;

pub use self::estimate::estimate;
pub use self::literals::check_constants;
use super::library::Overload;
use super::syntax::{Expr, Issue, Tree};
use super::{Declarations, Strictness, Type};

/// What the checker found, for each node of the tree.
pub struct Typed<'a> {
    types: Vec<Type<'a>>,
    /// Those that a call's arguments allow.
    pub overloads: Vec<Vec<&'static Overload>>,
}

impl<'a> Typed<'a> {
    pub fn of(&self, expr: &Expr) -> &Type<'a> {
        &self.types[expr.id]
    }
}

pub fn check<'a>(tree: &Tree, declarations: &Declarations<'a>) -> Result<Typed<'a>, Vec<Issue>> {
    let is_strict = declarations.strictness < Strictness::Lenient;
    if is_strict && !tree.objections.is_empty() {
        return Err(tree.objections.clone());
    }
    let typed = check::infer(tree, declarations)?;
    let issues = if is_strict { literals::check(&tree.root, &typed) } else { Vec::new() };
    if issues.is_empty() { Ok(typed) } else { Err(issues) }
}
