//! What `--grant` writes, and how `install` says what a plugin may do.

use std::collections::BTreeSet;

use anyhow::Result;
use api::Json;
use api::encoding::media::AGGREGATED_DISCOVERY;
use api::manifest::{Grant, Manifest};
use api::plugin::{ControllerStatus, HostSecret, PluginSpec};
use client::Client;
use sources::plugins::Credentials;

use crate::terminal::say;

/// The namespaces of the grants that the operator has narrowed, as opposed to those that the plugin asks for narrowly.
fn confinement(asked: &[Grant], given: &[Grant]) -> Vec<String> {
    let narrowed = given.iter().filter(|own| !asked.contains(own));
    narrowed.flat_map(|own| own.namespaces.iter().cloned()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The grants with those that are missing. A plugin that is kept to some namespaces stays so.
pub async fn extended(client: &Client, manifest: &Manifest, given: &[Grant], missing: &[Grant]) -> Result<Vec<Grant>> {
    let namespaces = confinement(&manifest.grants, given);
    // Narrow grants beside wide ones were an earlier version's own wish.
    let is_confined = !namespaces.is_empty() && within(client, given, &namespaces).await? == given;
    let added = if is_confined { within(client, missing, &namespaces).await? } else { missing.into() };
    Ok([given, &added].concat())
}

/// What the plugin asks for, kept to these namespaces where its resource has any, and it names none itself.
pub async fn within(client: &Client, asked: &[Grant], namespaces: &[String]) -> Result<Vec<Grant>> {
    let mut cluster_scoped = Vec::new();
    for root in ["/api", "/apis"] {
        for group in client.get_as(root, AGGREGATED_DISCOVERY).await?["items"].items() {
            let resources = group["versions"].items().iter().flat_map(|version| version["resources"].items());
            let own = resources.filter(|resource| resource["scope"] == "Cluster");
            cluster_scoped.extend(own.map(|resource| [group.name(), resource["resource"].text()].map(String::from)));
        }
    }
    let narrowed = |grant: &Grant| {
        let plural = grant.resource.split('/').next().unwrap_or_default();
        let stays = !grant.namespaces.is_empty() || cluster_scoped.iter().any(|own| *own == [&grant.group, plural]);
        Grant { namespaces: if stays { grant.namespaces.clone() } else { namespaces.into() }, ..grant.clone() }
    };
    Ok(asked.iter().map(narrowed).collect())
}

/// Words that follow the plugin's name.
fn in_words(grant: &Grant) -> String {
    let is_everywhere = grant.namespaces.is_empty();
    let caveat = match (grant.covers("", "secrets"), is_everywhere) {
        (true, true) => ", which includes every Secret",
        (true, false) => ", which includes every Secret there",
        _ if grant.covers(api::rbac::GROUP, "clusterrolebindings") && !grant.only_reads() => {
            ", and so change who may do what"
        }
        (_, true) if !grant.only_reads() && grant.resource_names.is_empty() => ", anywhere in the cluster",
        _ => "",
    };
    grant.in_words() + caveat
}

pub fn show(name: &str, manifest: &Manifest, spec: &PluginSpec) {
    manifest.controllers.iter().for_each(|controller| say(format!("{name} {controller}")));
    let mut lines: Vec<String> = Vec::new();
    for asked in &manifest.grants {
        let is_narrowed = asked.is_met_by(&spec.grants) && asked.namespaces.is_empty();
        let given: Vec<Grant> =
            spec.grants.iter().filter(|_| is_narrowed).filter_map(|own| asked.intersection(own)).collect();
        if given.is_empty() || given.iter().all(|own| own.namespaces.is_empty()) {
            lines.push(in_words(asked));
        } else {
            lines.extend(given.iter().map(in_words));
        }
    }
    lines
        .iter()
        .enumerate()
        .filter(|(at, line)| !lines[..*at].contains(line))
        .for_each(|(_, line)| say(format!("{name} {line}")));
    match spec.allowed_hosts.as_slice() {
        [] if !manifest.makes_calls() => {}
        [] => say(format!("{name} may call no other server")),
        _ if !manifest.makes_calls() => {
            say(format!("warning: {name} has no controllers or computed resources, so it calls no allowed host"))
        }
        hosts => say(format!("{name} may call {}", hosts.join(", "))),
    }
    for HostSecret { host, secret, .. } in &spec.host_secrets {
        say(format!("{name} calls {host} with the Secret {}/{}", secret.namespace, secret.name));
    }
}

/// Only a warning, since a Secret may be made after the plugin that uses it.
pub async fn check_secrets(client: &Client, spec: &PluginSpec) {
    for HostSecret { host, secret, .. } in &spec.host_secrets {
        let found = client.get(&client::object_path("", "v1", &secret.namespace, "secrets", &secret.name)).await;
        let usable = found.map_err(|error| error.to_string()).and_then(|own| Ok(Credentials::read(&own)?));
        if let Err(why) = usable {
            say(format!("warning: calls to {host} will fail until its Secret can be used: {why}"));
        }
    }
}

/// What is amiss with a controller, and what it would write.
pub fn show_controller(plugin: &str, controller: &ControllerStatus) {
    let ControllerStatus { name, message, failing, failures, would_write, .. } = controller;
    if !message.is_empty() {
        say(format!("{plugin}/{name}: {message}"));
    }
    failures.iter().for_each(|failure| say(format!("{plugin}/{name} fails on {failure}")));
    if *failing > failures.len() {
        say(format!("{plugin}/{name} fails on {} more", failing - failures.len()));
    }
    would_write.iter().for_each(|write| say(format!("{plugin}/{name} would {write}")));
}
