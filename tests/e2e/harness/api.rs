use std::io::{BufRead, BufReader};
use std::time::Duration;

use api::Json;
use reqwest::blocking::{Client, ClientBuilder, Response};
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::yaml;

#[derive(Clone)]
pub struct Api {
    pub url: String,
    http: Client,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
}

impl Reply {
    #[track_caller]
    pub fn is(self, code: u16) -> Value {
        assert_eq!(self.code, code, "{}", self.text);
        self.body
    }

    #[track_caller]
    pub fn refused(self, code: u16, part: &str) {
        super::says(self.is(code)["message"].text(), part);
    }

    pub fn warnings(&self) -> Vec<String> {
        self.headers.get_all("warning").iter().map(|value| String::from_utf8_lossy(value.as_bytes()).into()).collect()
    }
}

fn builder() -> ClientBuilder {
    transport::install_tls_provider();
    Client::builder()
        .no_proxy()
        .danger_accept_invalid_certs(true)
        .timeout(Duration::from_secs(120))
        .redirect(reqwest::redirect::Policy::none())
}

impl Api {
    /// As an admin.
    pub fn new(url: &str) -> Self {
        Self { url: url.into(), http: builder().build().unwrap(), headers: Vec::new() }.token("admin")
    }

    pub fn anonymous(&self) -> Self {
        Self { headers: Vec::new(), ..self.clone() }
    }

    pub fn token(&self, token: &str) -> Self {
        self.anonymous().header("authorization", &format!("Bearer {token}"))
    }

    pub fn header(&self, name: &str, value: &str) -> Self {
        let mut api = self.clone();
        api.headers.push((name.into(), value.into()));
        api
    }

    fn open(&self, method: &str, path: &str, content_type: &str, body: String) -> reqwest::Result<Response> {
        let request = self
            .http
            .request(method.parse().unwrap(), format!("{}{path}", self.url))
            .header("user-agent", "test/1")
            .header("content-type", content_type);
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value)).body(body).send()
    }

    /// A server that cannot be reached gives the code 0.
    pub fn raw(&self, method: &str, path: &str, content_type: &str, body: impl Into<String>) -> Reply {
        let outcome = self
            .open(method, path, content_type, body.into())
            .and_then(|response| Ok((response.status().as_u16(), response.headers().clone(), response.text()?)));
        let (code, headers, text) = outcome.unwrap_or_else(|error| (0, HeaderMap::new(), format!("{error:?}")));
        Reply { code, headers, body: api::encoding::json::parse_stored(text.as_bytes()).unwrap_or_default(), text }
    }

    /// `verb` is an HTTP method, or the kind of a patch: MERGE, JSON, SMP or APPLY.
    pub fn send(&self, verb: &str, path: &str, body: &Value) -> Reply {
        let patches = [
            ("MERGE", api::patch::MERGE_PATCH),
            ("JSON", api::patch::JSON_PATCH),
            ("SMP", api::patch::STRATEGIC_PATCH),
            ("APPLY", api::patch::APPLY_PATCH),
        ];
        let (method, content_type) = patches
            .iter()
            .find(|(name, _)| *name == verb)
            .map_or((verb, "application/json"), |(_, content_type)| ("PATCH", content_type));
        self.raw(method, path, content_type, if body.is_null() { String::new() } else { body.to_string() })
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &Value::Null)
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, &Value::Null)
    }

    pub fn post(&self, path: &str, body: &str) -> Reply {
        self.send("POST", path, &yaml(body))
    }

    pub fn merge(&self, path: &str, body: &str) -> Reply {
        self.send("MERGE", path, &yaml(body))
    }

    pub fn watch(&self, path: &str) -> Watch {
        let response = self
            .open("GET", &format!("{path}{}watch=true", if path.contains('?') { '&' } else { '?' }), "", String::new())
            .unwrap();
        assert_eq!(response.status(), 200);
        Box::new(BufReader::new(response).lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()))
    }

    /// Waits until a plugin's condition has this reason, and returns its message.
    #[track_caller]
    pub fn awaits_reason(&self, plugin: &str, condition: &str, reason: &str) -> String {
        let mut found = Value::Null;
        super::eventually(&format!("{plugin}'s {condition} to be {reason}"), || {
            let object = self.get(&format!("/apis/wasm-apiserver.io/v1alpha1/plugins/{plugin}")).body;
            found = api::object::condition(&object, condition).clone();
            found["reason"] == reason
        });
        found["message"].text().into()
    }

    /// The value of the first series in `/metrics` whose line begins like this.
    pub fn metric(&self, start: &str) -> Option<f64> {
        self.get("/metrics").text.lines().find(|line| line.starts_with(start))?.rsplit(' ').next()?.parse().ok()
    }

    #[track_caller]
    pub fn gone(&self, path: &str) {
        super::eventually(&format!("{path} to go"), || self.get(path).code == 404);
    }
}

pub type Watch = Box<dyn Iterator<Item = Value> + Send>;
