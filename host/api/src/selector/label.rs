use std::collections::BTreeSet;
use std::iter::Peekable;

use serde_json::{Value, json};

use crate::{FieldErrors, Json, Result, Status, names};

#[derive(Debug, Clone, PartialEq)]
enum Test {
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

/// Requirements on labels, all of which must hold.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LabelSelector(Vec<(String, Test)>);

impl LabelSelector {
    /// Parses the query form, such as `a=1,b notin (x,y),!c`.
    pub fn parse(text: &str) -> Result<Self> {
        let refuse = |why: String| Status::bad_request(format!("unable to parse requirement: {why}"));
        let mut tokens = tokens(text).peekable();
        let mut requirements = Vec::new();
        while tokens.peek().is_some() {
            requirements.push(requirement(&mut tokens).map_err(refuse)?);
            match tokens.next() {
                Some(",") if tokens.peek().is_none() => {
                    return Err(refuse("found '', expected: identifier after ','".into()));
                }
                Some(",") | None => {}
                Some(other) => return Err(refuse(format!("found '{other}', expected: ',' or 'end of string'"))),
            }
        }
        Ok(Self(requirements))
    }

    /// Reads the object form, with `matchLabels` and `matchExpressions`. Null selects everything.
    pub fn from_object(selector: &Value) -> Self {
        let labels = selector["matchLabels"].entries().iter();
        let equalities = labels.map(|(key, value)| (key.clone(), Test::In([value.text().to_owned()].into())));
        let expressions = selector["matchExpressions"].items().iter().map(|expression| {
            let values = expression["values"].texts().map(String::from).collect();
            let test = match expression["operator"].text() {
                "NotIn" => Test::NotIn(values),
                "Exists" => Test::Exists,
                "DoesNotExist" => Test::Absent,
                _ => Test::In(values),
            };
            (expression["key"].text().to_owned(), test)
        });
        Self(equalities.chain(expressions).collect())
    }

    /// The object form. It has no words for `>` and `<`, so it may select more.
    pub fn to_object(&self) -> Value {
        let describe = |(key, test): &(String, Test)| match test {
            Test::In(values) => json!({ "key": key, "operator": "In", "values": values }),
            Test::NotIn(values) => json!({ "key": key, "operator": "NotIn", "values": values }),
            Test::Absent => json!({ "key": key, "operator": "DoesNotExist" }),
            Test::Exists | Test::Above(_) | Test::Below(_) => json!({ "key": key, "operator": "Exists" }),
        };
        json!({ "matchExpressions": self.0.iter().map(describe).collect::<Value>() })
    }

    /// The query form of the object form, or of a plain map of labels.
    pub fn format_object(selector: &Value) -> String {
        let is_plain = selector.entries().values().all(Value::is_string);
        let labels = if is_plain { selector } else { &selector["matchLabels"] }.entries().iter();
        let mut terms: Vec<(&str, String)> =
            labels.map(|(key, value)| (key.as_str(), format!("{key}={}", value.text()))).collect();
        terms.extend(selector["matchExpressions"].items().iter().map(|expression| {
            let key = expression["key"].text();
            let values = Vec::from_iter(expression["values"].texts().collect::<BTreeSet<_>>()).join(",");
            let term = match expression["operator"].text() {
                "Exists" => key.into(),
                "DoesNotExist" => format!("!{key}"),
                operator => format!("{key} {} ({values})", operator.to_lowercase()),
            };
            (key, term)
        }));
        terms.sort_by_key(|(key, _)| *key);
        terms.into_iter().map(|(_, term)| term).collect::<Vec<_>>().join(",")
    }

