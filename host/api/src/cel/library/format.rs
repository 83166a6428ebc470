//! `'%s has %d'.format([a, b])`.

use std::fmt::Write;

use crate::cel::Val::{self, Bool, Bytes, Double, Int, Uint};
use crate::cel::{Budget, Failure, fail};
use crate::go::{quote, split_digits};

const DEFAULT_PRECISION: usize = 6;
const HIGHEST_PRECISION: usize = 1_000;

definitions! { budget;
    "format" "string.(list<dyn>) string" Interpolate {
        [Val::String(template), values] if values.is_list() => Val::string(fill(template, values, budget)?, budget)?,
    }
}

pub enum Part<'t> {
    Text(&'t str),
    Clause(Result<Clause, String>),
}

pub struct Clause {
    pub verb: char,
    precision: Option<usize>,
}

pub fn parts(mut rest: &str) -> impl Iterator<Item = Part<'_>> {
    std::iter::from_fn(move || {
        let part;
        (part, rest) = match rest.strip_prefix('%') {
            _ if rest.is_empty() => return None,
            Some(tail) if tail.starts_with('%') => (Part::Text("%"), &tail[1..]),
            Some(tail) => match clause(tail) {
                Ok((clause, tail)) => (Part::Clause(Ok(clause)), tail),
                Err(problem) => (Part::Clause(Err(problem)), ""),
            },
            None => {
                let (text, tail) = rest.split_at(rest.find('%').unwrap_or(rest.len()));
                (Part::Text(text), tail)
            }
        };
        Some(part)
    })
}

/// What follows a percent sign, and the rest of the template.
fn clause(text: &str) -> Result<(Clause, &str), String> {
    let refused = |why: &str| Err(format!("could not parse formatting clause: {why}"));
    let (digits, rest) = text.strip_prefix('.').map_or(("", text), split_digits);
    let precision = digits.parse().ok().filter(|precision| *precision <= HIGHEST_PRECISION);
    match rest.chars().next() {
        None if text.is_empty() => Err("unexpected end of string".into()),
        None => refused("error while parsing precision: could not find end of precision specifier"),
        Some(_) if text.starts_with('.') && precision.is_none() => {
            refused(&format!("error while parsing precision: it must be a number up to {HIGHEST_PRECISION}"))
        }
        Some(verb) if "sdfebxXo".contains(verb) => Ok((Clause { verb, precision }, &rest[1..])),
        Some(other) => refused(&format!("unrecognized formatting clause \"{other}\"")),
    }
}

pub fn missing_value(index: usize) -> String {
    format!("index {index} out of range")
}

/// The types that a verb takes, and how to say so.
fn rule(verb: char) -> (&'static str, &'static str) {
    match verb {
        'd' => ("int uint", "decimal clause can only be used on integers"),
        'o' => ("int uint", "octal clause can only be used on integers"),
        'b' => ("int uint bool", "only integers and bools can be formatted as binary"),
        'x' | 'X' => ("int uint string bytes", "only integers, byte buffers, and strings can be formatted as hex"),
        'f' => ("double string", "fixed-point clause can only be used on doubles"),
        'e' => ("double string", "scientific clause can only be used on doubles"),
        _ => (
            "list map int uint double bool string timestamp bytes duration type null",
            "string clause can only be used on strings, bools, bytes, ints, doubles, maps, lists, types, durations, and timestamps",
        ),
    }
}

pub fn takes(verb: char, type_name: &str) -> bool {
    rule(verb).0.split(' ').any(|taken| taken == type_name)
}

pub fn wrong_type(verb: char, type_name: &str) -> String {
    format!("error during formatting: {}, was given {type_name}", rule(verb).1)
}

fn fill(template: &str, values: &Val<'_>, budget: &mut Budget) -> Result<String, Failure> {
    let mut out = String::new();
    let mut used = 0;
    for part in parts(template) {
        match part {
            Part::Text(text) => out += text,
            Part::Clause(clause) => {
                let value = values.item(used).map_or_else(|| fail(missing_value(used)), Ok)?;
                let text = apply(&clause.or_else(fail)?, &value, budget)?;
                budget.allocate(text.len())?;
                out += &text;
                used += 1;
            }
        }
    }
    Ok(out)
}

