//! The string formats that Kubernetes checks, with the corners of its checks.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use crate::go::time::{SECOND, parse_date, parse_duration};
use crate::go::url::Url;
use crate::go::{is_digits, mail, split_digits};
use crate::pattern;

pub type Check = fn(&str) -> bool;

/// None for a format that Kubernetes does not know, which accepts everything.
pub fn find(format: &str) -> Option<Check> {
    Some(match format.replace('-', "").as_str() {
        "bsonobjectid" => |text| is_hex(text, 24),
        "uri" => |text| Url::parse_request(text).is_ok(),
        "email" => mail::is_address,
        "hostname" => is_hostname,
        "ipv4" => |text| text.contains('.') && address_bits(text).is_some(),
        "ipv6" => |text| text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => is_cidr,
        "mac" => is_mac,
        "uuid" => is_uuid,
        "uuid3" => |text| is_uuid_of(text, b'3', b"0123456789abcdef"),
        "uuid4" => |text| is_uuid_of(text, b'4', b"89ab"),
        "uuid5" => |text| is_uuid_of(text, b'5', b"89ab"),
        "isbn" => |text| is_isbn10(text) || is_isbn13(text),
        "isbn10" => is_isbn10,
        "isbn13" => is_isbn13,
        "creditcard" => is_credit_card,
        "ssn" => {
            |text| text.split(['-', ' ']).map(|part| is_digits(part).then_some(part.len())).eq([3, 2, 4].map(Some))
        }
        "hexcolor" => |text| [3, 6].iter().any(|length| is_hex(text.strip_prefix('#').unwrap_or(text), *length)),
        "rgbcolor" => is_rgb,
        "byte" => is_base64,
        "password" => |_| true,
        "date" => is_date,
        "datetime" => is_date_time,
        "duration" => |text| duration(text).is_some(),
        _ => return None,
    })
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Letters and symbols of any script will do. The last of several labels is all letters, and a lone label may have a
/// hyphen only as its second character.
fn is_hostname(text: &str) -> bool {
    static FORMS: LazyLock<[Result<pattern::Pattern, String>; 2]> =
        LazyLock::new(|| [r"^[0-9\pL\pS]([-0-9\pL\pS]*[0-9\pL\pS])?$", r"^\pL\pL+$"].map(pattern::compile));
    let has_form = |form: usize, label: &str| FORMS[form].as_ref().is_ok_and(|form| form.is_match(label));
    if text.len() > 255 || text.split('.').any(|label| label.len() > 63) {
        return false;
    }
    match text.rsplit_once('.') {
        Some((labels, last)) => has_form(1, last) && labels.split('.').all(|label| has_form(0, label)),
        None => {
            let bare: String = text.chars().enumerate().filter(|pair| *pair != (1, '-')).map(|(_, c)| c).collect();
            !bare.contains('-') && has_form(0, &bare)
        }
    }
}

/// The length of an IP address whose numbers may have leading zeros.
fn address_bits(text: &str) -> Option<u32> {
    let mut plain = String::new();
    for number in text.split_inclusive(['.', ':']) {
        let significant = number.trim_start_matches('0');
        let is_zero = significant != number && !significant.starts_with(|c: char| c.is_ascii_hexdigit());
        plain.extend([if is_zero { "0" } else { "" }, significant]);
    }
    plain.parse::<Ipv4Addr>().map(|_| 32).or_else(|_| plain.parse::<Ipv6Addr>().map(|_| 128)).ok()
}

fn is_cidr(text: &str) -> bool {
    let (address, bits) = text.split_once('/').unwrap_or_default();
    is_digits(bits) && bits.parse().is_ok_and(|bits| Some(bits) <= address_bits(address))
}

fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        text.split(separator).all(|part| is_hex(part, width))
            && [12, 16, 40].contains(&(text.split(separator).count() * width))
    })
}

/// Each hyphen may be left out.
pub fn is_uuid(text: &str) -> bool {
    let after_group = |rest: &'_ str, length| rest.get(..length).is_some_and(|group| is_hex(group, length));
    let last = [8, 4, 4, 4].into_iter().try_fold(text, |rest, length| {
        after_group(rest, length).then(|| rest[length..].strip_prefix('-').unwrap_or(&rest[length..]))
    });
    last.is_some_and(|last| is_hex(last, 12))
}

fn is_uuid_of(text: &str, version: u8, variants: &[u8]) -> bool {
    let digit = |at| text.bytes().filter(|byte| *byte != b'-').nth(at).unwrap_or_default().to_ascii_lowercase();
    is_uuid(text) && digit(12) == version && variants.contains(&digit(16))
}

const SPACES: [char; 5] = [' ', '\t', '\n', '\x0c', '\r'];