    /// The number of requirements.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn validate_object(path: &str, selector: &Value, errors: &mut FieldErrors) {
        crate::metadata::validate_labels(format_args!("{path}.matchLabels"), &selector["matchLabels"], errors);
        for (index, expression) in selector["matchExpressions"].items().iter().enumerate() {
            let path = format!("{path}.matchExpressions[{index}]");
            match (expression["operator"].text(), expression["values"].items().is_empty()) {
                ("In" | "NotIn", true) => {
                    errors.required(format!("{path}.values"), "must be specified when `operator` is 'In' or 'NotIn'");
                }
                ("Exists" | "DoesNotExist", false) => {
                    errors.forbidden(
                        format!("{path}.values"),
                        "may not be specified when `operator` is 'Exists' or 'DoesNotExist'",
                    );
                }
                ("In" | "NotIn" | "Exists" | "DoesNotExist", _) => {}
                (other, _) => errors.invalid(format!("{path}.operator"), other, "not a valid selector operator"),
            }
            errors.check(format!("{path}.key"), expression["key"].text(), names::qualified_name);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// About how many bytes its text had.
    pub fn size(&self) -> usize {
        let values = |test: &Test| match test {
            Test::In(values) | Test::NotIn(values) => values.iter().map(|value| value.len() + 1).sum(),
            _ => 1,
        };
        self.0.iter().map(|(key, test)| key.len() + values(test)).sum()
    }

    /// A label that must have one value, if the selector fixes any.
    pub fn exact(&self) -> Option<(&str, &str)> {
        self.0.iter().find_map(|(key, test)| match test {
            Test::In(values) if values.len() == 1 => Some((key.as_str(), values.first()?.as_str())),
            _ => None,
        })
    }

    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|(key, test)| {
            let value = label(key);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::In(values) => value.is_some_and(|value| values.contains(value)),
                Test::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
                Test::Exists => value.is_some(),
                Test::Absent => value.is_none(),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }

    pub fn matches_object(&self, object: &Value) -> bool {
        self.matches(|key| object.meta("labels")[key].as_str())
    }
}

fn is_symbol(c: char) -> bool {
    "=!(),<>".contains(c)
}

fn is_word(token: &&str) -> bool {
    !token.starts_with(is_symbol)
}

fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let length = match rest.chars().next()? {
            _ if rest.starts_with("==") || rest.starts_with("!=") => 2,
            c if is_symbol(c) => 1,
            _ => rest.find(|c: char| is_symbol(c) || c.is_ascii_whitespace()).unwrap_or(rest.len()),
        };
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    })
}

fn checked(what: &str, text: &str, check: names::Check) -> Result<String, String> {
    match check(text).first() {
        Some(problem) => Err(format!("{what}: Invalid value: {text:?}: {problem}")),
        None => Ok(text.into()),
    }
}

fn requirement<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Result<(String, Test), String> {
    let negated = tokens.next_if_eq(&"!").is_some();
    let key = tokens.next().unwrap_or_default();
    if key.is_empty() || !is_word(&key) {
        return Err(format!("found '{key}', expected: !, identifier, or 'end of string'"));
    }
    let key = checked("key", key, names::qualified_name)?;
    if negated {
        return Ok((key, Test::Absent));
    }
    let Some(operator) = tokens.next_if(|token| *token != ",") else { return Ok((key, Test::Exists)) };
    let bound = |text: String| {
        text.parse().map_err(|_| format!("for 'Gt', 'Lt' operators, the value must be an integer, not {text:?}"))
    };
    let test = match operator {
        "=" | "==" => Test::In([value(tokens)?].into()),
        "!=" => Test::NotIn([value(tokens)?].into()),
        ">" => Test::Above(bound(value(tokens)?)?),
        "<" => Test::Below(bound(value(tokens)?)?),
        "in" => Test::In(value_set(tokens)?),
        "notin" => Test::NotIn(value_set(tokens)?),
        other => return Err(format!("found '{other}', expected: in, notin, =, ==, !=, gt, lt")),
    };
    Ok((key, test))
}

/// A value may be left out, and is then the empty string.
fn value<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Result<String, String> {
    checked("value", tokens.next_if(is_word).unwrap_or_default(), names::label_value)
}

fn value_set<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Result<BTreeSet<String>, String> {
    let opening = tokens.next().unwrap_or_default();
    if opening != "(" {
        return Err(format!("found '{opening}' expected: '('"));
    }
    let mut values = BTreeSet::new();
    loop {
        values.insert(value(tokens)?);
        match tokens.next().unwrap_or_default() {
            "," => {}
            ")" => return Ok(values),
            other => return Err(format!("found '{other}', expected: ',' or ')'")),
        }
    }
}
