//! What Kubernetes charges for a call: at most, from its arguments' sizes, and in fact, from their values.

use super::Overload;
use crate::cel::{Budget, Failure, Type, Val};

pub const LIST_COST: u64 = 10;
pub const MAP_COST: u64 = 30;
const MESSAGE_COST: u64 = 40;
/// So high that an expression can ask the authorizer only twice.
const CHECK_COST: u64 = 350_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Price {
    Unit,
    /// These three cost 1, but tell the estimate something of their result.
    Identity,
    Index,
    AddLists,
    AddText,
    Compare,
    Equal,
    InList,
    Affix,
    ToBytes,
    FromBytes,
    Quote,
    Interpolate,
    Contains,
    Matches,
    Find,
    /// One pass over a list or a string.
    Traverse,
    /// One pass, with a result that is no longer.
    Transform,
    Parse,
    ParseAndPrint,
    Replace,
    Split,
    Join,
    ContainsIp,
    ContainsCidr,
    Validate,
    Selector,
    Check,
    Subset,
    SameSet,
    Slice,
    Range,
    Reverse,
    Flatten,
    Distinct,
    Sort,
    Message,
}

/// Bounds on a value's characters, items or entries.
#[derive(Debug, Clone, Copy)]
pub struct Size {
    least: u64,
    pub most: u64,
}

impl Size {
    pub const UNKNOWN: Self = Self::up_to(u64::MAX);

    pub const fn up_to(most: u64) -> Self {
        Self { least: 0, most }
    }

    pub fn exactly(size: u64) -> Self {
        Self { least: size, most: size }
    }

    pub fn union(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), most: self.most.max(other.most) }
    }

    fn plus(self, other: Self) -> Self {
        Self { least: self.least.saturating_add(other.least), most: self.most.saturating_add(other.most) }
    }

    pub fn times(self, other: Self) -> Self {
        Self { least: self.least.saturating_mul(other.least), most: self.most.saturating_mul(other.most) }
    }
}

/// What is known of an argument before the expression runs.
pub struct Argument<'t> {
    pub of_type: &'t Type<'t>,
    pub size: Option<Size>,
    pub item_size: Option<Size>,
    pub literal: Option<i64>,
}

pub fn sum(costs: impl IntoIterator<Item = u64>) -> u64 {
    costs.into_iter().fold(0, u64::saturating_add)
}

/// In floating point, as Kubernetes does it: 30 tenths are a little over 3.
fn scaled(size: u64, factor: f64) -> u64 {
    (size as f64 * factor).ceil() as u64
}

fn reading(characters: u64) -> u64 {
    scaled(characters, 0.1)
}

pub fn matching(text: u64, pattern: u64) -> u64 {
    reading(text.saturating_add(1)).saturating_mul(scaled(pattern, 0.25))
}

fn new_list(work: u64) -> u64 {
    sum([work, 1, LIST_COST])
}

pub fn sorting(items: u64, is_text: bool) -> u64 {
    new_list(scaled(items.saturating_mul(items), if is_text { 2.1 } else { 2.0 }))
}

/// As [`sorting`], but rounded down.
pub fn sorted(items: u64, first: Option<&Val<'_>>) -> u64 {
    new_list((items.saturating_mul(items) as f64 * if first.is_some_and(is_text) { 2.1 } else { 2.0 }) as u64)
}

fn selector(characters: u64) -> u64 {
    sum([LIST_COST, reading(characters), scaled(scaled(characters, 0.5), (LIST_COST + MESSAGE_COST) as f64)])
}

fn is_text(value: &Val<'_>) -> bool {
    matches!(value, Val::String(_) | Val::Bytes(_))
}

impl Price {
    /// CEL's own prices belong to overloads, so a call that the checker could not narrow to one costs 1.
    pub fn without_types(self) -> Self {
        use Price::*;
        match self {
            AddText | Compare | InList | FromBytes | ToBytes | Sort => Unit,
            _ => self,
        }
    }

