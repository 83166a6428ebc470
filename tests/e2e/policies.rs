//! What the comparison with kube-apiserver cannot show of ValidatingAdmissionPolicies and match conditions.

use api::Json;

use crate::harness::probe::THINGS;
use crate::harness::webhook::{Webhook, allow};
use crate::harness::{Api, Server, eventually, says, yaml};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// A policy called `a`, on every write to `resource`.
pub fn policy(api: &Api, resource: &str, spec: &str) -> crate::harness::Reply {
    let rule = format!("{{apiGroups: ['*'], apiVersions: ['*'], resources: ['{resource}'], operations: ['*']}}");
    let body = format!("{{metadata: {{name: a}}, spec: {{matchConstraints: {{resourceRules: [{rule}]}}, {spec}}}}}");
    api.post(&format!("{ADMISSION}/validatingadmissionpolicies"), &body)
}

pub fn bind(api: &Api, spec: &str) -> crate::harness::Reply {
    let body = format!("{{metadata: {{name: a}}, spec: {{policyName: a, {spec}}}}}");
    api.post(&format!("{ADMISSION}/validatingadmissionpolicybindings"), &body)
}

fn allow_alice(server: &Server, name: &str, rule: &str) {
    server
        .post(&format!("{RBAC}/clusterroles"), &format!("{{metadata: {{name: {name}}}, rules: [{{{rule}}}]}}"))
        .is(201);
    let binding = format!(
        "{{metadata: {{name: {name}}}, roleRef: {{kind: ClusterRole, name: {name}}}, subjects: [{{kind: User, name: alice}}]}}"
    );
    server.post(&format!("{RBAC}/clusterrolebindings"), &binding).is(201);
}

#[test]
fn a_policy_judges_a_plugins_objects_and_one_that_refuses_everything_can_be_removed() {
    let server = Server::with_things();
    policy(&server, "*", "validations: [{expression: 'false'}]").is(201);
    bind(&server, "validationActions: [Deny]").is(201);
    server.thing("a", "").refused(422, "ValidatingAdmissionPolicy 'a' with binding 'a' denied request");
    server.delete(&format!("{ADMISSION}/validatingadmissionpolicies/a")).is(200);
    server.thing("a", "").is(201);
    server.get(&format!("{THINGS}/a")).is(200);
}

#[test]
fn policies_can_be_disabled() {
    let server = Server::start("--disable-admission-plugins ValidatingAdmissionPolicy");
    policy(&server, "*", "validations: [{expression: 'false'}]").is(201);
    bind(&server, "validationActions: [Deny]").is(201);
    server.post(MAPS, "metadata: {name: a}").is(201);
}

#[test]
fn a_policy_writes_to_the_audit_log() {
    let mut server = Server::prepare("--audit-log-path audit --audit-policy-file policy");
    server.write("policy", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]\n");
    server.launch().unwrap();
    let annotations =
        "[{key: name, valueExpression: 'string(object.metadata.name)'}, {key: none, valueExpression: 'null'}]";
    let validations = "[{expression: 'true'}, {expression: 'false', message: noted}]";
    policy(&server, "configmaps", &format!("auditAnnotations: {annotations}, validations: {validations}")).is(201);
    bind(&server, "validationActions: [Audit]").is(201);
    server.post(MAPS, "metadata: {name: seen}").is(201);
    let line = || server.read("audit").lines().find(|line| line.contains("a/name")).map(yaml);
    eventually("the audit event", || line().is_some());
    let annotations = &line().unwrap()["annotations"];
    assert_eq!((annotations["a/name"].text(), annotations.get("a/none")), ("seen", None));
    assert_eq!(
        yaml(annotations["validation.policy.admission.k8s.io/validation_failure"].text()),
        yaml("[{message: noted, policy: a, binding: a, expressionIndex: 1, validationActions: [Audit]}]")
    );
}

#[test]
fn parameters_can_be_chosen_only_by_those_who_may_read_them() {
    let server = Server::start("");
    let alice = server.token("alice");
    allow_alice(&server, "policies", "apiGroups: [admissionregistration.k8s.io], resources: ['*'], verbs: ['*']");
    allow_alice(&server, "one", "apiGroups: [''], resources: [secrets], resourceNames: [hers], verbs: [get]");
    let spec = "paramKind: {apiVersion: v1, kind: Secret}, validations: [{expression: 'true'}]";
    let reference = |to: &str| format!("validationActions: [Deny], paramRef: {{{to}, parameterNotFoundAction: Allow}}");
    policy(&alice, "configmaps", spec).refused(422, "must have \"get\" permission");
    bind(&alice, &reference("name: hers")).refused(422, "resource \"*\"");
    policy(&server, "configmaps", spec).is(201);
    bind(&alice, &reference("name: his")).refused(422, "spec.paramRef");
    bind(&alice, &reference("selector: {}")).refused(422, "spec.paramRef");
    bind(&alice, &reference("name: hers")).is(201);
    let binding = format!("{ADMISSION}/validatingadmissionpolicybindings/a");
    alice.merge(&binding, "spec: {paramRef: {name: his}}").refused(422, "spec.paramRef");
    alice.merge(&format!("{ADMISSION}/validatingadmissionpolicies/a"), "spec: {failurePolicy: Ignore}").is(200);
}

