//! The SDK's builders take a schema's keywords as they are, so this needs no named types.

use api::Json;
use api::definition::Definition;
use api::schema::PRESERVE_UNKNOWN;
use serde_json::{Value, json};

use super::{literal, names, settings, type_name};

pub fn source(definitions: &[Definition], plugin: &str) -> String {
    let mut code = format!(
        "import {{ Plugin, s }} from \"wasm-apiserver\";\n\nconst plugin = new Plugin({plugin:?}, \"0.1.0\");\nexport default plugin;\n"
    );
    for definition in definitions {
        let mut calls = String::new();
        for version in &definition.versions {
            let name = type_name(definition, version);
            let source = version.schema.parse();
            let mut schema = source.clone();
            let is_plain =
                |key: &&str| *key != "metadata" || !source["properties"]["metadata"]["properties"].is_object();
            ["apiVersion", "kind", "metadata"]
                .into_iter()
                .filter(is_plain)
                .for_each(|key| drop(schema.at("properties").unset(key)));
            code += &format!("\nconst {name} = {};\n", builder(schema, ""));

            let mut options = settings(definition, version);
            let column = |column: &api::table::Column| json!({ "name": column.name, "type": column.kind, "cell": column.json_path, "wide": column.priority > 0, "description": column.description });
            options.set_list("columns", version.additional_printer_columns.iter().map(column).collect());
            options.set("version", version.name.as_str());
            calls += &if version.storage {
                format!("\nplugin.serve({{\n{}{}  schema: {name},\n}})", members(&names(definition)), members(&options))
            } else {
                let conversions = "  toHub: (same) => same as never,\n  fromHub: (same) => same as never,\n";
                format!(".version({{\n{}  schema: {name},\n{conversions}}})", members(&options))
            };
        }
        code += &(calls + ";\n");
    }
    code
}

fn members(values: &Value) -> String {
    values.entries().iter().map(|(key, value)| format!("  {key}: {},\n", literal(value, Value::to_string))).collect()
}

fn builder(mut schema: Value, indent: &str) -> String {
    let kind = schema.unset("type");
    let (name, inner) = match kind.text() {
        name @ ("string" | "integer" | "number" | "boolean") => (name, None),
        "array" => ("array", Some(builder(schema.unset("items"), indent))),
        "object" if schema["additionalProperties"].is_object() => {
            ("record", Some(builder(schema.unset("additionalProperties"), indent)))
        }
        "object" => ("object", Some(fields(&mut schema, indent))),
        _ => {
            *schema.at(PRESERVE_UNKNOWN) = schema[PRESERVE_UNKNOWN].clone();
            ("unknown", None)
        }
    };
    let keywords = (!schema.entries().is_empty()).then(|| literal(&schema, Value::to_string));
    format!("s.{name}({})", inner.into_iter().chain(keywords).collect::<Vec<_>>().join(", "))
}

fn fields(schema: &mut Value, indent: &str) -> String {
    let properties = schema.unset("properties");
    let deeper = format!("{indent}  ");
    let field = |(name, field): (&String, &Value)| {
        let built = builder(field.clone(), &deeper);
        let is_present = schema["required"].has_text(name) || field.get("default").is_some();
        format!("{deeper}{}: {},\n", json!(name), if is_present { built } else { format!("s.optional({built})") })
    };
    let body: String = properties.entries().iter().map(field).collect();
    // The builder works out `required`, less any field that has a default or no schema.
    if schema["required"].texts().all(|name| properties.get(name).is_some_and(|field| field.get("default").is_none())) {
        schema.unset("required");
    }
    format!("{{\n{body}{indent}}}")
}
