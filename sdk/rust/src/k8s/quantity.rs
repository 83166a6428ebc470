use std::fmt::{self, Display};
use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};
use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::ParseError;

const ONE: i128 = 1_000_000_000;
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const MALFORMED: ParseError = ParseError("must be a quantity, such as 10Gi or 500m");
const TOO_LARGE: ParseError = ParseError("must be a quantity of at most 1e29, and of fewer digits");

/// An amount, such as `10Gi` or `500m`. It is exact to a billionth. Arithmetic saturates beyond 10²⁹, and never wraps.
///
/// ```
/// # use wasm_apiserver_sdk::k8s::Quantity;
/// let total = Quantity::new("1.5Gi") * 2 + Quantity::new("512Mi");
/// assert_eq!(total.to_string(), "3584Mi");
/// assert!(total < Quantity::new("4G"));
/// ```
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    nanos: i128,
    is_binary: bool,
    spelling: Spelling,
}

/// How it was written. It is kept in place, so that a quantity can be `Copy`.
#[derive(Clone, Copy, Default)]
enum Spelling {
    #[default]
    Canonical,
    Integer,
    Text(u8, [u8; 32]),
}

ordered_by!(Quantity, nanos);
with_schema!(Quantity, {
    "x-kubernetes-int-or-string": true,
    "anyOf": [{"type": "integer"}, {"type": "string"}],
    "pattern": r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$",
});

impl Quantity {
    /// For a literal. Use `parse` for text that may be wrong.
    ///
    /// # Panics
    /// If it is not a quantity.
    pub fn new(literal: &'static str) -> Self {
        literal.parse().unwrap_or_else(|error| panic!("{literal:?} {error}"))
    }

    /// In whole units, rounded away from zero.
    pub fn value(self) -> i64 {
        self.in_units_of(ONE)
    }

    /// In thousandths, rounded away from zero.
    pub fn milli_value(self) -> i64 {
        self.in_units_of(ONE / 1000)
    }

    fn in_units_of(self, unit: i128) -> i64 {
        let whole = self.nanos / unit + (self.nanos % unit).signum();
        whole.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    fn with(self, nanos: i128) -> Self {
        Self { nanos, spelling: Spelling::Canonical, ..self }
    }
}

impl From<i64> for Quantity {
    fn from(units: i64) -> Self {
        Self::default().with(i128::from(units) * ONE)
    }
}

impl FromStr for Quantity {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if number.trim_matches('.').is_empty() || fraction.contains('.') {
            return Err(MALFORMED);
        }
        let doublings = BINARY.iter().position(|own| *own == suffix).unwrap_or_default() as u32 * 10;
        let exponent = match DECIMAL.iter().position(|own| *own == suffix) {
            Some(thousands) => 3 * thousands as i64,
            None if doublings > 0 => 9,
            None => {
                9 + i64::from(
                    suffix.strip_prefix(['e', 'E']).and_then(|power| power.parse::<i32>().ok()).ok_or(MALFORMED)?,
                )
            }
        };
        let digits = [whole, fraction].concat();
        let significant = digits.trim_end_matches('0');
        let exponent = exponent + whole.len() as i64 - significant.len() as i64;
        let mantissa = if significant.is_empty() { 0 } else { significant.parse::<u128>().map_err(|_| TOO_LARGE)? };
        let mantissa = mantissa.checked_mul(1 << doublings).ok_or(TOO_LARGE)?;
        let scale = u32::try_from(exponent.abs()).ok().and_then(|power| 10_u128.checked_pow(power));
        let size = match scale {
            _ if mantissa == 0 => Some(0),
            _ if exponent >= 0 => scale.and_then(|scale| mantissa.checked_mul(scale)),
            _ => Some(scale.map_or(1, |scale| mantissa.div_ceil(scale))),
        };
        let size = size.and_then(|size| i128::try_from(size).ok()).ok_or(TOO_LARGE)?;
        let mut bytes = [0; 32];
        let kept = bytes.get_mut(..text.len()).map(|start| start.copy_from_slice(text.as_bytes()));
        let spelling = kept.map_or(Spelling::Canonical, |()| Spelling::Text(text.len() as u8, bytes));
        Ok(Self { nanos: if text.starts_with('-') { -size } else { size }, is_binary: doublings > 0, spelling })
    }
}

impl Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.spelling {
            Spelling::Text(length, bytes) => {
                return f.write_str(&String::from_utf8_lossy(&bytes[..usize::from(*length)]));
            }
            Spelling::Integer => return write!(f, "{}", self.nanos / ONE),
            Spelling::Canonical if self.nanos == 0 => return f.write_str("0"),
            Spelling::Canonical => {}
        }
        let is_binary = self.is_binary && self.nanos % ONE == 0 && self.nanos.unsigned_abs() >= 1024 * ONE as u128;
        let (mut number, base, suffixes) =
            if is_binary { (self.nanos / ONE, 1024, &BINARY[..]) } else { (self.nanos, 1000, &DECIMAL[..]) };
        let mut step = 0;
        while number % base == 0 && step + 1 < suffixes.len() {
            (number, step) = (number / base, step + 1);
        }
        write!(f, "{number}{}", suffixes[step])
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.spelling {
            Spelling::Integer => serializer.serialize_i64(self.value()),
            _ => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = Value::deserialize(deserializer)?;
        let read = match (written.as_str(), written.as_i64()) {
            (Some(text), _) => text.parse(),
            (_, Some(units)) => Ok(Self { spelling: Spelling::Integer, ..units.into() }),
            _ => written.to_string().parse(),
        };
        read.map_err(|error| D::Error::custom(format_args!("{written} {error}")))
    }
}

impl Add for Quantity {
    type Output = Self;

    /// The sum has the left side's kind of suffix, unless that is zero.
    fn add(self, other: Self) -> Self {
        (if self.nanos == 0 { other } else { self }).with(self.nanos.saturating_add(other.nanos))
    }
}

impl Neg for Quantity {
    type Output = Self;

    fn neg(self) -> Self {
        self.with(self.nanos.saturating_neg())
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Quantity {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl<Factor: Into<i128>> Mul<Factor> for Quantity {
    type Output = Self;

    fn mul(self, factor: Factor) -> Self {
        self.with(self.nanos.saturating_mul(factor.into()))
    }
}

impl std::iter::Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}
