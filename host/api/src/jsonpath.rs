//! The JSONPath of printer columns: fields, indexes, slices, wildcards and filters.

use serde_json::Value;

use crate::Json;

#[derive(Debug, Clone)]
enum Step {
    Field(String),
    Index(i64),
    Slice(Option<i64>, Option<i64>),
    All,
    Descend,
    Filter(JsonPath, Option<(&'static str, Value)>),
}

#[derive(Debug, Clone, Default)]
pub struct JsonPath(Vec<Step>);

impl JsonPath {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut steps = Vec::new();
        let mut rest = text.trim().trim_start_matches(['$', '@']);
        while !rest.is_empty() {
            if let Some(inside) = rest.strip_prefix('[') {
                let closer = if inside.starts_with("?(") { ")]" } else { "]" };
                let (inside, tail) = inside.split_once(closer).ok_or("unterminated array")?;
                steps.push(bracket(inside)?);
                rest = tail;
                continue;
            }
            rest = rest.strip_prefix('.').ok_or_else(|| format!("unexpected {rest:?}"))?;
            // A second descent would multiply the matches without finding anything new.
            if rest.starts_with('.') {
                if steps.iter().any(|step| matches!(step, Step::Descend)) {
                    return Err("only one recursive descent is allowed".into());
                }
                steps.push(Step::Descend);
                continue;
            }
            let mut escaped = false;
            let end = rest.find(|c: char| {
                let ends = !escaped && (c == '.' || c == '[');
                escaped = c == '\\';
                ends
            });
            let name;
            (name, rest) = rest.split_at(end.unwrap_or(rest.len()));
            match name {
                "" => {}
                "*" => steps.push(Step::All),
                name => steps.push(Step::Field(name.replace('\\', ""))),
            }
        }
        Ok(Self(steps))
    }

    /// The first match, which is all that a table shows.
    pub fn first<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        first(&self.0, root)
    }
}

fn bracket(inside: &str) -> Result<Step, String> {
    if let Some(filter) = inside.strip_prefix("?(") {
        let split = ["==", "!=", "<=", ">=", "<", ">"]
            .into_iter()
            .find_map(|op| filter.split_once(op).map(|sides| (op, sides)));
        let Some((operator, (path, literal))) = split else { return Ok(Step::Filter(JsonPath::parse(filter)?, None)) };
        let literal = literal.trim();
        let literal = serde_json::from_str(literal).unwrap_or_else(|_| literal.trim_matches('\'').into());
        return Ok(Step::Filter(JsonPath::parse(path)?, Some((operator, literal))));
    }
    let inside = inside.trim();
    match inside.split_once(':') {
        _ if inside == "*" => Ok(Step::All),
        _ if inside.starts_with(['\'', '"']) => Ok(Step::Field(inside.trim_matches(['\'', '"']).replace('\\', ""))),
        Some((from, to)) => Ok(Step::Slice(from.parse().ok(), to.parse().ok())),
        None => inside.parse().map(Step::Index).map_err(|_| format!("invalid array index {inside}")),
    }
}

fn first<'a>(steps: &[Step], value: &'a Value) -> Option<&'a Value> {
    let Some((step, rest)) = steps.split_first() else { return Some(value) };
    let items = value.items();
    let position = |index: i64| usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok();
    let mut children = items.iter().chain(value.entries().values());
    match step {
        Step::Field(name) => first(rest, value.get(name)?),
        Step::Index(index) => first(rest, items.get(position(*index)?)?),
        Step::Slice(from, to) => {
            let range = position(from.unwrap_or(0))?..to.map_or(Some(items.len()), position)?;
            items.get(range)?.iter().find_map(|item| first(rest, item))
        }
        Step::All => children.find_map(|child| first(rest, child)),
        Step::Descend => first(rest, value).or_else(|| children.find_map(|child| first(steps, child))),
        Step::Filter(path, test) => {
            let passes = |item: &&Value| {
                path.first(item).is_some_and(|found| test.as_ref().is_none_or(|(op, to)| compare(found, op, to)))
            };
            items.iter().filter(passes).find_map(|item| first(rest, item))
        }
    }
}

fn compare(left: &Value, operator: &str, right: &Value) -> bool {
    let order = || match (left.as_f64(), right.as_f64()) {
        (Some(left), Some(right)) => left.total_cmp(&right),
        _ => left.text().cmp(right.text()),
    };
    match operator {
        "==" => left == right,
        "!=" => left != right,
        "<" => order().is_lt(),
        "<=" => order().is_le(),
        ">" => order().is_gt(),
        _ => order().is_ge(),
    }
}
