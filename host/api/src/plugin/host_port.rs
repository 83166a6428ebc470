//! An entry of `spec.allowedHosts`.

use std::net::{IpAddr, SocketAddr};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum HostPort {
    Address(SocketAddr),
    /// In lower case, with no final dot.
    Name(String, u16),
}

impl HostPort {
    /// Two spellings of one host give the same value.
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.trim().rsplit_once(':')?;
        let port = port.parse().ok().filter(|port| *port != 0)?;
        if let Ok(address) = text.trim().parse::<SocketAddr>() {
            return Some(Self::address(address.ip(), port));
        }
        let name = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
        crate::names::dns_subdomain(&name.replace('_', "a")).is_empty().then_some(Self::Name(name, port))
    }

    pub fn address(ip: IpAddr, port: u16) -> Self {
        Self::Address(SocketAddr::new(ip.to_canonical(), port))
    }

    pub fn is_loopback(&self) -> bool {
        matches!(self, Self::Address(address) if address.ip().is_loopback())
    }

    pub fn port(&self) -> u16 {
        match self {
            Self::Address(address) => address.port(),
            Self::Name(_, port) => *port,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_one_host_and_one_port() {
        assert_eq!(HostPort::parse(" API.Example.com.:443 "), Some(HostPort::Name("api.example.com".into(), 443)));
        assert_eq!(HostPort::parse("[::ffff:192.0.2.1]:80"), HostPort::parse("192.0.2.1:80"));
        for text in ["example.com", "example.com:0", "*.example.com:1", "https://a.example:1", "a@b:1", ":1", "::1:80"]
        {
            assert_eq!(HostPort::parse(text), None, "{text}");
        }
    }
}
