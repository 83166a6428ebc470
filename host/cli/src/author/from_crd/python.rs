use api::Json;
use api::definition::{Definition, VersionDefinition};
use serde_json::Value;

use super::types::{Field, Struct, Type, Types};
use super::{literal, names, settings, type_name};

const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except finally for from global if import in \
    is lambda nonlocal not or pass raise return try while with yield str int float bool list dict";

fn scalar(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(holds) => if *holds { "True" } else { "False" }.into(),
        other => other.to_string(),
    }
}

pub fn source(definitions: &[Definition], plugin: &str) -> String {
    let mut code = "from typing import Annotated, Any, NotRequired, TypedDict, cast\n\nfrom wasm_apiserver import Column, Field, Object, Plugin\n\n".to_owned();
    code += &format!("plugin = Plugin({plugin:?}, \"0.1.0\")\n\n\n");
    for definition in definitions {
        let hub = type_name(definition, &definition.versions[0]);
        let variable = format!("{}_api", definition.names.plural.replace('-', "_"));
        for version in &definition.versions {
            let name = type_name(definition, version);
            let types = Types::of(&name, &version.schema.parse());
            code.extend(types.inner.iter().map(|inner| declaration(inner, "TypedDict")));
            code += &declaration(&types.root, "Object");
            let options = options(definition, version, types);
            code += &if name == hub {
                let names = arguments(&names(definition)).replace("    shortNames=", "    short_names=");
                format!(
                    "{variable} = plugin.serve(\n    {name},\n    version={:?},\n{names}{options})\n\n\n",
                    version.name
                )
            } else {
                let conversions = format!(
                    "    to_hub=lambda same: cast({hub}, same),\n    from_hub=lambda same: cast({name}, same),\n"
                );
                format!("{variable}.version(\n    {:?},\n    {name},\n{conversions}{options})\n\n\n", version.name)
            };
        }
    }
    code.trim_end().to_owned() + "\n"
}

fn arguments(values: &Value) -> String {
    values.entries().iter().map(|(key, value)| format!("    {key}={},\n", literal(value, scalar))).collect()
}

fn options(definition: &Definition, version: &VersionDefinition, mut types: Types) -> String {
    let mut settings = settings(definition, version);
    types.patch.set("description", Some(types.description).filter(|text| !text.is_empty()));
    settings.set("schema", Some(types.patch).filter(|patch| !patch.entries().is_empty()));
    let columns = version.additional_printer_columns.iter().map(|column| {
        let parts: [Value; 5] = [
            column.name.as_str().into(),
            column.kind.as_str().into(),
            column.json_path.as_str().into(),
            (column.priority > 0).into(),
            column.description.as_str().into(),
        ];
        format!("        Column({}),\n", parts.map(|part| scalar(&part)).join(", "))
    });
    match columns.collect::<String>() {
        columns if columns.is_empty() => arguments(&settings),
        columns => format!("{}    columns=[\n{columns}    ],\n", arguments(&settings)),
    }
}

/// A key that is no identifier needs `TypedDict`'s other syntax.
fn declaration(own: &Struct, base: &str) -> String {
    let is_identifier = |field: &Field| {
        field.name.starts_with(|c: char| c.is_ascii_alphabetic())
            && field.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !KEYWORDS.split_whitespace().any(|keyword| keyword == field.name)
    };
    if own.fields.iter().all(is_identifier) {
        let body: String =
            own.fields.iter().map(|field| format!("    {}: {}\n", field.name, annotation(field))).collect();
        return format!("class {}({base}):\n{}\n\n", own.name, if body.is_empty() { "    pass\n" } else { &body });
    }
    let body: String = own
        .fields
        .iter()
        .map(|field| format!("    {}: {},\n", scalar(&field.name.as_str().into()), annotation(field)))
        .collect();
    format!("{0} = TypedDict({0:?}, {{\n{body}}})\n\n\n", own.name)
}

fn annotation(field: &Field) -> String {
    let kind = spell(&field.kind);
    let description = scalar(&field.description.as_str().into());
    let kind = match (field.description.is_empty(), field.patch.entries().is_empty()) {
        (true, true) => kind,
        (false, true) => format!("Annotated[{kind}, Field({description})]"),
        _ => format!("Annotated[{kind}, Field({description}, {})]", literal(&field.patch, scalar)),
    };
    if field.is_required { kind } else { format!("NotRequired[{kind}]") }
}

fn spell(kind: &Type) -> String {
    match kind {
        Type::Scalar(name) => match name.as_str() {
            "integer" => "int",
            "number" => "float",
            "boolean" => "bool",
            _ => "str",
        }
        .into(),
        Type::Any => "Any".into(),
        Type::List(inner) => format!("list[{}]", spell(inner)),
        Type::Map(inner) => format!("dict[str, {}]", spell(inner)),
        Type::Named(name) => name.clone(),
    }
}
