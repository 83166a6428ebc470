//! Go's regular expressions, which Kubernetes schemas are written in, on Rust's engine. Both run in linear time.

use crate::limits;

/// Above this, a pattern is matched by characters instead.
const BYTE_AUTOMATON_BYTES: usize = 64 << 10;

#[derive(Debug, Clone)]
pub enum Pattern {
    /// The fastest, but each use of a Unicode class such as `\p{L}` takes tens of kilobytes.
    ByBytes(regex::Regex),
    ByCharacters(regex_lite::Regex),
}

impl Pattern {
    pub fn is_match(&self, text: &str) -> bool {
        match self {
            Self::ByBytes(regex) => regex.is_match(text),
            Self::ByCharacters(regex) => regex.is_match(text),
        }
    }

    pub fn find_all<'a>(&'a self, text: &'a str) -> Box<dyn Iterator<Item = &'a str> + 'a> {
        match self {
            Self::ByBytes(regex) => Box::new(regex.find_iter(text).map(|found| found.as_str())),
            Self::ByCharacters(regex) => Box::new(regex.find_iter(text).map(|found| found.as_str())),
        }
    }
}

pub fn compile(pattern: &str) -> Result<Pattern, String> {
    let pattern = translate(pattern);
    if let Ok(regex) = regex::RegexBuilder::new(&pattern).size_limit(BYTE_AUTOMATON_BYTES).build() {
        return Ok(Pattern::ByBytes(regex));
    }
    let cause = |error: regex_syntax::Error| {
        error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
    };
    // `regex_lite` knows no Unicode. Printing the parsed pattern spells out each class and each case-insensitive letter.
    let spelled_out = regex_syntax::parse(&pattern).map_err(cause)?.to_string();
    let limit = limits::PATTERN_BYTES;
    let regex = regex_lite::RegexBuilder::new(&spelled_out).size_limit(limit).nest_limit(500).build();
    regex.map(Pattern::ByCharacters).map_err(|error| format!("{error}; the limit is {limit} bytes once compiled"))
}

/// Go's classes are ASCII, it has no set operators, and it takes a stray brace or bracket literally.
fn translate(pattern: &str) -> String {
    let mut out = String::new();
    let mut rest = pattern;
    let mut in_class = false;
    let mut after_class_escape = false;
    while let Some(c) = rest.chars().next() {
        let through = |end: &str| rest.find(end).map(|at| at + end.len());
        let mut taken = c.len_utf8();
        let was_class_escape = std::mem::take(&mut after_class_escape);
        match c {
            '\\' => {
                let next = rest[1..].chars().next().unwrap_or_default();
                taken = (1 + next.len_utf8()).min(rest.len());
                let class = match next.to_ascii_lowercase() {
                    'd' => "0-9",
                    'w' => "0-9A-Za-z_",
                    's' => r"\t\n\f\r ",
                    _ => "",
                };
                after_class_escape = !class.is_empty();
                match next {
                    _ if after_class_escape => {
                        out += &format!("[{}{class}]", if next.is_ascii_uppercase() { "^" } else { "" })
                    }
                    'b' | 'B' => out += &format!(r"(?-u:\{next})"),
                    '<' | '>' => out.push(next),
                    'Q' => {
                        taken = through(r"\E").unwrap_or(rest.len());
                        out += &regex::escape(rest[2..taken].trim_end_matches(r"\E"));
                    }
                    'p' | 'P' | 'x' if rest[2..].starts_with('{') => {
                        taken = through("}").unwrap_or(rest.len());
                        out += &rest[..taken];
                    }
                    _ => out += &rest[..taken],
                }
            }
            '[' if in_class && rest.starts_with("[:") && rest.contains(":]") => {
                taken = through(":]").unwrap_or(1);
                out += &rest[..taken];
            }
            '[' if !in_class => {
                in_class = true;
                taken =
                    ["[^]", "[]", "[^"].iter().find(|start| rest.starts_with(**start)).map_or(1, |start| start.len());
                out += &rest[..taken];
            }
            ']' if in_class => {
                in_class = false;
                out.push(c);
            }
            '[' | '&' | '~' if in_class => out.extend(['\\', c]),
            '-' if in_class && (was_class_escape || out.ends_with('-')) => out += r"\-",
            '{' if !in_class && !is_repetition(rest) => out += r"\{",
            c => out.push(c),
        }
        rest = &rest[taken..];
    }
    out
}

fn is_repetition(text: &str) -> bool {
    let bounds = text[1..].trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    text[1..].starts_with(|c: char| c.is_ascii_digit()) && bounds.starts_with('}')
}

#[cfg(test)]
mod tests {
    #[test]
    fn go_patterns_mean_the_same_here() {
        let cases = [
            (r"^\d+$", "١", false),
            (r"^[\w-.]+$", "a-b.c", true),
            ("^{a}$", "{a}", true),
            ("^[a&&[]+$", "&[", true),
            (r"^\Qa.b\E$", "axb", false),
            (r"^\p{L}{2}$", "éa", true),
            (r"^\p{L}{1,128}$", "Ærø", true),
            (r"^\p{L}{1,128}$", "a1", false),
            (r"^[^\p{L}\]&-]{9,128}\b(?i:é|a+?)\.$", "0 \n\t^1234É.", true),
            (r"^[^\p{L}\]&-]{9,128}\b(?i:é|a+?)\.$", "0 \n\t]1234É.", false),
        ];
        for (pattern, text, matches) in cases {
            assert_eq!(super::compile(pattern).unwrap().is_match(text), matches, "{pattern}");
        }
    }

    #[test]
    fn a_pattern_that_is_too_large_is_refused() {
        assert!(super::compile(r"(\p{L}{1000}){1000}").unwrap_err().contains("limit"));
    }
}
