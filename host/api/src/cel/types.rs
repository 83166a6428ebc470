//! The types that the checker gives to expressions.

use std::sync::Arc;

use super::described;
use super::syntax::RESERVED;
use crate::shape::Shape;

#[derive(Debug, Clone, PartialEq)]
pub enum Type<'a> {
    /// Known only as the expression runs.
    Dyn,
    /// That of an expression which has been reported. It fits anywhere, so that one mistake gives one error.
    Error,
    /// Not yet inferred.
    Variable(usize),
    Plain(&'static str),
    /// A list, a map, an optional, a type or one of protobuf's wrappers, and its parameters.
    Generic(&'static str, Arc<[Type<'a>]>),
    Object(Arc<Object<'a>>),
}

#[derive(Debug)]
pub struct Object<'a> {
    /// Objects at different places are of different types, even if their fields are the same.
    name: String,
    fields: Fields<'a>,
}

#[derive(Debug)]
enum Fields<'a> {
    Described(Shape<'a>),
    Listed(Vec<(String, Type<'a>)>),
}

impl PartialEq for Object<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

pub const OPTIONAL: &str = "optional_type";
const PRIMITIVES: [&str; 6] = ["bool", "int", "uint", "double", "string", "bytes"];

/// The type that a name in an expression stands for.
pub fn named<'a>(name: &str) -> Option<Type<'a>> {
    Some(match name {
        "null_type" => Type::NULL,
        "google.protobuf.Duration" => Type::Plain("duration"),
        "google.protobuf.Timestamp" => Type::Plain("timestamp"),
        "list" => Type::list(Type::Dyn),
        "map" => Type::map(Type::Dyn, Type::Dyn),
        "type" => Type::Generic("type", Arc::new([])),
        OPTIONAL => Type::Generic(OPTIONAL, Arc::new([])),
        _ => Type::Plain(PRIMITIVES.into_iter().chain(["net.IP", "net.CIDR"]).find(|known| *known == name)?),
    })
}

impl<'a> Type<'a> {
    pub const BOOL: Self = Self::Plain("bool");
    pub const INT: Self = Self::Plain("int");
    pub const STRING: Self = Self::Plain("string");
    pub const NULL: Self = Self::Plain("null");
    pub const TIMESTAMP: Self = Self::Plain("timestamp");
    pub const AUTHORIZER: Self = Self::Plain(super::library::authorizer::AUTHORIZER);
    pub const RESOURCE_CHECK: Self = Self::Plain(super::library::authorizer::RESOURCE_CHECK);

    pub fn list(item: Self) -> Self {
        Self::Generic("list", Arc::new([item]))
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::Generic("map", Arc::new([key, value]))
    }

    pub fn optional(inner: Self) -> Self {
        Self::Generic(OPTIONAL, Arc::new([inner]))
    }

    pub fn object(name: &str, fields: Vec<(String, Self)>) -> Self {
        Self::Object(Arc::new(Object { name: name.into(), fields: Fields::Listed(fields) }))
    }

    /// `name` is for the objects in it.
    pub fn of(shape: Shape<'a>, name: &str) -> Self {
        // A plugin's schema may be a list of itself.
        const DEEPEST: usize = 64;
        match (shape.kind(), shape.format(), described::map_values(shape)) {
            _ if shape.node.is_int_or_string || name.matches(".@").count() > DEEPEST => Self::Dyn,
            ("boolean", ..) => Self::BOOL,
            ("integer", ..) => Self::INT,
            ("number", ..) => Self::Plain("double"),
            ("string", "byte", _) => Self::Plain("bytes"),
            ("string", "duration", _) => Self::Plain("duration"),
            ("string", "date" | "date-time", _) => Self::Plain("timestamp"),
            ("string", ..) => Self::STRING,
            ("array", ..) => Self::list(Self::of(shape.items(), &format!("{name}.@idx"))),
            ("object", _, Some(values)) => Self::map(Self::STRING, Self::of(values, &format!("{name}.@elem"))),
            ("object", ..) => Self::Object(Arc::new(Object { name: abridged(name), fields: Fields::Described(shape) })),
            _ => Self::Dyn,
        }
    }

    /// Without its parameters.
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Dyn | Self::Variable(_) => "dyn",
            Self::Error => "!error!",
            Self::Plain(name) | Self::Generic(name, _) => name,
            Self::Object(object) => &object.name,
        }
    }

    pub(super) fn parameters(&self) -> &[Self] {
        if let Self::Generic(_, parameters) = self { parameters } else { &[] }
    }

    pub(super) fn optional_content(&self) -> Option<&Self> {
        self.parameters().first().filter(|_| self.name() == OPTIONAL)
    }

    pub(super) fn is_nullable(&self) -> bool {
        !PRIMITIVES.contains(&self.name()) && !["list", "map", "type"].contains(&self.name())
    }

    /// Whether its values have no length.
    pub(super) fn is_scalar(&self) -> bool {
        ["bool", "int", "uint", "double", "duration", "timestamp"].contains(&self.name())
            || self.optional_content().is_some_and(Self::is_scalar)
    }

    pub(super) fn is_text(&self) -> bool {
        matches!(self, Self::Plain("string" | "bytes"))
    }
}

/// A name is a path of the schema's keys, which may be huge. It must still tell one place from another.
fn abridged(name: &str) -> String {
    const LONGEST: usize = 128;
    let tail = &name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST))..];
    if name.len() <= 2 * LONGEST { name.into() } else { format!("{}..{tail}", crate::sha256(name.as_bytes())) }
}

impl<'a> Object<'a> {
    /// A lenient look also finds all of `metadata`, and fields of no stated type.
    pub(super) fn field(&self, name: &str, is_lenient: bool) -> Option<Type<'a>> {
        let name = if RESERVED.contains(&name) { &described::escape(name) } else { name };
        let shape = match &self.fields {
            Fields::Listed(fields) => {
                let found = fields
                    .iter()
                    .rfind(|(own, _)| own == name || (name.contains("__") && described::escape(own) == name));
                return found.map(|(_, found)| found.clone());
            }
            Fields::Described(shape) if is_lenient => shape.declared(&described::unescape(name)),
            Fields::Described(shape) => described::typed_field(*shape, name),
        };
        shape.map(|shape| Type::of(shape, &format!("{}.{name}", self.name)))
    }
}

impl std::fmt::Display for Type<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())?;
        let parameters: Vec<String> = self.parameters().iter().map(ToString::to_string).collect();
        if parameters.is_empty() { Ok(()) } else { write!(f, "({})", parameters.join(", ")) }
    }
}
