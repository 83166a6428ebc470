//! Strings and regular expressions. Positions count characters.

use std::borrow::Cow;

use super::price;
use crate::cel::Val::{self, Bool, Int};
use crate::cel::{Budget, Failure, Outcome, fail, no_overload};
use crate::go::escape_letter;
use crate::pattern::{self, Pattern};

/// Compiling a pattern takes about this many steps.
const COMPILING: usize = 20_000;

definitions! { budget;
    "contains" "string.(string) bool" Contains {
        [Val::String(text), Val::String(part)] => Bool(text.contains(&**part)),
    }
    "startsWith" "string.(string) bool" Affix {
        [Val::String(text), Val::String(part)] => Bool(text.starts_with(&**part)),
    }
    "endsWith" "string.(string) bool" Affix { [Val::String(text), Val::String(part)] => Bool(text.ends_with(&**part)), }
    "lowerAscii" "string.() string" Transform {
        [Val::String(text)] => Val::string(text.to_ascii_lowercase(), budget)?,
    }
    "upperAscii" "string.() string" Transform {
        [Val::String(text)] => Val::string(text.to_ascii_uppercase(), budget)?,
    }
    "trim" "string.() string" Transform { [Val::String(text)] => Val::string(text.trim(), budget)?, }
    "strings.quote" "(string) string" Quote { [Val::String(text)] => Val::string(quote(text), budget)?, }
    "charAt" "string.(int) string" Unit {
        [Val::String(text), Int(at)] => {
            Val::string(text[offset(text, *at)?..].chars().take(1).collect::<String>(), budget)?
        }
    }
    "indexOf" "string.(string) int; string.(string int) int" Traverse {
        [Val::String(text), Val::String(part)] => position(text, text.find(&**part)),
        [Val::String(text), Val::String(part), Int(from)] => {
            search(text, part, *from, |from| text[from..].find(&**part).map(|at| from + at))?
        }
    }
    "lastIndexOf" "string.(string) int; string.(string int) int" Traverse {
        [Val::String(text), Val::String(part)] => position(text, text.rfind(&**part)),
        [Val::String(text), Val::String(part), Int(from)] => {
            search(text, part, *from, |from| crate::shorten(text, from + part.len()).rfind(&**part))?
        }
    }
    "substring" "string.(int) string; string.(int int) string" Transform {
        [Val::String(text), Int(from)] => Val::string(&text[offset(text, *from)?..], budget)?,
        [Val::String(_), Int(from), Int(to)] if from > to => {
            fail(format!("invalid substring range. start: {from}, end: {to}"))?
        }
        [Val::String(text), Int(from), Int(to)] => {
            Val::string(&text[offset(text, *from)?..offset(text, *to)?], budget)?
        }
    }
    "replace" "string.(string string) string; string.(string string int) string" Replace {
        [Val::String(text), Val::String(old), Val::String(new), count @ ..] => {
            let count = text.matches(&**old).take(at_most(count)?).count();
            budget.allocate(count.saturating_mul(new.len()))?;
            Val::string(text.replacen(&**old, new, count), budget)?
        }
    }
    "split" "string.(string) list<string>; string.(string int) list<string>" Split {
        [Val::String(text), Val::String(separator), count @ ..] => split(text, separator, at_most(count)?, budget)?,
    }
    "join" "list<string>.() string; list<string>.(string) string" Join {
        [list] if list.is_list() => join(list, "", budget)?,
        [list, Val::String(separator)] if list.is_list() => join(list, separator, budget)?,
    }
    "matches" "string.(string) bool" Matches {
        [Val::String(text), source] => Bool(regex(source, text, budget)?.is_match(text)),
    }
    "matches" "(string string) bool" Unit {
        [Val::String(text), source] => Bool(regex(source, text, budget)?.is_match(text)),
    }
    "find" "string.(string) string" Find {
        [Val::String(text), source] => {
            Val::string(regex(source, text, budget)?.find_all(text).next().unwrap_or_default(), budget)?
        }
    }
    "findAll" "string.(string) list<string>; string.(string int) list<string>" Find {
        [Val::String(text), source, count @ ..] => {
            find_all(&*regex(source, text, budget)?, text, at_most(count)?, budget)?
        }
    }
}

