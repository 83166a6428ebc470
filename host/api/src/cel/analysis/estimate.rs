//! The most that an expression can cost, as kube-apiserver estimates it.

use super::Typed;
use super::places::{Place, Places, Step};
use crate::cel::Type;
use crate::cel::library::price::{self, Argument, LIST_COST, MAP_COST, Price, Size, sum};
use crate::cel::syntax::{Access, Call, Expr, Field, Kind, Literal, Macro, MacroKind};
use crate::shape::Shape;

pub fn estimate(root: &Expr, typed: &Typed<'_>, sizes: Option<Shape<'_>>) -> u64 {
    Estimator { typed, places: Places::new(sizes), scope: Vec::new() }.visit(root).cost
}

#[derive(Clone, Copy, Default)]
struct Estimate {
    cost: u64,
    /// If the expression itself tells it. Otherwise its place in the schema may.
    size: Option<Size>,
    place: Place,
    /// For a variable whose place tells nothing.
    size_of_source: Option<Size>,
    /// For a list or map that the expression makes.
    entries: Option<Entries>,
}

#[derive(Clone, Copy)]
struct Entries {
    is_list: bool,
    key: Size,
    value: Size,
}

impl Entries {
    fn union(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.zip(b).map(|(a, b)| Self { is_list: a.is_list, key: a.key.union(b.key), value: a.value.union(b.value) })
    }
}

fn costing(cost: u64) -> Estimate {
    Estimate { cost, ..Estimate::default() }
}

struct Estimator<'e, 'a, 's> {
    typed: &'e Typed<'a>,
    places: Places<'e, 's>,
    scope: Vec<(&'e str, Estimate)>,
}

impl<'e> Estimator<'e, '_, '_> {
    fn size(&self, expr: &Expr, estimate: &Estimate) -> Option<Size> {
        (estimate.size.or_else(|| self.places.largest(estimate.place, None).map(Size::up_to)))
            .or_else(|| self.typed.of(expr).is_scalar().then_some(Size::exactly(1)))
            .or(estimate.size_of_source)
    }

    /// Settles the size at once, before a later path can overwrite this one's.
    fn sized(&mut self, expr: &'e Expr) -> Estimate {
        let estimate = self.visit(expr);
        Estimate { size: self.size(expr, &estimate), ..estimate }
    }

    fn visit(&mut self, expr: &'e Expr) -> Estimate {
        match &expr.kind {
            Kind::Literal(literal) => {
                let size = match literal {
                    Literal::String(text) => text.chars().count(),
                    Literal::Bytes(bytes) => bytes.len(),
                    _ => 1,
                };
                Estimate { size: Some(Size::exactly(size as u64)), ..costing(0) }
            }
            Kind::Name(name) => match self.scope.iter().rfind(|(bound, _)| bound == name) {
                Some((_, variable)) => *variable,
                None => Estimate { place: self.places.extend(Place::default(), Step::Field(name)), ..costing(1) },
            },
            Kind::List(items) => self.collection(items.iter().map(|item| (None, &item.value)).collect(), true),
            Kind::Map(all) => self.collection(all.iter().map(|(key, item)| (Some(key), &item.value)).collect(), false),
            Kind::Select(target, field) => self.select(target, field),
            Kind::Call(call) => self.call(expr, call),
            Kind::Logic { terms, .. } => costing(sum(terms.iter().map(|term| self.visit(term).cost))),
            Kind::Conditional(parts) => self.conditional(parts),
            Kind::Macro(inner) if inner.kind.is_single() => self.single(expr, inner),
            Kind::Macro(inner) => self.comprehension(inner),
        }
    }

    fn conditional(&mut self, parts: &'e [Expr; 3]) -> Estimate {
        let [condition, then, otherwise] = parts.each_ref().map(|part| self.sized(part));
        Estimate {
            size: Some(then.size.unwrap_or(Size::UNKNOWN).union(otherwise.size.unwrap_or(Size::UNKNOWN))),
            entries: Entries::union(then.entries, otherwise.entries),
            ..costing(sum([condition.cost, then.cost.max(otherwise.cost)]))
        }
    }

    fn collection(&mut self, parts: Vec<(Option<&'e Expr>, &'e Expr)>, is_list: bool) -> Estimate {
        let mut cost = if is_list { LIST_COST } else { MAP_COST };
        let mut entries = None;
        for (key, value) in &parts {
            let [key, value] = [*key, Some(*value)].map(|part| {
                let part =
                    part.map_or(Estimate { size: Some(Size::exactly(1)), ..costing(0) }, |part| self.sized(part));
                cost = sum([cost, part.cost]);
                part.size.unwrap_or(Size::UNKNOWN)
            });
            let next = Some(Entries { is_list, key, value });
            entries = Entries::union(entries.or(next), next);
        }
        let none = Entries { is_list, key: Size::exactly(is_list.into()), value: Size::exactly(0) };
        Estimate { size: Some(Size::exactly(parts.len() as u64)), entries: entries.or(Some(none)), ..costing(cost) }
    }

    fn select(&mut self, target: &'e Expr, field: &'e Field) -> Estimate {
        let from = self.visit(target);
        let is_known = matches!(self.typed.of(target), Type::Object(_) | Type::Generic("map", _));
        match field.access {
            Access::Presence => costing(from.cost),
            Access::Optional => costing(sum([from.cost, 1])),
            Access::Plain => Estimate {
                place: self.places.extend(from.place, Step::Field(&field.name)),
                ..costing(sum([from.cost, is_known.into()]))
            },
        }
    }

