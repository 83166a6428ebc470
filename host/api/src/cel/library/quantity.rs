//! Resource quantities, such as `1.5Gi`.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive, Zero};

use crate::cel::Val::{self, Bool, Double, Int};
use crate::cel::fail;
use crate::go::{split_digits, split_sign};

const NANO: i32 = -9;
/// Of digits, and of the exponent.
const LONGEST: usize = 1_000;

/// The value of a quantity such as `5` or `2k`, if it is a whole number.
pub fn whole_quantity(text: &str) -> Option<i64> {
    Quantity::parse(text)?.as_integer()
}

definitions! { budget;
    "isQuantity" "(string) bool" Parse { [Val::String(text)] => Bool(Quantity::parse(text).is_some()), }
    "quantity" "(string) quantity" Parse {
        [Val::String(text)] => match Quantity::parse(text) {
            Some(quantity) => Val::Quantity(quantity.into()),
            None if has_only_a_bad_suffix(text) => fail("unable to parse quantity's suffix")?,
            None => {
                fail("quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'")?
            }
        },
    }
    "isInteger" "quantity.() bool" Unit { [Val::Quantity(quantity)] => Bool(quantity.as_integer().is_some()), }
    "asInteger" "quantity.() int" Unit {
        [Val::Quantity(quantity)] => {
            Int(quantity.as_integer().map_or_else(|| fail("cannot convert value to integer"), Ok)?)
        }
    }
    "asApproximateFloat" "quantity.() double" Unit { [Val::Quantity(quantity)] => Double(quantity.as_float()), }
    "sign" "(quantity) int" Unit { [Val::Quantity(quantity)] => Int(quantity.digits.signum().to_i64().unwrap_or(0)), }
    "isLessThan" "quantity.(quantity) bool" Unit { [Val::Quantity(a), Val::Quantity(b)] => Bool(a.compare(b).is_lt()), }
    "isGreaterThan" "quantity.(quantity) bool" Unit {
        [Val::Quantity(a), Val::Quantity(b)] => Bool(a.compare(b).is_gt()),
    }
    "compareTo" "quantity.(quantity) int" Unit { [Val::Quantity(a), Val::Quantity(b)] => Int(a.compare(b) as i64), }
    "add" "T=quantity|int: quantity.(T) quantity" Unit {
        [Val::Quantity(a), Val::Quantity(b)] => Val::Quantity(a.plus(b).into()),
        [Val::Quantity(a), Int(b)] => Val::Quantity(a.plus(&Quantity::whole(*b)).into()),
    }
    "sub" "T=quantity|int: quantity.(T) quantity" Unit {
        [Val::Quantity(a), Val::Quantity(b)] => Val::Quantity(a.plus(&b.negated()).into()),
        [Val::Quantity(a), Int(b)] => Val::Quantity(a.plus(&Quantity::whole(*b).negated()).into()),
    }
}

/// `digits` times ten to the `power`.
#[derive(Debug, Clone)]
pub struct Quantity {
    digits: BigInt,
    power: i32,
    /// Whether Kubernetes keeps it in 64 bits. It takes no other for an integer, and none that was written with a
    /// fraction: not `1.5Gi`, and not `1000m`.
    is_compact: bool,
}

fn has_only_a_bad_suffix(text: &str) -> bool {
    let suffix = split_sign(text).1.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    !suffix.is_empty() && suffix.chars().all(|c| "eEinumkKMGTP".contains(c))
}

fn ten_to(power: u32) -> BigInt {
    BigInt::from(10).pow(power)
}

impl Quantity {
    fn whole(value: i64) -> Self {
        Self { digits: value.into(), power: 0, is_compact: true }
    }

    fn parse(text: &str) -> Option<Self> {
        let (is_negative, rest) = split_sign(Some(text).filter(|text| (1..=LONGEST).contains(&text.len()))?);
        let (written, rest) = split_digits(rest);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let whole = Some(written.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
        let rank = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|at| at as i32);
        let binary = rank(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).unwrap_or(0);
        let tens = match rank(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
            _ if binary > 0 => 0,
            Some(rank) => 3 * rank + NANO,
            None => suffix
                .strip_prefix(['e', 'E'])?
                .parse::<i32>()
                .ok()
                .filter(|tens| tens.unsigned_abs() as usize <= LONGEST)?,
        };
        let power = tens - fraction.len() as i32;
        let is_compact = match binary {
            0 => whole.len() + fraction.len() <= 18 && power >= NANO,
            _ => fraction.is_empty() && whole.len() as i32 + 3 * binary <= 14,
        };
        if !is_compact && written.is_empty() && fraction.is_empty() {
            return None;
        }
        let digits = format!("{whole}{fraction}").parse::<BigInt>().ok()? << (10 * binary);
        let mut size = Self { digits, power, is_compact };
        if !is_compact && !size.digits.is_zero() {
            size = Self { digits: size.rounded_up_to(NANO), power: NANO, is_compact };
        }
        if binary > 0 && size.compare(&Self::whole(i64::MAX)).is_gt() {
            size = Self { is_compact, ..Self::whole(i64::MAX) };
        }
        Some(if is_negative { size.negated() } else { size })
    }

    /// Its digits in units of another power.
    fn rounded_up_to(&self, power: i32) -> BigInt {
        let scale = ten_to(self.power.abs_diff(power));
        if self.power >= power { &self.digits * scale } else { (&self.digits + &scale - 1) / scale }
    }

    fn negated(&self) -> Self {
        Self { digits: -&self.digits, ..*self }
    }

    fn plus(&self, other: &Self) -> Self {
        let are_compact = self.is_compact && other.is_compact;
        if are_compact && (self.digits.is_zero() || other.digits.is_zero()) {
            return if other.digits.is_zero() { self } else { other }.clone();
        }
        let power = self.power.min(other.power);
        let (a, b) = (self.rounded_up_to(power), other.rounded_up_to(power));
        let digits = &a + &b;
        let is_compact = are_compact && [&a, &b, &digits].iter().all(|number| number.to_i64().is_some());
        Self { digits, power, is_compact }
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let power = self.power.min(other.power);
        self.rounded_up_to(power).cmp(&other.rounded_up_to(power))
    }

    fn as_integer(&self) -> Option<i64> {
        (self.is_compact && self.power >= 0).then(|| self.rounded_up_to(0).to_i64())?
    }

    fn as_float(&self) -> f64 {
        let scale: f64 = format!("1e{}", self.power.abs()).parse().unwrap_or(f64::INFINITY);
        self.digits.to_f64().unwrap_or_default() * if self.power < 0 { 1.0 / scale } else { scale }
    }
}
