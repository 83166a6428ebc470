//! Hands a request to another replica, when that runs a plugin which this one does not.

use std::net::SocketAddr;
use std::path::PathBuf;

use api::request::User;
use api::{Result, Status};
use axum::body::Body;
use axum::http::HeaderValue;
use axum::http::request::Parts;
use axum::response::Response;
use cluster::replicas::{Replica, Replicas};
use config::{FrontProxyOptions, PeerOptions, SetupError, files};
use model::{Absence, Lifecycle};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use std::sync::Arc;
use transport::ClientTls;

/// A request is forwarded at most once. The name is kube-apiserver's.
const REROUTED: &str = "x-kubernetes-apiserver-rerouted";
/// Nothing else is passed on, so a client cannot slip in an identity under our certificate.
const PASSED_ON: [&str; 6] = ["accept", "accept-encoding", "content-type", "user-agent", "if-none-match", "audit-id"];
const HOP_BY_HOP: [&str; 3] = ["connection", "transfer-encoding", "keep-alive"];

pub struct PeerClient {
    /// Where the others reach this replica.
    pub address: SocketAddr,
    /// The CA of the other replicas' certificates.
    ca_file: PathBuf,
    /// This replica's certificate as a front proxy.
    certificate_file: PathBuf,
    key_file: PathBuf,
}

impl PeerClient {
    pub fn new(options: &PeerOptions, bound: SocketAddr) -> Result<Option<Self>, SetupError> {
        let files =
            [&options.peer_ca_file, &options.proxy_client_cert_file, &options.proxy_client_key_file].map(Option::clone);
        let [Some(ca_file), Some(certificate_file), Some(key_file)] = files else { return Ok(None) };
        let address = SocketAddr::new(
            options.peer_advertise_ip.unwrap_or(bound.ip()),
            options.peer_advertise_port.unwrap_or(bound.port()),
        );
        if address.ip().is_unspecified() {
            return Err(SetupError(format!(
                "--peer-ca-file: other replicas cannot reach {}; give --peer-advertise-ip",
                address.ip()
            )));
        }
        let peers = Self { address, ca_file, certificate_file, key_file };
        peers.client().map(|_| Some(peers))
    }

    /// Made for each request, which is rare, so that changed files are picked up.
    fn client(&self) -> Result<reqwest::Client, SetupError> {
        let ca = files::read(&self.ca_file)?;
        let certificate = files::read(&self.certificate_file)?;
        let key = files::read(&self.key_file)?;
        let build = || {
            ClientTls { identity: Some(ClientTls::identity(&certificate, &key)?), ..ClientTls::trusting(Some(&ca))? }
                .build()
        };
        build().map_err(|problem| SetupError::about("--peer-ca-file or --proxy-client-*", problem))
    }
}

pub struct PeerProxy {
    pub client: PeerClient,
    pub replicas: Arc<Replicas>,
    /// The headers in which the other replica is told who the user is.
    pub front_proxy: FrontProxyOptions,
    /// A forwarded watch ends when this replica stops.
    pub lifecycle: Arc<Lifecycle>,
}

impl PeerProxy {
    /// The address of a replica that runs all of `missing`.
    pub(crate) fn find_peer(&self, head: &Parts, missing: &[&Absence]) -> Option<String> {
        if missing.is_empty() || head.headers.contains_key(REROUTED) || head.headers.contains_key("upgrade") {
            return None;
        }
        let runs_all = |replica: &Replica| {
            missing.iter().all(|absence| absence.plugin().is_some_and(|name| replica.digests.contains_key(name)))
        };
        let able = self
            .replicas
            .live()
            .into_iter()
            .filter(|replica| replica.name != self.replicas.identity && runs_all(replica));
        fastrand::choice(able.filter_map(|replica| replica.address).collect::<Vec<_>>())
    }

    pub(crate) async fn forward(&self, peer: &str, user: &User, head: &Parts, body: bytes::Bytes) -> Result<Response> {
        let client = self.client.client().map_err(Status::try_later)?;
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let mut request =
            client.request(head.method.clone(), format!("https://{peer}{path}")).header(REROUTED, "true").body(body);
        for (name, value) in head.headers.iter().filter(|(name, _)| PASSED_ON.contains(&name.as_str())) {
            request = request.header(name, value);
        }
        for (name, value) in identity_headers(&self.front_proxy, user) {
            request = request.header(name, HeaderValue::from_bytes(value.as_bytes()).map_err(Status::internal)?);
        }
        let reply = request.send().await.map_err(|error| {
            let was_not_sent = error.is_connect();
            let cause = format!("the replica at {peer} did not answer: {}", transport::causes(&error.without_url()));
            if was_not_sent { Status::try_later(cause) } else { Status::internal(cause) }
        })?;
        let code = reply.status();
        let mut headers = reply.headers().clone();
        HOP_BY_HOP.iter().for_each(|name| drop(headers.remove(*name)));
        let pieces =
            futures::StreamExt::take_until(reply.bytes_stream(), self.lifecycle.stopping.clone().cancelled_owned());
        let mut response = Response::new(Body::from_stream(pieces));
        *response.status_mut() = code;
        *response.headers_mut() = headers;
        Ok(response)
    }
}

/// Under the names that this replica would itself believe, since all have the same flags.
fn identity_headers<'a>(names: &FrontProxyOptions, user: &'a User) -> Vec<(String, &'a str)> {
    let under = |names: &[String], value: &'a String| names.first().map(|name| (name.clone(), value.as_str()));
    let extras = user.extra.iter().flat_map(|(key, values)| values.iter().map(move |value| (key, value))).filter_map(
        |(key, value)| {
            under(&names.requestheader_extra_headers_prefix, value)
                .map(|(prefix, value)| (format!("{prefix}{}", utf8_percent_encode(key, NON_ALPHANUMERIC)), value))
        },
    );
    let groups = user.groups.iter().filter_map(|group| under(&names.requestheader_group_headers, group));
    let own =
        [under(&names.requestheader_username_headers, &user.name), under(&names.requestheader_uid_headers, &user.uid)];
    own.into_iter().flatten().chain(groups).chain(extras).collect()
}
