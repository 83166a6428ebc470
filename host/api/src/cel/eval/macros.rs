//! Runs macros. The costs are those of the loops that Kubernetes expands them into.

use std::rc::Rc;

use super::{Evaluator, decide};
use crate::cel::library::price::{self, LIST_COST};
use crate::cel::library::sorted;
use crate::cel::syntax::{Macro, MacroKind};
use crate::cel::value::{self, Entries};
use crate::cel::{Failure, Outcome, Val, fail, no_overload};
use crate::limits::CEL_VALUE_NESTING;

/// An index and an item, or a key and a value.
type Step<'a> = (Val<'a>, Val<'a>);

impl<'a> Evaluator<'a, '_> {
    pub(super) fn expand(&mut self, inner: &'a Macro) -> Outcome<'a> {
        let range = self.eval(&inner.range)?;
        range.check_nesting(CEL_VALUE_NESTING, self.budget)?;
        let body = |this: &mut Self, value: &Val<'a>| {
            this.with(inner, (Val::Null, value.clone()), |this| this.eval(&inner.body))
        };
        match (inner.kind, &range) {
            (MacroKind::Bind, _) => body(self, &range),
            (MacroKind::OptMap | MacroKind::OptFlatMap, Val::Optional(None)) => self.budget.charge(2).map(|()| range),
            (MacroKind::OptMap | MacroKind::OptFlatMap, Val::Optional(Some(content))) => {
                self.budget.charge(1)?;
                let mapped = body(self, content)?;
                if inner.kind == MacroKind::OptFlatMap {
                    return Ok(mapped);
                }
                self.budget.charge(1).map(|()| Val::optional(Some(mapped)))
            }
            (MacroKind::OptMap | MacroKind::OptFlatMap, _) => no_overload(),
            _ => self.repeat(inner, &range),
        }
    }

    fn with<T>(&mut self, inner: &'a Macro, (key, value): Step<'a>, run: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.locals.len();
        if let [first, _] = &inner.variables[..] {
            self.locals.push((first, key));
        }
        self.locals.extend(inner.variables.last().map(|last| (last.as_str(), value)));
        let result = run(self);
        self.locals.truncate(outer);
        result
    }

    /// The body's value, unless the filter leaves this step out.
    fn step(&mut self, inner: &'a Macro, step: Step<'a>, cost: u64) -> Result<Option<Val<'a>>, Failure> {
        self.with(inner, step, |this| {
            let is_kept = inner.filter.as_ref().map_or(Ok(true), |filter| this.truth(filter))?;
            is_kept.then(|| this.budget.charge(cost).and_then(|()| this.eval(&inner.body))).transpose()
        })
    }

    fn repeat(&mut self, inner: &'a Macro, range: &Val<'a>) -> Outcome<'a> {
        let takes_keys = inner.variables.len() == 1 && !range.is_list();
        let steps = range.pairs()?.map(|(key, value)| if takes_keys { (Val::Null, key) } else { (key, value) });
        self.budget.charge(1)?;
        match inner.kind {
            MacroKind::All | MacroKind::Exists => self.quantify(inner, steps),
            MacroKind::ExistsOne => {
                let mut count = 0;
                for step in steps {
                    count += u64::from(self.with(inner, step, |this| this.truth(&inner.body))?);
                }
                self.budget.charge(1 + 2 * count).map(|()| Val::Bool(count == 1))
            }
            MacroKind::TransformMap | MacroKind::TransformMapEntry => self.transform_map(inner, steps),
            _ => {
                let cost = if inner.body.is_constant { 2 } else { LIST_COST + 2 };
                let values: Vec<Val<'a>> =
                    steps.filter_map(|step| self.step(inner, step, cost).transpose()).collect::<Result<_, _>>()?;
                if inner.kind == MacroKind::Map {
                    return Val::list(values, self.budget);
                }
                self.budget.charge(2 + price::sorted(values.len() as u64, values.first()))?;
                sorted(values.into_iter().zip(range.items()).collect(), self.budget)
            }
        }
    }

    fn quantify(&mut self, inner: &'a Macro, mut steps: impl Iterator<Item = Step<'a>>) -> Outcome<'a> {
        let is_exists = inner.kind == MacroKind::Exists;
        let look_at_result = if is_exists { 3 } else { 2 };
        let truths = steps.by_ref().map(|step| {
            self.budget.charge(look_at_result + 1)?;
            self.with(inner, step, |this| this.truth(&inner.body))
        });
        let outcome = decide(is_exists, truths)?;
        self.budget.charge(if steps.next().is_some() { look_at_result } else { 0 }).map(|()| outcome)
    }

    fn transform_map(&mut self, inner: &'a Macro, steps: impl Iterator<Item = Step<'a>>) -> Outcome<'a> {
        let keeps_keys = inner.kind == MacroKind::TransformMap;
        let mut map = Entries::new();
        for (key, value) in steps {
            let entries: Vec<Step<'a>> = match self.step(inner, (key.clone(), value), if keeps_keys { 3 } else { 2 })? {
                None => continue,
                Some(value) if keeps_keys => vec![(key, value)],
                Some(entries) if entries.map_len().is_some() => entries.pairs()?.collect(),
                Some(_) => return no_overload(),
            };
            for (key, value) in entries {
                if !value::insert(&mut map, key.clone(), value, self.budget)? {
                    return fail(format!("insert failed: key {} already exists", crate::shorten(&key.to_text()?, 256)));
                }
            }
        }
        Ok(Val::Map(Rc::new(map)))
    }
}
