//! Rewrites a regular expression from Go's syntax into that of the `regex` crate.
//!
//! They differ in many corners: Go's `\d` is ASCII, it has no set operators, and it takes a stray brace literally.
//! So every character is written out as what Go takes it for.

use super::split_digits;

const MOST_REPEATS: usize = 1000;
const DEEPEST: usize = 100;
const ALL_CHARACTERS: u32 = 0x11_0000;
/// To ignore case in a class, the `regex` crate visits each of its characters.
const MOST_FOLDED: u32 = 30 * ALL_CHARACTERS;
const NOTHING: &str = r"[^\x00-\x{10FFFF}]";
const POSIX_CLASSES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
const CATEGORIES: &str =
    "Any Cc Cf Co L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm So Z Zl Zp Zs";
/// Any other name of four letters is a script's code, which Go does not know.
const SHORT_SCRIPTS: &str = "Ahom Cham Kawi Lisu Miao Modi Newa Thai Toto";

pub struct Translation {
    pub pattern: String,
    /// Why Go refuses the pattern, although its meaning is clear.
    pub objection: Option<String>,
}

pub fn translate(source: &str) -> Result<Translation, String> {
    let mut translator =
        Translator { source, rest: source, last_posix_end: source.rfind(":]"), ..Translator::default() };
    while !translator.rest.is_empty() {
        translator.step()?;
        if translator.folded > MOST_FOLDED {
            return Err(problem("the wide classes that ignore case exceed the limit of 30", source));
        }
    }
    if !translator.outer.is_empty() {
        return Err(problem("missing closing )", source));
    }
    Ok(Translation { pattern: translator.out, objection: translator.objection })
}

fn problem(what: &str, text: &str) -> String {
    format!("error parsing regexp: {what}: `{}`", crate::shorten(text, 256))
}

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

fn literal(code: u32) -> String {
    match char::from_u32(code) {
        Some(c) if c.is_ascii_alphanumeric() => c.into(),
        Some(_) => format!(r"\x{{{code:X}}}"),
        None => NOTHING.into(),
    }
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    multi_line: bool,
    dot_matches_newline: bool,
    is_ungreedy: bool,
    /// Rust's `x`, which stored patterns may have.
    ignores_space: bool,
}

#[derive(Clone, Copy, Default)]
struct Group {
    /// Where its translation starts.
    start: usize,
    flags: Flags,
    /// The most copies of any part that counted repetitions in it make.
    copies: usize,
}

/// What a repetition would apply to.
#[derive(Clone, Copy)]
struct Operand {
    start: usize,
    copies: usize,
    is_repeated: bool,
}

#[derive(Default)]
struct Translator<'a> {
    source: &'a str,
    rest: &'a str,
    out: String,
    group: Group,
    outer: Vec<Group>,
    operand: Option<Operand>,
    /// The repetition just read, and all that follows it.
    last_repetition: Option<&'a str>,
    /// How many repetitions have been applied to another.
    stacked: usize,
    folded: u32,
    last_posix_end: Option<usize>,
    objection: Option<String>,
}

