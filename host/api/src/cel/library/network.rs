//! URLs, IP addresses and CIDRs.

use std::net::IpAddr;
use std::rc::Rc;

use ipnet::IpNet;

use crate::cel::Val::{self, Bool, Cidr, Int, Ip};
use crate::cel::value::{self, Entries};
use crate::cel::{Budget, Failure, Outcome, fail, no_overload};
use crate::go::quote;
use crate::go::url::Url;

definitions! { budget;
    "isURL" "(string) bool" Unit { [Val::String(text)] => Bool(Url::parse_request(text).is_ok()), }
    "url" "(string) url" Transform {
        [Val::String(text)] => {
            budget.allocate(text.len())?;
            match Url::parse_request(text).and(Url::parse(text)) {
                Ok(url) => Val::Url(url.into()),
                Err(problem) => fail(format!("URL parse error during conversion from string: {problem}"))?,
            }
        }
    }
    "getScheme" "url.() string" Unit { [Val::Url(url)] => Val::string(&url.scheme, budget)?, }
    "getHost" "url.() string" Unit { [Val::Url(url)] => Val::string(&url.host, budget)?, }
    "getHostname" "url.() string" Unit { [Val::Url(url)] => Val::string(url.host_and_port().0, budget)?, }
    "getPort" "url.() string" Unit { [Val::Url(url)] => Val::string(url.host_and_port().1, budget)?, }
    "getEscapedPath" "url.() string" Unit { [Val::Url(url)] => Val::string(&url.path, budget)?, }
    "getQuery" "url.() map<string,list<string>>" Unit { [Val::Url(url)] => query(url, budget)?, }

    "isIP" "(string) bool" Parse { [text @ Val::String(_)] => Bool(ip(text).is_ok()), }
    "ip" "(string) ip" Parse { [text @ Val::String(_)] => Ip(ip(text)?), }
    "ip" "cidr.() ip" Unit { [Cidr(network)] => Ip(network.addr()), }
    "ip.isCanonical" "(string) bool" ParseAndPrint {
        [value @ Val::String(text)] => Bool(ip(value)?.to_string() == **text),
    }
    "family" "ip.() int" Unit { [Ip(ip)] => Int(if ip.is_ipv4() { 4 } else { 6 }), }
    "isUnspecified" "ip.() bool" Unit { [Ip(ip)] => Bool(ip.is_unspecified()), }
    "isLoopback" "ip.() bool" Unit { [Ip(ip)] => Bool(ip.is_loopback()), }
    "isLinkLocalUnicast" "ip.() bool" Unit { [Ip(ip)] => Bool(is_link_local(ip)), }
    "isLinkLocalMulticast" "ip.() bool" Unit {
        [Ip(IpAddr::V4(ip))] => Bool(ip.octets()[..3] == [224, 0, 0]),
        [Ip(IpAddr::V6(ip))] => Bool(ip.segments()[0] & 0xff0f == 0xff02),
    }
    "isGlobalUnicast" "ip.() bool" Unit {
        [Ip(IpAddr::V4(ip))] if ip.is_broadcast() => Bool(false),
        [Ip(ip)] => Bool(!(ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || is_link_local(ip))),
    }

    "isCIDR" "(string) bool" Parse { [text @ Val::String(_)] => Bool(cidr(text).is_ok()), }
    "cidr" "(string) cidr" Parse { [text @ Val::String(_)] => Cidr(cidr(text)?), }
    "containsIP" "T=string|ip: cidr.(T) bool" ContainsIp {
        [Cidr(network), other] => Bool(network.contains(&ip(other)?)),
    }
    "containsCIDR" "T=string|cidr: cidr.(T) bool" ContainsCidr {
        [Cidr(network), other] => Bool(network.contains(&cidr(other)?)),
    }
    "masked" "cidr.() cidr" Unit { [Cidr(network)] => Cidr(network.trunc()), }
    "prefixLength" "cidr.() int" Unit { [Cidr(network)] => Int(network.prefix_len().into()), }
}

fn query<'a>(url: &Url, budget: &mut Budget) -> Outcome<'a> {
    budget.read(url.query.as_ref().map_or(0, String::len))?;
    let mut map = Entries::new();
    for (key, values) in url.query_values() {
        value::insert(&mut map, Val::string(key, budget)?, Val::strings(values, budget)?, budget)?;
    }
    Ok(Val::Map(Rc::new(map)))
}

fn is_link_local(ip: &IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

fn parse_ip(text: &str) -> Result<IpAddr, String> {
    let shown = || quote(crate::shorten(text, 64));
    match text.parse::<IpAddr>() {
        Ok(ip) if ip.to_canonical() == ip => Ok(ip),
        Ok(_) => Err(format!("IPv4-mapped IPv6 address {} is not allowed", shown())),
        Err(_) => Err(format!("IP Address {} parse error during conversion from string", shown())),
    }
}

fn ip(value: &Val<'_>) -> Result<IpAddr, Failure> {
    match value {
        Ip(ip) => Ok(*ip),
        Val::String(text) => parse_ip(text).or_else(fail),
        _ => no_overload(),
    }
}

fn cidr(value: &Val<'_>) -> Result<IpNet, Failure> {
    let parse = |text: &str| {
        let (address, bits) = text.rsplit_once('/').ok_or("no '/'")?;
        let address = parse_ip(address)?;
        let length = bits.parse::<u8>().ok().filter(|length| length.to_string() == bits);
        length.and_then(|length| IpNet::new(address, length).ok()).ok_or(String::from("bad prefix length"))
    };
    match value {
        Cidr(network) => Ok(*network),
        Val::String(text) => {
            parse(text).or_else(|why| fail(format!("network address parse error during conversion from string: {why}")))
        }
        _ => no_overload(),
    }
}