    fn call(&mut self, expr: &'e Expr, call: &'e Call) -> Estimate {
        let (receiver, rest) = call.arguments.split_at(call.is_method.into());
        let mut given: Vec<Estimate> = rest.iter().chain(receiver).map(|argument| self.sized(argument)).collect();
        given.rotate_right(receiver.len());
        let arguments: Vec<Argument<'_>> = (call.arguments.iter().zip(&given))
            .map(|(argument, estimate)| Argument {
                of_type: self.typed.of(argument),
                size: estimate.size,
                item_size: self.places.largest(estimate.place, Some(Step::Items)).map(Size::up_to),
                literal: if let Kind::Literal(Literal::Int(value)) = argument.kind { Some(value) } else { None },
            })
            .collect();
        let mut result = costing(0);
        for overload in &self.typed.overloads[expr.id] {
            let (cost, size) = overload.price.estimate(overload, &arguments);
            result.cost = result.cost.max(cost);
            result.size = result.size.zip(size).map(|(a, b)| a.union(b)).or(result.size).or(size);
            match overload.price {
                Price::Identity => (result.size, result.entries) = (given[0].size, given[0].entries),
                Price::AddLists | Price::AddText => result.entries = Entries::union(given[0].entries, given[1].entries),
                Price::Index => {
                    result.size = given[0].entries.map(|entries| entries.value).or(result.size);
                    result.place = self.places.extend(given[0].place, Step::Items);
                }
                _ => {}
            }
            result.size = self.size(expr, &result);
        }
        Estimate { cost: sum(given.iter().map(|argument| argument.cost).chain([result.cost])), ..result }
    }

    fn single(&mut self, expr: &'e Expr, inner: &'e Macro) -> Estimate {
        let range = self.visit(&inner.range);
        let variable = if inner.kind == MacroKind::Bind { Estimate { cost: 1, ..range } } else { costing(1) };
        self.scope.push((&inner.variables[0], variable));
        let body = self.sized(&inner.body);
        self.scope.pop();
        if inner.kind == MacroKind::Bind {
            return Estimate { cost: sum([LIST_COST, range.cost, body.cost]), ..body };
        }
        // It stands for `range.hasValue() ? optional.of(BODY, of range.value()) : optional.none()`.
        let calls = if inner.kind == MacroKind::OptMap { 3 } else { 2 };
        let own = self.size(expr, &costing(0)).unwrap_or(Size::UNKNOWN);
        let size = if inner.kind == MacroKind::OptMap { own } else { own.union(body.size.unwrap_or(Size::UNKNOWN)) };
        Estimate { size: Some(size), ..costing(sum([range.cost, range.cost, calls, LIST_COST, body.cost])) }
    }

    fn declare(&mut self, inner: &'e Macro, range: &Estimate) {
        let is_list = range.entries.map_or(self.typed.of(&inner.range).name() == "list", |entries| entries.is_list);
        let key = (if is_list { Step::Indices } else { Step::Keys }, range.entries.map(|entries| entries.key));
        let value = (Step::Items, range.entries.map(|entries| entries.value));
        let sources = if is_list && inner.variables.len() == 1 { [value, value] } else { [key, value] };
        for (name, (step, size_of_source)) in inner.variables.iter().zip(sources) {
            let place = self.places.extend(range.place, step);
            self.scope.push((name, Estimate { place, size_of_source, ..costing(1) }));
        }
    }

    fn comprehension(&mut self, inner: &'e Macro) -> Estimate {
        let range = self.visit(&inner.range);
        let outer = self.scope.len();
        self.declare(inner, &range);
        let filter = inner.filter.as_ref().map_or(0, |filter| self.visit(filter).cost);
        let body = self.sized(&inner.body);
        self.scope.truncate(outer);
        // `sortBy` puts its list into a variable, whose place counts before the size that it was given.
        let placed = self.places.largest(range.place, None).filter(|_| inner.kind == MacroKind::SortBy);
        let count = placed.map(Size::up_to).or_else(|| self.size(&inner.range, &range)).unwrap_or(Size::UNKNOWN);
        // What the loop that the macro stands for costs once, and for each item.
        let (once, each) = match inner.kind {
            MacroKind::All => (1, 3),
            MacroKind::Exists => (1, 4),
            MacroKind::ExistsOne => (2, 2),
            MacroKind::TransformMap => (MAP_COST + 1, 3),
            MacroKind::TransformMapEntry => (MAP_COST + 1, 2),
            MacroKind::SortBy => {
                let ranks = self.typed.of(&inner.body);
                let sorting = price::sorting(count.most, ranks.is_text() || *ranks == Type::Dyn);
                (sum([2 * LIST_COST + 3, sorting]), LIST_COST + 2)
            }
            _ => (LIST_COST + 1, LIST_COST + 2),
        };
        let cost = sum([range.cost, once, count.most.saturating_mul(sum([each, filter, body.cost]))]);
        let value = Size::exactly(0).union(body.size.unwrap_or(Size::UNKNOWN));
        let entries = (inner.kind == MacroKind::Map).then_some(Entries { is_list: true, key: Size::exactly(1), value });
        let size = match inner.kind {
            MacroKind::All | MacroKind::Exists | MacroKind::ExistsOne => Size::exactly(1),
            MacroKind::SortBy => count.times(count),
            _ => count,
        };
        Estimate { size: Some(size), entries, ..costing(cost) }
    }
}
