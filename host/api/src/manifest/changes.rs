//! What an upgrade changes in a plugin's API, and which of that can break a client or a stored object.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{AdmissionRule, Manifest};
use crate::Json;
use crate::definition::{Definition, Hook, VersionDefinition};
use crate::object::brief;
use crate::schema::PRESERVE_UNKNOWN;

/// One line for each change, the breaking ones first. `-` marks what goes, `+` what comes, and `~` what differs.
pub fn changes(before: Option<&Manifest>, after: &Manifest) -> Vec<String> {
    let mut report = Report::default();
    report.facts(&before.map(powers).unwrap_or_default(), &powers(after), false, before.is_some());
    let reads = |manifest: &Manifest| manifest.grants.iter().map(|grant| grant.in_words()).collect();
    report.facts(&before.map(reads).unwrap_or_default(), &reads(after), false, false);
    let (old, new) = (before.map(versions).unwrap_or_default(), versions(after));
    for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        report.version(name, old.get(name), new.get(name));
    }
    let breaking = report.breaking.into_iter().map(|line| format!("{line} [breaking]"));
    breaking.chain(report.others).take(crate::limits::FIELD_ERRORS).collect()
}

type Version<'a> = (&'a Definition, &'a VersionDefinition);

fn versions(manifest: &Manifest) -> BTreeMap<String, Version<'_>> {
    let all = manifest.resources.iter().flat_map(|own| own.versions.iter().map(move |version| (own, version)));
    all.map(|(own, version)| (format!("{} {}", own.full_name(), version.name), (own, version))).collect()
}

fn powers(manifest: &Manifest) -> BTreeSet<String> {
    let describe = |rule: &AdmissionRule| {
        let mut line = format!("admission: {rule}");
        line.extend((rule.api_versions != ["*"]).then(|| format!(", as {}", rule.api_versions.join(", "))));
        line.extend((!rule.scope.is_empty()).then(|| format!(", of the scope {}", rule.scope)));
        line.extend((rule.includes_scale == Some(true)).then_some(", and of any /scale"));
        line
    };
    manifest.admission.iter().map(describe).collect()
}

/// What a client may rely on, apart from the fields.
fn offers(name: &str, (definition, version): &Version<'_>) -> BTreeSet<String> {
    let names = &definition.names;
    let mut facts = vec![format!("({}, {})", definition.scope, names.kind)];
    let verbs = definition.computed.iter().flat_map(|computed| computed.offered_verbs());
    facts.extend(verbs.map(|verb| format!("computes {verb}")));
    facts.extend(version.served.then(|| "is served".into()));
    facts.extend(names.short_names.iter().chain([&names.singular]).map(|other| format!("is also called {other}")));
    facts.extend(names.categories.iter().map(|category| format!("is in the category {category}")));
    facts.extend(version.selectable_fields.iter().map(|field| format!("selects by {}", field.label())));
    let fills_in = version.hooks.iter().any(|hook| [Hook::Defaults, Hook::Prepare].contains(hook));
    facts.extend(fills_in.then(|| "has fields filled in by hooks".into()));
    let subresources = &version.subresources;
    facts.extend(subresources.scale.iter().map(|paths| {
        let selector = paths.label_selector_path.iter().map(String::as_str);
        let paths: Vec<&str> =
            [&*paths.spec_replicas_path, &paths.status_replicas_path].into_iter().chain(selector).collect();
        format!("/scale ({})", paths.join(", "))
    }));
    for custom in &subresources.custom {
        let verbs = subresources.verbs(&custom.name.as_str().into()).unwrap_or_default();
        facts.extend(verbs.iter().map(|verb| format!("/{} ({verb})", custom.name)));
    }
    let strategy = definition.strategy;
    let manners = [
        (strategy.protobuf, "takes protobuf"),
        (strategy.patch_strategies, "offers strategic merge patches"),
        (strategy.own_names, "has its own rules for names"),
        (strategy.deletion_terms, "has its own terms of deletion"),
        (strategy.allow_create_on_update, "can be created by a PUT"),
        (strategy.allow_unconditional_update, "can be updated with no resourceVersion"),
        (strategy.return_deleted_object, "answers a delete with the object"),
    ];
    facts.extend(manners.into_iter().filter(|(is_so, _)| *is_so).map(|(_, fact)| fact.to_owned()));
    facts.into_iter().map(|fact| format!("{name} {fact}")).collect()
}

