//! Go's regular expressions, which Kubernetes schemas are written in, on Rust's engine. Both run in linear time.

use regex::{Regex, RegexBuilder};

use crate::limits;

pub fn compile(pattern: &str) -> Result<Regex, String> {
    RegexBuilder::new(&translate(pattern)).size_limit(limits::PATTERN_BYTES).build().map_err(|error| match error {
        regex::Error::CompiledTooBig(limit) => format!("the pattern exceeds the limit of {limit} bytes once compiled"),
        other => other.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").into(),
    })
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
        ];
        for (pattern, text, matches) in cases {
            assert_eq!(super::compile(pattern).unwrap().is_match(text), matches, "{pattern}");
        }
    }
}