fn apply(Clause { verb, precision }: &Clause, value: &Val<'_>, budget: &mut Budget) -> Result<String, Failure> {
    let whole = |is_negative: bool, size: u64| {
        let digits = match verb {
            'b' => format!("{size:b}"),
            'o' => format!("{size:o}"),
            'x' => format!("{size:x}"),
            'X' => format!("{size:X}"),
            _ => size.to_string(),
        };
        if is_negative { format!("-{digits}") } else { digits }
    };
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{:0>2}", whole(false, (*byte).into()))).collect();
    Ok(match (verb, value) {
        ('s', _) => show(value, budget)?,
        ('d' | 'b' | 'o' | 'x' | 'X', Int(value)) => whole(*value < 0, value.unsigned_abs()),
        ('d' | 'b' | 'o' | 'x' | 'X', Uint(value)) => whole(false, *value),
        ('b', Bool(flag)) => whole(false, (*flag).into()),
        ('x' | 'X', Val::String(text)) => budget.allocate(2 * text.len()).map(|()| hex(text.as_bytes()))?,
        ('x' | 'X', Bytes(bytes)) => budget.allocate(2 * bytes.len()).map(|()| hex(bytes))?,
        ('f' | 'e', Double(value)) => in_english(*verb, *precision, *value),
        ('f' | 'e', Val::String(text)) if ["NaN", "Infinity", "-Infinity"].contains(&&**text) => {
            in_english(*verb, *precision, text.parse().unwrap_or_default())
        }
        _ => return fail(wrong_type(*verb, value.type_name())),
    })
}

/// Numbers are written for American readers: `1,234.50` and `1.234500×10⁰³`. For `%e`, the precision is a width.
fn in_english(verb: char, precision: Option<usize>, value: f64) -> String {
    let precision = precision.unwrap_or(DEFAULT_PRECISION);
    let sign = if value < 0.0 { "-" } else { "" };
    let text = match verb {
        _ if value.is_nan() => "NaN".into(),
        _ if value.is_infinite() => format!("{sign}∞"),
        'f' => {
            let plain = format!("{:.precision$}", value.abs());
            let (whole, fraction) = split_digits(&plain);
            let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
            format!("{sign}{}{fraction}", groups.join(","))
        }
        _ => {
            let plain = format!("{:.DEFAULT_PRECISION$e}", value.abs());
            let (digits, exponent) = plain.split_once('e').unwrap_or_default();
            let raised = |digit: char| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(digit.to_digit(10)? as usize);
            let power: String =
                format!("{:0>2}", exponent.trim_start_matches('-')).chars().filter_map(raised).collect();
            format!("{sign}{digits}×10{}{power}", if exponent.starts_with('-') { "⁻" } else { "" })
        }
    };
    if verb == 'e' { format!("{text:>precision$}") } else { text }
}

fn show(value: &Val<'_>, budget: &mut Budget) -> Result<String, Failure> {
    let mut out = String::new();
    let _ = match value {
        Val::Null => write!(out, "null"),
        Val::Type(name) => write!(out, "{name}"),
        _ if value.is_list() => {
            let items = value.items().map(|item| show_within(&item, budget)).collect::<Result<Vec<_>, _>>()?;
            write!(out, "[{}]", items.join(", "))
        }
        _ if value.map_len().is_some() => {
            let entries =
                value.pairs()?.map(|(key, item)| Ok([show_within(&key, budget)?, show_within(&item, budget)?]));
            let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
            entries.sort();
            write!(out, "{{{}}}", entries.iter().map(|entry| entry.join(":")).collect::<Vec<_>>().join(", "))
        }
        Val::Ip(_) | Val::Cidr(_) => return fail(wrong_type('s', value.type_name())),
        _ => return value.to_text().or_else(|_| fail(wrong_type('s', value.type_name()))),
    };
    Ok(out)
}

/// In a list or a map, a value is written as its literal.
fn show_within(value: &Val<'_>, budget: &mut Budget) -> Result<String, Failure> {
    let text = match value {
        Val::String(text) => quote(text),
        Bytes(_) => format!("b{}", quote(&value.to_text()?)),
        Double(number) if number.is_finite() => format!("{number:.DEFAULT_PRECISION$}"),
        Double(_) => quote(&value.to_text()?),
        Val::Timestamp(_) => format!("timestamp(\"{}\")", value.to_text()?),
        Val::Duration(_) => format!("duration(\"{}\")", value.to_text()?),
        _ => show(value, budget)?,
    };
    budget.allocate_values(1).and(budget.allocate(text.len())).map(|()| text)
}
