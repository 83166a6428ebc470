//! The other servers that a plugin may call, and the credentials that go with each.

use std::collections::HashMap;

use api::plugin::recording::Playback;
use api::plugin::{HostPort, HostSecret, PluginSpec};
use parking_lot::Mutex;
use transport::AllowedHosts;

pub struct Hosts {
    pub allowed: AllowedHosts,
    pub secrets: HashMap<HostPort, HostSecret>,
    /// Only in an author's tests.
    pub playback: Option<Mutex<Playback>>,
    listed: (Vec<String>, Vec<HostSecret>),
}

impl Hosts {
    pub fn new(spec: &PluginSpec) -> Self {
        let by_host = |secret: &HostSecret| Some((HostPort::parse(&secret.host)?, secret.clone()));
        Self {
            allowed: AllowedHosts::new(&spec.allowed_hosts),
            secrets: spec.host_secrets.iter().filter_map(by_host).collect(),
            playback: None,
            listed: (spec.allowed_hosts.clone(), spec.host_secrets.clone()),
        }
    }

    pub fn follows(&self, spec: &PluginSpec) -> bool {
        self.listed.0 == spec.allowed_hosts && self.listed.1 == spec.host_secrets
    }
}