#[test]
fn a_runaway_policy_is_stopped() {
    let server = Server::start("");
    let list = format!("{:?}", (0..200).collect::<Vec<_>>());
    let runaway = format!("{list}.all(a, {list}.all(b, {list}.all(c, a + b + c >= 0)))");
    policy(&server, "configmaps", &format!("validations: [{{expression: '{runaway}'}}]")).is(201);
    bind(&server, "validationActions: [Deny]").is(201);
    server.post(MAPS, "metadata: {name: a}").refused(422, "operation cancelled");
}

#[test]
fn a_match_condition_can_ask_the_authorizer() {
    let server = Server::start("");
    let webhook = Webhook::start(|_| allow());
    webhook.register(&server, "Validating", "operations: [CREATE], resources: [configmaps]");
    let condition = "{name: a, expression: \"!authorizer.requestResource.check('bypass').allowed()\"}";
    let patch = yaml(&format!("[{{op: add, path: /webhooks/0/matchConditions, value: [{condition}]}}]"));
    let configuration = format!("{ADMISSION}/validatingwebhookconfigurations/test");
    server.raw("PATCH", &configuration, "application/json-patch+json", patch.to_string()).is(200);
    allow_alice(&server, "maps", "apiGroups: [''], resources: [configmaps], verbs: [create]");
    server.post(MAPS, "metadata: {name: admins}").is(201);
    server.token("alice").post(MAPS, "metadata: {name: hers}").is(201);
    let seen = webhook.requests();
    assert_eq!(seen.len(), 1);
    says(seen[0].to_string(), "hers");
}

#[test]
fn a_policy_against_deletes_does_not_hold_up_a_crds_deletion() {
    let server = Server::start("");
    let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let versions = "[{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]";
    let spec = format!("{{group: example.com, scope: Cluster, names: {{plural: xs, kind: X}}, versions: {versions}}}");
    server.post(crds, &format!("{{metadata: {{name: xs.example.com}}, spec: {spec}}}")).is(201);
    server.post("/apis/example.com/v1/xs", "{apiVersion: example.com/v1, kind: X, metadata: {name: a}}").is(201);
    policy(&server, "xs", "validations: [{expression: 'false'}]").is(201);
    bind(&server, "validationActions: [Deny]").is(201);
    server.delete("/apis/example.com/v1/xs/a").is(422);
    server.delete(&format!("{crds}/xs.example.com")).is(200);
    server.gone(&format!("{crds}/xs.example.com"));
}

#[test]
fn a_policys_variables_are_limited_in_number_depth_and_memory() {
    let server = Server::start("");
    let create = |first: &str, next: &str, count: usize| {
        let variable = |at: usize| {
            let source = if at == 0 { first.into() } else { next.replace("LAST", &format!("variables.v{}", at - 1)) };
            format!("{{name: v{at}, expression: \"{source}\"}}")
        };
        let validation = |at| format!("{{expression: 'size(variables.v{at}) > 0'}}");
        let variables = (0..count).map(variable).collect::<Vec<_>>().join(", ");
        let validations = (0..count).map(validation).collect::<Vec<_>>().join(", ");
        server.delete(&format!("{ADMISSION}/validatingadmissionpolicies/a"));
        policy(&server, "configmaps", &format!("variables: [{variables}], validations: [{validations}]"))
    };
    bind(&server, "validationActions: [Deny]").is(201);
    create("[1]", "[1]", 1001).refused(422, "at most 1000 items");
    create("[1]", &format!("dyn({}LAST{})", "[".repeat(100), "]".repeat(100)), 5).is(201);
    server.post(MAPS, "metadata: {name: a}").refused(422, "limit of 250 levels");
    create(&format!("'{}'", "x".repeat(5000)), "variables.v0.replace('x', variables.v0)", 8).is(201);
    server.post(MAPS, "metadata: {name: a}").refused(422, "memory exceeds limit");
}
