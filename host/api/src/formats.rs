//! The string formats that Kubernetes checks. Any other format accepts everything.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::names;

pub fn matches_format(format: &str, text: &str) -> bool {
    let digits: Vec<u32> = if format.starts_with("isbn") || format.starts_with("credit") {
        text.chars().filter_map(|c| c.to_digit(10)).collect()
    } else {
        Vec::new()
    };
    match format.replace('-', "").as_str() {
        "bsonobjectid" => is_hex(text, 24),
        "uri" => text.starts_with('/') || url::Url::parse(text).is_ok(),
        "email" => text
            .rsplit_once('@')
            .is_some_and(|(local, host)| !local.is_empty() && !host.is_empty() && !host.contains(' ')),
        "hostname" => text.len() <= 255 && text.split('.').all(is_host_label),
        "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => text.split_once('/').is_some_and(|(ip, bits)| is_prefix(ip, bits)),
        "mac" => is_mac(text),
        "uuid" => is_uuid(text, None),
        "uuid3" => is_uuid(text, Some(b'3')),
        "uuid4" => is_uuid(text, Some(b'4')),
        "uuid5" => is_uuid(text, Some(b'5')),
        "isbn" => is_isbn10(text, &digits) || is_isbn13(&digits),
        "isbn10" => is_isbn10(text, &digits),
        "isbn13" => is_isbn13(&digits),
        "creditcard" => (13..=16).contains(&digits.len()) && luhn(&digits),
        "ssn" => text.split(['-', ' ']).map(|part| part.parse::<u16>().map_or(0, |_| part.len())).eq([3, 2, 4]),
        "hexcolor" => [3, 6].iter().any(|length| is_hex(text.strip_prefix('#').unwrap_or(text), *length)),
        "rgbcolor" => is_rgb(text),
        "byte" => !text.is_empty() && BASE64_STANDARD.decode(text).is_ok(),
        "date" => text.len() == 10 && chrono::NaiveDate::parse_from_str(text, "%Y-%m-%d").is_ok(),
        "datetime" => !text.contains(' ') && crate::time::parse(text).is_some(),
        "duration" => crate::time::parse_duration(text).is_some() || is_long_duration(text),
        "k8sshortname" => names::dns_label(text).is_empty(),
        "k8slongname" => names::dns_subdomain(text).is_empty(),
        _ => true,
    }
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_host_label(label: &str) -> bool {
    (1..=63).contains(&label.len())
        && label.trim_matches('-') == label
        && label.chars().all(|c| c.is_alphanumeric() || c == '-')
}

fn is_prefix(ip: &str, bits: &str) -> bool {
    matches!((ip.parse(), bits.parse::<u8>()), (Ok(IpAddr::V4(_)), Ok(..=32)) | (Ok(IpAddr::V6(_)), Ok(..=128)))
}

fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        text.split(separator).all(|part| is_hex(part, width))
            && [12, 16, 40].contains(&(text.split(separator).count() * width))
    })
}

fn is_uuid(text: &str, version: Option<u8>) -> bool {
    let bare = text.replace('-', "");
    is_hex(&bare, 32) && version.is_none_or(|version| bare.as_bytes()[12] == version)
}

fn is_isbn10(text: &str, digits: &[u32]) -> bool {
    let all: Vec<u32> = digits.iter().copied().chain(text.ends_with('X').then_some(10)).collect();
    all.len() == 10 && all.iter().zip(1..).map(|(digit, weight)| digit * weight).sum::<u32>() % 11 == 0
}

fn is_isbn13(digits: &[u32]) -> bool {
    digits.len() == 13
        && digits.iter().zip([1, 3].iter().cycle()).map(|(digit, weight)| digit * weight).sum::<u32>() % 10 == 0
}

fn luhn(digits: &[u32]) -> bool {
    let weighted = digits.iter().rev().zip([1, 2].iter().cycle()).map(|(digit, weight)| digit * weight);
    weighted.map(|product| product / 10 + product % 10).sum::<u32>() % 10 == 0
}

fn is_rgb(text: &str) -> bool {
    let inside = text.strip_prefix("rgb(").and_then(|rest| rest.strip_suffix(')'));
    inside.is_some_and(|inside| inside.split(',').map(|part| part.trim().parse::<u8>().is_ok()).eq([true; 3]))
}

/// Durations such as `3 days` or `2w`.
fn is_long_duration(text: &str) -> bool {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let word: String = unit.trim_start().chars().take_while(|c| c.is_alphabetic()).collect::<String>().to_lowercase();
    unit.len() < text.len()
        && (["ns", "us", "µs", "ms", "s", "m", "h", "hr", "d", "w", "wk"].contains(&word.as_str())
            || ["nano", "micro", "milli", "sec", "min", "hour", "day", "week"]
                .iter()
                .any(|name| word.starts_with(name)))
}
