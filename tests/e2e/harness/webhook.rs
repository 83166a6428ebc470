//! A webhook on loopback, whose answers a test decides.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};

use api::Json;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Api, yaml};

pub struct Webhook {
    /// Its `clientConfig`.
    pub config: Value,
    requests: Arc<Mutex<Vec<Value>>>,
}

pub fn allow() -> Value {
    json!({"allowed": true})
}

pub fn patch(operations: &str) -> Value {
    json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(operations)})
}

fn read_review(stream: impl Read) -> Option<Value> {
    let mut stream = BufReader::new(stream);
    let mut headers = (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let length = headers.find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok())?;
    headers.count();
    serde_json::from_reader(stream.take(length)).ok()
}

impl Webhook {
    /// `respond` gets a review's `request`, and gives its `response`. Null stands for a 429 that invites a retry.
    pub fn start(respond: impl Fn(&Value) -> Value + Send + Sync + 'static) -> Self {
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let certificate = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap().self_signed(&key).unwrap();
        transport::install_tls_provider();
        let provider = rustls::crypto::CryptoProvider::get_default().unwrap().clone();
        let tls = rustls::ServerConfig::builder_with_provider(provider);
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = Arc::new(
            tls.with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap()).unwrap(),
        );
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = requests.clone();
        let serve = Arc::new(move |socket: TcpStream| {
            let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(tls.clone()).unwrap(), socket);
            let Some(mut review) = read_review(&mut stream) else { return };
            let request = review.unset("request");
            seen.lock().unwrap().push(request.clone());
            let mut response = respond(&request);
            let status = if response.is_null() { "429 Too Many Requests\r\nRetry-After: 0" } else { "200 OK" };
            response.set("uid", request["uid"].clone());
            review.set("response", response);
            let body = review.to_string();
            let headers =
                format!("Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close", body.len());
            // The server may have given up on the call.
            let _ = stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").as_bytes());
        });
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let serve = serve.clone();
                std::thread::spawn(move || serve(socket));
            }
        });
        Self { config: json!({"url": url, "caBundle": BASE64_STANDARD.encode(certificate.pem())}), requests }
    }

    /// `phase` is `Mutating` or `Validating`. `rule` is in YAML, and lacks only `apiGroups` and `apiVersions`.
    pub fn register(&self, api: &Api, phase: &str, rule: &str) {
        let hook = json!({
            "name": "test.example.com", "clientConfig": self.config, "sideEffects": "None", "timeoutSeconds": 30,
            "admissionReviewVersions": ["v1"], "rules": [yaml(&format!("{{apiGroups: ['*'], apiVersions: ['*'], {rule}}}"))],
        });
        let path = format!("/apis/admissionregistration.k8s.io/v1/{}webhookconfigurations", phase.to_lowercase());
        api.send("POST", &path, &json!({"metadata": {"name": "test"}, "webhooks": [hook]})).is(201);
    }

    /// Every request so far, also those that have not been answered yet.
    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }
}

/// Holds threads up until it is opened.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn wait(&self) {
        // It gives up, so that a test which has failed can end.
        let patience = std::time::Duration::from_secs(120);
        drop(self.0.1.wait_timeout_while(self.0.0.lock().unwrap(), patience, |is_open| !*is_open));
    }

    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }
}
