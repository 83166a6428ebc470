//! URLs, IP addresses and CIDRs.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;

use ipnet::IpNet;
use url::Url;

use super::Answer;
use crate::cel::value::Key;
use crate::cel::{Budget, Failure, Val, fail};

/// Stands in for the scheme that a bare path lacks.
const NO_SCHEME: &str = "x-no-scheme";

fn url(text: &str) -> Result<Url, Failure> {
    let absolute = if text.starts_with('/') { format!("{NO_SCHEME}:{text}") } else { text.into() };
    // The parser drops a port that is the default of a scheme it knows, so it is shown a scheme that it does not.
    Url::parse(&format!("x-{absolute}"))
        .ok()
        .filter(|_| Url::parse(&absolute).is_ok())
        .map_or_else(|| fail("URL parse error during conversion from string"), Ok)
}

fn ip(value: &Val<'_>) -> Result<IpAddr, Failure> {
    match value {
        Val::Ip(ip) => Ok(*ip),
        Val::String(text) => text
            .parse()
            .ok()
            .filter(|ip: &IpAddr| ip.to_canonical() == *ip)
            .map_or_else(|| fail("IP Address parse error during conversion from string"), Ok),
        _ => fail("no such overload"),
    }
}

fn cidr(value: &Val<'_>) -> Result<IpNet, Failure> {
    match value {
        Val::Cidr(network) => Ok(*network),
        Val::String(text) => {
            text.parse().or_else(|_| fail("network address parse error during conversion from string"))
        }
        _ => fail("no such overload"),
    }
}

pub fn call<'a>(name: &str, arguments: &[Val<'a>], budget: &mut Budget) -> Answer<'a> {
    Ok(Some(match (name, arguments) {
        ("isURL", [Val::String(text)]) => Val::Bool(url(text).is_ok()),
        ("url", [Val::String(text)]) => Val::Url(Rc::new(url(text)?)),
        ("isIP", [text]) => Val::Bool(ip(text).is_ok()),
        ("isCIDR", [text]) => Val::Bool(cidr(text).is_ok()),
        ("ip", [Val::Cidr(network)]) => Val::Ip(network.addr()),
        ("ip", [text]) => Val::Ip(ip(text)?),
        ("cidr", [text]) => Val::Cidr(cidr(text)?),
        ("ip.isCanonical", [value @ Val::String(text)]) => Val::Bool(ip(value)?.to_string() == **text),
        ("containsIP", [Val::Cidr(network), other]) => Val::Bool(network.contains(&ip(other)?)),
        ("containsCIDR", [Val::Cidr(network), other]) => Val::Bool(network.contains(&cidr(other)?)),
        ("masked", [Val::Cidr(network)]) => Val::Cidr(network.trunc()),
        ("prefixLength", [Val::Cidr(network)]) => Val::Int(network.prefix_len().into()),
        (_, [Val::Ip(ip)]) => return Ok(about_ip(name, *ip)),
        (_, [Val::Url(url)]) => return budget.charge_text(url.as_str().len()).map(|()| about_url(name, url)),
        _ => return Ok(None),
    }))
}

fn about_ip<'a>(name: &str, ip: IpAddr) -> Option<Val<'a>> {
    let (is_link_local, is_link_multicast, is_broadcast) = match ip {
        IpAddr::V4(ip) => (ip.is_link_local(), ip.octets()[..3] == [224, 0, 0], ip.is_broadcast()),
        IpAddr::V6(ip) => (ip.is_unicast_link_local(), ip.segments()[0] & 0xff0f == 0xff02, false),
    };
    Some(Val::Bool(match name {
        "family" => return Some(Val::Int(if ip.is_ipv4() { 4 } else { 6 })),
        "isUnspecified" => ip.is_unspecified(),
        "isLoopback" => ip.is_loopback(),
        "isLinkLocalUnicast" => is_link_local,
        "isLinkLocalMulticast" => is_link_multicast,
        "isGlobalUnicast" => {
            !(ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || is_link_local || is_broadcast)
        }
        _ => return None,
    }))
}

fn about_url<'a>(name: &str, url: &Url) -> Option<Val<'a>> {
    Some(Val::string(match name {
        "getScheme" => url.scheme().strip_prefix("x-").filter(|scheme| *scheme != NO_SCHEME).unwrap_or_default().into(),
        "getHost" => url[url::Position::BeforeHost..url::Position::AfterPort].into(),
        "getHostname" => url.host_str().unwrap_or_default().trim_matches(['[', ']']).into(),
        "getPort" => url.port().map(|port| port.to_string()).unwrap_or_default(),
        "getEscapedPath" => url.path().into(),
        "getQuery" => {
            let mut query: BTreeMap<Key, Vec<Val<'a>>> = BTreeMap::new();
            url.query_pairs()
                .for_each(|(key, value)| query.entry(Key::String(key.into())).or_default().push(Val::string(value)));
            return Some(Val::Map(Rc::new(
                query.into_iter().map(|(key, values)| (key, Val::List(values.into()))).collect(),
            )));
        }
        _ => return None,
    }))
}
