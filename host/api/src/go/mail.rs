//! Mail addresses, as `mail.ParseAddress` takes them: bare, after a display name, or as a group of one.

use std::net::IpAddr;

const BLANKS: [char; 2] = [' ', '\t'];

pub fn is_address(text: &str) -> bool {
    address(text, true).and_then(skip_comments) == Some("")
}

// Each function below takes its part off the front of the text, and returns the rest.

fn address(text: &str, may_be_group: bool) -> Option<&str> {
    let text = text.trim_start_matches(BLANKS);
    if let Some(rest) = local_at_domain(text) {
        return Some(rest);
    }
    let rest = if text.starts_with('<') { text } else { display_name(text)? }.trim_start_matches(BLANKS);
    match rest.strip_prefix(':') {
        Some(member) if may_be_group => skip_comments(address(member, false)?)?.strip_prefix(';'),
        _ => local_at_domain(rest.strip_prefix('<')?.trim_start_matches(BLANKS))?.strip_prefix('>'),
    }
}

fn local_at_domain(text: &str) -> Option<&str> {
    let rest = if text.starts_with('"') { quoted(text).filter(|_| !text.starts_with("\"\"")) } else { dotted(text) };
    let domain = rest?.strip_prefix('@')?.trim_start_matches(BLANKS);
    match domain.strip_prefix('[') {
        Some(literal) => literal.split_once(']').filter(|(ip, _)| ip.parse::<IpAddr>().is_ok()).map(|(_, rest)| rest),
        None => dotted(domain),
    }
}

fn is_visible(c: char) -> bool {
    c.is_ascii_graphic() || !c.is_ascii()
}

fn word(text: &str) -> Option<&str> {
    Some(text.trim_start_matches(|c| is_visible(c) && !"()<>[]:;@\\,\"".contains(c))).filter(|rest| *rest != text)
}

fn dotted(text: &str) -> Option<&str> {
    word(text).filter(|rest| !text[..text.len() - rest.len()].split('.').any(str::is_empty))
}

fn quoted(text: &str) -> Option<&str> {
    let mut rest = text.strip_prefix('"')?.chars();
    loop {
        let c = match rest.next()? {
            '"' => return Some(rest.as_str()),
            '\\' => rest.next()?,
            c => c,
        };
        if !is_visible(c) && !BLANKS.contains(&c) {
            return None;
        }
    }
}

fn display_name(text: &str) -> Option<&str> {
    let next = |text| quoted(text).or_else(|| word(text));
    let mut rest = next(text)?;
    while let Some(after) = next(skip_comments(rest)?) {
        rest = after;
    }
    skip_comments(rest)
}

fn skip_comments(text: &str) -> Option<&str> {
    let mut rest = text.chars();
    let mut depth = 0_usize;
    loop {
        let here = rest.as_str();
        match rest.next() {
            Some('(') => depth += 1,
            Some(' ' | '\t') => {}
            _ if depth == 0 => return Some(here),
            Some(')') => depth -= 1,
            Some('\\') => drop(rest.next()),
            Some(_) => {}
            None => return None,
        }
    }
}
