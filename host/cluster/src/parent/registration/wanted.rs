//! The APIServices and webhook configurations that some plugins call for. They follow from the plugins' status, not
//! from what this replica has loaded, so that they never come and go with a restart.

use std::collections::{BTreeMap, BTreeSet};

use super::{RegistrationSettings, SERVICE_ANNOTATION};
use crate::parent::{API_SERVICE_GROUP, WebhookSecret};
use api::manifest::{AdmissionRule, HOST_GROUP, Phase, WEBHOOK_GROUP};
use api::plugin::{API_VERSION, Hold, Plugin};
use api::{Json, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use config::Service;
use serde_json::{Value, json};

/// A change to it makes the parent read our discovery and OpenAPI again at once, not within a minute.
const CONTENT_ANNOTATION: &str = "wasm-apiserver.io/content";

/// The cluster needs these writes in order to run this server again, so they must go on while it is down.
const EXEMPT_NAMESPACES: [&str; 2] = ["kube-system", "kube-node-lease"];
const EXEMPT_REQUESTS: [(&str, &str); 5] = [
    (
        "credentials-and-apiservices",
        "request.resource.group in ['authentication.k8s.io', 'authorization.k8s.io', 'certificates.k8s.io', 'apiregistration.k8s.io']",
    ),
    ("kubelets", "has(request.userInfo.groups) && 'system:nodes' in request.userInfo.groups"),
    (
        "volume-attachments",
        "request.resource.group == 'storage.k8s.io' && request.resource.resource == 'volumeattachments'",
    ),
    // Such as Nodes, and a network plugin's addresses. Deletes are left to policies, since the garbage collector makes them.
    (
        "cluster-scoped-system-writes",
        "request.operation != 'DELETE' && !(has(request.namespace) && request.namespace != '') && has(request.userInfo.username) && \
         (request.userInfo.username == 'system:kube-controller-manager' || request.userInfo.username.startsWith('system:serviceaccount:kube-system:'))",
    ),
    // An uninstall deletes our Service first, and then our roles, which own the webhooks.
    (
        "our-own-roles",
        "request.operation == 'DELETE' && request.resource.group == 'rbac.authorization.k8s.io' && has(request.name) && request.name.startsWith('OUR-NAME')",
    ),
];

pub struct Wanted<'a> {
    settings: &'a RegistrationSettings,
    service: &'a Service,
    plugins: &'a [Plugin],
    owners: Option<Value>,
    ca_bundle: String,
    webhook_prefix: String,
}

impl<'a> Wanted<'a> {
    pub fn new(settings: &'a RegistrationSettings, plugins: &'a [Plugin], owners: Option<Value>) -> Result<Self> {
        Ok(Self {
            settings,
            service: &settings.service,
            plugins,
            owners,
            webhook_prefix: settings.secret.prefix()?,
            ca_bundle: BASE64_STANDARD.encode(settings.ca()?),
        })
    }

    fn object(&self, group: &str, kind: &str, name: &str) -> Value {
        let Service { namespace, name: service, .. } = self.service;
        let mut metadata = json!({
            "name": name,
            "labels": { "app.kubernetes.io/managed-by": "wasm-apiserver" },
            "annotations": { SERVICE_ANNOTATION: format!("{namespace}/{service}") },
        });
        metadata.set("ownerReferences", self.owners.clone());
        json!({ "apiVersion": format!("{group}/v1"), "kind": kind, "metadata": metadata })
    }

    /// The name of the webhook configurations. The chart's roles have it too.
    fn name(&self) -> String {
        format!("{}.{}.{HOST_GROUP}", self.service.name, self.service.namespace)
    }

    fn reference(&self) -> Value {
        json!({ "namespace": self.service.namespace, "name": self.service.name, "port": self.service.port })
    }

    pub fn api_service_names(&self, plugin: &'a Plugin) -> impl Iterator<Item = String> {
        let resources = plugin.status.resources.iter();
        let versions =
            resources.flat_map(|resource| resource.versions.iter().map(|version| (&resource.group, version)));
        versions
            .filter(|(group, version)| self.settings.runtime_config.allows(group, version))
            .map(|(group, version)| format!("{version}.{group}"))
    }

    /// The APIServices that `plugin remove --to-crds` is about to delete, and that must not come back.
    pub fn leaving(&self) -> BTreeSet<String> {
        let leaving = self.plugins.iter().filter(|plugin| plugin.spec.hold == Some(Hold::All));
        leaving.flat_map(|plugin| self.api_service_names(plugin)).collect()
    }