    /// The most that a call can cost, and the size of its result.
    pub fn estimate(self, overload: &Overload, arguments: &[Argument<'_>]) -> (u64, Option<Size>) {
        let size = |at: usize| arguments.get(at).and_then(|argument| argument.size).unwrap_or(Size::UNKNOWN);
        let literal = |at: usize| arguments.get(at).and_then(|argument| argument.literal);
        let count = |at: usize, otherwise| literal(at).map_or(otherwise, |count| count.max(0).cast_unsigned());
        let (first, second) = (size(0).most, size(1).most);
        let item = || (arguments[0].of_type.parameters().first(), arguments[0].item_size.unwrap_or(Size::UNKNOWN));
        let takes_text = overload.parameters.get(1) == Some(&Type::STRING);
        let made = |size: Size| (new_list(scaled(size.most, 1.0)), Some(size));
        let cost = match self {
            Self::Unit | Self::Identity | Self::Index => 1,
            Self::AddLists => return (1, Some(size(0).plus(size(1)))),
            Self::AddText => return (reading(sum([first, second])), Some(size(0).plus(size(1)))),
            Self::Equal => estimate_equality(arguments).unwrap_or(reading(first.min(second))),
            Self::Compare => reading(first.min(second)),
            Self::InList => scaled(second, 1.0),
            Self::Affix => reading(second),
            Self::ToBytes => return (reading(first), Some(Size { most: first.wrapping_mul(4), ..size(0) })),
            Self::FromBytes => return (reading(first), Some(Size { least: size(0).least / 4, most: first })),
            Self::Quote => {
                return (
                    reading(first),
                    Some(Size { least: size(0).least + 2, most: first.wrapping_mul(2).wrapping_add(2) }),
                );
            }
            Self::Interpolate | Self::Parse => reading(first),
            Self::Contains => reading(first).saturating_mul(reading(second)),
            Self::Matches => matching(first, second),
            Self::Find => return (matching(first, second), Some(Size::up_to(first))),
            Self::Traverse => match item() {
                (Some(item), size) => first.saturating_mul(1 + if item.is_text() { reading(size.most) } else { 0 }),
                (None, _) => reading(first),
            },
            Self::Transform => return (reading(first), Some(size(0))),
            Self::ParseAndPrint => scaled(first, 0.2),
            Self::Replace => return (scaled(first, 0.2), Some(replaced(size(0), size(1), size(2)))),
            Self::Split => {
                return (scaled(first, 0.2), Some(Size::up_to(literal(2).map_or(first, i64::cast_unsigned))));
            }
            Self::Join => {
                let texts = if let (Some(_), item) = item() { size(0).times(item) } else { Size::exactly(0) };
                let gaps = Size { least: size(0).least.saturating_sub(1), most: first.saturating_sub(1) };
                let joined = if arguments.len() > 1 { texts.plus(gaps.times(size(1))) } else { texts };
                return (reading(joined.most), Some(joined));
            }
            Self::ContainsIp => 4 + if takes_text { reading(second) } else { 0 },
            Self::ContainsCidr => 7 + if takes_text { reading(second) } else { 0 },
            Self::Validate => scaled(reading(second), 32.0),
            Self::Selector => selector(second),
            Self::Check => CHECK_COST,
            Self::Subset => sum([1, scaled(first.saturating_mul(second), 1.0)]),
            Self::SameSet => sum([1, scaled(first.saturating_mul(second), 2.0)]),
            Self::Slice => return made(Size::exactly(count(2, first).wrapping_sub(count(1, 0)))),
            Self::Range => return made(Size::exactly(count(0, u64::MAX))),
            Self::Reverse => return made(size(0)),
            Self::Flatten => {
                let depth = if arguments.len() > 1 { count(1, u64::MAX) } else { 1 };
                return (new_list(scaled(first, depth as f64)), Some(size(0)));
            }
            Self::Distinct | Self::Sort => {
                let is_text = overload.result.parameters().iter().any(Type::is_text);
                return (sorting(first, is_text), Some(size(0).times(size(0))));
            }
            Self::Message => MESSAGE_COST,
        };
        (cost, None)
    }

    pub fn actual(self, arguments: &[Val<'_>], result: &Val<'_>, budget: &mut Budget) -> Result<u64, Failure> {
        let size = |at: usize| arguments.get(at).map_or(0, actual_size);
        let parsing = || if matches!(arguments.get(1), Some(Val::String(_))) { reading(size(1)) } else { 0 };
        Ok(match (self, arguments) {
            (Self::Unit | Self::Identity | Self::Index | Self::AddLists, _) => 1,
            (Self::Equal, [Val::Ip(_) | Val::Cidr(_), _]) => 1,
            (Self::Equal | Self::Compare, _) => reading(size(0).min(size(1))),
            (Self::AddText, _) => reading(size(0) + size(1)),
            (Self::InList, _) => size(1),
            (Self::Affix | Self::ToBytes | Self::FromBytes | Self::Quote | Self::Interpolate, _) => reading(size(0)),
            (Self::Transform | Self::Parse, _) => reading(size(0)),
            (Self::Contains, _) => reading(size(0)) * reading(size(1)),
            (Self::Matches | Self::Find, _) => matching(size(0), size(1)),
            (Self::Traverse, _) => traversal(&arguments[0], budget)?,
            (Self::ParseAndPrint | Self::Replace | Self::Split, _) => reading(2 * size(0)),
            (Self::Join, _) => reading(2 * actual_size(result)),
            (Self::ContainsIp, _) => reading(2 * size(0)) + parsing(),
            (Self::ContainsCidr, _) => reading(2 * size(0)) + reading(size(0)) + 1 + parsing(),
            (Self::Validate, [Val::Format(format), _]) => matching(size(1), format.pattern_size),
            (Self::Validate, _) => 1,
            (Self::Selector, _) => selector(size(1)),
            (Self::Check, _) => CHECK_COST,
            (Self::Subset, _) => 1 + size(0) * size(1),
            (Self::SameSet, _) => 1 + 2 * size(0) * size(1),
            (Self::Slice | Self::Range | Self::Reverse, _) => new_list(actual_size(result)),
            (Self::Flatten, [_, Val::Int(depth)]) => new_list(size(0).saturating_mul(depth.unsigned_abs())),
            (Self::Flatten, _) => new_list(size(0)),
            (Self::Distinct | Self::Sort, _) => sorted(size(0), arguments[0].item(0).as_ref()),
            (Self::Message, _) => MESSAGE_COST,
        })
    }
}

/// For Kubernetes' own types, which have no length.
fn estimate_equality(arguments: &[Argument<'_>]) -> Option<u64> {
    match (arguments[0].of_type, arguments[1].of_type) {
        (Type::Plain(a), Type::Plain(b)) if a != b || !a.contains('.') => None,
        (Type::Plain("kubernetes.NamedFormat"), Type::Plain(_)) => Some(reading(64)),
        (Type::Plain("kubernetes.URL"), Type::Plain(_)) => Some(reading(arguments[1].size.map_or(1, |size| size.most))),
        (Type::Plain(_), Type::Plain(_)) => Some(1),
        _ => None,
    }
}

/// The size of `text` once each `old` in it is `new`.
fn replaced(text: Size, old: Size, new: Size) -> Size {
    let bound = |text: u64, old: u64, new: u64, only_shrinks_or_grows: bool| match old {
        0 => sum([text.saturating_add(1).saturating_mul(new), text]),
        _ if only_shrinks_or_grows => text,
        _ => ((text as f64 / old as f64).ceil() as u64).saturating_mul(new),
    };
    Size {
        least: bound(text.least, old.most, new.least, old.most <= new.least),
        most: bound(text.most, old.least, new.most, new.most <= old.least),
    }
}

pub fn actual_size(value: &Val<'_>) -> u64 {
    match value {
        Val::Optional(Some(inner)) => actual_size(inner),
        Val::Ip(ip) => {
            if ip.is_ipv4() {
                4
            } else {
                16
            }
        }
        Val::Cidr(network) => network.prefix_len().div_ceil(8).into(),
        _ => value.len().unwrap_or(1) as u64,
    }
}

fn traversal(value: &Val<'_>, budget: &mut Budget) -> Result<u64, Failure> {
    budget.work(1)?;
    let Ok(mut pairs) = value.pairs() else { return Ok(if is_text(value) { value.bytes() as u64 / 10 } else { 1 }) };
    pairs.try_fold(0, |cost, (key, part)| {
        Ok(cost + traversal(&part, budget)? + if value.is_list() { 0 } else { traversal(&key, budget)? })
    })
}
