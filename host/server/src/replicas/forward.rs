//! Hands a request to another replica, when that runs a plugin which this one does not.

use std::net::SocketAddr;
use std::path::PathBuf;

use api::request::User;
use api::{Result, Status};
use axum::body::Body;
use axum::http::HeaderValue;
use axum::http::request::Parts;
use axum::response::Response;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::identity;
use crate::catalog::Absence;
use crate::state::Server;
use crate::tls::ClientTls;
use crate::{Options, SetupError, files};

/// A request is forwarded at most once. The name is kube-apiserver's.
const REROUTED: &str = "x-kubernetes-apiserver-rerouted";
/// Nothing else is passed on, so a client cannot slip in an identity under our certificate.
const PASSED_ON: [&str; 6] = ["accept", "accept-encoding", "content-type", "user-agent", "if-none-match", "audit-id"];
const HOP_BY_HOP: [&str; 3] = ["connection", "transfer-encoding", "keep-alive"];

pub struct Peering {
    /// Where the others reach this replica.
    pub address: SocketAddr,
    /// The peers' CA, and our certificate and key as a front proxy.
    files: [PathBuf; 3],
}

impl Peering {
    pub fn new(options: &Options, bound: SocketAddr) -> Result<Option<Self>, SetupError> {
        let own = &options.peers;
        let files = [&own.peer_ca_file, &own.proxy_client_cert_file, &own.proxy_client_key_file].map(Option::clone);
        let [Some(ca), Some(certificate), Some(key)] = files else { return Ok(None) };
        let address = SocketAddr::new(
            own.peer_advertise_ip.unwrap_or(bound.ip()),
            own.peer_advertise_port.unwrap_or(bound.port()),
        );
        if address.ip().is_unspecified() {
            return Err(SetupError(format!(
                "--peer-ca-file: other replicas cannot reach {}; give --peer-advertise-ip",
                address.ip()
            )));
        }
        let peering = Self { address, files: [ca, certificate, key] };
        peering.client().map(|_| Some(peering))
    }

    /// Made for each request, which is rare, so that changed files are picked up.
    fn client(&self) -> Result<reqwest::Client, SetupError> {
        let [ca, certificate, key] = self.files.each_ref().map(|path| files::read(path));
        let tls = ClientTls { ca: Some(ca?), identity: Some((certificate?, key?)), ..ClientTls::default() };
        tls.build().map_err(|problem| SetupError::about("--peer-ca-file or --proxy-client-*", problem))
    }
}

/// The address of a replica that runs all of `missing`.
pub fn find_peer(server: &Server, head: &Parts, missing: &[&Absence]) -> Option<String> {
    server.peering.as_ref().filter(|_| {
        !missing.is_empty() && !head.headers.contains_key(REROUTED) && !head.headers.contains_key("upgrade")
    })?;
    let runs_all = |replica: &identity::Replica| {
        missing.iter().all(|absence| absence.plugin.as_ref().is_some_and(|name| replica.digest(name).is_some()))
    };
    let able =
        identity::live(server).into_iter().filter(|replica| replica.name != server.identity && runs_all(replica));
    fastrand::choice(able.filter_map(|replica| replica.address).collect::<Vec<_>>())
}

pub async fn forward(server: &Server, peer: &str, user: &User, head: &Parts, body: &mut Body) -> Result<Response> {
    let body = crate::rest::body::read(body).await?;
    let client = server.peering.as_ref().ok_or_else(Status::no_route)?.client().map_err(Status::try_later)?;
    let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
    let mut request =
        client.request(head.method.clone(), format!("https://{peer}{path}")).header(REROUTED, "true").body(body);
    for (name, value) in head.headers.iter().filter(|(name, _)| PASSED_ON.contains(&name.as_str())) {
        request = request.header(name, value);
    }
    for (name, value) in identity_headers(&server.options, user) {
        request = request.header(name, HeaderValue::from_bytes(value.as_bytes()).map_err(Status::internal)?);
    }
    let reply = request.send().await.map_err(|error| {
        let (was_not_sent, cause) = (
            error.is_connect(),
            format!("the replica at {peer} did not answer: {}", crate::causes(&error.without_url())),
        );
        if was_not_sent { Status::try_later(cause) } else { Status::internal(cause) }
    })?;
    let (code, mut headers) = (reply.status(), reply.headers().clone());
    HOP_BY_HOP.iter().for_each(|name| drop(headers.remove(*name)));
    let pieces =
        futures::StreamExt::take_until(reply.bytes_stream(), server.lifecycle.stopping.clone().cancelled_owned());
    let mut response = Response::new(Body::from_stream(pieces));
    (*response.status_mut(), *response.headers_mut()) = (code, headers);
    Ok(response)
}

/// Under the names that this replica would itself believe, since all have the same flags.
fn identity_headers<'a>(options: &Options, user: &'a User) -> Vec<(String, &'a str)> {
    let names = &options.authentication.front_proxy;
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
