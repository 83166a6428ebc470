//! Makes up values that mostly fit a schema. Rules are not solved, so the caller validates the results.

mod text;

use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;
use serde_json::{Value, json};

use self::text::Wanted;
use super::{INT_OR_STRING, REF_PREFIX};
use crate::Json;

/// Below this depth, only required fields are made, which ends a recursive schema.
const DEEPEST: usize = 8;

pub struct Generator<'a> {
    root: &'a Value,
    /// Strings that are known to mean something to the plugin.
    known: Vec<String>,
    random: Rng,
    /// How many of 256 optional fields the present object gets. Large schemas are only ever satisfied by sparse ones.
    density: u8,
    /// By the address of a string's schema.
    wanted: HashMap<usize, Wanted>,
    /// Whether strings are to be fit for people to read, not to find faults with.
    is_tidy: bool,
}

fn strings(value: &Value, found: &mut BTreeSet<String>) {
    found.extend(value.as_str().map(String::from));
    value.items().iter().chain(value.entries().values()).for_each(|inner| strings(inner, found));
}

impl<'a> Generator<'a> {
    pub fn new(root: &'a Value, samples: &[Value], seed: u64) -> Self {
        let mut known = BTreeSet::from(["", "a", "some-name", "Two Words é"].map(String::from));
        let bodies = samples.iter().flat_map(|sample| sample.entries());
        bodies
            .filter(|(key, _)| !["apiVersion", "kind"].contains(&key.as_str()))
            .for_each(|(_, body)| strings(body, &mut known));
        Self {
            root,
            known: known.into_iter().collect(),
            random: Rng::with_seed(seed),
            density: 0,
            wanted: HashMap::new(),
            is_tidy: false,
        }
    }

    /// For an example.
    pub fn tidy(root: &'a Value) -> Self {
        Self { is_tidy: true, ..Self::new(root, &[], 1) }
    }

    pub fn object(&mut self) -> Value {
        self.density = [8, 64, 128, 192, 255][self.random.usize(..5)];
        self.value(self.root, 0)
    }

    fn value(&mut self, schema: &'a Value, depth: usize) -> Value {
        if let Some(name) = schema["$ref"].text().strip_prefix(REF_PREFIX).filter(|_| depth < 2 * DEEPEST) {
            return self.value(&self.root["definitions"][name], depth + 1);
        }
        if let Some(choice) = self.random.choice(schema["enum"].items()) {
            return choice.clone();
        }
        match schema["type"].text() {
            "object" => self.map(schema, depth),
            "array" => {
                (0..self.count(schema, "Items", depth)).map(|_| self.value(&schema["items"], depth + 1)).collect()
            }
            "boolean" => self.random.bool().into(),
            "integer" => self.integer(schema).into(),
            "number" => json!(self.integer(schema) as f64 + if self.random.bool() { 0.5 } else { 0.25 }),
            "" if schema[INT_OR_STRING].is_true() && self.random.bool() => self.integer(schema).into(),
            _ => self.string(schema).into(),
        }
    }

    fn count(&mut self, schema: &Value, of: &str, depth: usize) -> u64 {
        let least = schema[format!("min{of}")].as_u64().unwrap_or_default().min(100);
        let most = schema[format!("max{of}")].as_u64().unwrap_or(u64::MAX).clamp(least, least + 3);
        if depth < DEEPEST { self.random.u64(least..=most) } else { least }
    }

    fn map(&mut self, schema: &'a Value, depth: usize) -> Value {
        let mut object = json!({});
        for (name, field) in schema["properties"].entries() {
            if schema["required"].has_text(name)
                || (depth < DEEPEST && self.random.u8(..) < self.density.max(if depth == 0 { 192 } else { 0 }))
            {
                object.set(name, self.value(field, depth + 1));
            }
        }
        if schema["additionalProperties"].is_object() {
            for index in 0..self.count(schema, "Properties", depth) {
                object.set(&format!("key{index}"), self.value(&schema["additionalProperties"], depth + 1));
            }
        }
        object
    }

    fn integer(&mut self, schema: &Value) -> i64 {
        let bound = |key: &str| schema[key].as_f64().map(|bound| bound as i64);
        let least = bound("minimum").unwrap_or(-1000).min(bound("maximum").unwrap_or(i64::MAX));
        let most = bound("maximum").unwrap_or(least.saturating_add(2000)).max(least);
        if self.is_tidy {
            return self.random.i64(1..=2).clamp(least, most);
        }
        let choices = [least, most, self.random.i64(least..=most), self.random.i64(0..100).clamp(least, most)];
        choices[self.random.usize(..choices.len())]
    }

    fn string(&mut self, schema: &Value) -> String {
        let formatted = match schema["format"].text() {
            "date-time" => Some("2024-02-29T12:30:00Z"),
            "date" => Some("2024-02-29"),
            "byte" => Some("aGVsbG8="),
            "duration" => Some("90s"),
            "uuid" => Some("123e4567-e89b-42d3-a456-426614174000"),
            "ipv4" => Some("192.0.2.1"),
            _ => None,
        };
        // A description often lists the values that a hook accepts.
        let words = schema["description"]
            .text()
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| word.starts_with(char::is_uppercase));
        let hints: Vec<&str> = words.chain(schema["default"].as_str()).chain(schema["example"].as_str()).collect();
        let hinted = self.random.choice(hints).filter(|_| self.random.bool());
        let wanted = self.wanted.entry(std::ptr::from_ref(schema).addr()).or_insert_with(|| Wanted::of(schema));
        let first = match formatted {
            None if self.is_tidy => wanted.familiar().next(),
            _ => formatted.or(hinted).or(Some(&self.known[self.random.usize(..self.known.len())])),
        };
        let familiar: Vec<&str> = wanted.familiar().collect();
        let fitting =
            first.filter(|text| wanted.takes(text)).or(self.random.choice(familiar).filter(|_| self.random.bool()));
        fitting.map(String::from).or_else(|| wanted.make_up(&mut self.random)).unwrap_or_default()
    }
}
