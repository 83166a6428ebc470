//! The replies that a test case gives to a plugin's HTTP requests, in place of another server.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::Json;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recording {
    #[serde(default = "get")]
    method: String,
    url: String,
    /// Parameters that the request must have, besides those in `url`.
    #[serde(default)]
    query: BTreeMap<String, Value>,
    /// Fields that the request's JSON body must have.
    #[serde(default)]
    body: Value,
    pub reply: Reply,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "`down`, `slow`, or some of code, headers and body")]
pub enum Reply {
    None(Silence),
    Response {
        #[serde(default = "ok")]
        code: u16,
        #[serde(default)]
        headers: BTreeMap<String, String>,
        /// A string is sent as it is, and anything else as JSON.
        #[serde(default)]
        body: Value,
    },
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Silence {
    Down,
    Slow,
}

fn get() -> String {
    "GET".into()
}

fn ok() -> u16 {
    200
}

fn includes(actual: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(key, inner)| includes(&actual[key], inner)),
        _ => actual == wanted,
    }
}

impl Recording {
    fn fits(&self, method: &str, url: &Url, body: &Value) -> bool {
        let Ok(own) = Url::parse(self.url.trim()) else { return false };
        let listed = self.query.iter().map(|(key, value)| (key.into(), crate::object::plain(value).into()));
        self.method.trim().eq_ignore_ascii_case(method)
            && (own.origin(), own.path()) == (url.origin(), url.path())
            && own.query_pairs().chain(listed).all(|wanted| url.query_pairs().any(|sent| sent == wanted))
            && (self.body.is_null() || includes(body, &self.body))
    }
}

/// A case's recordings, each with whether it has been used.
#[derive(Default)]
pub struct Playback {
    recordings: Vec<(Recording, bool)>,
    unanswered: Vec<String>,
}

impl Playback {
    pub fn new(recordings: &[Recording]) -> Self {
        Self { recordings: recordings.iter().map(|own| (own.clone(), false)).collect(), unanswered: Vec::new() }
    }

    /// Recordings that fit the same request are used in order, and the last is used again.
    pub fn answer(&mut self, method: &str, url: &Url, body: &[u8]) -> Option<Reply> {
        let body = crate::encoding::json::parse_stored(body).unwrap_or_else(|_| String::from_utf8_lossy(body).into());
        let mut fitting: Vec<_> = self.recordings.iter_mut().filter(|(own, _)| own.fits(method, url, &body)).collect();
        let Some(last) = fitting.len().checked_sub(1) else {
            let shown = if body.text().is_empty() && body.is_string() { String::new() } else { format!(" {body}") };
            let url = percent_encoding::percent_decode_str(url.as_str()).decode_utf8_lossy();
            self.unanswered.extend((self.unanswered.len() < 10).then(|| format!("{method} {url}{shown}")));
            return None;
        };
        let (recording, is_used) =
            fitting.swap_remove(fitting.iter().position(|(_, is_used)| !is_used).unwrap_or(last));
        *is_used = true;
        Some(recording.reply.clone())
    }

    /// The recordings that no request has used.
    pub fn unused(&self) -> Vec<String> {
        let unused = self.recordings.iter().filter(|(_, is_used)| !is_used);
        unused.map(|(own, _)| format!("{} {}", own.method, own.url)).collect()
    }

    /// The first requests that no recording has fitted.
    pub fn unanswered(&self) -> &[String] {
        &self.unanswered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recordings_that_fit_are_played_in_order_and_the_last_repeats() {
        let text = "[{url: 'http://a/x?p=1', query: {q: a b}, reply: {code: 404}}, {url: 'http://a:80/x', reply: {}},
            {method: put, url: 'http://a/x', body: {spec: {size: 2}}, reply: down}]";
        let recordings: Vec<Recording> =
            crate::encoding::typed(&crate::encoding::yaml::parse(text.as_bytes()).unwrap().value).unwrap();
        let mut playback = Playback::new(&recordings);
        let mut code =
            |method, url, body: &str| match playback.answer(method, &Url::parse(url).unwrap(), body.as_bytes()) {
                Some(Reply::Response { code, .. }) => Some(code),
                other => other.map(|_| 0),
            };
        assert_eq!([(); 3].map(|()| code("GET", "http://a/x?q=a%20b&p=1&r=", "")), [404, 200, 200].map(Some));
        assert_eq!(code("GET", "https://a/x", ""), None);
        assert_eq!(code("PUT", "http://a/x", r#"{"spec":{"size":3}}"#), None);
        assert_eq!(playback.unused(), ["put http://a/x"]);
        assert_eq!(playback.unanswered(), ["GET https://a/x", r#"PUT http://a/x {"spec":{"size":3}}"#]);
    }
}
