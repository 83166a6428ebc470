use std::iter::Peekable;

use super::lexer::{Token, tokenize};

const LONGEST_SOURCE: usize = 100_000;
/// The height of the tree, which bounds the stack that checking and evaluating need.
const DEEPEST: usize = 250;

/// Functions with a dotted name, which would otherwise read as a method of a variable.
const NAMESPACES: [&str; 7] = ["cel", "sets", "lists", "strings", "optional", "ip", "format"];
const MACROS: [&str; 11] = [
    "all",
    "exists",
    "exists_one",
    "existsOne",
    "map",
    "filter",
    "sortBy",
    "transformList",
    "transformMap",
    "optMap",
    "optFlatMap",
];
const PRECEDENCE: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<", "<=", ">", ">=", "in"], &["+", "-"], &["*", "/", "%"]];

#[derive(Debug)]
pub enum Expr {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
    /// A literal pattern, compiled once.
    Pattern(crate::pattern::Pattern),
    Variable(String),
    /// An item marked `?` is an optional, and is left out if it is empty.
    List(Vec<(Expr, bool)>),
    Map(Vec<(Expr, Expr, bool)>),
    Select {
        target: Box<Expr>,
        field: String,
        optional: bool,
    },
    Has(Box<Expr>, String),
    /// An operator or a function. A method's receiver is its first argument.
    Call(String, Vec<Expr>),
    /// A macro that binds variables. The first argument is what they range over.
    Bind {
        name: String,
        variables: Vec<String>,
        arguments: Vec<Expr>,
    },
}

impl Expr {
    pub fn mentions(&self, variable: &str) -> bool {
        let any = |all: &[Self]| all.iter().any(|expr| expr.mentions(variable));
        match self {
            Self::Variable(name) => name == variable,
            Self::List(items) => items.iter().any(|(item, _)| item.mentions(variable)),
            Self::Map(entries) => {
                entries.iter().any(|(key, value, _)| key.mentions(variable) || value.mentions(variable))
            }
            Self::Select { target, .. } | Self::Has(target, _) => target.mentions(variable),
            Self::Call(_, arguments) | Self::Bind { arguments, .. } => any(arguments),
            _ => false,
        }
    }
}

pub fn parse(source: &str) -> Result<Expr, String> {
    if source.len() > LONGEST_SOURCE {
        return Err(format!("the expression exceeds the limit of {LONGEST_SOURCE} bytes"));
    }
    let mut parser = Parser { tokens: tokenize(source)?.into_iter().peekable(), depth: 0, tallest: 0 };
    let expr = parser.expression()?;
    parser.tokens.next().map_or(Ok(expr), |extra| Err(format!("Syntax error: extraneous input {extra:?}")))
}

struct Parser {
    tokens: Peekable<std::vec::IntoIter<Token>>,
    /// How far the parser has recursed.
    depth: usize,
    /// The height of the tallest finished operand of the expression being parsed.
    tallest: usize,
}

type Parsed = Result<Expr, String>;

fn too_deep() -> String {
    format!("the expression exceeds the limit of {DEEPEST} levels")
}

impl Parser {
    fn eat(&mut self, symbol: &'static str) -> bool {
        self.tokens.next_if_eq(&Token::Symbol(symbol)).is_some()
    }

    fn expect(&mut self, symbol: &'static str) -> Result<(), String> {
        if self.eat(symbol) { Ok(()) } else { Err(format!("Syntax error: missing '{symbol}'")) }
    }

    /// Counts one more node above the operands parsed so far.
    fn grow(&mut self, expr: Expr) -> Parsed {
        self.tallest += 1;
        if self.tallest > DEEPEST { Err(too_deep()) } else { Ok(expr) }
    }

    /// Parses an operand, whose height is measured apart from its siblings'.
    fn operand(&mut self, parse: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        self.depth += 1;
        if self.depth > DEEPEST / 2 {
            return Err(too_deep());
        }
        let siblings = std::mem::take(&mut self.tallest);
        let expr = parse(self);
        self.depth -= 1;
        self.tallest = self.tallest.max(siblings);
        expr
    }

    fn expression(&mut self) -> Parsed {
        self.operand(|parser| {
            let condition = parser.binary(0)?;
            if !parser.eat("?") {
                return Ok(condition);
            }
            let then = parser.expression()?;
            parser.expect(":")?;
            let otherwise = parser.expression()?;
            parser.grow(Expr::Call("?:".into(), vec![condition, then, otherwise]))
        })
    }

