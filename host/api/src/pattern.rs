//! Go's regular expressions, which Kubernetes schemas are written in, on Rust's engine. Both run in linear time.

use regex_automata::meta;
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::go::regexp;
use crate::limits;

/// Above this, a pattern is matched by characters instead.
const BYTE_AUTOMATON_BYTES: usize = 64 << 10;
/// The longest pattern that is compiled without having been translated, and so without all of our limits.
const UNTRANSLATED_BYTES: usize = 512;

#[derive(Debug, Clone)]
pub enum Pattern {
    /// The fastest, but each use of a Unicode class such as `\p{L}` takes tens of kilobytes.
    ByBytes(meta::Regex),
    /// With about how many bytes it takes.
    ByCharacters(regex_lite::Regex, usize),
}

impl Pattern {
    pub fn is_match(&self, text: &str) -> bool {
        match self {
            Self::ByBytes(regex) => regex.is_match(text),
            Self::ByCharacters(regex, _) => regex.is_match(text),
        }
    }

    pub fn find_all<'a>(&'a self, text: &'a str) -> Box<dyn Iterator<Item = &'a str> + 'a> {
        match self {
            Self::ByBytes(regex) => Box::new(regex.find_iter(text).map(|found| &text[found.range()])),
            Self::ByCharacters(regex, _) => Box::new(regex.find_iter(text).map(|found| found.as_str())),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::ByBytes(regex) => regex.memory_usage(),
            Self::ByCharacters(_, bytes) => *bytes,
        }
    }
}

/// Counts the memory of all the patterns of one definition or policy.
#[derive(Debug, Clone, Copy, Default)]
pub struct Allowance {
    used: usize,
}

impl Allowance {
    /// As [`compile_leniently`]. Once the allowance has gone, nothing more is compiled.
    pub fn compile(&mut self, pattern: &str) -> Result<Pattern, String> {
        self.check()?;
        let compiled = compile_leniently(pattern);
        // One that is refused may have been built up to its limit.
        self.used += compiled.as_ref().map_or(limits::PATTERN_BYTES / 16, Pattern::bytes);
        self.check().and(compiled)
    }

    pub fn check(&self) -> Result<(), String> {
        let limit = limits::ALL_PATTERNS_BYTES;
        if self.used > limit {
            Err(format!("the patterns together exceed the limit of {limit} bytes once compiled"))
        } else {
            Ok(())
        }
    }
}

/// Refuses what Go refuses.
pub fn compile(pattern: &str) -> Result<Pattern, String> {
    let translation = translate(pattern)?;
    translation.objection.map_or_else(|| build(&translation.pattern), Err)
}

/// Why Go refuses a pattern that [`compile_leniently`] takes.
pub fn objection(pattern: &str) -> Option<String> {
    translate(pattern).map_or_else(Some, |translation| translation.objection)
}

/// Also takes what only Rust's syntax has, which a stored schema or a compiled plugin may use.
pub fn compile_leniently(pattern: &str) -> Result<Pattern, String> {
    match translate(pattern) {
        Ok(translation) => build(&translation.pattern),
        Err(problem) if pattern.len() > UNTRANSLATED_BYTES => Err(problem),
        Err(problem) => build(pattern).map_err(|_| problem),
    }
}

/// What a pattern is made of, for making up strings that match it.
pub(crate) fn syntax(pattern: &str) -> Option<Hir> {
    regex_syntax::parse(&translate(pattern).ok()?.pattern).ok()
}

fn translate(pattern: &str) -> Result<regexp::Translation, String> {
    if pattern.len() > limits::PATTERN_SOURCE_BYTES {
        return Err(format!("the pattern exceeds the limit of {} bytes", limits::PATTERN_SOURCE_BYTES));
    }
    // Each takes kilobytes while the pattern is parsed, before its size is known.
    if pattern.matches(r"\p").chain(pattern.matches(r"\P")).count() > limits::PATTERN_UNICODE_CLASSES {
        return Err(format!("the pattern exceeds the limit of {} Unicode classes", limits::PATTERN_UNICODE_CLASSES));
    }
    regexp::translate(pattern)
}

