//! Operators and functions. Each is declared once, with its signatures, its price and its code.

/// Makes a module's `DEFINITIONS`. Each entry is a name, signatures as [`signature`] reads them, a [`price::Price`],
/// perhaps the least [`Strictness`] that allows it, and a `match` on the arguments.
macro_rules! definitions {
    ($budget:ident; $($name:literal $signatures:literal $price:ident $(in $needs:ident)? { $($arms:tt)* })*) => {
        pub const DEFINITIONS: &[super::Definition] = &[$(super::Definition {
            name: $name,
            signatures: $signatures,
            price: super::price::Price::$price,
            needs: [$(crate::cel::Strictness::$needs,)? crate::cel::Strictness::New][0],
            run: |arguments, #[allow(unused_variables)] $budget| {
                #[allow(unreachable_code)]
                Ok(Some(match arguments { $($arms)* _ => return Ok(None) }))
            },
        }),*];
    };
}

pub mod authorizer;
mod convert;
pub mod format;
mod lists;
mod named_formats;
mod network;
mod operators;
mod optionals;
pub mod price;
mod protobuf;
pub mod quantity;
mod semver;
mod signature;
mod strings;
mod times;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use self::lists::sorted;
pub use self::named_formats::NamedFormat;
use self::price::Price;
pub use self::quantity::Quantity;
use super::{Budget, Failure, NO_OVERLOAD, Outcome, Strictness, Type, Val, fail};

/// None if it does not take these arguments.
type Run = for<'a> fn(&[Val<'a>], &mut Budget) -> Result<Option<Val<'a>>, Failure>;

#[derive(Debug)]
pub struct Definition {
    name: &'static str,
    signatures: &'static str,
    price: Price,
    needs: Strictness,
    run: Run,
}

#[derive(Debug)]
pub struct Overload {
    pub is_method: bool,
    /// A method's receiver is the first.
    pub parameters: Vec<Type<'static>>,
    pub result: Type<'static>,
    pub price: Price,
    pub needs: Strictness,
    run: Run,
}

impl Overload {
    /// The most type variables that a signature has.
    pub const VARIABLES: usize = 2;
}

/// How a call is evaluated.
#[derive(Debug, Clone, Copy)]
pub enum Form {
    /// Its arguments first, and then its code.
    Strict,
    Index {
        is_optional: bool,
    },
    /// The second argument only if the first is an empty optional.
    Or {
        unwraps: bool,
    },
    /// As `Strict`, but free for a constant list.
    In,
}

#[derive(Debug)]
pub struct Function {
    pub form: Form,
    pub overloads: Vec<Overload>,
    definitions: Vec<&'static Definition>,
}

static FUNCTIONS: LazyLock<HashMap<&str, Function>> = LazyLock::new(|| {
    let modules = [
        operators::DEFINITIONS,
        convert::DEFINITIONS,
        optionals::DEFINITIONS,
        strings::DEFINITIONS,
        format::DEFINITIONS,
        lists::DEFINITIONS,
        times::DEFINITIONS,
        network::DEFINITIONS,
        quantity::DEFINITIONS,
        semver::DEFINITIONS,
        named_formats::DEFINITIONS,
        authorizer::DEFINITIONS,
        protobuf::DEFINITIONS,
    ];
    let mut functions = HashMap::new();
    for definition in modules.into_iter().flatten() {
        let form = match definition.name {
            "_[_]" | "_[?_]" => Form::Index { is_optional: definition.name == "_[?_]" },
            "or" | "orValue" => Form::Or { unwraps: definition.name == "orValue" },
            "@in" => Form::In,
            _ => Form::Strict,
        };
        let function = functions.entry(definition.name).or_insert(Function {
            form,
            overloads: Vec::new(),
            definitions: Vec::new(),
        });
        function.overloads.extend(signature::read(definition));
        function.definitions.push(definition);
    }
    functions
});

pub fn find(name: &str) -> Option<&'static Function> {
    FUNCTIONS.get(name)
}

impl Function {
    /// `known` is the overload that the checker found, if the types allow only one.
    pub fn call<'a>(
        &self,
        known: Option<&Overload>,
        arguments: &[Val<'a>],
        is_free: bool,
        budget: &mut Budget,
    ) -> Outcome<'a> {
        budget.read(arguments.iter().map(Val::bytes).sum())?;
        let others = if known.is_some() { &[][..] } else { &self.definitions };
        let candidates = (known.iter().map(|overload| (overload.run, overload.price)))
            .chain(others.iter().map(|definition| (definition.run, definition.price.without_types())));
        for (run, price) in candidates {
            let Some(outcome) = run(arguments, budget).transpose() else { continue };
            if !is_free && !matches!(outcome, Err(Failure::OverBudget(_))) {
                let cost = price.actual(arguments, outcome.as_ref().unwrap_or(&Val::Null), budget)?;
                budget.charge(cost)?;
            }
            return outcome;
        }
        budget.charge(1)?;
        match self.definitions[0].name {
            name if name.starts_with(char::is_alphabetic) => fail(format!("{NO_OVERLOAD}: {name}")),
            _ => fail(NO_OVERLOAD),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_signature_names_only_known_types() {
        for (name, function) in super::FUNCTIONS.iter() {
            assert!(!function.overloads.is_empty() && !format!("{:?}", function.overloads).contains("Error"), "{name}");
        }
    }
}
