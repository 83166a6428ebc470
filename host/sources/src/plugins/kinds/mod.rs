//! The host's own group: plugins, their bytes, and reviews of them.

mod reviews;

use std::sync::Arc;

use api::manifest::Grant;
use api::plugin::{API_VERSION, ConditionType, ControllerState, ControllerStatus, Plugin, PluginSpec, reason};
use api::request::{Action, User};
use api::{FieldErrors, Json, Result, Status, Subresource, Verb, names};
use async_trait::async_trait;
use model::{Attributes, Authorizer, StrategyOptions};
use serde_json::{Value, json};

use super::control::Checker;
use crate::builtins::{AGE, Handler, Kind, with_status};

/// In the column Serves. The status has them all.
const SHOWN_RESOURCES: usize = 4;

pub fn kinds(checker: &Checker, authorizer: &Arc<dyn Authorizer>) -> Vec<Kind> {
    let plugin = Kind {
        options: StrategyOptions { validate_name: names::dns_label, ..StrategyOptions::CUSTOM },
        subresources: with_status(),
        columns: &[
            ("Ready", "string", ""),
            ("Version", "string", ""),
            ("Serves", "string", ""),
            ("Admission", "string", ""),
            ("Controllers", "string", ""),
            AGE,
            ("+Digest", "string", ".status.active.digest"),
            ("+Message", "string", ""),
        ],
        cells,
        prepare,
        validate,
        handler: Arc::new(Plugins { checker: checker.clone(), authorizer: authorizer.clone() }),
        ..Kind::cluster(API_VERSION, "Plugin")
    };
    std::iter::once(plugin).chain(reviews::kinds(checker, authorizer)).collect()
}

fn cells(plugin: &Value) -> Value {
    let status = Plugin::read(plugin).unwrap_or_default().status;
    let mut serves: Vec<String> = status.resources.iter().take(SHOWN_RESOURCES).map(|own| own.full_name()).collect();
    serves.extend(
        status.resources.get(SHOWN_RESOURCES).map(|_| format!("+{}", status.resources.len() - SHOWN_RESOURCES)),
    );
    let is_disabled = status.ready_reason() == reason::PLUGINS_DISABLED;
    let admission = match &status.active {
        _ if status.admission_rules().is_empty() => "-",
        _ if is_disabled => "off",
        Some(active) if active.spec.admission.monitor => "monitor",
        _ => "enforce",
    };
    let version = status.active.as_ref().map(|active| active.version.as_str()).filter(|version| !version.is_empty());
    json!({
        "Ready": status.condition(ConditionType::Ready).map_or("Unknown", |ready| &ready.status),
        "Version": version.unwrap_or("-"),
        "Serves": if serves.is_empty() { "-".into() } else { serves.join(",") },
        "Admission": admission,
        "Controllers": if is_disabled && !status.controllers.is_empty() { "off".into() } else { summary(&status.controllers) },
        "Message": status.ready_message(),
    })
}

/// The worst that is true of any.
fn summary(controllers: &[ControllerStatus]) -> String {
    let failing: usize = controllers.iter().map(|own| own.failing).sum();
    match controllers.iter().map(|own| own.state).max_by_key(|state| *state == ControllerState::Waiting) {
        None => "-".into(),
        Some(state) if failing > 0 => format!("{state:?},{failing} failing"),
        Some(state) => format!("{state:?}"),
    }
}

fn read_spec(object: &Value) -> Result<PluginSpec> {
    PluginSpec::read(&object["spec"]).map_err(Status::bad_request)
}

fn prepare(write: &Attributes<'_>, plugin: &mut Value) {
    let Some(old) = write.old else {
        // With no condition at all, Helm and Flux would take it for ready.
        let message = "it is being downloaded, compiled and checked";
        return api::plugin::edit_status(plugin, |status| {
            status.set_condition(ConditionType::Ready, false, reason::PENDING, message)
        });
    };
    // `kubectl apply` of a URL merges it into the source that `plugin install` has left.
    let (before, source) = (&old["spec"]["source"], &plugin["spec"]["source"]);
    if source["url"].is_string() && source["url"] != before["url"] {
        let stale: Vec<_> = ["chunks", "signatures"].into_iter().filter(|key| source[key] == before[key]).collect();
        stale.into_iter().for_each(|key| drop(plugin.at("spec").at("source").unset(key)));
    }
}

fn validate(write: &Attributes<'_>, plugin: &Value, errors: &mut FieldErrors) -> Result<()> {
    // Every replica runs what the status says, so RBAC on the subresource would not be protection enough.
    if write.target.subresource == Subresource::Status && !write.context.is_internal {
        return Err(write.target.subject().forbidden("only the server writes a plugin's status"));
    }
    if write.old.is_none_or(|old| old["spec"] != plugin["spec"]) {
        read_spec(plugin)?.validate(errors);
    }
    Ok(())
}

/// Each single thing that a grant allows. Whoever may list may be taken to watch.
fn actions(grant: &Grant) -> impl Iterator<Item = Action> {
    let verbs = ["get", "list"].into_iter().filter(|_| grant.reads()).chain(grant.write_verbs());
    verbs.flat_map(move |verb| {
        let namespaces = grant.namespaces.iter().map(String::as_str).chain(grant.namespaces.is_empty().then_some(""));
        namespaces.flat_map(move |namespace| {
            let names =
                grant.resource_names.iter().map(String::as_str).chain(grant.resource_names.is_empty().then_some(""));
            names.map(move |name| Action::on(verb.into(), &grant.group, &grant.resource, namespace, name))
        })
    })
}

/// Nobody can grant what they may not do.
async fn require_holding(authorizer: &Arc<dyn Authorizer>, user: &User, spec: &PluginSpec) -> Result<()> {
    let granted = spec.grants.iter().flat_map(actions);
    let secrets = spec.source.pull_secret.iter().chain(spec.host_secrets.iter().map(|own| &own.secret));
    let secret = secrets.map(|secret| Action::on(Verb::Get, "", "secrets", &secret.namespace, &secret.name));
    for action in Box::new(granted.chain(secret)) as Box<dyn Iterator<Item = Action> + Send> {
        if !authorizer.allows(user, &action).await? {
            let what = if action.is_read() { "read" } else { "do" };
            return Err(action.refusal(user, &format!("a plugin cannot be given what you cannot {what} yourself")));
        }
    }
    Ok(())
}

struct Plugins {
    checker: Checker,
    authorizer: Arc<dyn Authorizer>,
}

#[async_trait]
impl Handler for Plugins {
    async fn authorize(&self, write: &Attributes<'_>, plugin: &Value, errors: &FieldErrors) -> Result<()> {
        if !errors.is_empty() {
            return Ok(());
        }
        let new = read_spec(plugin)?;
        // New code, config or hosts under old grants are a new use of them. So is leave to write at last.
        let is_same_use = |old: PluginSpec| {
            (&old.source, &old.digest, &old.config, &old.grants) == (&new.source, &new.digest, &new.config, &new.grants)
                && new.allowed_hosts.iter().all(|host| old.allowed_hosts.contains(host))
                && new.host_secrets.iter().all(|secret| old.host_secrets.contains(secret))
                && (new.admission.monitor || !old.admission.monitor || new.grants.iter().all(Grant::only_reads))
        };
        if write.old.is_some_and(|old| read_spec(old).is_ok_and(is_same_use)) {
            return Ok(());
        }
        require_holding(&self.authorizer, &write.context.user, &new).await
    }

    async fn validate_delete(&self, plugin: &Value) -> Result<()> {
        self.checker.require_removable(&Plugin::read(plugin).unwrap_or_default()).await
    }
}
