//! URLs. Unlike a browser's parser, Go's repairs and normalises nothing but the scheme's case.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::quote;

#[rustfmt::skip]
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b'$').remove(b'&').remove(b'+').remove(b',')
    .remove(b'/').remove(b':').remove(b';').remove(b'=').remove(b'@');
/// What may stand unescaped in every part, beside letters and digits.
const PUNCTUATION: &str = "-_.~!$&'()*+,;=:%";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Url {
    pub scheme: String,
    pub user: Option<String>,
    /// With the port.
    pub host: String,
    /// Escaped.
    pub path: String,
    /// What follows the scheme in a URL such as `mailto:a@b`.
    opaque: String,
    pub query: Option<String>,
    pub fragment: String,
}

fn has_only(text: &str, more: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || PUNCTUATION.contains(c) || more.contains(c))
}

fn unescape(text: &str) -> Result<Vec<u8>, String> {
    for (at, _) in text.match_indices('%') {
        if !text.get(at + 1..at + 3).is_some_and(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            return Err(format!("invalid URL escape {}", quote(crate::shorten(&text[at..], 3))));
        }
    }
    Ok(percent_decode_str(text).collect())
}

fn unescape_text(text: &str) -> Result<String, String> {
    unescape(text).map(|bytes| String::from_utf8_lossy(&bytes).into())
}

fn is_port(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn parse_host(host: &str) -> Result<String, String> {
    let (name, after) = match host.rfind('[') {
        Some(0) => host.split_at(host.rfind(']').ok_or("missing ']' in host")? + 1),
        Some(_) => return Err("invalid IP-literal".into()),
        None => host.split_at(host.rfind(':').unwrap_or(host.len())),
    };
    if !after.is_empty() && !after.strip_prefix(':').is_some_and(is_port) {
        return Err(format!("invalid port {} after host", quote(after)));
    }
    if let Some(c) = name.chars().find(|c| c.is_ascii() && !has_only(c.encode_utf8(&mut [0; 4]), "[]<>\"")) {
        return Err(format!("invalid character {} in host name", quote(&c.to_string())));
    }
    let decoded = unescape_text(host)?;
    if let Some(literal) = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        let address = literal.split_once("%25").filter(|(_, zone)| !zone.is_empty()).map_or(literal, |parts| parts.0);
        return address.parse::<Ipv6Addr>().map(|_| decoded).map_err(|_| "invalid host".into());
    }
    // Only what is not ASCII may be escaped in a host's name.
    match name.split('%').skip(1).find(|rest| *rest < "8" && !rest.starts_with("25")) {
        Some(rest) => Err(format!("invalid URL escape \"%{}\"", crate::shorten(rest, 2))),
        None => Ok(decoded),
    }
}

impl Url {
    /// As `url.Parse`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (before, fragment) = text.split_once('#').unwrap_or((text, ""));
        let parsed = Self::read(before, false).and_then(|url| Ok(Self { fragment: unescape_text(fragment)?, ..url }));
        parsed.map_err(|problem| format!("parse {}: {problem}", quote(crate::shorten(text, 256))))
    }

    /// As `url.ParseRequestURI`: an absolute URL or an absolute path, in which `#` means nothing.
    pub fn parse_request(text: &str) -> Result<Self, String> {
        Self::read(text, true).map_err(|problem| format!("parse {}: {problem}", quote(crate::shorten(text, 256))))
    }

    fn read(text: &str, is_request: bool) -> Result<Self, String> {
        match text {
            _ if text.contains(|c: char| c.is_ascii_control()) => {
                return Err("net/url: invalid control character in URL".into());
            }
            "" if is_request => return Err("empty url".into()),
            "*" => return Ok(Self { path: text.into(), ..Self::default() }),
            _ if text.starts_with(':') => return Err("missing protocol scheme".into()),
            _ => {}
        }
        let is_scheme = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphabetic())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        };
        let (scheme, rest) = text.split_once(':').filter(|(word, _)| is_scheme(word)).unwrap_or(("", text));
        let (mut rest, query) = rest.split_once('?').map_or((rest, None), |(rest, query)| (rest, Some(query.into())));
        let mut url = Self { scheme: scheme.to_ascii_lowercase(), query, ..Self::default() };
        if !rest.starts_with('/') {
            if !scheme.is_empty() {
                return Ok(Self { opaque: rest.into(), ..url });
            } else if is_request {
                return Err("invalid URI for request".into());
            } else if rest.split('/').next().is_some_and(|segment| segment.contains(':')) {
                return Err("first path segment in URL cannot contain colon".into());
            }
        }
        let may_have_host = !scheme.is_empty() || !(is_request || rest.starts_with("///"));
        if let Some(tail) = rest.strip_prefix("//").filter(|_| may_have_host) {
            let authority;
            (authority, rest) = tail.split_at(tail.find('/').unwrap_or(tail.len()));
            let (user, host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
            url.host = parse_host(host)?;
            if user.is_some_and(|user| !has_only(user, "@")) {
                return Err("net/url: invalid userinfo".into());
            }
            url.user = user.map(unescape_text).transpose()?;
        }
        let path = unescape(rest)?;
        url.path = if has_only(rest, "/@[]") { rest.into() } else { percent_encode(&path, ESCAPED_IN_PATHS).collect() };
        Ok(url)
    }

    /// The host's name, without brackets, and the port.
    pub fn host_and_port(&self) -> (&str, &str) {
        let (name, port) = self.host.rsplit_once(':').filter(|(_, port)| is_port(port)).unwrap_or((&self.host, ""));
        (name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name), port)
    }

    /// Pairs that are not well formed are left out.
    pub fn query_values(&self) -> BTreeMap<String, Vec<String>> {
        let mut values: BTreeMap<String, Vec<String>> = BTreeMap::new();
        let query = self.query.as_deref().unwrap_or_default().replace('+', " ");
        for pair in query.split('&').filter(|pair| !pair.is_empty() && !pair.contains(';')) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            if let (Ok(key), Ok(value)) = (unescape_text(key), unescape_text(value)) {
                values.entry(key).or_default().push(value);
            }
        }
        values
    }
}
