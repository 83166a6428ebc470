//! Builds documents from the parser's events, within our limits on nesting and size.

use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, StrInput};

use super::scalar::Scalar;
use crate::encoding::{Parsed, REPORTED_DUPLICATES};
use crate::object::nests_deeper;
use crate::{field, limits};

/// Which wins when a key is written out, and then merged in by a later `<<`.
#[derive(Clone, Copy, PartialEq)]
pub enum Precedence {
    /// As Go reads it.
    Later,
    /// As YAML's specification says.
    Written,
}

/// The first `most` documents that are not empty.
pub fn documents(text: &str, precedence: Precedence, most: usize) -> Result<Vec<Parsed>, String> {
    let mut options = Options::default();
    options.emit_comments = false;
    options.flow_nesting_limit = limits::NESTING + 8;
    options.block_nesting_limit = limits::NESTING + 8;
    let parser = Parser::new_from_str_with_options(text, options);
    let mut reader = Reader {
        parser,
        text,
        precedence,
        line: 1,
        is_at_end: false,
        anchors: HashMap::new(),
        made: Size::default(),
        copied: Size::default(),
        path: Vec::new(),
        duplicates: Vec::new(),
    };
    let mut documents = Vec::new();
    while documents.len() < most {
        match reader.next()? {
            Event::StreamEnd { .. } => break,
            Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. } => {}
            first => {
                let value = reader.node(first).and_then(Node::into_value).map_err(|problem| reader.locate(problem))?;
                let duplicates = std::mem::take(&mut reader.duplicates);
                documents.extend((!value.is_null()).then_some(Parsed { value, duplicates }));
            }
        }
    }
    Ok(documents)
}

#[derive(Clone)]
enum Node {
    Scalar(Scalar),
    /// The key `<<`.
    Merge,
    Collection(Value),
}

impl Node {
    fn into_value(self) -> Result<Value, String> {
        match self {
            Self::Scalar(scalar) => scalar.into_value(),
            Self::Merge => Ok("<<".into()),
            Self::Collection(value) => Ok(value),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
}

impl Size {
    fn add(&mut self, more: Self) {
        self.values += more.values;
        self.bytes += more.bytes;
    }
}

struct Reader<'t> {
    parser: Parser<'t, StrInput<'t>>,
    text: &'t str,
    precedence: Precedence,
    line: usize,
    /// Whether the last event reaches the end of the text.
    is_at_end: bool,
    anchors: HashMap<usize, (Node, Size)>,
    made: Size,
    /// For anchors and aliases, in the whole text.
    copied: Size,
    /// The key or the index of each collection that is open.
    path: Vec<Result<String, usize>>,
    duplicates: Vec<String>,
}

fn too_deep() -> String {
    format!("nesting exceeds the limit of {} levels", limits::NESTING)
}

impl<'t> Reader<'t> {
    fn next(&mut self) -> Result<Event<'t>, String> {
        let (event, span) = self.parser.next().ok_or("the text ends too soon")?.map_err(|error| error.to_string())?;
        self.line = span.start.line();
        self.is_at_end = span.end.byte_offset() == Some(self.text.len());
        Ok(event)
    }

    /// The parser's own errors say where they are.
    fn locate(&self, problem: String) -> String {
        if problem.contains(" line ") { problem } else { format!("{problem} at line {}", self.line) }
    }

    fn copy(&mut self, size: Size) -> Result<(), String> {
        let (values, bytes) = (limits::YAML_COPIED_VALUES, limits::BODY_BYTES);
        self.copied.add(size);
        if self.copied.values > values || self.copied.bytes > bytes {
            return Err(format!("aliases expand past the limit of {bytes} bytes or {values} values"));
        }
        Ok(())
    }

