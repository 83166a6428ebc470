//! Solves for type variables. Where two types both fit, the less specific one wins, as `dyn` does over `int`.

use std::cell::Cell;

use crate::cel::Type;

/// A short expression can double its type at every step, so each operation may visit only so many parts of types.
pub const MOST_PARTS: usize = 1_000;

#[derive(Default)]
pub struct Inference<'a> {
    bindings: Vec<Option<Type<'a>>>,
    /// What the operation in progress has overwritten.
    undo: Vec<(usize, Option<Type<'a>>)>,
    parts_left: Cell<usize>,
    pub has_overflowed: Cell<bool>,
    /// A plugin's schema may use one definition in many places.
    pub are_objects_alike: bool,
}

impl<'a> Inference<'a> {
    /// Makes `count` variables, and returns the number of the first.
    pub fn reserve(&mut self, count: usize) -> usize {
        self.bindings.resize(self.bindings.len() + count, None);
        self.bindings.len() - count
    }

    pub fn fresh(&mut self) -> Type<'a> {
        Type::Variable(self.reserve(1))
    }

    /// Makes each pair agree, or else changes nothing.
    pub fn unify(&mut self, left: &[Type<'a>], right: &[Type<'a>]) -> bool {
        self.parts_left.set(MOST_PARTS);
        self.undo.clear();
        let agree = self.agree_all(left, right);
        while !agree && let Some((variable, before)) = self.undo.pop() {
            self.bindings[variable] = before;
        }
        agree
    }

    pub fn unify_one(&mut self, left: &Type<'a>, right: &Type<'a>) -> bool {
        self.unify(std::slice::from_ref(left), std::slice::from_ref(right))
    }

    /// With what is known of its variables filled in.
    pub fn resolve(&self, given: &Type<'a>) -> Type<'a> {
        self.parts_left.set(MOST_PARTS);
        self.fill(given, false)
    }

    /// As [`Self::resolve`], with `dyn` for the rest.
    pub fn settle(&self, given: &Type<'a>) -> Type<'a> {
        self.parts_left.set(MOST_PARTS);
        self.fill(given, true)
    }

    fn is_spent(&self) -> bool {
        let left = self.parts_left.get().checked_sub(1);
        self.parts_left.set(left.unwrap_or(0));
        self.has_overflowed.set(self.has_overflowed.get() || left.is_none());
        self.has_overflowed.get()
    }

    fn fill(&self, given: &Type<'a>, is_final: bool) -> Type<'a> {
        match given {
            _ if self.is_spent() => Type::Error,
            Type::Variable(variable) => match &self.bindings[*variable] {
                Some(bound) => self.fill(bound, is_final),
                None if is_final => Type::Dyn,
                None => given.clone(),
            },
            Type::Generic(name, parts) => {
                Type::Generic(name, parts.iter().map(|part| self.fill(part, is_final)).collect())
            }
            _ => given.clone(),
        }
    }

    fn agree_all(&mut self, left: &[Type<'a>], right: &[Type<'a>]) -> bool {
        left.len() == right.len() && left.iter().zip(right).all(|(left, right)| self.agree(left, right))
    }

    fn agree(&mut self, left: &Type<'a>, right: &Type<'a>) -> bool {
        match (left, right) {
            _ if self.is_spent() || left == right => true,
            (Type::Variable(_), _) | (_, Type::Variable(_)) => {
                self.bind(right, left).or_else(|| self.bind(left, right)).unwrap_or(false)
            }
            (Type::Dyn | Type::Error, _) | (_, Type::Dyn | Type::Error) => true,
            (Type::Plain("null"), other) | (other, Type::Plain("null")) => other.is_nullable(),
            (Type::Generic("type", _), Type::Generic("type", _)) => true,
            (Type::Generic(a, left), Type::Generic(b, right)) => a == b && self.agree_all(left, right),
            (Type::Generic("wrapper", inner), plain) | (plain, Type::Generic("wrapper", inner)) => inner[0] == *plain,
            (Type::Object(_), Type::Object(_)) => self.are_objects_alike,
            _ => false,
        }
    }

    /// None if `variable` is not one, or would have to contain itself.
    fn bind(&mut self, variable: &Type<'a>, wanted: &Type<'a>) -> Option<bool> {
        let Type::Variable(variable) = *variable else { return None };
        let before = self.bindings[variable].clone();
        let after = match &before {
            Some(bound) if !self.agree(wanted, bound) => return Some(false),
            Some(bound) => more_general(wanted, bound),
            None => wanted,
        };
        if self.contains(after, variable) {
            return before.is_some().then_some(true);
        }
        self.undo.push((variable, self.bindings[variable].replace(after.clone())));
        Some(true)
    }

    fn contains(&self, whole: &Type<'a>, variable: usize) -> bool {
        match whole {
            _ if self.is_spent() => true,
            Type::Variable(other) => {
                *other == variable || self.bindings[*other].as_ref().is_some_and(|bound| self.contains(bound, variable))
            }
            _ => whole.parameters().iter().any(|part| self.contains(part, variable)),
        }
    }
}

/// Of two types that agree.
pub fn more_general<'t, 'a>(first: &'t Type<'a>, second: &'t Type<'a>) -> &'t Type<'a> {
    if covers(first, second) { first } else { second }
}

fn covers<'a>(wide: &Type<'a>, narrow: &Type<'a>) -> bool {
    match (wide, narrow) {
        (Type::Dyn | Type::Variable(_), _) | (Type::Generic("type", _), Type::Generic("type", _)) => true,
        (Type::Generic(a, wide), Type::Generic(b, narrow)) => {
            a == b && wide.iter().zip(narrow.iter()).all(|(wide, narrow)| covers(wide, narrow))
        }
        _ => wide == narrow,
    }
}
