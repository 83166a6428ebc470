use super::lexer::{Token, tokenize};
use super::{Access, Call, Expr, Field, Issue, Item, Kind, Literal, RESERVED, Tree};
use crate::cel::{described, library, types};

const LONGEST_SOURCE: usize = 100_000;
/// The height of the tree, which bounds the stack that checking and evaluating need.
const DEEPEST: usize = 250;
use crate::pattern::Allowance;

const PRECEDENCE: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<", "<=", ">", ">=", "in"], &["+", "-"], &["*", "/", "%"]];
const CONVERSIONS: [&str; 10] =
    ["bool", "bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint"];

pub fn parse(source: &str, patterns: &mut Allowance) -> Result<Tree, Issue> {
    if source.chars().count() > LONGEST_SOURCE {
        return Err(Issue::new(0, format!("the expression exceeds the limit of {LONGEST_SOURCE} characters")));
    }
    let mut objections = Vec::new();
    let mut tokens = tokenize(source, &mut objections)?;
    tokens.reverse();
    let mut parser = Parser { source, tokens, depth: 0, size: 0, objections, patterns };
    let root = parser.expression()?;
    if *parser.peek(0) != Token::End {
        return Err(parser.unexpected("<EOF>"));
    }
    Ok(Tree { root, size: parser.size, objections: parser.objections })
}

pub(super) struct Parser<'a> {
    source: &'a str,
    /// Those that are left, the next one last.
    tokens: Vec<(usize, Token<'a>)>,
    /// How far the parser has recursed.
    depth: usize,
    size: usize,
    pub objections: Vec<Issue>,
    patterns: &'a mut Allowance,
}

pub(super) type Parsed = Result<Expr, Issue>;

