use wasm_apiserver_api::options::Query;
use wasm_apiserver_api::rbac::{Rule, covers};
use wasm_apiserver_api::request::Action;

use crate::yaml;

fn rule(text: &str) -> Rule {
    wasm_apiserver_api::encoding::typed(&yaml(text)).unwrap()
}

/// `request` is a method and a URL.
fn action(request: &str) -> Action {
    let (method, url) = request.split_once(' ').unwrap();
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    Action::parse(method, path, &Query::parse(query))
}

#[test]
fn a_request_is_authorized_as_its_verb_resource_namespace_and_name() {
    for (request, expected) in [
        ("GET /api/v1/namespaces/n/pods", ["list", "pods", "n", ""]),
        ("GET /api/v1/pods?watch=true", ["watch", "pods", "", ""]),
        ("GET /api/v1/watch/namespaces/n/pods/p", ["watch", "pods", "n", "p"]),
        ("GET /api/v1/pods?fieldSelector=metadata.name%3Dp", ["list", "pods", "", "p"]),
        ("GET /api/v1/namespaces/n", ["get", "namespaces", "n", "n"]),
        ("PUT /api/v1/namespaces/n/finalize", ["update", "namespaces/finalize", "n", "n"]),
        ("PATCH /apis/g/v1/things/t/status", ["patch", "things/status", "", "t"]),
        ("POST /apis/g/v1/things", ["create", "things", "", ""]),
        ("DELETE /apis/g/v1/things", ["deletecollection", "things", "", ""]),
        ("DELETE /apis/g/v1/things/t", ["delete", "things", "", "t"]),
        ("POST /apis/g/v1", ["post", "", "", ""]),
    ] {
        let action = action(request);
        assert_eq!(
            [action.verb.as_str(), &action.full_resource(), &action.namespace, &action.name],
            expected,
            "{request}"
        );
    }
}

#[test]
fn a_rule_allows_only_what_it_names() {
    let pods = "{verbs: [get], apiGroups: [''], resources: [pods]}";
    let named = "{verbs: ['*'], apiGroups: [''], resources: [pods], resourceNames: [p]}";
    let statuses = "{verbs: [get], apiGroups: ['*'], resources: ['*/status']}";
    let resources = "{verbs: ['*'], apiGroups: ['*'], resources: ['*']}";
    let paths = "{verbs: [get], nonResourceURLs: [/metrics, /openapi/*]}";
    for (text, request, expected) in [
        (pods, "GET /api/v1/pods/p", true),
        (pods, "GET /api/v1/pods", false),
        (pods, "GET /api/v1/pods/p/status", false),
        (pods, "GET /apis/g/v1/pods/p", false),
        (named, "DELETE /api/v1/pods/p", true),
        (named, "DELETE /api/v1/pods/q", false),
        (named, "DELETE /api/v1/pods", false),
        (named, "POST /api/v1/pods", false),
        (statuses, "GET /apis/g/v1/things/t/status", true),
        (statuses, "GET /apis/g/v1/things/t", false),
        (resources, "PUT /apis/g/v1/things/t/scale", true),
        (resources, "GET /metrics", false),
        (paths, "GET /metrics", true),
        (paths, "GET /metrics/more", false),
        (paths, "GET /openapi/v3", true),
        (paths, "POST /metrics", false),
    ] {
        assert_eq!(rule(text).allows(&action(request)), expected, "{text}: {request}");
    }
}

#[test]
fn only_a_wildcard_covers_a_wildcard() {
    let on_pods = |more: &str| rule(&format!("{{apiGroups: [''], resources: [pods], {more}}}"));
    for (held, wanted, expected) in [
        (&["verbs: [get]", "verbs: [list]"][..], "verbs: [get, list]", true),
        (&["verbs: [get]"], "verbs: [get, list]", false),
        (&["verbs: ['*']"], "verbs: ['*']", true),
        (&["verbs: [get, list, watch, create, update, patch, delete, deletecollection]"], "verbs: ['*']", false),
        (&["verbs: [get]"], "verbs: [get], resourceNames: [p]", true),
        (&["verbs: [get], resourceNames: [p]"], "verbs: [get]", false),
        (&["verbs: [get], resourceNames: [/]"], "verbs: [get]", false),
    ] {
        let held: Vec<Rule> = held.iter().map(|text| on_pods(text)).collect();
        assert_eq!(on_pods(wanted).actions().all(|action| covers(&held, &action)), expected, "{held:?} for {wanted}");
    }
}