/// What may refuse or change a write that passed before.
fn rules(name: &str, (_, version): &Version<'_>) -> BTreeSet<String> {
    let hub = version
        .hooks_from
        .iter()
        .filter(|hub| **hub != version.name)
        .map(|hub| format!("{name} has the rules of {hub}"));
    version.hooks.iter().map(|hook| format!("{name} has a {} hook", hook.as_str())).chain(hub).collect()
}

#[derive(Default)]
struct Report {
    breaking: Vec<String>,
    others: Vec<String>,
}

impl Report {
    fn add(&mut self, is_breaking: bool, line: String) {
        if is_breaking { self.breaking.push(line) } else { self.others.push(line) }
    }

    fn facts(&mut self, old: &BTreeSet<String>, new: &BTreeSet<String>, loss_breaks: bool, gain_breaks: bool) {
        old.difference(new).for_each(|fact| self.add(loss_breaks, format!("- {fact}")));
        new.difference(old).for_each(|fact| self.add(gain_breaks, format!("+ {fact}")));
    }

    fn version(&mut self, name: &str, old: Option<&Version<'_>>, new: Option<&Version<'_>>) {
        let Some(new) = new else { return self.add(true, format!("- {name}")) };
        let of_old =
            |facts: fn(&str, &Version<'_>) -> BTreeSet<String>| old.map(|old| facts(name, old)).unwrap_or_default();
        self.facts(&of_old(offers), &offers(name, new), true, false);
        self.facts(&of_old(rules), &rules(name, new), false, old.is_some());
        // Gaining it also breaks a client, whose writes of the status are ignored from then on.
        let status = |name: &str, (_, version): &Version<'_>| {
            version.subresources.status.iter().map(|_| format!("{name} /status")).collect()
        };
        self.facts(&of_old(status), &status(name, new), true, old.is_some());
        let columns = |name: &str, (_, version): &Version<'_>| {
            version
                .additional_printer_columns
                .iter()
                .map(|column| format!("{name} has the column {}", column.name))
                .collect()
        };
        self.facts(&of_old(columns), &columns(name, new), false, false);
        let schema = new.1.schema.parse();
        match old {
            Some(old) => self.schema(&format!("{name} "), &old.1.schema.parse(), &schema),
            None => self.new_fields(&format!("{name} "), &schema),
        }
    }

    fn new_fields(&mut self, path: &str, schema: &Value) {
        for (path, name, part) in parts(path, schema) {
            self.others.extend(name.map(|name| format!("+ {path} ({})", outline(schema, name))));
            self.new_fields(&path, part);
        }
    }

    fn schema(&mut self, path: &str, old: &Value, new: &Value) {
        for keyword in old.entries().keys().chain(new.entries().keys()).collect::<BTreeSet<_>>() {
            if old[keyword] != new[keyword] {
                self.keyword(path, keyword, &old[keyword], &new[keyword]);
            }
        }
        let after: BTreeMap<String, &Value> = parts(path, new).map(|(path, _, part)| (path, part)).collect();
        for (path, name, part) in parts(path, old) {
            match (after.get(&path), name) {
                (Some(now), _) => self.schema(&path, part, now),
                (None, Some(name)) => self.add(true, format!("- {path} ({})", outline(old, name))),
                (None, None) => self.add(!path.contains(" #"), format!("- {path}")),
            }
        }
        let before: BTreeSet<String> = parts(path, old).map(|(path, ..)| path).collect();
        for (path, name, part) in parts(path, new).filter(|(path, ..)| !before.contains(path)) {
            let is_filled = !part["default"].is_null();
            // Where anything could be stored, there may be a value of another type already.
            let is_breaking = old[PRESERVE_UNKNOWN].is_true()
                || name.is_some_and(|name| new["required"].has_text(name) && !is_filled);
            self.add(
                is_breaking,
                name.map_or(format!("+ {path}"), |name| format!("+ {path} ({})", outline(new, name))),
            );
            self.new_fields(&path, part);
        }
        let is_reported = |name: &&str| old["properties"].get(name).is_some() != new["properties"].get(name).is_some();
        let required: BTreeSet<&str> = old["required"].texts().chain(new["required"].texts()).collect();
        for name in required.into_iter().filter(|name| !is_reported(name)) {
            // A client may leave it out, or may count on its being there.
            match (old["required"].has_text(name), new["required"].has_text(name)) {
                (false, true) => self.add(true, format!("~ {path}.{name}: is now required")),
                (true, false) => self.add(true, format!("~ {path}.{name}: is no longer required")),
                _ => {}
            }
        }
    }

    fn keyword(&mut self, path: &str, keyword: &str, old: &Value, new: &Value) {
        let is_beyond = |is_tighter: fn(&f64, &f64) -> bool| {
            new.as_f64().is_some_and(|new| old.as_f64().is_none_or(|old| is_tighter(&new, &old)))
        };
        let is_breaking = match keyword {
            "description" | "title" | "example" | "externalDocs" | "required" => return,
            "properties" | "definitions" | "items" => return,
            "additionalProperties" if !old.is_boolean() && !new.is_boolean() => return,
            "enum" if old.is_array() && new.is_array() => {
                let values = |list: &Value| {
                    list.items().iter().map(|value| format!("{path}: the value {}", brief(value))).collect()
                };
                return self.facts(&values(old), &values(new), true, false);
            }
            "x-kubernetes-validations" => {
                let describe = |rule: &Value| {
                    let when = if rule["optionalOldSelf"].is_true() { ", also with no old value" } else { "" };
                    format!("{path}: the rule {}{when}", rule["rule"])
                };
                let rules = |list: &Value| list.items().iter().map(describe).collect();
                return self.facts(&rules(old), &rules(new), false, true);
            }
            "minimum" | "minLength" | "minItems" | "minProperties" => is_beyond(f64::gt),
            "maximum" | "maxLength" | "maxItems" | "maxProperties" => is_beyond(f64::lt),
            "exclusiveMinimum" | "exclusiveMaximum" => new.is_true(),
            "nullable" | PRESERVE_UNKNOWN => old.is_true(),
            "enum" | "pattern" | "multipleOf" | "allOf" | "anyOf" | "oneOf" | "not" => !new.is_null(),
            _ => true,
        };
        self.add(is_breaking, format!("~ {}: {keyword} from {} to {}", path.trim_end(), brief(old), brief(new)));
    }
}

