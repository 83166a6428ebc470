//! What an upgrade changes in a plugin's API.

use std::collections::BTreeSet;

use api::Json;
use api::manifest::Manifest;
use serde_json::Value;

/// The facts that go, after a `-`, and those that come, after a `+`.
pub fn changes(before: Option<&Manifest>, after: &Manifest) -> Vec<String> {
    let before = before.map(surface).unwrap_or_default();
    let after = surface(after);
    let removed = before.difference(&after).map(|line| format!("- {line}"));
    let added = after.difference(&before).map(|line| format!("+ {line}"));
    removed.chain(added).take(api::limits::FIELD_ERRORS).collect()
}

/// The API that a plugin serves, one fact a line, for comparing with another.
fn surface(manifest: &Manifest) -> BTreeSet<String> {
    fn fields(prefix: &str, schema: &Value, lines: &mut BTreeSet<String>) {
        let schema = [&schema["items"], &schema["additionalProperties"]]
            .into_iter()
            .find(|inner| inner.is_object())
            .unwrap_or(schema);
        for (name, field) in schema["properties"].entries() {
            let required = if schema["required"].has_text(name) { ", required" } else { "" };
            lines.insert(format!("{prefix}.{name} ({}{required})", field["type"].as_str().unwrap_or("any")));
            fields(&format!("{prefix}.{name}"), field, lines);
        }
    }

    let mut lines: BTreeSet<String> = manifest
        .admission
        .iter()
        .map(|rule| format!("admission: {rule}"))
        .chain(manifest.grants.iter().map(|grant| format!("reads {grant}")))
        .collect();
    for (definition, version) in manifest
        .resources
        .iter()
        .flat_map(|definition| definition.versions.iter().map(move |version| (definition, version)))
    {
        let name = format!("{} {}", definition.full_name(), version.name);
        lines.insert(format!("{name} ({}{})", definition.scope, if version.served { "" } else { ", not served" }));
        lines.extend(version.subresources.custom.iter().map(|custom| format!("{name} /{}", custom.name)));
        fields(&format!("{name} "), &version.schema.parse(), &mut lines);
    }
    lines
}