    pub fn api_services(&self) -> Vec<Value> {
        let host = format!("{}.{HOST_GROUP}", api::object::split_api_version(API_VERSION).1);
        let mut contents = BTreeMap::from([(host, env!("CARGO_PKG_VERSION").to_owned())]);
        for plugin in self.plugins {
            let Some(active) = &plugin.status.active else { continue };
            let replicas = Some(&plugin.status.replicas).filter(|replicas| !replicas.is_empty());
            let content = json!([active.digest, active.spec.config, replicas]).to_string();
            self.api_service_names(plugin).for_each(|name| contents.entry(name).or_default().push_str(&content));
        }
        let describe = |(name, content): (String, String)| {
            let (version, group) = name.split_once('.').unwrap_or_default();
            let mut object = self.object(API_SERVICE_GROUP, "APIService", &name);
            object.at("metadata").at("annotations").set(CONTENT_ANNOTATION, &api::sha256(content.as_bytes())[..16]);
            // With equal priorities, the parent orders versions by their names, as it does a CRD's.
            let spec = json!({ "group": group, "version": version, "groupPriorityMinimum": 1000, "versionPriority": 100, "service": self.reference(), "caBundle": self.ca_bundle });
            object.set("spec", spec);
            object
        };
        contents.into_iter().map(describe).collect()
    }

    /// One configuration with a webhook for each plugin, in their order, or none if no plugin needs one.
    pub fn webhooks(&self, phase: Phase) -> Vec<Value> {
        let mut plugins: Vec<&Plugin> =
            self.plugins.iter().filter(|plugin| self.settings.admission.is_enabled(plugin.name())).collect();
        plugins.sort_by_key(|plugin| plugin.status.active.as_ref().map(|active| active.spec.admission.order));
        let webhooks: Vec<Value> = plugins.into_iter().filter_map(|plugin| self.webhook(plugin, phase)).collect();
        if webhooks.is_empty() {
            return Vec::new();
        }

        let mut object = self.object(WEBHOOK_GROUP, phase.configuration_kind(), &self.name());
        object.set("webhooks", webhooks);
        // `satisfies` cannot see a selector that has lost a label, but it sees this.
        let content = api::sha256(object["webhooks"].to_string().as_bytes());
        object.at("metadata").at("annotations").set(CONTENT_ANNOTATION, &content[..16]);
        vec![object]
    }

    fn webhook(&self, plugin: &Plugin, phase: Phase) -> Option<Value> {
        let spec = &plugin.status.active.as_ref()?.spec;
        let rules: Vec<Value> = plugin
            .status
            .admission_rules()
            .iter()
            .filter(|rule| rule.phase == phase)
            .flat_map(|rule| self.rules(rule))
            .collect();
        let settings = &spec.admission;
        let mut service = self.reference();
        service.set("path", WebhookSecret::path(&self.webhook_prefix, phase, plugin.name()));
        let spared = json!({ "key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": EXEMPT_NAMESPACES.into_iter().chain([self.service.namespace.as_str()]).collect::<Vec<_>>() });
        let mut namespaces = settings.namespace_selector.clone();
        namespaces
            .set("matchExpressions", [settings.namespace_selector["matchExpressions"].items(), &[spared]].concat());
        let conditions = EXEMPT_REQUESTS.map(|(name, test)| json!({ "name": format!("spare-{name}"), "expression": format!("!({})", test.replace("OUR-NAME", &self.name())) }));
        let mut webhook = json!({
            "name": format!("{}.plugins.{HOST_GROUP}", plugin.name()),
            "clientConfig": { "service": service, "caBundle": self.ca_bundle },
            "rules": rules,
            "namespaceSelector": namespaces,
            "matchConditions": conditions,
            "failurePolicy": if settings.fails_open() { "Ignore" } else { "Fail" },
            "timeoutSeconds": (spec.limits.timeout().as_secs() + 8).min(30),
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        });
        webhook.set("objectSelector", settings.object_selector.clone());
        (!rules.is_empty()).then_some(webhook)
    }

    /// The parent takes `*` only alone. Our own groups are left out: their writes never pass the parent's admission.
    fn rules(&self, rule: &AdmissionRule) -> Vec<Value> {
        let is_ours = |group: &String| {
            group == HOST_GROUP
                || self
                    .plugins
                    .iter()
                    .flat_map(|plugin| &plugin.status.resources)
                    .any(|resource| resource.group == *group)
        };
        let alone =
            |list: &[String]| if list.iter().any(|item| item == "*") { vec!["*".to_owned()] } else { list.to_vec() };
        let groups: Vec<String> = alone(&rule.api_groups).into_iter().filter(|group| !is_ours(group)).collect();
        let scope = if rule.scope.is_empty() { "*" } else { &rule.scope };
        let for_resource = |resource: &String| json!({ "operations": alone(&rule.operations), "apiGroups": groups, "apiVersions": alone(&rule.api_versions), "resources": [resource], "scope": scope });
        rule.resources.iter().filter(|_| !groups.is_empty()).map(for_resource).collect()
    }
}
