//! Comparing values. A list's kind in the schema decides how it is compared and added to.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::value::Key;
use super::{Budget, Failure, Outcome, Val, described, fail, no_overload};
use crate::shape::{ListKind, Shape};

/// Where a failure to compare does not fail the expression.
pub fn or_if_error(outcome: Result<bool, Failure>, instead: bool) -> Result<bool, Failure> {
    if let Err(Failure::Error(_)) = outcome { Ok(instead) } else { outcome }
}

impl<'a> Val<'a> {
    /// None where the two have no order.
    pub(super) fn order(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) | (Self::Duration(a), Self::Duration(b)) => Some(a.cmp(b)),
            (Self::String(a), Self::String(b)) => Some(a.cmp(b)),
            (Self::Bytes(a), Self::Bytes(b)) => Some(a.cmp(b)),
            (Self::Bool(a), Self::Bool(b)) => Some(a.cmp(b)),
            (Self::Timestamp(a), Self::Timestamp(b)) => Some(a.utc.cmp(&b.utc)),
            (Self::Int(_) | Self::Uint(_), Self::Int(_) | Self::Uint(_)) => Some(self.key().cmp(&other.key())),
            _ => self.as_double()?.partial_cmp(&other.as_double()?),
        }
    }

    pub(super) fn as_double(&self) -> Option<f64> {
        match self {
            Self::Int(value) => Some(*value as f64),
            Self::Uint(value) => Some(*value as f64),
            Self::Double(value) => Some(*value),
            _ => None,
        }
    }

    /// The schema of a list or map, if one describes it.
    fn shape(&self) -> Option<Shape<'a>> {
        match self {
            Self::JsonList(_, shape) | Self::MergedList(_, shape) | Self::JsonMap(_, shape) => {
                Some(*shape).filter(|shape| !shape.kind().is_empty())
            }
            _ => None,
        }
    }

    /// CEL's own values are unequal to those of another type. Kubernetes' cannot be compared with them.
    pub(super) fn equals(&self, other: &Self, budget: &mut Budget) -> Result<bool, Failure> {
        budget.read(32 + self.bytes().min(other.bytes()))?;
        Ok(match (self, other) {
            (Self::String(a), Self::String(b)) => a == b,
            (Self::Invalid(problem), _) | (_, Self::Invalid(problem)) => return fail(&**problem),
            (Self::Null, Self::Null) | (Self::Optional(None), Self::Optional(None)) => true,
            (Self::Null, _) | (_, Self::Null) => false,
            (Self::Optional(Some(a)), Self::Optional(Some(b))) => a.equals(b, budget)?,
            (Self::Type(a), Self::Type(b)) => a == b,
            (Self::Url(a), Self::Url(b)) => a == b,
            (Self::Ip(a), Self::Ip(b)) => a == b,
            (Self::Cidr(a), Self::Cidr(b)) => a == b,
            (Self::Quantity(a), Self::Quantity(b)) => a.compare(b).is_eq(),
            (Self::Semver(a), Self::Semver(b)) => a.cmp_precedence(b).is_eq(),
            (Self::Format(a), Self::Format(b)) => a.name == b.name,
            (Self::Authorizer(a, first), Self::Authorizer(b, second)) => a == b && first == second,
            (Self::Decision(a), Self::Decision(b)) => a == b,
            (Self::Url(_) | Self::Ip(_) | Self::Cidr(_) | Self::Quantity(_) | Self::Semver(_) | Self::Format(_), _) => {
                return no_overload();
            }
            _ if self.is_list() && other.is_list() => {
                self.list_len() == other.list_len() && self.same_items(other, budget)?
            }
            _ if self.map_len().is_some() && other.map_len().is_some() => {
                self.map_len() == other.map_len() && self.same_entries(other, budget)?
            }
            _ if self.shape().is_some() => return no_overload(),
            _ => self.order(other) == Some(Ordering::Equal),
        })
    }

    /// Compares a part of this list or map.
    fn same_part(&self, own: &Self, theirs: &Self, budget: &mut Budget) -> Result<bool, Failure> {
        let outcome = own.equals(theirs, budget);
        if self.shape().is_some() { outcome } else { or_if_error(outcome, true) }
    }

    fn same_entries(&self, other: &Self, budget: &mut Budget) -> Result<bool, Failure> {
        if let (Self::JsonMap(own, _), Self::JsonMap(theirs, their_shape), Some(shape)) = (self, other, self.shape()) {
            return same_fields((own, shape), (theirs, *their_shape), budget);
        }
        for (key, value) in self.pairs()? {
            let theirs = other.get(&key, true).unwrap_or_default();
            if !theirs.map_or(Ok(false), |theirs| self.same_part(&value, &theirs, budget))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Sets and keyed lists are equal in any order.
    fn same_items(&self, other: &Self, budget: &mut Budget) -> Result<bool, Failure> {
        let mut index = None;
        for (own, theirs) in self.items().zip(other.items()) {
            if self.same_part(&own, &theirs, budget)? {
                continue;
            }
            let Some(shape) = self.shape().filter(|shape| *shape.list_kind() != ListKind::Atomic) else {
                return Ok(false);
            };
            let index = match &mut index {
                Some(index) => index,
                None => index.insert(Index::of(self, shape, budget)?),
            };
            let found = index.find(&theirs, budget)?.and_then(|at| self.item(at));
            if !found.map_or(Ok(false), |own| own.equals(&theirs, budget))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether this list has `wanted` among its items.
    pub(super) fn contains(&self, wanted: &Self, budget: &mut Budget) -> Result<bool, Failure> {
        let mut outcome = Ok(false);
        for item in self.items() {
            match if self.shape().is_some() { item.equals(wanted, budget) } else { wanted.equals(&item, budget) } {
                Ok(false) => {}
                Err(Failure::Error(_)) if self.shape().is_none() => {}
                error @ Err(Failure::Error(_)) => outcome = error,
                decided => return decided,
            }
        }
        outcome
    }

    /// Adding to a set leaves out what it has. Adding to a keyed list replaces the item that has the same key.
    pub(super) fn concatenate(&self, other: &Self, budget: &mut Budget) -> Outcome<'a> {
        budget.allocate_values(self.items().len() + other.items().len())?;
        let Some(shape) = self.shape().filter(|shape| *shape.list_kind() != ListKind::Atomic) else {
            return Ok(Self::List(self.items().chain(other.items()).collect()));
        };
        let mut index = Index::of(self, shape, budget)?;
        let mut items: Vec<Self> = self.items().collect();
        for item in other.items() {
            match (index.find(&item, budget)?, shape.list_kind()) {
                (Some(at), ListKind::Map(_)) => items[at] = item,
                (Some(_), _) => {}
                (None, kind) => {
                    if *kind == ListKind::Set {
                        index.positions.insert(index.identity(&item, budget)?, items.len());
                    }
                    items.push(item);
                }
            }
        }
        Ok(Self::MergedList(items.into(), shape))
    }
}

/// Fields that the schema does not declare are compared as they are. kube-apiserver skips those that one object lacks.
fn same_fields<'a>(
    (own, shape): (&'a Map<String, Value>, Shape<'a>),
    (theirs, their_shape): (&'a Map<String, Value>, Shape<'a>),
    budget: &mut Budget,
) -> Result<bool, Failure> {
    for (key, value) in own {
        let is_same = match (Val::member(own, shape, key, false)?, Val::member(theirs, their_shape, key, false)?) {
            (Some(own), Some(theirs)) => own.equals(&theirs, budget)?,
            (None, None) if described::property(shape, key).is_some() => true,
            (None, None) => theirs.get(key).map_or(Ok(!budget.is_lenient), |theirs| {
                Val::from_json(value, Shape::unknown()).equals(&Val::from_json(theirs, Shape::unknown()), budget)
            })?,
            _ => false,
        };
        if !is_same {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Finds the items of a set or a keyed list.
struct Index<'a> {
    shape: Shape<'a>,
    positions: BTreeMap<Vec<Key<'a>>, usize>,
}

impl<'a> Index<'a> {
    fn of(list: &Val<'a>, shape: Shape<'a>, budget: &mut Budget) -> Result<Self, Failure> {
        let mut index = Self { shape, positions: BTreeMap::new() };
        for (at, item) in list.items().enumerate() {
            index.positions.insert(index.identity(&item, budget)?, at);
        }
        Ok(index)
    }

    fn find(&self, item: &Val<'a>, budget: &mut Budget) -> Result<Option<usize>, Failure> {
        Ok(self.positions.get(&self.identity(item, budget)?).copied())
    }

    fn identity(&self, item: &Val<'a>, budget: &mut Budget) -> Result<Vec<Key<'a>>, Failure> {
        let mut keys = Vec::new();
        match (self.shape.list_kind(), item) {
            (ListKind::Map(names), Val::JsonMap(map, shape)) => {
                for name in names {
                    spell_out(&Val::member(map, *shape, name, true)?.unwrap_or(Val::Null), &mut keys, budget)?;
                }
            }
            _ => spell_out(item, &mut keys, budget)?,
        }
        Ok(keys)
    }
}

/// Writes a value as scalars, with the length of each list and map before its parts.
fn spell_out<'a>(value: &Val<'a>, keys: &mut Vec<Key<'a>>, budget: &mut Budget) -> Result<(), Failure> {
    budget.allocate_values(1)?;
    budget.read(value.bytes())?;
    keys.push(value.key().unwrap_or_else(|| Key::Whole(value.len().unwrap_or(0) as i128)));
    let mut parts = value.pairs().into_iter().flatten();
    parts.try_for_each(|(key, part)| spell_out(&key, keys, budget).and_then(|()| spell_out(&part, keys, budget)))
}