/// The schemas directly within one: each with its path, and its name if it is a field's.
fn parts<'a>(path: &str, schema: &'a Value) -> impl Iterator<Item = (String, Option<&'a str>, &'a Value)> {
    let fields = schema["properties"]
        .entries()
        .iter()
        .map(move |(name, part)| (format!("{path}.{name}"), Some(name.as_str()), part));
    let named = schema["definitions"].entries().iter().map(move |(name, part)| (format!("{path}#{name}"), None, part));
    let each = [("items", "[]"), ("additionalProperties", ".*")]
        .map(|(key, step)| (format!("{path}{step}"), None, &schema[key]));
    fields.chain(named).chain(each.into_iter().filter(|(.., part)| part.is_object()))
}

fn outline(parent: &Value, name: &str) -> String {
    let field = &parent["properties"][name];
    let required = if parent["required"].has_text(name) { ", required" } else { "" };
    let default = field.get("default").map(|default| format!(", default {}", brief(default))).unwrap_or_default();
    format!("{}{required}{default}", field["type"].as_str().unwrap_or("any"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn after(patch: Value) -> Vec<String> {
        let spec = json!({"type": "object", "properties": {
            "engine": {"type": "string", "enum": ["A", "B"]},
            "ports": {"type": "array", "items": {"type": "integer", "maximum": 10}},
        }});
        let mut version = json!({"name": "v1", "served": true, "subresources": {"custom": [{"name": "go", "verbs": ["create"]}]},
            "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}});
        let manifest = |version: &Value| {
            Manifest::parse(json!({"resources": [{"group": "g", "names": {"plural": "r"}, "versions": [version]}]}))
                .unwrap()
        };
        let before = manifest(&version);
        crate::patch::merge(&mut version, &patch);
        changes(Some(&before), &manifest(&version))
    }

    fn after_spec(patch: Value) -> Vec<String> {
        after(json!({"schema": {"openAPIV3Schema": {"properties": {"spec": patch}}}}))
    }

    #[test]
    fn what_can_break_a_client_or_an_object_is_marked() {
        let engine = |patch| json!({"properties": {"engine": patch}});
        let ports = |patch| json!({"properties": {"ports": patch}});
        let cases: [(Value, &[&str]); 13] = [
            (
                engine(json!({"enum": ["A", "C"]})),
                &[r#"- r.g v1 .spec.engine: the value "B" [breaking]"#, r#"+ r.g v1 .spec.engine: the value "C""#],
            ),
            (engine(json!({"default": "A"})), &[r#"~ r.g v1 .spec.engine: default from nothing to "A" [breaking]"#]),
            (engine(json!({"pattern": "^A"})), &[r#"~ r.g v1 .spec.engine: pattern from nothing to "^A" [breaking]"#]),
            (engine(json!({"description": "Other words."})), &[]),
            (engine(Value::Null), &["- r.g v1 .spec.engine (string) [breaking]"]),
            (ports(json!({"items": {"maximum": 5}})), &["~ r.g v1 .spec.ports[]: maximum from 10 to 5 [breaking]"]),
            (ports(json!({"items": {"maximum": 50}})), &["~ r.g v1 .spec.ports[]: maximum from 10 to 50"]),
            (
                ports(json!({"items": {"type": "string"}})),
                &[r#"~ r.g v1 .spec.ports[]: type from "integer" to "string" [breaking]"#],
            ),
            (
                ports(json!({"x-kubernetes-list-type": "set"})),
                &[r#"~ r.g v1 .spec.ports: x-kubernetes-list-type from nothing to "set" [breaking]"#],
            ),
            (json!({"required": ["engine"]}), &["~ r.g v1 .spec.engine: is now required [breaking]"]),
            (
                json!({"required": ["n"], "properties": {"n": {"type": "integer"}}}),
                &["+ r.g v1 .spec.n (integer, required) [breaking]"],
            ),
            (
                json!({"properties": {"n": {"type": "integer", "default": 0}}}),
                &["+ r.g v1 .spec.n (integer, default 0)"],
            ),
            (
                json!({"x-kubernetes-validations": [{"rule": "false"}]}),
                &[r#"+ r.g v1 .spec: the rule "false" [breaking]"#],
            ),
        ];
        for (patch, lines) in cases {
            assert_eq!(after_spec(patch), lines);
        }
        assert_eq!(after(json!({"served": false})), ["- r.g v1 is served [breaking]"]);
        assert_eq!(after(json!({"hooks": ["validate"]})), ["+ r.g v1 has a validate hook [breaking]"]);
        assert_eq!(
            after(json!({"subresources": {"custom": null, "status": {}}})),
            ["- r.g v1 /go (create) [breaking]", "+ r.g v1 /status [breaking]"]
        );
    }
}
