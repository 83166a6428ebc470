use crate::{Result, Status};

#[derive(Debug, Clone, PartialEq)]
pub struct FieldTerm {
    pub field: String,
    pub equal: bool,
    pub value: String,
}

/// Terms such as `metadata.name=a,spec.size!=3`, all of which must hold.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FieldSelector(pub Vec<FieldTerm>);

impl FieldSelector {
    pub fn parse(text: &str) -> Result<Self> {
        let mut escaped = false;
        let is_separator = |c: char| {
            let separates = c == ',' && !escaped;
            escaped = c == '\\' && !escaped;
            separates
        };
        let terms = text.split(is_separator).filter(|term| !term.is_empty()).map(|term| {
            let unreadable = || Status::bad_request(format!("invalid selector: '{text}'; can't understand '{term}'"));
            let (left, right) = term.split_once('=').ok_or_else(unreadable)?;
            let (field, equal, value) = match left.strip_suffix('!') {
                Some(field) => (field, false, right),
                None => (left, true, right.strip_prefix('=').unwrap_or(right)),
            };
            Ok(FieldTerm { field: field.into(), equal, value: unescape(value)? })
        });
        let mut terms = terms.collect::<Result<Vec<_>>>()?;
        terms.retain(|term| !(term.field.is_empty() && term.value.is_empty()));
        Ok(Self(terms))
    }

    /// The value that `field` must have, if the selector fixes one.
    pub fn exact(&self, field: &str) -> Option<&str> {
        self.0.iter().find(|term| term.equal && term.field == field).map(|term| term.value.as_str())
    }
}

fn unescape(value: &str) -> Result<String> {
    let mut plain = String::new();
    let mut chars = value.chars();
    while let Some(c) = chars.next() {
        plain.push(match c {
            '\\' => match chars.next() {
                Some(escaped @ ('\\' | ',' | '=')) => escaped,
                other => {
                    let sequence = other.map(String::from).unwrap_or_default();
                    return Err(Status::bad_request(format!(
                        "invalid field selector: invalid escape sequence: \\{sequence}"
                    )));
                }
            },
            '=' => return Err(Status::bad_request("invalid field selector: unescaped character in value: 61")),
            c => c,
        });
    }
    Ok(plain)
}
