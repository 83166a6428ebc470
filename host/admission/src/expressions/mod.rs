//! The CEL of match conditions and policies: what it may refer to, and how it is run.

mod compile;
mod evaluate;

pub use self::compile::{Compiler, Expression, Purpose};
pub(crate) use self::evaluate::{Evaluation, Inputs, Trouble, conditions_hold};
