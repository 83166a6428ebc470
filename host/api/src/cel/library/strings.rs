//! Strings, regular expressions and named formats. Positions count characters.

use std::borrow::Cow;

use super::{Answer, convert};
use crate::cel::value::Text;
use crate::cel::{Budget, Failure, Val, fail, no_overload};
use crate::formats::matches_format;
use crate::names;
use crate::pattern;

pub const NAMED_FORMATS: [&str; 13] = [
    "dns1123Label",
    "dns1123Subdomain",
    "dns1035Label",
    "qualifiedName",
    "dns1123LabelPrefix",
    "dns1123SubdomainPrefix",
    "dns1035LabelPrefix",
    "labelValue",
    "uri",
    "uuid",
    "byte",
    "date",
    "datetime",
];
/// Compiling a pattern that is not a literal costs about this many steps.
const PATTERN_COST: usize = 1_000;

fn offset(text: &str, position: i64) -> Result<usize, Failure> {
    let mut offsets = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    usize::try_from(position)
        .ok()
        .and_then(|position| offsets.nth(position))
        .map_or_else(|| fail(format!("index out of range: {position}")), Ok)
}

fn position<'a>(text: &str, found: Option<usize>) -> Val<'a> {
    found.map_or(Val::Int(-1), |at| Val::count(text[..at].chars().count()))
}

/// An optional count, where a negative one means no limit.
fn at_most(rest: &[Val<'_>]) -> Result<usize, Failure> {
    match rest {
        [] => Ok(usize::MAX),
        [Val::Int(count)] => Ok(usize::try_from(*count).unwrap_or(usize::MAX)),
        _ => no_overload(),
    }
}

fn list<'a, 't>(parts: impl Iterator<Item = &'t str>, budget: &mut Budget) -> Result<Val<'a>, Failure> {
    parts.map(|part| budget.charge(1).map(|()| Val::string(part))).collect::<Result<_, _>>().map(Val::List)
}

fn regex<'a>(source: &Val<'a>, budget: &mut Budget) -> Result<Cow<'a, pattern::Pattern>, Failure> {
    match source {
        Val::Pattern(regex) => Ok(Cow::Borrowed(regex)),
        Val::String(source) => {
            budget.charge(PATTERN_COST).and_then(|()| pattern::compile(source).map(Cow::Owned).or_else(fail))
        }
        _ => no_overload(),
    }
}

pub fn call<'a>(name: &str, arguments: &[Val<'a>], budget: &mut Budget) -> Answer<'a> {
    let [Val::String(text), rest @ ..] = arguments else { return formats(name, arguments) };
    Ok(Some(match (name, rest) {
        ("size", []) => Val::count(text.chars().count()),
        ("contains", [Val::String(part)]) => Val::Bool(text.contains(&**part)),
        ("startsWith", [Val::String(part)]) => Val::Bool(text.starts_with(&**part)),
        ("endsWith", [Val::String(part)]) => Val::Bool(text.ends_with(&**part)),
        ("lowerAscii", []) => Val::string(text.to_ascii_lowercase()),
        ("upperAscii", []) => Val::string(text.to_ascii_uppercase()),
        ("trim", []) => Val::string(text.trim()),
        ("strings.quote", []) => Val::string(format!("{:?}", &**text)),
        ("charAt", [Val::Int(at)]) => Val::string(text[offset(text, *at)?..].chars().take(1).collect::<String>()),
        ("indexOf", [Val::String(part)]) => position(text, text.find(&**part)),
        ("indexOf", [Val::String(part), Val::Int(from)]) => {
            let from = offset(text, *from)?;
            position(text, text[from..].find(&**part).map(|at| from + at))
        }
        ("lastIndexOf", [Val::String(part)]) => position(text, text.rfind(&**part)),
        ("lastIndexOf", [Val::String(part), Val::Int(from)]) => {
            position(text, text[..text.floor_char_boundary(offset(text, *from)? + part.len())].rfind(&**part))
        }
        ("substring", [Val::Int(from)]) => Val::string(&text[offset(text, *from)?..]),
        ("substring", [Val::Int(from), Val::Int(to)]) => match text.get(offset(text, *from)?..offset(text, *to)?) {
            Some(part) => Val::string(part),
            None => return fail(format!("invalid substring range. start: {from}, end: {to}")),
        },
        ("replace", [Val::String(old), Val::String(new), count @ ..]) => {
            budget.charge_text(text.matches(&**old).take(at_most(count)?).count().saturating_mul(new.len()))?;
            Val::string(text.replacen(&**old, new, at_most(count)?))
        }
        ("split", [Val::String(separator)]) if separator.is_empty() => list(text.split_inclusive(|_| true), budget)?,
        ("split", [Val::String(separator), count @ ..]) => list(text.splitn(at_most(count)?, &**separator), budget)?,
        ("matches", [source]) => Val::Bool(regex(source, budget)?.is_match(text)),
        ("find", [source]) => Val::string(regex(source, budget)?.find_all(text).next().unwrap_or_default()),
        ("findAll", [source, count @ ..]) => list(regex(source, budget)?.find_all(text).take(at_most(count)?), budget)?,
        ("format", [values]) => Val::string(format(text, &values.items(budget)?, budget)?),
        ("format.named", []) => Val::optional(NAMED_FORMATS.contains(&&**text).then(|| Val::Format(text.clone()))),
        _ => return Ok(None),
    }))
}

