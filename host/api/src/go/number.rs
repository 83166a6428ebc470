//! Floating-point numbers.

use super::split_sign;

/// The largest whole number that a float is taken to hold exactly.
pub const LARGEST_EXACT: f64 = 9_007_199_254_740_991.0;

pub fn is_exactly_whole(value: f64) -> bool {
    value.fract() == 0.0 && value.abs() <= LARGEST_EXACT
}

/// The shortest digits that give `value` back, as in `1.5`, and their power of ten.
fn scientific(value: f64) -> (String, i32) {
    let text = format!("{value:e}");
    let (digits, exponent) = text.split_once('e').unwrap_or_default();
    (digits.into(), exponent.parse().unwrap_or_default())
}

/// As the verbs `%g` and `%v` write it.
pub fn general(value: f64) -> String {
    match scientific(value) {
        _ if value.is_nan() => "NaN".into(),
        _ if value.is_infinite() => if value > 0.0 { "+Inf" } else { "-Inf" }.into(),
        (_, -4..6) => value.to_string(),
        (digits, exponent) => format!("{digits}e{exponent:+03}"),
    }
}

/// As `strconv.ParseFloat` reads it. A number too large to hold is refused, where Rust would give infinity.
pub fn parse_float(text: &str) -> Option<f64> {
    let (is_negative, unsigned) = split_sign(text);
    if let Some(hex) = unsigned.strip_prefix("0x").or_else(|| unsigned.strip_prefix("0X")) {
        return parse_hex_float(hex).map(|value| if is_negative { -value } else { value });
    }
    let value: f64 = text.parse().ok()?;
    let is_spelled_out = unsigned.starts_with(char::is_alphabetic);
    (value.is_finite() || (is_spelled_out && (value.is_infinite() || unsigned == text))).then_some(value)
}

fn parse_hex_float(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok().filter(|_| !whole.starts_with('+'))?;
    let exponent = i32::from(exponent.parse::<i16>().ok()?) - 4 * i32::try_from(fraction.len()).ok()?;
    Some(mantissa as f64 * 2_f64.powi(exponent)).filter(|value| value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_and_small_numbers_get_an_exponent_of_two_digits() {
        let shown = [100_000.0, 1e6, 0.0001, 0.000_015, -2.5e120].map(general);
        assert_eq!(shown, ["100000", "1e+06", "0.0001", "1.5e-05", "-2.5e+120"]);
    }

    #[test]
    fn overflow_is_not_infinity() {
        let parsed = ["1e999", "-inf", "0x1.8p1", "+nan"].map(parse_float);
        assert_eq!(parsed, [None, Some(f64::NEG_INFINITY), Some(3.0), None]);
    }
}