impl<'a> Translator<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|c| self.rest = &self.rest[c.len_utf8()..])
    }

    /// What has been read since `earlier` was the rest.
    fn since(&self, earlier: &'a str) -> &'a str {
        &earlier[..earlier.len() - self.rest.len()]
    }

    fn object(&mut self, what: &str, from: &'a str) {
        self.objection = self.objection.take().or_else(|| Some(problem(what, self.since(from))));
    }

    fn push(&mut self, atom: &str) {
        self.operand = Some(Operand { start: self.out.len(), copies: 1, is_repeated: false });
        if self.group.flags.ignores_case {
            self.out.extend(["(?i:", atom, ")"]);
        } else {
            self.out += atom;
        }
    }

    fn count_folded(&mut self, characters: u32) {
        self.folded = self.folded.saturating_add(if self.group.flags.ignores_case { characters } else { 0 });
    }

    /// Whether there was a space or a comment to skip.
    fn skip_space(&mut self) -> bool {
        let before = self.rest.len();
        if self.group.flags.ignores_space {
            let comment = self.rest.strip_prefix('#').map(|rest| rest.split_once('\n').unwrap_or_default().1);
            self.rest = comment.unwrap_or(self.rest).trim_start();
        }
        self.rest.len() < before
    }

    fn step(&mut self) -> Result<(), String> {
        if self.skip_space() {
            return Ok(());
        }
        let from = self.rest;
        let previous = self.last_repetition.take();
        if let Some(bounds) = self.repetition() {
            return self.repeat(bounds, from, previous);
        }
        let flags = self.group.flags;
        if let Some(class) = self.escaped_class()? {
            self.push(&class);
        } else if self.eat(r"\Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            quoted.chars().for_each(|c| self.push(&literal(c.into())));
        } else if let Some(anchor) = [r"\A", r"\z", r"\b", r"\B"].into_iter().find(|anchor| self.eat(anchor)) {
            self.push(&format!("(?-u:{anchor})"));
        } else if self.eat("(") {
            self.open(from)?;
        } else if self.eat(")") {
            self.close()?;
        } else if self.eat("|") {
            self.out.push('|');
            self.operand = None;
        } else {
            let atom = match () {
                () if self.eat("[") => self.class(from)?,
                () if self.eat("^") => if flags.multi_line { "(?m:^)" } else { "^" }.into(),
                () if self.eat("$") => if flags.multi_line { "(?m:$)" } else { "$" }.into(),
                () if self.eat(".") => if flags.dot_matches_newline { "(?s:.)" } else { "." }.into(),
                () => literal(self.character()?),
            };
            self.push(&atom);
        }
        Ok(())
    }

    /// The least and the most repeats, if a repetition comes next.
    fn repetition(&mut self) -> Option<(usize, Option<usize>)> {
        let short = [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))];
        if let Some((_, bounds)) = short.into_iter().find(|(operator, _)| self.eat(operator)) {
            return Some(bounds);
        }
        let count = |digits: &str| match digits.as_bytes() {
            [] | [b'0', _, ..] => None,
            _ => Some(digits.parse().unwrap_or(usize::MAX)),
        };
        let (least, rest) = split_digits(self.rest.strip_prefix('{')?);
        let (most, rest) = rest.strip_prefix(',').map_or((least, rest), split_digits);
        let bounds = (count(least)?, if most.is_empty() { None } else { Some(count(most)?) });
        self.rest = rest.strip_prefix('}')?;
        Some(bounds)
    }

    fn repeat(&mut self, bounds: (usize, Option<usize>), from: &'a str, after: Option<&'a str>) -> Result<(), String> {
        let (least, most) = bounds;
        if most.is_some_and(|most| most < least) {
            return Err(problem("invalid repeat count", self.since(from)));
        }
        let is_lazy = self.eat("?") != self.group.flags.is_ungreedy;
        let operand =
            self.operand.ok_or_else(|| problem("missing argument to repetition operator", self.since(from)))?;
        if let Some(after) = after {
            self.object("invalid nested repetition operator", after);
        }
        let copies = operand.copies.saturating_mul(most.unwrap_or(least.max(1)));
        if copies > MOST_REPEATS {
            self.object("invalid repeat count", from);
        }
        if operand.is_repeated {
            self.stacked += 1;
            if self.stacked > DEEPEST {
                return Err(problem(&format!("repetitions of repetitions exceed the limit of {DEEPEST}"), self.source));
            }
            self.out.insert_str(operand.start, "(?:");
            self.out.push(')');
        }
        let most = most.map(|most| most.to_string()).unwrap_or_default();
        self.out += &format!("{{{least},{most}}}{}", if is_lazy { "?" } else { "" });
        self.operand = Some(Operand { copies: copies.max(1), is_repeated: true, ..operand });
        self.group.copies = self.group.copies.max(copies);
        self.last_repetition = Some(from);
        Ok(())
    }

    fn open(&mut self, from: &'a str) -> Result<(), String> {
        let mut flags = self.group.flags;
        if self.eat("?P<") || self.eat("?<") {
            let (name, rest) = self.rest.split_once('>').unwrap_or_default();
            self.rest = rest;
            if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
                return Err(problem("invalid named capture", self.since(from)));
            }
        } else if self.eat("?") {
            let mut is_on = true;
            loop {
                let is_after_minus = self.since(from).ends_with('-');
                match self.next() {
                    Some('i') => flags.ignores_case = is_on,
                    Some('m') => flags.multi_line = is_on,
                    Some('s') => flags.dot_matches_newline = is_on,
                    Some('U') => flags.is_ungreedy = is_on,
                    Some(flag @ ('x' | 'u')) => {
                        self.object("invalid or unsupported Perl syntax", from);
                        flags.ignores_space = if flag == 'x' { is_on } else { flags.ignores_space };
                    }
                    Some('-') if is_on => is_on = false,
                    Some(':') if !is_after_minus => break,
                    Some(')') if !is_after_minus => {
                        self.group.flags = flags;
                        return Ok(());
                    }
                    _ => return Err(problem("invalid or unsupported Perl syntax", self.since(from))),
                }
            }
        }
        if self.outer.len() == DEEPEST {
            return Err(problem(&format!("groups nest more than {DEEPEST} deep"), self.source));
        }
        self.outer.push(std::mem::replace(&mut self.group, Group { start: self.out.len(), flags, copies: 1 }));
        self.out += "(?:";
        self.operand = None;
        Ok(())
    }

    fn close(&mut self) -> Result<(), String> {
        let outer = self.outer.pop().ok_or_else(|| problem("unexpected )", self.source))?;
        let Group { start, copies, .. } = self.group;
        self.group = Group { copies: outer.copies.max(copies), ..outer };
        self.operand = Some(Operand { start, copies, is_repeated: false });
        self.out.push(')');
        Ok(())
    }

    /// What follows an opening bracket.
    fn class(&mut self, from: &'a str) -> Result<String, String> {
        let mut out = String::from(if self.eat("^") { "[^" } else { "[" });
        loop {
            let item = self.rest;
            let may_be_posix = self.last_posix_end.is_some_and(|end| end + item.len() >= self.source.len() + 2);
            if item.is_empty() {
                return Err(problem("missing closing ]", from));
            } else if self.skip_space() {
            } else if let Some((name, rest)) =
                item.strip_prefix("[:").filter(|_| may_be_posix).and_then(|rest| rest.split_once(":]"))
            {
                self.rest = rest;
                if !is_among(POSIX_CLASSES, name.strip_prefix('^').unwrap_or(name)) {
                    return Err(problem("invalid character class range", self.since(item)));
                }
                self.count_folded(if name.starts_with('^') { ALL_CHARACTERS } else { 0 });
                out += self.since(item);
            } else if let Some(class) = self.escaped_class()? {
                self.count_folded(if class.starts_with("[^") { ALL_CHARACTERS } else { 0 });
                out += &class;
            } else {
                let low = self.character()?;
                let is_range = self.rest.len() > 1 && !self.rest.starts_with("-]") && self.eat("-");
                let high = if is_range { self.character()? } else { low };
                if high < low {
                    return Err(problem("invalid character class range", self.since(item)));
                }
                self.count_folded(high - low);
                // No text has surrogates, and a Rust range may not end in one.
                let outside = |code, instead| if char::from_u32(code).is_some() { code } else { instead };
                let (low, high) = (outside(low, 0xE000), outside(high, 0xD7FF));
                out += &if low <= high { format!("{}-{}", literal(low), literal(high)) } else { NOTHING.into() };
            }
            if self.eat("]") {
                return Ok(out + "]");
            }
        }
    }

    /// A class such as `\d` or `\p{Greek}`, if one comes next.
    fn escaped_class(&mut self) -> Result<Option<String>, String> {
        let from = self.rest;
        let [b'\\', letter @ (b'd' | b'D' | b's' | b'S' | b'w' | b'W' | b'p' | b'P'), ..] = *from.as_bytes() else {
            return Ok(None);
        };
        self.rest = &from[2..];
        let mut is_negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            b'd' => "0-9".into(),
            b's' => r"\t\n\f\r ".into(),
            b'w' => "0-9A-Za-z_".into(),
            _ => {
                let first = self.rest.chars().next().map_or(0, char::len_utf8);
                let name;
                (name, self.rest) = match self.rest.strip_prefix('{') {
                    Some(rest) => rest.split_once('}').unwrap_or_default(),
                    None => self.rest.split_at(first),
                };
                is_negated ^= name.starts_with('^');
                self.count_folded(ALL_CHARACTERS / 4);
                self.unicode_class(name.strip_prefix('^').unwrap_or(name), from)?
            }
        };
        Ok(Some(format!("[{}{members}]", if is_negated { "^" } else { "" })))
    }

    fn unicode_class(&mut self, name: &str, from: &'a str) -> Result<String, String> {
        let exists = |class: &String| regex_syntax::parse(class).is_ok();
        let (script, property) = (format!(r"\p{{sc={name}}}"), format!(r"\p{{{name}}}"));
        let is_full_name = name.starts_with(char::is_uppercase)
            && name.ends_with(char::is_lowercase)
            && !name.contains([' ', '-'])
            && (name.len() != 4 || is_among(SHORT_SCRIPTS, name));
        match name {
            "C" => Ok(r"\p{Cc}\p{Cf}\p{Co}".into()),
            "Cs" => Ok(NOTHING.into()),
            _ if is_among(CATEGORIES, name) => Ok(property),
            _ if is_full_name && exists(&script) => Ok(script),
            _ if exists(&property) => {
                self.object("invalid character class range", from);
                Ok(property)
            }
            _ => Err(problem("invalid character class range", self.since(from))),
        }
    }

    /// The code of the next character, which may be escaped.
    fn character(&mut self) -> Result<u32, String> {
        let from = self.rest;
        if !self.eat("\\") {
            return Ok(self.next().map_or(0, u32::from));
        }
        let octal = self.rest.bytes().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
        let code = match self.next() {
            None => return Err(problem("trailing backslash at end of expression", "")),
            // A lone digit other than 0 would be a back reference.
            Some(digit) if octal > 1 || digit == '0' => {
                self.rest = &from[1 + octal..];
                u32::from_str_radix(&from[1..=octal], 8).ok()
            }
            Some('x') => self.hex(2),
            Some('u') => {
                self.object("invalid escape sequence", from);
                self.hex(4)
            }
            Some(c) if c.is_ascii() && !c.is_ascii_alphanumeric() => Some(c.into()),
            Some(c) => "afnrtv".find(c).map(|at| u32::from(b"\x07\x0c\n\r\t\x0b"[at])),
        };
        code.ok_or_else(|| problem("invalid escape sequence", self.since(from)))
    }

    /// So many digits, or any number of them in braces.
    fn hex(&mut self, length: usize) -> Option<u32> {
        let digits;
        (digits, self.rest) = match self.rest.strip_prefix('{') {
            Some(rest) => rest.split_once('}')?,
            None => self.rest.split_at_checked(length)?,
        };
        u32::from_str_radix(digits, 16).ok().filter(|code| *code <= 0x10_FFFF && !digits.starts_with('+'))
    }
}