    fn node(&mut self, first: Event<'t>) -> Result<Node, String> {
        let before = self.made;
        self.made.add(Size { values: 1, bytes: first.scalar().map_or(0, |(text, _)| text.len()) });
        let node = match (&first, first.scalar(), first.tag().map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")))
        {
            (Event::Alias { anchor_id, .. }, ..) => return self.alias(*anchor_id),
            (_, Some(("<<", ScalarStyle::Plain { .. })), None) => Node::Merge,
            (_, Some((text, ScalarStyle::Plain { .. })), None) => Node::Scalar(Scalar::resolve(text)),
            (_, Some((text, style)), tag) => {
                Node::Scalar(Scalar::tagged(self.as_written(text, style), &tag.flatten().unwrap_or_default())?)
            }
            _ if self.path.len() >= limits::NESTING => return Err(too_deep()),
            (Event::SequenceStart { .. }, ..) => Node::Collection(self.sequence()?.into()),
            _ => Node::Collection(self.mapping()?.into()),
        };
        if let Some(anchor) = first.anchor_id() {
            let size = Size { values: self.made.values - before.values, bytes: self.made.bytes - before.bytes };
            self.copy(size)?;
            self.anchors.insert(anchor, (node.clone(), size));
        }
        Ok(node)
    }

    /// The parser ends a block with a line break even if the text has none there. Go does not.
    fn as_written<'s>(&self, scalar: &'s str, style: ScalarStyle) -> &'s str {
        let is_last_block = self.is_at_end && matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. });
        let lacks_break = is_last_block && !self.text.trim_end_matches(' ').ends_with(['\n', '\r']);
        scalar.strip_suffix('\n').filter(|_| lacks_break).unwrap_or(scalar)
    }

    fn alias(&mut self, anchor: usize) -> Result<Node, String> {
        let size = self.anchors.get(&anchor).ok_or("an anchor's value contains itself")?.1;
        self.copy(size)?;
        self.made.add(size);
        match &self.anchors[&anchor].0 {
            Node::Collection(value) if nests_deeper(value, limits::NESTING - self.path.len()) => Err(too_deep()),
            Node::Merge => Ok(Node::Scalar(Scalar::String("<<".into()))),
            node => Ok(node.clone()),
        }
    }

    fn within(&mut self, step: Result<String, usize>, first: Event<'t>) -> Result<Node, String> {
        self.path.push(step);
        let node = self.node(first);
        self.path.pop();
        node
    }

    fn sequence(&mut self) -> Result<Vec<Value>, String> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd { .. } => return Ok(items),
                first => items.push(self.within(Err(items.len()), first)?.into_value()?),
            }
        }
    }

    fn mapping(&mut self) -> Result<Map<String, Value>, String> {
        let (mut map, mut merged) = (Map::new(), Map::new());
        loop {
            let key = match self.next()? {
                Event::MappingEnd { .. } if merged.is_empty() => return Ok(map),
                Event::MappingEnd { .. } => return Ok(merged.into_iter().chain(map).collect()),
                first => match self.within(Err(0), first)? {
                    Node::Scalar(scalar) => Some(scalar.into_key()?),
                    Node::Merge => None,
                    Node::Collection(_) => return Err("invalid map key: it is a list or a map".into()),
                },
            };
            let first = self.next()?;
            match (self.within(Ok(key.clone().unwrap_or_default()), first)?.into_value()?, key) {
                (value, Some(key)) => self.insert(&mut map, key, value),
                (Value::Array(all), None) => {
                    all.into_iter().rev().try_for_each(|one| self.merge(&mut map, &mut merged, one))?
                }
                (one, None) => self.merge(&mut map, &mut merged, one)?,
            }
        }
    }

    fn insert(&mut self, map: &mut Map<String, Value>, key: String, value: Value) {
        if map.contains_key(&key) && self.duplicates.len() < REPORTED_DUPLICATES {
            let parent = self.path.iter().fold(String::new(), |path, step| match step {
                Ok(key) => field::child(&path, crate::shorten(key, 256)),
                Err(index) => format!("{path}[{index}]"),
            });
            self.duplicates.push(field::child(&parent, &key));
        }
        map.insert(key, value);
    }

    /// Merged keys are kept apart, since writing one of them again is no duplicate.
    fn merge(
        &self,
        written: &mut Map<String, Value>,
        merged: &mut Map<String, Value>,
        more: Value,
    ) -> Result<(), String> {
        let Value::Object(entries) = more else {
            return Err("map merge requires map or sequence of maps as the value".into());
        };
        if self.precedence == Precedence::Later {
            entries.keys().for_each(|key| drop(written.remove(key)));
        }
        merged.extend(entries);
        Ok(())
    }
}
