//! kube-apiserver's flags for Services and Pods. The server only hands them to its plugins.

use std::net::{IpAddr, SocketAddr};

use clap::{Args, ValueEnum};
use ipnet::IpNet;
use serde_json::{Value, json};

use crate::SetupError;

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "For the workloads plugin. Without it, these do nothing")]
pub struct WorkloadOptions {
    /// The range of Services' cluster IPs, or one of each IP family. The first is the default family
    #[arg(long, default_value = "10.0.0.0/24", value_parser = ip_ranges, value_name = "CIDR[,CIDR]")]
    pub service_cluster_ip_range: IpRanges,
    /// The range of Services' node ports, with both its ends
    #[arg(long, default_value = "30000-32767", value_parser = port_range, value_name = "FIRST-LAST")]
    pub service_node_port_range: [u16; 2],
    /// How the kubernetes Service gets its endpoints
    #[arg(long, default_value = "lease")]
    pub endpoint_reconciler_type: EndpointReconciler,
    /// This replica's address among those endpoints. By default, --bind-address, or one of this machine's
    #[arg(long, value_name = "IP", value_parser = host_address)]
    pub advertise_address: Option<IpAddr>,
    /// Accept Pods with privileged containers
    #[arg(long, default_value_t = false, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub allow_privileged: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum EndpointReconciler {
    /// List the live replicas
    Lease,
    /// Leave them to someone else
    None,
}

#[derive(Debug, Clone)]
pub struct IpRanges(Vec<IpNet>);

fn ip_ranges(text: &str) -> Result<IpRanges, String> {
    let parse = |part: &str| match part.trim().parse::<IpNet>() {
        Ok(range) if range.max_prefix_len() - range.prefix_len() >= 3 => Ok(range.trunc()),
        Ok(range) => Err(format!("{range} is too small: it needs at least 8 addresses")),
        Err(_) => Err(format!("{part:?} is not a range such as 10.96.0.0/16 or fd00::/112")),
    };
    let ranges = text.split(',').map(parse).collect::<Result<Vec<_>, _>>()?;
    match ranges[..] {
        [_] | [IpNet::V4(_), IpNet::V6(_)] | [IpNet::V6(_), IpNet::V4(_)] => Ok(IpRanges(ranges)),
        _ => Err("expected one range, or one of each IP family".into()),
    }
}

fn port_range(text: &str) -> Result<[u16; 2], String> {
    let read = || {
        let (first, second) = text.split_once(['-', '+'])?;
        let (first, second) = (first.trim().parse::<u16>().ok()?, second.trim().parse().ok()?);
        let last = if text.contains('+') { first.checked_add(second)? } else { second };
        (1..=last).contains(&first).then_some([first, last])
    };
    read().ok_or_else(|| "expected a range of ports such as 30000-32767 or 30000+2767".into())
}

fn host_address(text: &str) -> Result<IpAddr, String> {
    let address = text.trim().parse::<IpAddr>().ok().filter(|address| !address.is_unspecified());
    address.ok_or_else(|| "expected the IP address of one host".into())
}

impl WorkloadOptions {
    pub fn check(&self) -> Result<(), SetupError> {
        let range = self.service_cluster_ip_range.0[0];
        match self.advertise_address.filter(|address| address.is_ipv4() != range.addr().is_ipv4()) {
            Some(address) => Err(SetupError(format!(
                "--advertise-address {address} must be of the same IP family as --service-cluster-ip-range {range}"
            ))),
            None => Ok(()),
        }
    }

    /// Where clients in the cluster reach a server that listens at `bound`.
    pub fn address(&self, bound: SocketAddr) -> SocketAddr {
        let is_ipv4 = self.service_cluster_ip_range.0[0].addr().is_ipv4();
        let of_machine = || {
            let all = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
            let usable = all.filter(|own| own.ip().is_ipv4() == is_ipv4 && !own.is_link_local());
            usable.min_by_key(if_addrs::Interface::is_loopback).map(|own| own.ip())
        };
        let chosen = self.advertise_address.or_else(|| bound.ip().is_unspecified().then(of_machine).flatten());
        SocketAddr::new(chosen.unwrap_or(bound.ip()), bound.port())
    }

    /// What `config.server` answers.
    pub fn for_plugins(&self, address: SocketAddr, disabled_admission_steps: &[String]) -> Value {
        json!({
            "address": address.to_string(),
            "serviceClusterIPRanges": self.service_cluster_ip_range.0.iter().map(IpNet::to_string).collect::<Value>(),
            "serviceNodePortRange": self.service_node_port_range,
            "reconcilesEndpoints": self.endpoint_reconciler_type == EndpointReconciler::Lease,
            "allowPrivileged": self.allow_privileged,
            "disabledAdmissionSteps": disabled_admission_steps.iter().map(|name| name.trim()).collect::<Value>(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_one_of_each_family_and_hold_some_addresses() {
        let read = |text| ip_ranges(text).map(|ranges| format!("{:?}", ranges.0));
        assert_eq!(read(" fd00::1/112, 10.96.0.9/16").unwrap(), "[fd00::/112, 10.96.0.0/16]");
        for bad in ["", "10.0.0.1", "10.0.0.0/30", "10.0.0.0/24,10.1.0.0/24", "10.0.0.0/24,fd00::/112,10.1.0.0/24"] {
            assert!(read(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_port_range_has_both_ends_in_order() {
        assert_eq!(port_range("30000 - 30000"), Ok([30000, 30000]));
        assert_eq!(port_range("30000+100"), Ok([30000, 30100]));
        for bad in ["", "65000+1000", "30000", "0-10", "20-10", "1-65536"] {
            assert!(port_range(bad).is_err(), "{bad}");
        }
    }
}