fn format(template: &str, values: &[Val<'_>], budget: &mut Budget) -> Result<String, Failure> {
    let mut out = String::new();
    let mut rest = template;
    let mut values = values.iter();
    while let Some((before, clause)) = rest.split_once('%') {
        out += before;
        let tail = clause.trim_start_matches(|c: char| c == '.' || c.is_ascii_digit());
        let precision = clause[..clause.len() - tail.len()].trim_start_matches('.').parse().unwrap_or(6_usize).min(100);
        let verb = tail.chars().next().unwrap_or_default();
        rest = tail.get(verb.len_utf8()..).unwrap_or_default();
        out += &match (verb, if verb == '%' { None } else { values.next() }) {
            ('%', _) => "%".into(),
            ('s', Some(value)) | ('d', Some(value @ (Val::Int(_) | Val::Uint(_)))) => display(value, budget)?,
            ('f', Some(Val::Double(value))) => format!("{value:.precision$}"),
            ('e', Some(Val::Double(value))) => format!("{value:.precision$e}"),
            ('x', Some(Val::Int(value))) => format!("{value:x}"),
            ('X', Some(Val::Int(value))) => format!("{value:X}"),
            ('o', Some(Val::Int(value))) => format!("{value:o}"),
            ('b', Some(Val::Int(value))) => format!("{value:b}"),
            _ => return fail(format!("could not format the clause %{verb}")),
        };
    }
    Ok(out + rest)
}

fn display(value: &Val<'_>, budget: &mut Budget) -> Result<String, Failure> {
    let mut inner = |value: &Val<'_>| {
        display(value, budget).map(|shown| if matches!(value, Val::String(_)) { format!("{shown:?}") } else { shown })
    };
    let shown = if value.list_len().is_some() {
        format!("[{}]", value.pairs()?.map(|(_, item)| inner(&item)).collect::<Result<Vec<_>, _>>()?.join(", "))
    } else if value.map_len().is_some() {
        let entries = value.pairs()?.map(|(key, item)| Ok(format!("{}:{}", inner(&key)?, inner(&item)?)));
        format!("{{{}}}", entries.collect::<Result<Vec<_>, _>>()?.join(", "))
    } else if matches!(value, Val::Null) {
        "null".into()
    } else {
        convert::text(value)?
    };
    budget.charge(1 + shown.len() / 10).map(|()| shown)
}

fn formats<'a>(name: &str, arguments: &[Val<'a>]) -> Answer<'a> {
    let ("validate", [Val::Format(format), Val::String(text)]) = (name, arguments) else {
        let known = name.strip_prefix("format.").and_then(|name| NAMED_FORMATS.iter().find(|known| **known == name));
        return Ok(known.map(|name| Val::Format(Text::Borrowed(name))));
    };
    let text = text
        .strip_suffix('-')
        .filter(|_| format.ends_with("Prefix"))
        .map_or((**text).to_owned(), |stem| format!("{stem}a"));
    let problems = match format.trim_end_matches("Prefix") {
        "dns1123Label" => names::dns_label(&text),
        "dns1123Subdomain" => names::dns_subdomain(&text),
        "dns1035Label" => names::dns_1035_label(&text),
        "qualifiedName" => names::qualified_name(&text),
        "labelValue" => names::label_value(&text),
        other if matches_format(other, &text) => Vec::new(),
        other => vec![format!("invalid {other}")],
    };
    Ok(Some(Val::optional((!problems.is_empty()).then(|| Val::List(problems.iter().map(Val::string).collect())))))
}
