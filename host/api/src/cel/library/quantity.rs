//! Resource quantities and semantic versions, which share their comparison functions.

use std::rc::Rc;

use super::Answer;
use super::operators::fitted;
use crate::cel::{Budget, Val, fail};

const NANO: i128 = 1_000_000_000;

/// A quantity such as `1.5Gi`, in billionths, which is as fine as Kubernetes keeps it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

impl Quantity {
    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let rank = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|at| at as i32);
        let (twos, tens) = match (
            rank(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]),
            rank(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]),
        ) {
            (Some(rank), _) => (10 * (rank + 1), 0),
            (_, Some(rank)) => (0, 3 * (rank - 3)),
            _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into()),
        };
        let digits = format!("{whole}{fraction}").parse::<u128>().ok()?.saturating_mul(1 << twos);
        let exponent = tens + 9 - i32::try_from(fraction.len()).ok()?;
        let scale = 10_u128.saturating_pow(exponent.unsigned_abs());
        let size = i128::try_from(if exponent < 0 { digits.div_ceil(scale) } else { digits.saturating_mul(scale) })
            .unwrap_or(i128::MAX);
        Some(Self(if text.starts_with('-') { -size } else { size }))
    }

    fn as_integer(self) -> Option<i64> {
        i64::try_from(self.0 / NANO).ok().filter(|_| self.0 % NANO == 0)
    }
}

/// `lenient` takes a leading `v`, leading zeros and missing parts.
fn semver(text: &str, lenient: bool) -> Option<semver::Version> {
    if !lenient {
        return text.parse().ok();
    }
    let text = text.strip_prefix('v').unwrap_or(text);
    let (numbers, tail) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let mut parts = numbers
        .split('.')
        .map(|part| part.parse::<u64>().ok().map(|part| part.to_string()))
        .collect::<Option<Vec<_>>>()?;
    parts.resize(parts.len().max(3), "0".into());
    format!("{}{tail}", parts.join(".")).parse().ok()
}

pub fn call<'a>(name: &str, arguments: &[Val<'a>], _: &mut Budget) -> Answer<'a> {
    let or_fail =
        |value: Option<Val<'a>>, what: &str| value.map_or_else(|| fail(format!("the value is not {what}")), Ok);
    let is_lenient = matches!(arguments, [_, Val::Bool(true)]);
    Ok(Some(match (name, arguments) {
        ("isQuantity", [Val::String(text)]) => Val::Bool(Quantity::parse(text).is_some()),
        ("quantity", [Val::String(text)]) => or_fail(Quantity::parse(text).map(Val::Quantity), "a quantity")?,
        ("isInteger", [Val::Quantity(quantity)]) => Val::Bool(quantity.as_integer().is_some()),
        ("asInteger", [Val::Quantity(quantity)]) => or_fail(quantity.as_integer().map(Val::Int), "an integer")?,
        ("asApproximateFloat", [Val::Quantity(quantity)]) => Val::Double(quantity.0 as f64 / NANO as f64),
        ("sign", [Val::Quantity(quantity)]) => Val::Int(fitted(quantity.0.signum())?),
        ("add" | "sub", [Val::Quantity(a), b]) => {
            let b = match b {
                Val::Quantity(b) => b.0,
                Val::Int(b) => i128::from(*b) * NANO,
                _ => return Ok(None),
            };
            Val::Quantity(Quantity(if name == "add" { a.0.saturating_add(b) } else { a.0.saturating_sub(b) }))
        }
        ("isSemver", [Val::String(text), ..]) => Val::Bool(semver(text, is_lenient).is_some()),
        ("semver", [Val::String(text), ..]) => {
            or_fail(semver(text, is_lenient).map(Rc::new).map(Val::Semver), "a semantic version")?
        }
        ("major", [Val::Semver(version)]) => Val::Int(fitted(version.major.into())?),
        ("minor", [Val::Semver(version)]) => Val::Int(fitted(version.minor.into())?),
        ("patch", [Val::Semver(version)]) => Val::Int(fitted(version.patch.into())?),
        ("isLessThan", [a, b]) => return Ok(a.order(b).map(|order| Val::Bool(order.is_lt()))),
        ("isGreaterThan", [a, b]) => return Ok(a.order(b).map(|order| Val::Bool(order.is_gt()))),
        ("compareTo", [a, b]) => return Ok(a.order(b).map(|order| Val::Int(order as i64))),
        _ => return Ok(None),
    }))
}
