//! A plugin's requests to other servers, which reach only the hosts that the operator has listed.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use api::plugin::HostPort;
use parking_lot::Mutex;
use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use crate::ClientTls;

/// Each host has a client of its own, which is made when it is first called, and again when its certificates change.
pub struct AllowedHosts(HashMap<HostPort, Mutex<Option<(HostCertificates, reqwest::Client)>>>);

/// In PEM.
#[derive(Clone, Default, PartialEq)]
pub struct HostCertificates {
    /// Without one, the system's CAs are trusted.
    pub ca: Option<Vec<u8>>,
    /// A client certificate, and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

/// A name's owner decides what it resolves to, and could lead a request to this machine or to a metadata service.
#[derive(Debug)]
pub struct LocalAddress(SocketAddr);

impl std::error::Error for LocalAddress {}

impl std::fmt::Display for LocalAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "its name resolves to {}, a loopback or link-local address that is not in spec.allowedHosts", self.0)
    }
}

impl LocalAddress {
    /// Why a request was not sent, if that is why.
    pub fn behind(error: &reqwest::Error) -> Option<&Self> {
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        causes.into_iter().find_map(|cause| cause.downcast_ref())
    }
}

fn is_local(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        // Linux takes 0.0.0.0 for this machine.
        IpAddr::V4(ip) => ip.is_loopback() || ip.is_link_local() || ip.octets()[0] == 0,
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unicast_link_local() || ip.is_unspecified(),
    }
}

/// The client connects to just the addresses that this gives, so a name cannot change between check and use.
struct CheckedResolver {
    port: u16,
    listed: Arc<[HostPort]>,
}

fn permitted(found: Vec<SocketAddr>, listed: &[HostPort]) -> Result<Vec<SocketAddr>, LocalAddress> {
    let (permitted, refused): (Vec<_>, Vec<_>) = found
        .into_iter()
        .partition(|own| !is_local(own.ip()) || listed.contains(&HostPort::address(own.ip(), own.port())));
    refused.first().filter(|_| permitted.is_empty()).map_or(Ok(permitted), |first| Err(LocalAddress(*first)))
}

impl Resolve for CheckedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (port, listed) = (self.port, self.listed.clone());
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), port)).await?.collect();
            Ok(Box::new(permitted(found, &listed)?.into_iter()) as Addrs)
        })
    }
}

impl AllowedHosts {
    pub fn new(entries: &[String]) -> Self {
        Self(entries.iter().filter_map(|entry| Some((HostPort::parse(entry)?, Mutex::default()))).collect())
    }

    /// `HOST:PORT`, as the operator would list it.
    pub fn entry_for(url: &Url) -> String {
        format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
    }

    /// The URL's host, if that is allowed.
    pub fn find(&self, url: &Url) -> Option<&HostPort> {
        self.0.get_key_value(&HostPort::parse(&Self::entry_for(url))?).map(|(host, _)| host)
    }

    /// The client uses no proxy, and follows no redirect.
    pub fn client(&self, host: &HostPort, certificates: HostCertificates) -> Result<reqwest::Client, String> {
        let mut made = self.0.get(host).ok_or("the host is not allowed")?.lock();
        if let Some((_, client)) = made.as_ref().filter(|(own, _)| *own == certificates) {
            return Ok(client.clone());
        }
        let identity =
            certificates.identity.as_ref().map(|(chain, key)| ClientTls::identity(chain, key)).transpose()?;
        let tls = ClientTls { identity, ..ClientTls::trusting(certificates.ca.as_deref())? };
        let resolver = CheckedResolver { port: host.port(), listed: self.0.keys().cloned().collect() };
        let client = tls.builder()?.no_proxy().dns_resolver(resolver).build().map_err(|error| crate::causes(&error))?;
        Ok(made.insert((certificates, client)).1.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_address_is_permitted_only_if_it_is_listed_with_its_port() {
        let listed = [HostPort::parse("127.0.0.1:80").unwrap()];
        let is_permitted = |text: &str| permitted(vec![text.parse().unwrap()], &listed).is_ok();
        for address in ["127.0.0.1:80", "[::ffff:127.0.0.1]:80", "10.0.0.1:1", "[2001:db8::1]:1"] {
            assert!(is_permitted(address), "{address}");
        }
        let link_local = ["169.254.0.1:80", "[::ffff:169.254.0.1]:80", "[fe80::1]:80"];
        for address in ["127.0.0.1:81", "127.0.0.2:80", "0.0.0.0:80", "[::1]:80", "[::]:80"].iter().chain(&link_local) {
            assert!(!is_permitted(address), "{address}");
        }
    }
}
