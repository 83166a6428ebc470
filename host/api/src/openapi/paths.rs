//! A resource's operations.

use serde_json::{Map, Value, json};

use super::{GVK, SCALE, reference, schema_name};
use crate::discovery::{Listing, kind_json};
use crate::encoding::media;
use crate::{Json, Subresource, Verb, patch};

const LIST_PARAMETERS: &[(&str, &str)] = &[
    ("allowWatchBookmarks", "boolean"),
    ("continue", "string"),
    ("fieldSelector", "string"),
    ("labelSelector", "string"),
    ("limit", "integer"),
    ("resourceVersion", "string"),
    ("resourceVersionMatch", "string"),
    ("sendInitialEvents", "boolean"),
    ("timeoutSeconds", "integer"),
    ("watch", "boolean"),
];
const WRITE_PARAMETERS: &[(&str, &str)] =
    &[("dryRun", "string"), ("fieldManager", "string"), ("fieldValidation", "string")];
const DELETE_PARAMETERS: &[(&str, &str)] = &[("dryRun", "string"), ("propagationPolicy", "string")];

struct Endpoint<'a> {
    listing: &'a Listing<'a>,
    path: String,
    /// Ends the operations' ids.
    suffix: String,
    kind: [&'a str; 3],
    body: Value,
    description: &'a str,
}

pub fn add(listing: &Listing<'_>, paths: &mut Map<String, Value>) {
    let definition = listing.definition;
    let version = &listing.version.name;
    let root = if definition.group.is_empty() {
        format!("/api/{version}")
    } else {
        format!("/apis/{}/{version}", definition.group)
    };
    let scope = if definition.is_namespaced() { "/namespaces/{namespace}" } else { "" };
    let collection = format!("{root}{scope}/{}", definition.names.plural);
    let body = reference(&schema_name(listing, &definition.names.kind));
    let endpoint = |path: String, suffix: &str| Endpoint {
        listing,
        path,
        suffix: suffix.into(),
        kind: listing.own_kind(),
        body: body.clone(),
        description: "",
    };
    let offered =
        |verbs: &[Verb]| verbs.iter().filter(|verb| listing.verbs.contains(verb)).cloned().collect::<Vec<_>>();
    endpoint(collection.clone(), "").add(&offered(&[Verb::List, Verb::Create, Verb::DeleteCollection]), paths);
    endpoint(format!("{collection}/{{name}}"), "")
        .add(&offered(&[Verb::Get, Verb::Update, Verb::Patch, Verb::Delete]), paths);
    if definition.is_namespaced() {
        endpoint(format!("{root}/{}", definition.names.plural), "ForAllNamespaces").add(&offered(&[Verb::List]), paths);
    }
    for subresource in listing.subresources() {
        let plain =
            endpoint(format!("{collection}/{{name}}/{}", subresource.name), &camel_case(subresource.name.as_str()));
        let body = match subresource.name {
            Subresource::Status => body.clone(),
            Subresource::Scale => reference(SCALE),
            _ if !listing.version.subresources.has_handler(&subresource.name) => body.clone(),
            _ => json!({ "type": "object" }),
        };
        Endpoint { kind: subresource.body.unwrap_or(plain.kind), body, description: subresource.description, ..plain }
            .add(&subresource.verbs, paths);
    }
}

fn camel_case(name: &str) -> String {
    name.split(['.', '-'])
        .filter_map(|word| word.split_at_checked(1))
        .map(|(first, rest)| first.to_uppercase() + rest)
        .collect()
}

fn parameter(name: &str, place: &str, kind: &str) -> Value {
    json!({ "name": name, "in": place, "required": place == "path", "schema": { "type": kind } })
}

impl Endpoint<'_> {
    fn add(&self, verbs: &[Verb], paths: &mut Map<String, Value>) {
        if verbs.is_empty() {
            return;
        }
        let in_path = ["name", "namespace"].into_iter().filter(|name| self.path.contains(&format!("{{{name}}}")));
        let mut item =
            json!({ "parameters": in_path.map(|name| parameter(name, "path", "string")).collect::<Value>() });
        for verb in verbs {
            let (method, action, parameters) = match verb {
                Verb::List => ("get", "list", LIST_PARAMETERS),
                Verb::Get => ("get", "get", &[][..]),
                Verb::Create => ("post", "post", WRITE_PARAMETERS),
                Verb::Update => ("put", "put", WRITE_PARAMETERS),
                Verb::Patch => ("patch", "patch", WRITE_PARAMETERS),
                other => ("delete", other.as_str(), DELETE_PARAMETERS),
            };
            item.set(method, self.operation(verb, action, parameters));
        }
        paths.insert(self.path.clone(), item);
    }

    fn operation(&self, verb: &Verb, action: &str, parameters: &[(&str, &str)]) -> Value {
        let [group, version, kind] = self.listing.own_kind();
        let content = |types: &[&str], schema: &Value| {
            types.iter().map(|name| ((*name).to_owned(), json!({ "schema": schema }))).collect::<Map<_, _>>()
        };
        let reply = if *verb == Verb::List {
            reference(&schema_name(self.listing, &self.listing.definition.names.list_kind))
        } else {
            self.body.clone()
        };
        let force = (*verb == Verb::Patch).then_some(&("force", "boolean"));
        let definition = self.listing.definition;
        // Computed resources may share a kind.
        let noun = if definition.computed.is_some() { camel_case(&definition.names.plural) } else { kind.into() };
        let mut operation = json!({
            "operationId": format!("{verb}{}{}{noun}{}", camel_case(group), camel_case(version), self.suffix),
            "description": if self.description.is_empty() { format!("{verb} {}", self.kind[2]) } else { self.description.into() },
            "parameters": parameters.iter().chain(force).map(|(name, kind)| parameter(name, "query", kind)).collect::<Value>(),
            "responses": { "200": { "description": "OK", "content": content(&[media::JSON, media::YAML], &reply) } },
            "x-kubernetes-action": action,
            GVK: kind_json(self.kind),
        });
        // Any plugin's resource takes strategic patches. But kubectl builds one from the schema's patch strategies, and
        // without those would never remove an item from a list.
        let is_strategic = self.listing.is_builtin || self.listing.definition.strategy.patch_strategies;
        let patches = [patch::APPLY_PATCH, patch::JSON_PATCH, patch::MERGE_PATCH, patch::STRATEGIC_PATCH];
        let accepted = match verb {
            Verb::Create | Verb::Update => content(&[media::JSON, media::YAML], &self.body),
            Verb::Patch => content(&patches[..if is_strategic { 4 } else { 3 }], &json!({ "type": "object" })),
            _ => return operation,
        };
        operation.set("requestBody", json!({ "required": true, "content": accepted }));
        operation
    }
}
