//! From an expression's text to its tree.

mod lexer;
mod macros;
mod parser;

pub use self::parser::parse;
use super::library::Function;
use crate::pattern::Pattern;

/// They cannot name a variable, and a field of such a name is spelled `__name__`.
#[rustfmt::skip]
pub const RESERVED: [&str; 21] = [
    "as", "break", "const", "continue", "else", "false", "for", "function", "if", "import", "in", "let", "loop",
    "namespace", "null", "package", "return", "true", "var", "void", "while",
];

#[derive(Debug)]
pub struct Tree {
    pub root: Expr,
    /// One more than the highest id.
    pub size: usize,
    /// Syntax that Kubernetes refuses, although its meaning is clear.
    pub objections: Vec<Issue>,
}

#[derive(Debug)]
pub struct Expr {
    pub id: usize,
    /// Its place in the text, in bytes.
    pub at: usize,
    /// Kubernetes works such a value out once, so it costs nothing as the expression runs.
    pub is_constant: bool,
    /// A variable, or selections from a value. That costs 1, and 1 more for each selection.
    pub is_path: bool,
    pub height: usize,
    pub kind: Kind,
}

#[derive(Debug)]
pub enum Kind {
    Literal(Literal),
    Name(String),
    List(Vec<Item>),
    Map(Vec<(Expr, Item)>),
    Select(Box<Expr>, Box<Field>),
    Call(Box<Call>),
    /// Any number of terms, joined by `||` or else by `&&`.
    Logic {
        is_or: bool,
        terms: Vec<Expr>,
    },
    Conditional(Box<[Expr; 3]>),
    Macro(Box<Macro>),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Literal {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
}

#[derive(Debug)]
pub struct Item {
    pub value: Expr,
    /// Marked `?`: it is an optional, and is left out if that is empty.
    pub is_optional: bool,
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    /// The property of an object that the name stands for.
    pub property: String,
    pub access: Access,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    /// `a.b`
    Plain,
    /// `a.?b`
    Optional,
    /// `has(a.b)`
    Presence,
}

/// An operator or a function.
#[derive(Debug)]
pub struct Call {
    pub name: String,
    pub function: Option<&'static Function>,
    /// If so, its receiver is the first argument.
    pub is_method: bool,
    pub arguments: Vec<Expr>,
    /// The second argument, compiled once, if it is a literal regular expression.
    pub pattern: Option<Result<Pattern, String>>,
}

impl Call {
    pub fn is_index(&self) -> bool {
        self.name.starts_with("_[")
    }
}

#[derive(Debug)]
pub struct Macro {
    pub kind: MacroKind,
    /// What the variables range over.
    pub range: Expr,
    /// One takes a list's items or a map's keys. Two take the index or key, and the value.
    pub variables: Vec<String>,
    pub filter: Option<Expr>,
    pub body: Expr,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MacroKind {
    All,
    Exists,
    ExistsOne,
    /// Also `transformList`, and `filter`, whose body is its variable.
    Map,
    TransformMap,
    TransformMapEntry,
    SortBy,
    OptMap,
    OptFlatMap,
    Bind,
}

impl MacroKind {
    /// Whether its body runs at most once.
    pub fn is_single(self) -> bool {
        matches!(self, Self::OptMap | Self::OptFlatMap | Self::Bind)
    }
}

impl Kind {
    pub fn children(&self) -> Vec<&Expr> {
        match self {
            Self::Literal(_) | Self::Name(_) => Vec::new(),
            Self::List(items) => items.iter().map(|item| &item.value).collect(),
            Self::Map(entries) => entries.iter().flat_map(|(key, item)| [key, &item.value]).collect(),
            Self::Select(target, _) => vec![target],
            Self::Call(call) => call.arguments.iter().collect(),
            Self::Logic { terms, .. } => terms.iter().collect(),
            Self::Conditional(parts) => parts.iter().collect(),
            Self::Macro(inner) => [&inner.range].into_iter().chain(&inner.filter).chain([&inner.body]).collect(),
        }
    }
}

impl Expr {
    pub fn mentions(&self, variable: &str) -> bool {
        matches!(&self.kind, Kind::Name(name) if name == variable)
            || self.kind.children().iter().any(|child| child.mentions(variable))
    }

    pub fn literal_text(&self) -> Option<&str> {
        if let Kind::Literal(Literal::String(text)) = &self.kind { Some(text) } else { None }
    }

    fn selects_from_conditional(&self) -> bool {
        match &self.kind {
            Kind::Select(from, _) => from.selects_from_conditional(),
            Kind::Call(call) => call.is_index() && call.arguments[0].selects_from_conditional(),
            other => matches!(other, Kind::Conditional(_)),
        }
    }

    /// `a.b.c`, if the expression is no more than that.
    fn dotted_name(&self) -> Option<String> {
        match &self.kind {
            Kind::Name(name) => Some(name.clone()),
            Kind::Select(target, field) if field.access == Access::Plain && self.height <= 3 => {
                Some(format!("{}.{}", target.dotted_name()?, field.name))
            }
            _ => None,
        }
    }
}

/// A mistake, and its place in the text.
#[derive(Debug, Clone)]
pub struct Issue {
    pub at: usize,
    pub message: String,
}

const LONGEST_LINE: usize = 1024;

impl Issue {
    pub fn new(at: usize, message: impl Into<String>) -> Self {
        Self { at, message: crate::shorten(&message.into(), LONGEST_LINE).into() }
    }
}

/// Each issue with its line, and a mark under the place.
pub fn describe(source: &str, mut issues: Vec<Issue>) -> String {
    const MOST_ISSUES: usize = 10;
    issues.sort_by_key(|issue| issue.at);
    let describe = |issue: &Issue| {
        let before = crate::shorten(source, issue.at);
        let start = before.rfind('\n').map_or(0, |at| at + 1);
        let (row, column) = (before.matches('\n').count() + 1, before[start..].chars().count());
        let heading = format!("ERROR: <input>:{row}:{}: {}", column + 1, issue.message);
        match source[start..].split('\n').next().filter(|line| (1..LONGEST_LINE).contains(&line.len())) {
            Some(line) => format!("{heading}\n | {}\n | {}^", line.replace('\t', " "), ".".repeat(column)),
            None => heading,
        }
    };
    issues.iter().take(MOST_ISSUES).map(describe).collect::<Vec<_>>().join("\n")
}
