//! Text as Go's standard library reads and writes it. Kubernetes' API is defined by those dialects.

pub mod json;
pub mod mail;
pub mod number;
pub mod regexp;
pub mod time;
pub mod url;

use std::fmt::Write;
use std::sync::LazyLock;

static PRINTABLE: LazyLock<Option<regex_syntax::hir::ClassUnicode>> =
    LazyLock::new(|| match regex_syntax::parse(r"[\pL\pM\pN\pP\pS ]").ok()?.into_kind() {
        regex_syntax::hir::HirKind::Class(regex_syntax::hir::Class::Unicode(class)) => Some(class),
        _ => None,
    });

/// Letters, marks, numbers, punctuation, symbols and the ASCII space.
pub fn is_printable(c: char) -> bool {
    if c.is_ascii() {
        return !c.is_ascii_control();
    }
    let ranges = PRINTABLE.as_ref().map_or(&[][..], |class| class.ranges());
    ranges.get(ranges.partition_point(|range| range.end() < c)).is_some_and(|range| range.start() <= c)
}

/// The letter that stands for `c` after a backslash, in Go and in CEL.
pub fn escape_letter(c: char) -> Option<char> {
    "abfnrtv\\\"".chars().nth("\x07\x08\x0c\n\r\t\x0b\\\"".find(c)?)
}

/// As the verb `%q` writes it.
pub fn quote(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        let _ = match (escape_letter(c), u32::from(c)) {
            (Some(letter), _) => write!(out, "\\{letter}"),
            _ if is_printable(c) => write!(out, "{c}"),
            (_, code @ ..0x80) => write!(out, "\\x{code:02x}"),
            (_, code @ ..0x1_0000) => write!(out, "\\u{code:04x}"),
            (_, code) => write!(out, "\\U{code:08x}"),
        };
    }
    out + "\""
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The digits that `text` starts with, and the rest.
pub fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// Whether `text` starts with a minus, and what follows its sign.
pub fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}