    fn binary(&mut self, lowest: usize) -> Parsed {
        let mut left = self.unary()?;
        while let Some(&Token::Symbol(operator)) = self.tokens.peek()
            && let Some(level) =
                PRECEDENCE.iter().position(|operators| operators.contains(&operator)).filter(|level| *level >= lowest)
        {
            self.tokens.next();
            let right = self.operand(|parser| parser.binary(level + 1))?;
            left = self.grow(Expr::Call(operator.into(), vec![left, right]))?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed {
        let operator = match () {
            () if self.eat("!") => "!",
            () if self.eat("-") => "negate",
            () => return self.member(),
        };
        if operator == "negate" && self.tokens.next_if_eq(&Token::Int(1 << 63)).is_some() {
            return Ok(Expr::Int(i64::MIN));
        }
        let operand = self.operand(Self::unary)?;
        self.grow(Expr::Call(operator.into(), vec![operand]))
    }

    fn member(&mut self) -> Parsed {
        let mut target = self.primary()?;
        loop {
            let next = if self.eat("[") {
                let operator = if self.eat("?") { "[?]" } else { "[]" };
                let index = self.expression()?;
                self.expect("]")?;
                Expr::Call(operator.into(), vec![target, index])
            } else if self.eat(".") {
                let optional = self.eat("?");
                let Some(Token::Name(field)) = self.tokens.next() else {
                    return Err("Syntax error: a name must follow '.'".into());
                };
                if self.eat("(") {
                    method(target, field, self.sequence(")", Self::expression)?)?
                } else {
                    Expr::Select { target: Box::new(target), field, optional }
                }
            } else {
                return Ok(target);
            };
            target = self.grow(next)?;
        }
    }

    fn sequence<T>(
        &mut self,
        closer: &'static str,
        item: fn(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        while !self.eat(closer) {
            items.push(item(self)?);
            if !self.eat(",") {
                return self.expect(closer).map(|()| items);
            }
        }
        Ok(items)
    }

    fn primary(&mut self) -> Parsed {
        let expr = match self.tokens.next().ok_or("Syntax error: the expression ends too soon")? {
            Token::Int(value) => Expr::Int(i64::try_from(value).map_err(|_| "invalid int literal")?),
            Token::Uint(value) => Expr::Uint(value),
            Token::Double(value) => Expr::Double(value),
            Token::String(text) => Expr::String(text),
            Token::Bytes(bytes) => Expr::Bytes(bytes),
            Token::Name(name) if self.eat("(") => function(name, self.sequence(")", Self::expression)?)?,
            Token::Name(name) if name == "null" => Expr::Null,
            Token::Name(name) => name.parse().map_or(Expr::Variable(name), Expr::Bool),
            Token::Symbol("(") => return self.expression().and_then(|inner| self.expect(")").map(|()| inner)),
            Token::Symbol("[") => Expr::List(self.sequence("]", |parser| {
                let optional = parser.eat("?");
                Ok((parser.expression()?, optional))
            })?),
            Token::Symbol("{") => Expr::Map(self.sequence("}", |parser| {
                let optional = parser.eat("?");
                let key = parser.expression()?;
                parser.expect(":")?;
                Ok((key, parser.expression()?, optional))
            })?),
            Token::Symbol(other) => return Err(format!("Syntax error: unexpected '{other}'")),
        };
        self.grow(expr)
    }
}

fn function(name: String, mut arguments: Vec<Expr>) -> Parsed {
    match (name.as_str(), arguments.as_mut_slice()) {
        ("has", [Expr::Select { target, field, .. }]) => {
            Ok(Expr::Has(std::mem::replace(target, Box::new(Expr::Null)), field.clone()))
        }
        ("has", _) => Err("invalid argument to has() macro".into()),
        ("cel.bind", [Expr::Variable(variable), _, _]) => {
            Ok(Expr::Bind { variables: vec![variable.clone()], name, arguments: arguments.split_off(1) })
        }
        ("matches" | "find" | "findAll", [_, Expr::String(pattern), ..]) => {
            let regex =
                crate::pattern::compile(pattern).map_err(|problem| format!("invalid matches argument: {problem}"))?;
            arguments[1] = Expr::Pattern(regex);
            Ok(Expr::Call(name, arguments))
        }
        _ => Ok(Expr::Call(name, arguments)),
    }
}

fn method(target: Expr, name: String, mut arguments: Vec<Expr>) -> Parsed {
    if let Expr::Variable(namespace) = &target {
        let dotted = format!("{namespace}.{name}");
        if NAMESPACES.contains(&namespace.as_str())
            && (dotted == "cel.bind" || super::library::result_type(&dotted).is_some())
        {
            return function(dotted, arguments);
        }
    }
    if !MACROS.contains(&name.as_str()) {
        arguments.insert(0, target);
        return function(name, arguments);
    }
    let count = match (name.as_str(), arguments.len()) {
        ("transformList" | "transformMap", 3 | 4) | ("all" | "exists" | "exists_one" | "existsOne", 3) => 2,
        ("map", 3) | (_, 2) => 1,
        _ => return Err(format!("{name}() has the wrong number of arguments")),
    };
    let named = |expr| {
        if let Expr::Variable(name) = expr { Ok(name) } else { Err("argument must be a simple name".to_owned()) }
    };
    let variables = arguments.splice(..count, [target]).map(named).collect::<Result<_, _>>()?;
    Ok(Expr::Bind { name, variables, arguments })
}