fn too_deep(at: usize) -> Issue {
    Issue::new(at, format!("the expression exceeds the limit of {DEEPEST} levels"))
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> &Token<'a> {
        self.tokens.iter().rev().nth(ahead).map_or(&Token::End, |(_, token)| token)
    }

    fn at(&self) -> usize {
        self.tokens.last().map_or(self.source.len(), |(at, _)| *at)
    }

    fn eat(&mut self, symbol: &'static str) -> bool {
        self.tokens.pop_if(|(_, token)| *token == Token::Symbol(symbol)).is_some()
    }

    fn unexpected(&self, wanted: &str) -> Issue {
        let end = self.tokens.iter().rev().nth(1).map_or(self.source.len(), |(at, _)| *at);
        let found = Some(self.source[self.at()..end].trim_end()).filter(|text| !text.is_empty()).unwrap_or("<EOF>");
        Issue::new(
            self.at(),
            format!("Syntax error: mismatched input '{}' expecting {wanted}", crate::shorten(found, 64)),
        )
    }

    fn expect(&mut self, symbol: &'static str) -> Result<(), Issue> {
        if self.eat(symbol) { Ok(()) } else { Err(self.unexpected(&format!("'{symbol}'"))) }
    }

    fn name(&mut self) -> Result<&'a str, Issue> {
        let Token::Name(name) = *self.peek(0) else { return Err(self.unexpected("IDENTIFIER")) };
        self.tokens.pop();
        Ok(name)
    }

    fn object_if(&mut self, is_refused: bool, wanted: &str) {
        self.objections.extend(is_refused.then(|| self.unexpected(wanted)));
    }

    pub fn node(&mut self, at: usize, kind: Kind) -> Parsed {
        let children = kind.children();
        let height = 1 + children.iter().map(|child| child.height).max().unwrap_or(0);
        let can_be_constant = match &kind {
            Kind::Literal(_) | Kind::List(_) | Kind::Map(_) => true,
            Kind::Name(name) => types::named(name).is_some(),
            Kind::Call(call) => CONVERSIONS.contains(&call.name.as_str()),
            _ => false,
        };
        let is_constant = can_be_constant && children.iter().all(|child| child.is_constant);
        // Kubernetes takes selections from a conditional to be part of it, and a conditional is free.
        let continues = |from: &Expr| from.is_path || !from.selects_from_conditional();
        let is_path = match &kind {
            Kind::Name(_) => !is_constant,
            Kind::Select(from, field) => field.access != Access::Presence && continues(from),
            Kind::Call(call) => call.is_index() && continues(&call.arguments[0]),
            _ => false,
        };
        self.size += 1;
        if height > DEEPEST {
            Err(too_deep(at))
        } else {
            Ok(Expr { id: self.size - 1, at, is_constant, is_path, height, kind })
        }
    }

    pub fn call(&mut self, at: usize, name: &str, is_method: bool, arguments: Vec<Expr>) -> Parsed {
        let takes_pattern = ["matches", "find", "findAll"].contains(&name);
        let source = arguments.get(1).filter(|_| takes_pattern).and_then(Expr::literal_text);
        let pattern = source.map(|source| self.patterns.compile(source));
        self.patterns.check().map_err(|problem| Issue::new(at, problem))?;
        let call = Call { name: name.into(), function: library::find(name), is_method, arguments, pattern };
        self.node(at, Kind::Call(Box::new(call)))
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        if self.depth == DEEPEST {
            return Err(too_deep(self.at()));
        }
        self.depth += 1;
        let expr = parse(self);
        self.depth -= 1;
        expr
    }

    fn expression(&mut self) -> Parsed {
        self.nested(|parser| {
            let condition = parser.binary(0)?;
            if *parser.peek(0) == Token::Symbol("?") { parser.branches(condition) } else { Ok(condition) }
        })
    }

    fn branches(&mut self, condition: Expr) -> Parsed {
        let at = self.at();
        self.expect("?")?;
        let mut then = self.binary(0)?;
        if *self.peek(0) == Token::Symbol("?") {
            self.object_if(true, "':'");
            then = self.nested(|parser| parser.branches(then))?;
        }
        self.expect(":")?;
        let otherwise = self.expression()?;
        self.node(at, Kind::Conditional(Box::new([condition, then, otherwise])))
    }

    fn binary(&mut self, lowest: usize) -> Parsed {
        let mut left = self.unary()?;
        while let Token::Symbol(operator) = *self.peek(0)
            && let Some(level) = PRECEDENCE.iter().position(|all| all.contains(&operator)).filter(|at| *at >= lowest)
        {
            left = self.nested(|parser| parser.operation(left, operator, level))?;
        }
        Ok(left)
    }

    fn operation(&mut self, left: Expr, operator: &'static str, level: usize) -> Parsed {
        let at = self.at();
        let is_logic = ["||", "&&"].contains(&operator);
        let mut terms = vec![left];
        while (is_logic || terms.len() == 1) && self.eat(operator) {
            terms.push(self.binary(level + 1)?);
        }
        match operator {
            _ if is_logic => self.node(at, Kind::Logic { is_or: operator == "||", terms }),
            "in" => self.call(at, "@in", false, terms),
            _ => self.call(at, &format!("_{operator}_"), false, terms),
        }
    }

    fn is_at_negative_number(&self) -> bool {
        *self.peek(0) == Token::Symbol("-")
            && matches!(self.peek(1), Token::Int(_) | Token::Literal(Literal::Double(_)))
    }

    fn unary(&mut self) -> Parsed {
        match *self.peek(0) {
            Token::Symbol(operator @ ("!" | "-")) if !self.is_at_negative_number() => self.negation(operator),
            _ => self.member(),
        }
    }

    /// Two of the same sign cancel out, whatever they stand before.
    fn negation(&mut self, operator: &'static str) -> Parsed {
        let at = self.at();
        let mut is_odd = false;
        while self.eat(operator) {
            is_odd = !is_odd;
        }
        self.object_if(matches!(self.peek(0), Token::Symbol("!" | "-")) && !self.is_at_negative_number(), "an operand");
        let operand = self.nested(Self::unary)?;
        if is_odd { self.call(at, &format!("{operator}_"), false, vec![operand]) } else { Ok(operand) }
    }

    fn member(&mut self) -> Parsed {
        let target = self.primary()?;
        self.suffixes(target)
    }

    fn suffixes(&mut self, mut target: Expr) -> Parsed {
        loop {
            let at = self.at();
            target = match *self.peek(0) {
                Token::Symbol("[") => self.index(at, target),
                Token::Symbol(".") => self.select(at, target),
                Token::Symbol("{") if target.dotted_name().is_some() => self.message(at, &target),
                _ => return Ok(target),
            }?;
        }
    }

    fn index(&mut self, at: usize, target: Expr) -> Parsed {
        self.expect("[")?;
        let operator = if self.eat("?") { "_[?_]" } else { "_[_]" };
        let index = self.expression()?;
        self.expect("]")?;
        self.call(at, operator, false, vec![target, index])
    }

    fn select(&mut self, at: usize, target: Expr) -> Parsed {
        self.expect(".")?;
        let access = if self.eat("?") { Access::Optional } else { Access::Plain };
        self.object_if(matches!(self.peek(0), Token::Name("true" | "false" | "null")), "IDENTIFIER");
        let name = self.name()?;
        let qualified = target.dotted_name().map(|prefix| format!("{prefix}.{name}")).unwrap_or_default();
        if *self.peek(0) == Token::Symbol("(") {
            self.object_if(access == Access::Optional, "<EOF>");
            let (at, arguments) = (self.at(), self.arguments()?);
            let is_global = qualified == "cel.bind" || library::find(&qualified).is_some();
            return if is_global {
                self.function(at, &qualified, arguments)
            } else {
                self.method(at, target, name, arguments)
            };
        }
        if types::named(&qualified).is_some() {
            return self.node(at, Kind::Name(qualified));
        }
        let field = Field { name: name.into(), property: described::unescape(name).into(), access };
        self.node(at, Kind::Select(Box::new(target), Box::new(field)))
    }

    fn arguments(&mut self) -> Result<Vec<Expr>, Issue> {
        self.expect("(")?;
        self.sequence(")", Self::expression)
    }

    /// The only messages are protobuf's own, which stand for plain values. The library has each as a function.
    fn message(&mut self, at: usize, name: &Expr) -> Parsed {
        self.expect("{")?;
        let mut fields = self.sequence("}", |parser| {
            let field = parser.name()?;
            parser.expect(":")?;
            Ok((field, parser.expression()?))
        })?;
        fields.sort_by_key(|(field, _)| *field);
        let (fields, values): (Vec<&str>, Vec<Expr>) = fields.into_iter().unzip();
        self.call(at, &format!("{}{{{}}}", name.dotted_name().unwrap_or_default(), fields.join(",")), false, values)
    }

    fn sequence<T>(&mut self, closer: &'static str, item: fn(&mut Self) -> Result<T, Issue>) -> Result<Vec<T>, Issue> {
        let mut items = Vec::new();
        if closer != ")" && self.eat(",") {
            return self.expect(closer).map(|()| items);
        }
        while !self.eat(closer) {
            items.push(item(self)?);
            if !self.eat(",") {
                return self.expect(closer).map(|()| items);
            }
            self.object_if(*self.peek(0) == Token::Symbol(")"), "an argument");
        }
        Ok(items)
    }

    fn primary(&mut self) -> Parsed {
        if self.eat("(") { self.expression().and_then(|inner| self.expect(")").map(|()| inner)) } else { self.atom() }
    }

    fn atom(&mut self) -> Parsed {
        let at = self.at();
        let kind = if self.eat("[") {
            Kind::List(
                self.sequence("]", |parser| Ok(Item { is_optional: parser.eat("?"), value: parser.expression()? }))?,
            )
        } else if self.eat("{") {
            Kind::Map(self.sequence("}", Self::entry)?)
        } else if let Some(literal) = self.literal()? {
            Kind::Literal(literal)
        } else {
            return self.identifier();
        };
        self.node(at, kind)
    }

    fn entry(&mut self) -> Result<(Expr, Item), Issue> {
        let is_optional = self.eat("?");
        let key = self.expression()?;
        self.expect(":")?;
        Ok((key, Item { value: self.expression()?, is_optional }))
    }

    fn literal(&mut self) -> Result<Option<Literal>, Issue> {
        let at = self.at();
        let sign: i8 = if self.is_at_negative_number() && self.eat("-") { -1 } else { 1 };
        let literal = match self.peek(0) {
            Token::Int(value) => {
                let value = i64::try_from(i128::from(*value) * i128::from(sign));
                Literal::Int(value.map_err(|_| Issue::new(at, "invalid int literal"))?)
            }
            Token::Literal(Literal::Double(value)) => Literal::Double(value * f64::from(sign)),
            Token::Literal(literal) => literal.clone(),
            Token::Name("null") => Literal::Null,
            Token::Name(word @ ("true" | "false")) => Literal::Bool(*word == "true"),
            _ => return Ok(None),
        };
        self.tokens.pop();
        Ok(Some(literal))
    }

    fn identifier(&mut self) -> Parsed {
        self.eat(".");
        let at = self.at();
        let name = self.name().map_err(|_| self.unexpected("an operand"))?;
        if RESERVED.contains(&name) {
            self.objections.push(Issue::new(at, format!("reserved identifier: {name}")));
        }
        if *self.peek(0) != Token::Symbol("(") {
            return self.node(at, Kind::Name(name.into()));
        }
        let (at, arguments) = (self.at(), self.arguments()?);
        self.function(at, name, arguments)
    }
}