fn offset(text: &str, position: i64) -> Result<usize, Failure> {
    let mut offsets = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    usize::try_from(position)
        .ok()
        .and_then(|position| offsets.nth(position))
        .map_or_else(|| fail(format!("index out of range: {position}")), Ok)
}

fn position<'a>(text: &str, found: Option<usize>) -> Val<'a> {
    found.map_or(Int(-1), |at| Val::count(text[..at].chars().count()))
}

/// The empty string is found wherever the search starts, and nothing else is found from the end.
fn search<'a>(text: &str, part: &str, from: i64, find: impl Fn(usize) -> Option<usize>) -> Outcome<'a> {
    match offset(text, from) {
        _ if part.is_empty() => Ok(Int(from)),
        Err(failure) if from < 0 => Err(failure),
        start => Ok(position(text, start.ok().filter(|start| *start < text.len()).and_then(find))),
    }
}

/// An optional count, where a negative one means no limit.
fn at_most(rest: &[Val<'_>]) -> Result<usize, Failure> {
    match rest {
        [] => Ok(usize::MAX),
        [Int(count)] => Ok(usize::try_from(*count).unwrap_or(usize::MAX)),
        _ => no_overload(),
    }
}

fn split<'a>(text: &str, separator: &str, most: usize, budget: &mut Budget) -> Outcome<'a> {
    if !separator.is_empty() {
        return Val::strings(text.splitn(most, separator), budget);
    }
    let characters = text.char_indices().take(most).zip(1..);
    Val::strings(
        characters.map(|((at, c), nth)| if nth == most { &text[at..] } else { &text[at..at + c.len_utf8()] }),
        budget,
    )
}

fn join<'a>(list: &Val<'a>, separator: &str, budget: &mut Budget) -> Outcome<'a> {
    let mut joined = String::new();
    for (index, item) in list.items().enumerate() {
        let Val::String(text) = &item else { return fail(format!("join: invalid input of type {}", item.type_name())) };
        budget.work(1).and(budget.allocate(separator.len() + text.len()))?;
        joined.extend([if index > 0 { separator } else { "" }, text]);
    }
    Val::string(joined, budget)
}

/// To find each match, the engine may read all the rest of the text.
fn find_all<'a>(regex: &Pattern, text: &str, most: usize, budget: &mut Budget) -> Outcome<'a> {
    let keep = |found| budget.work(text.len()).and(budget.allocate_values(1)).and_then(|()| Val::string(found, budget));
    regex.find_all(text).take(most).map(keep).collect::<Result<_, _>>().map(Val::List)
}

fn quote(text: &str) -> String {
    let escaped =
        text.chars().flat_map(|c| escape_letter(c).map_or([None, Some(c)], |letter| [Some('\\'), Some(letter)]));
    format!("\"{}\"", escaped.flatten().collect::<String>())
}

/// A match cannot be interrupted, so one that will cost too much is not begun.
fn regex<'a>(source: &Val<'a>, text: &str, budget: &mut Budget) -> Result<Cow<'a, Pattern>, Failure> {
    let cost = price::matching(text.chars().count() as u64, price::actual_size(source));
    budget.afford(cost)?;
    budget.work(cost as usize)?;
    match source {
        Val::Pattern(regex, _) => Ok(Cow::Borrowed(regex)),
        Val::String(source) => {
            let compile = if budget.is_lenient { pattern::compile_leniently } else { pattern::compile };
            budget.work(COMPILING).and_then(|()| compile(source).map(Cow::Owned).or_else(fail))
        }
        _ => no_overload(),
    }
}
