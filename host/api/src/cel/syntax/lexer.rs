use super::{Issue, Literal};

#[derive(Debug, Clone, PartialEq)]
pub enum Token<'a> {
    Name(&'a str),
    Symbol(&'static str),
    /// Whether it fits depends on a sign before it.
    Int(u64),
    Literal(Literal),
    End,
}

const SYMBOLS: [&str; 24] = [
    "==", "!=", "<=", ">=", "&&", "||", "<", ">", "!", "+", "-", "*", "/", "%", "?", ":", ".", ",", "(", ")", "[", "]",
    "{", "}",
];

/// Each token with its place. The last is `End`.
pub fn tokenize<'a>(source: &'a str, objections: &mut Vec<Issue>) -> Result<Vec<(usize, Token<'a>)>, Issue> {
    let mut tokens = Vec::new();
    let mut at = 0;
    while let Some(first) = source[at..].chars().next() {
        let rest = &source[at..];
        let unrecognized = || Issue::new(at, format!("Syntax error: token recognition error at: '{first}'"));
        if first.is_whitespace() {
            objections.extend((!first.is_ascii_whitespace()).then(unrecognized));
            at += first.len_utf8();
            continue;
        } else if rest.starts_with("//") {
            at += rest.find('\n').unwrap_or(rest.len());
            continue;
        }
        let word = &rest[..rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len())];
        let is_prefix = ["", "r", "b", "rb", "br"].iter().any(|prefix| word.eq_ignore_ascii_case(prefix));
        let (token, length) = if is_prefix && rest[word.len()..].starts_with(['"', '\'']) {
            let mut object = |message| objections.push(Issue::new(at, message));
            string(rest, &word.to_ascii_lowercase(), &mut object).map_err(|message| Issue::new(at, message))?
        } else if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
            number(rest).map_err(|kind| Issue::new(at, format!("invalid {kind} literal")))?
        } else if word.is_empty() {
            let symbol = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)).ok_or_else(unrecognized)?;
            (Token::Symbol(symbol), symbol.len())
        } else {
            (if word == "in" { Token::Symbol("in") } else { Token::Name(word) }, word.len())
        };
        tokens.push((at, token));
        at += length;
    }
    tokens.push((at, Token::End));
    Ok(tokens)
}

/// On failure, the kind of number that is out of range.
fn number<'a>(text: &str) -> Result<(Token<'a>, usize), &'static str> {
    // Where a run of digits that starts at `at` ends.
    let run = |at: usize, radix| {
        let length = text.get(at..)?.chars().take_while(|c| c.is_digit(radix)).count();
        (length > 0).then_some(at + length)
    };
    let (start, radix) = if text.starts_with("0x") && run(2, 16).is_some() { (2, 16) } else { (0, 10) };
    let whole = run(start, radix).unwrap_or(0);
    let mut end = whole;
    if radix == 10 && text[end..].starts_with('.') {
        end = run(end + 1, 10).unwrap_or(end);
    }
    if radix == 10 && text[end..].starts_with(['e', 'E']) {
        end = run(end + 1 + usize::from(text[end + 1..].starts_with(['+', '-'])), 10).unwrap_or(end);
    }
    let value = u64::from_str_radix(&text[start..whole], radix);
    Ok(if end > whole {
        (Token::Literal(Literal::Double(crate::go::number::parse_float(&text[..end]).ok_or("double")?)), end)
    } else if text[end..].starts_with(['u', 'U']) {
        (Token::Literal(Literal::Uint(value.map_err(|_| "uint")?)), end + 1)
    } else {
        (Token::Int(value.map_err(|_| "int")?), end)
    })
}

fn string<'a>(
    source: &str,
    prefix: &str,
    object: &mut impl FnMut(&'static str),
) -> Result<(Token<'a>, usize), &'static str> {
    let (is_raw, is_bytes) = (prefix.contains('r'), prefix.contains('b'));
    if prefix == "rb" {
        object("Syntax error: raw bytes start with br");
    }
    let body = &source[prefix.len()..];
    let quote = &body[..if body.starts_with("'''") || body.starts_with("\"\"\"") { 3 } else { 1 }];
    let mut rest = &body[quote.len()..];
    let mut bytes = Vec::new();
    while !rest.starts_with(quote) {
        let first = rest.chars().next().filter(|c| *c != '\n' || quote.len() == 3);
        let first = first.ok_or("Syntax error: a string is not closed")?;
        let (c, length) = match first {
            '\\' if !is_raw => escape(&rest[1..]).ok_or("Syntax error: invalid escape sequence")?,
            '\r' => ('\n', if rest.starts_with("\r\n") && quote.len() == 3 { 2 } else { 1 }),
            c => (c, c.len_utf8()),
        };
        if (is_bytes && length > 4) || (first == '\r' && quote.len() == 1) {
            object("unable to unescape string");
        }
        match u8::try_from(c) {
            Ok(byte) if is_bytes && first == '\\' => bytes.push(byte),
            _ => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
        rest = &rest[length..];
    }
    let literal =
        if is_bytes { Literal::Bytes(bytes) } else { Literal::String(String::from_utf8_lossy(&bytes).into()) };
    Ok((Token::Literal(literal), source.len() - rest.len() + quote.len()))
}

/// The character that follows a backslash, and the length of the whole escape.
fn escape(rest: &str) -> Option<(char, usize)> {
    let coded = |from: usize, to: usize, radix| {
        let digits = rest.get(from..to).filter(|digits| !digits.starts_with('+'))?;
        Some((char::from_u32(u32::from_str_radix(digits, radix).ok()?)?, to + 1))
    };
    match rest.chars().next()? {
        'x' | 'X' => coded(1, 3, 16),
        'u' => coded(1, 5, 16),
        'U' => coded(1, 9, 16),
        '0'..='3' => coded(0, 3, 8),
        c @ ('\\' | '?' | '"' | '\'' | '`') => Some((c, 2)),
        c => Some(("\x07\x08\x0c\n\r\t\x0b".chars().nth("abfnrtv".find(c)?)?, 2)),
    }
}
