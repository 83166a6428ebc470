//! Makes up strings that fit a pattern and a length.

use fastrand::Rng;
use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::Value;

use crate::pattern::{self, Pattern};

/// Tried before anything is made up, since people can read them.
const FAMILIAR: [&str; 8] = ["example", "Example", "1Gi", "10m", "1", "example.com/name", "https://example.com", "/"];
const ATTEMPTS: usize = 20;
const LONGEST: usize = 1024;

/// What a schema asks of a string.
pub struct Wanted {
    pattern: Option<(Pattern, Option<Hir>)>,
    lengths: std::ops::RangeInclusive<usize>,
}

impl Wanted {
    pub fn of(schema: &Value) -> Self {
        let compile = |source| Some((pattern::compile_leniently(source).ok()?, pattern::syntax(source)));
        let length = |key: &str| schema[key].as_u64().map(|length| length as usize);
        Self {
            pattern: schema["pattern"].as_str().and_then(compile),
            lengths: length("minLength").unwrap_or(0)..=length("maxLength").unwrap_or(usize::MAX),
        }
    }

    pub fn takes(&self, text: &str) -> bool {
        self.lengths.contains(&text.chars().count()) && self.pattern.iter().all(|(pattern, _)| pattern.is_match(text))
    }

    pub fn familiar(&self) -> impl Iterator<Item = &'static str> {
        FAMILIAR.into_iter().filter(|text| self.takes(text))
    }

    pub fn make_up(&self, random: &mut Rng) -> Option<String> {
        let mut attempt = || match &self.pattern {
            Some((_, Some(syntax))) => {
                let mut text = String::new();
                spell(syntax, random, &mut text, &mut (16 * LONGEST));
                text
            }
            _ => "a".repeat(LONGEST.min(*self.lengths.start())),
        };
        (0..ATTEMPTS).map(|_| attempt()).find(|text| self.takes(text))
    }
}

/// `steps` ends repetitions within repetitions.
fn spell(syntax: &Hir, random: &mut Rng, text: &mut String, steps: &mut usize) {
    let Some(left) = steps.checked_sub(1).filter(|_| text.len() < LONGEST) else { return };
    *steps = left;
    match syntax.kind() {
        HirKind::Literal(literal) => text.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(Class::Unicode(class)) => {
            let has = |c: &char| class.ranges().iter().any(|range| (range.start()..=range.end()).contains(c));
            let plain: Vec<char> = ('0'..='9').chain('a'..='z').chain('A'..='Z').filter(has).collect();
            text.extend(random.choice(plain).or(class.ranges().first().map(|range| range.start())));
        }
        HirKind::Repetition(repeated) => {
            let most = repeated.max.unwrap_or(u32::MAX).min(repeated.min.saturating_add(2));
            (0..random.u32(repeated.min..=most).min(LONGEST as u32))
                .for_each(|_| spell(&repeated.sub, random, text, steps));
        }
        HirKind::Capture(group) => spell(&group.sub, random, text, steps),
        HirKind::Concat(parts) => parts.iter().for_each(|part| spell(part, random, text, steps)),
        HirKind::Alternation(choices) => spell(&choices[random.usize(..choices.len())], random, text, steps),
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_made_up_string_fits_its_pattern_and_length() {
        for schema in [json!({"pattern": r"^(\d{3}-[A-F]+|x\.y)$", "minLength": 4}), json!({"minLength": 40})] {
            let wanted = Wanted::of(&schema);
            assert_eq!(wanted.familiar().count(), 0);
            assert!(wanted.make_up(&mut Rng::with_seed(1)).is_some(), "{schema}");
        }
    }
}