fn build(pattern: &str) -> Result<Pattern, String> {
    const NESTING: u32 = 500;
    let cause = |error: regex_syntax::Error| {
        error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
    };
    let parsed = regex_syntax::ParserBuilder::new().nest_limit(NESTING).build().parse(pattern).map_err(cause)?;
    let config = meta::Config::new().nfa_size_limit(Some(BYTE_AUTOMATON_BYTES));
    if let Ok(regex) = meta::Builder::new().configure(config).build_from_hir(&parsed) {
        return Ok(Pattern::ByBytes(regex));
    }
    // `regex_lite` knows no Unicode. Printing the parsed pattern spells out each class and each case-insensitive letter.
    let spelled_out = parsed.to_string().replace("[a&&b]", r"[^\x00-\x{10FFFF}]");
    let limit = limits::PATTERN_BYTES;
    let regex = regex_lite::RegexBuilder::new(&spelled_out).size_limit(limit).nest_limit(NESTING).build();
    regex.map(|regex| Pattern::ByCharacters(regex, spelled_out.len() + copied_bytes(&parsed))).map_err(|error| {
        format!("{error}; the limit is {limit} bytes once compiled (in place of a large count, try + and maxLength)")
    })
}

/// `regex_lite` copies a part for each time that it may be repeated.
fn copied_bytes(part: &Hir) -> usize {
    const STATE: usize = 32;
    let within = part.kind().subs().iter().map(copied_bytes).fold(STATE, usize::saturating_add);
    match part.kind() {
        HirKind::Class(Class::Unicode(class)) => STATE + size_of_val(class.ranges()),
        HirKind::Literal(literal) => STATE * literal.0.len(),
        HirKind::Repetition(times) => within.saturating_mul(times.max.unwrap_or(times.min).max(1) as usize),
        _ => within,
    }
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
            (r"^[\p{L}\p{M}\p{Z}\p{S}\p{N}\p{P}]{0,1000}$", "é 1", true),
            (r"^[^\p{L}\]&-]{9,128}\b(?i:é|a+?)\.$", "0 \n\t^1234É.", true),
            (r"^[^\p{L}\]&-]{9,128}\b(?i:é|a+?)\.$", "0 \n\t]1234É.", false),
        ];
        for (pattern, text, matches) in cases {
            assert_eq!(super::compile(pattern).unwrap().is_match(text), matches, "{pattern}");
        }
    }

    #[test]
    fn a_pattern_that_is_too_large_is_refused() {
        for pattern in [
            r"\p{L}{1000}".repeat(10),
            r"\pL".repeat(2000),
            "a".repeat(1 << 20),
            format!("a{}", "*".repeat(250_000)),
            format!("(?i){}", r"[\x{0}-\x{10FFFF}]".repeat(200)),
            format!("(?i){}", r"[\S-]".repeat(200)),
        ] {
            assert!(super::compile_leniently(&pattern).unwrap_err().contains("limit"));
        }
        let mut allowance = super::Allowance::default();
        let refusal = (0..100).find_map(|_| allowance.compile(r"\pL{1000}").err());
        assert!(refusal.unwrap().contains("together exceed the limit"));
    }

    #[test]
    fn what_only_rust_takes_is_refused_unless_it_is_already_in_use() {
        for pattern in [r"^\p{Alphabetic}$", r"^\u0061$", "^a{1,2000}$", "^a**$", "(?x) ^ [\\w-.] $ # one", "(?R)a"] {
            assert!(super::compile(pattern).is_err(), "{pattern}");
            assert!(super::compile_leniently(pattern).unwrap().is_match("a"), "{pattern}");
        }
    }
}
