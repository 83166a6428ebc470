#[derive(Debug, Clone, PartialEq)]
pub enum Token {
    Name(String),
    Symbol(&'static str),
    Int(u64),
    Uint(u64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
}

const SYMBOLS: [&str; 24] = [
    "==", "!=", "<=", ">=", "&&", "||", "<", ">", "!", "+", "-", "*", "/", "%", "?", ":", ".", ",", "(", ")", "[", "]",
    "{", "}",
];

pub fn tokenize(source: &str) -> Result<Vec<Token>, String> {
    let mut rest = source.trim_start();
    let mut tokens = Vec::new();
    while !rest.is_empty() {
        let word = &rest[..rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len())];
        let is_prefix = ["", "r", "b", "rb", "br"].iter().any(|prefix| word.eq_ignore_ascii_case(prefix));
        let (token, length) = if rest.starts_with("//") {
            rest = rest.split_once('\n').unwrap_or_default().1.trim_start();
            continue;
        } else if is_prefix && rest[word.len()..].starts_with(['"', '\'']) {
            string(rest, &word.to_ascii_lowercase())?
        } else if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
            number(rest, word).ok_or_else(|| format!("Syntax error: invalid number {word:?}"))?
        } else if !word.is_empty() {
            (if word == "in" { Token::Symbol("in") } else { Token::Name(word.into()) }, word.len())
        } else {
            let symbol = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol));
            let symbol = symbol.ok_or_else(|| {
                format!("Syntax error: token recognition error at: {:?}", rest.chars().next().unwrap_or_default())
            })?;
            (Token::Symbol(symbol), symbol.len())
        };
        tokens.push(token);
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

fn number(rest: &str, word: &str) -> Option<(Token, usize)> {
    let digits_from = |at: usize| at + rest[at..].bytes().take_while(u8::is_ascii_digit).count();
    let mut end = digits_from(0);
    let whole = end;
    if rest[end..].starts_with('.') && digits_from(end + 1) > end + 1 {
        end = digits_from(end + 1);
    }
    if rest[end..].starts_with(['e', 'E']) {
        end = digits_from(end + 1 + usize::from(rest[end + 1..].starts_with(['+', '-'])));
    }
    if end > whole {
        return Some((Token::Double(rest[..end].parse().ok()?), end));
    }
    let digits = word.strip_suffix(['u', 'U']).unwrap_or(word);
    let value = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16)).ok()?;
    Some((if digits.len() < word.len() { Token::Uint(value) } else { Token::Int(value) }, word.len()))
}

fn string(source: &str, prefix: &str) -> Result<(Token, usize), String> {
    let is_raw = prefix.contains('r');
    let is_bytes = prefix.contains('b');
    let body = &source[prefix.len()..];
    let quote = &body[..if body.starts_with("'''") || body.starts_with("\"\"\"") { 3 } else { 1 }];
    let mut rest = &body[quote.len()..];
    let mut bytes = Vec::new();
    while !rest.starts_with(quote) {
        let c = rest
            .chars()
            .next()
            .filter(|c| *c != '\n' || quote.len() == 3)
            .ok_or("Syntax error: a string is not closed")?;
        let (code, length) = if c == '\\' && !is_raw {
            escape(&rest[1..]).ok_or("Syntax error: invalid escape sequence")?
        } else {
            (c, c.len_utf8())
        };
        match u8::try_from(code) {
            Ok(byte) if is_bytes && c == '\\' => bytes.push(byte),
            _ => bytes.extend(code.encode_utf8(&mut [0; 4]).bytes()),
        }
        rest = &rest[length..];
    }
    let token = if is_bytes { Token::Bytes(bytes) } else { Token::String(String::from_utf8_lossy(&bytes).into()) };
    Ok((token, source.len() - rest.len() + quote.len()))
}

/// The character that follows a backslash, and the length of the whole escape.
fn escape(rest: &str) -> Option<(char, usize)> {
    let coded = |from: usize, to: usize, radix| {
        Some((char::from_u32(u32::from_str_radix(rest.get(from..to)?, radix).ok()?)?, to + 1))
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
