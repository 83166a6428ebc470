//! Semantic versions.

use semver::Version;

use crate::cel::Val::{self, Bool, Int, Semver};
use crate::cel::{Budget, Outcome, fail};
use crate::go::{is_digits, split_digits};

definitions! { budget;
    "isSemver" "(string) bool; (string bool) bool" Parse {
        [Val::String(text)] => Bool(parse(text, false).is_ok()),
        [Val::String(text), Bool(normalizes)] => Bool(parse(text, *normalizes).is_ok()),
    }
    "semver" "(string) semver; (string bool) semver" Parse {
        [Val::String(text)] => version(text, false, budget)?,
        [Val::String(text), Bool(normalizes)] => version(text, *normalizes, budget)?,
    }
    "major" "semver.() int" Unit { [Semver(version)] => Int(version.major.cast_signed()), }
    "minor" "semver.() int" Unit { [Semver(version)] => Int(version.minor.cast_signed()), }
    "patch" "semver.() int" Unit { [Semver(version)] => Int(version.patch.cast_signed()), }
    "isLessThan" "semver.(semver) bool" Unit { [Semver(a), Semver(b)] => Bool(a.cmp_precedence(b).is_lt()), }
    "isGreaterThan" "semver.(semver) bool" Unit { [Semver(a), Semver(b)] => Bool(a.cmp_precedence(b).is_gt()), }
    "compareTo" "semver.(semver) int" Unit { [Semver(a), Semver(b)] => Int(a.cmp_precedence(b) as i64), }
}

fn version<'a>(text: &str, normalizes: bool, budget: &mut Budget) -> Outcome<'a> {
    budget.allocate(text.len())?;
    parse(text, normalizes).map(|version| Semver(version.into())).or_else(fail)
}

/// Normalizing takes a leading `v`, leading zeros and missing parts.
fn parse(text: &str, normalizes: bool) -> Result<Version, String> {
    let normal = || {
        let without_zeros = |part: &str| match part.trim_start_matches('0') {
            rest if part.len() > 1 && split_digits(rest).0.is_empty() => format!("0{rest}"),
            _ if part.len() <= 1 => part.into(),
            rest => rest.into(),
        };
        let mut parts: Vec<String> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(without_zeros).collect();
        parts.resize(3, "0".into());
        parts.join(".")
    };
    let version =
        if normalizes { Version::parse(&normal()) } else { Version::parse(text) }.map_err(|error| error.to_string())?;
    let is_too_large = version.pre.split('.').any(|part| is_digits(part) && part.parse::<u64>().is_err());
    if is_too_large { Err("a pre-release number is out of range".into()) } else { Ok(version) }
}