/// An `X` counts ten.
fn isbn_digits(text: &str) -> Option<Vec<u32>> {
    let kept = text.chars().filter(|c| *c != '-' && !SPACES.contains(c));
    kept.map(|c| if c == 'X' { Some(10) } else { c.to_digit(10) }).collect()
}

fn is_isbn10(text: &str) -> bool {
    isbn_digits(text).is_some_and(|digits| {
        digits.len() == 10
            && !digits[..9].contains(&10)
            && digits.iter().zip(1..).map(|(a, b)| a * b).sum::<u32>() % 11 == 0
    })
}

fn is_isbn13(text: &str) -> bool {
    isbn_digits(text).is_some_and(|digits| {
        let weighted = digits.iter().zip([1, 3].iter().cycle()).map(|(digit, weight)| digit * weight);
        digits.len() == 13 && !digits.contains(&10) && weighted.sum::<u32>() % 10 == 0
    })
}

fn is_credit_card(text: &str) -> bool {
    let number: String = text.chars().filter(char::is_ascii_digit).collect();
    let issuers = match number.len() {
        13 => "4",
        14 => "300 301 302 303 304 305 36 38",
        15 => "34 37 2131 1800",
        16 => "4 51 52 53 54 55 6011 65 35",
        _ => return false,
    };
    let doubled = number.bytes().rev().zip([1, 2].iter().cycle()).map(|(digit, weight)| (digit - b'0') * weight);
    issuers.split(' ').any(|issuer| number.starts_with(issuer))
        && doubled.map(|n| n / 10 + n % 10).sum::<u8>() % 10 == 0
}

fn is_rgb(text: &str) -> bool {
    let is_level = |part: &str| part.parse::<u8>().is_ok_and(|level| level.to_string() == part);
    let inside = text.strip_prefix("rgb(").and_then(|rest| rest.strip_suffix(')'));
    inside.is_some_and(|inside| inside.split(',').map(|part| is_level(part.trim_matches(SPACES))).eq([true; 3]))
}

/// Unused bits need not be zero.
pub fn is_base64(text: &str) -> bool {
    let data = text.trim_end_matches('=');
    !text.is_empty()
        && text.len().is_multiple_of(4)
        && text.len() - data.len() <= 2
        && data.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
}

pub fn is_date(text: &str) -> bool {
    parse_date(text).is_some()
}

/// This is looser than the parser: letters may be lower case, and any character may start the fraction.
pub fn is_date_time(text: &str) -> bool {
    let is_clock = |clock: &str, most: &[&str]| {
        clock.split(':').count() == most.len()
            && clock.split(':').zip(most).all(|(part, most)| part.len() == 2 && is_digits(part) && part <= *most)
    };
    let mut parts = text.split(['t', 'T']);
    let (date, time) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let without_zone = time.strip_suffix(['z', 'Z']).or_else(|| {
        time.rsplit_once(['+', '-']).filter(|(_, offset)| is_clock(offset, &["99", "99"])).map(|(rest, _)| rest)
    });
    let Some((clock, fraction)) = without_zone.and_then(|rest| rest.split_at_checked(8)) else { return false };
    is_date(date)
        && is_clock(clock, &["23", "59", "59"])
        && (fraction.is_empty() || fraction.strip_prefix(|c| c != '\n').is_some_and(is_digits))
}

/// Nanoseconds in one of Go's durations, or else the sum of every number with a unit in the text, as in `2 days, 3h`.
pub fn duration(text: &str) -> Option<i64> {
    const UNITS: [(&[&str], &str, i64); 8] = [
        (&["ns"], "nano", 1),
        (&["us", "µs"], "micro", 1_000),
        (&["ms"], "milli", 1_000_000),
        (&["s"], "sec", SECOND),
        (&["m"], "min", 60 * SECOND),
        (&["h", "hr"], "hour", 3600 * SECOND),
        (&["d"], "day", 86_400 * SECOND),
        (&["w", "wk"], "week", 604_800 * SECOND),
    ];
    if let Some(nanos) = parse_duration(text) {
        return Some(nanos);
    }
    let mut total: Option<i64> = None;
    let mut rest = text;
    while let Some(at) = rest.find(|c: char| c.is_ascii_digit()) {
        let (count, tail) = split_digits(&rest[at..]);
        let tail = tail.trim_start_matches(SPACES);
        rest = tail.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == 'µ');
        let word = tail[..tail.len() - rest.len()].to_ascii_lowercase();
        let count: i64 = if word.is_empty() { 0 } else { count.parse().ok()? };
        if let Some((.., scale)) =
            UNITS.iter().find(|(short, long, _)| short.contains(&&*word) || word.starts_with(long))
        {
            total = Some(total.unwrap_or(0).wrapping_add(count.wrapping_mul(*scale)));
        }
    }
    total
}
