use std::collections::HashSet;

use api::Json;
use api::definition::{Definition, VersionDefinition};
use api::schema::PRESERVE_UNKNOWN;
use serde_json::Value;

use super::types::{Struct, Type, Types};
use super::{literal, names, settings, type_name};

const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else enum extern false final fn for gen if impl in \
    let loop macro match mod move mut override priv pub ref return self static struct super trait true try type typeof unsafe unsized use virtual where while yield";

const RELABEL: &str = "/// What a CRD's conversion strategy `None` does: the same fields, in another version.
fn relabel<T: serde::de::DeserializeOwned>(object: impl Serialize) -> T {
    T::deserialize(json!(object)).expect(\"the versions differ, so they need a conversion of their own\")
}

";

fn scalar(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text:?}"),
        Value::Number(number) if number.as_i64().is_some_and(|whole| i32::try_from(whole).is_err()) => {
            format!("{number}_i64")
        }
        other => other.to_string(),
    }
}

pub fn source(definitions: &[Definition]) -> String {
    let mut code = "#![recursion_limit = \"1024\"]\n\nuse wasm_apiserver_sdk::prelude::*;\n\n".to_owned();
    let mut serving = String::new();
    for definition in definitions {
        let hub = type_name(definition, &definition.versions[0]);
        serving += &format!("\n    .serve(Api::<{hub}>::new({:?})", definition.group);
        for version in &definition.versions {
            let name = type_name(definition, version);
            code += &resource(definition, version, &name);
            if name != hub {
                serving += &format!(".version::<{name}>()");
                for (from, to) in [(&name, &hub), (&hub, &name)] {
                    code += &format!(
                        "impl From<{from}> for {to} {{\n    fn from(object: {from}) -> Self {{\n        relabel(object)\n    }}\n}}\n\n"
                    );
                }
            }
        }
        serving += ")";
    }
    if definitions.iter().any(|definition| definition.versions.len() > 1) {
        code += RELABEL;
    }
    code + &format!("export!(|_: NoConfig| plugin!(){serving});\n")
}

fn resource(definition: &Definition, version: &VersionDefinition, name: &str) -> String {
    let mut types = Types::of(name, &version.schema.parse());
    let is_open = types.patch.unset(PRESERVE_UNKNOWN).is_true();
    let rest =
        if is_open { "    #[serde(flatten)]\n    rest: std::collections::BTreeMap<String, Value>,\n" } else { "" };
    let mut code = declaration(&types.root, &types.description, &types.patch, rest);
    code.extend(types.inner.iter().rev().map(|inner| declaration(inner, "", &Value::Null, "")));

    let names = names(definition);
    let settings = settings(definition, version);
    let given = |value: &Value, prefix: &str, suffix: &str| {
        (!value.is_null()).then(|| format!("{prefix}{}{suffix}", literal(value, scalar)))
    };
    let list =
        |items: Vec<String>| (!items.is_empty()).then(|| format!("&[\n        {},\n    ]", items.join(",\n        ")));
    let columns = version.additional_printer_columns.iter().map(|column| {
        let wide = if column.priority > 0 { ".wide()" } else { "" };
        let described =
            if column.description.is_empty() { String::new() } else { format!(".described({:?})", column.description) };
        format!("Column::{}({:?}).at({:?}){wide}{described}", column.kind, column.name, column.json_path)
    });
    let scale = &settings["scale"];
    let constants = [
        ("KIND: &str", given(&names["kind"], "", "")),
        ("PLURAL: &str", given(&names["plural"], "", "")),
        ("VERSION: &str", Some(format!("{:?}", version.name))),
        ("SINGULAR: &str", given(&names["singular"], "", "")),
        ("NAMESPACED: bool", given(&names["namespaced"], "", "")),
        ("SHORT_NAMES: &[&str]", given(&names["shortNames"], "&", "")),
        ("CATEGORIES: &[&str]", given(&names["categories"], "&", "")),
        ("SERVED: bool", given(&settings["served"], "", "")),
        ("DEPRECATED: Option<&str>", given(&settings["deprecated"], "Some(", ")")),
        ("STATUS_SUBRESOURCE: bool", given(&settings["status"], "", "")),
        (
            "SCALE: Option<(&str, &str)>",
            given(&scale["specReplicasPath"], "Some((", &format!(", {}))", scalar(&scale["statusReplicasPath"]))),
        ),
        ("SCALE_SELECTOR: Option<&str>", given(&scale["labelSelectorPath"], "Some(", ")")),
        ("COLUMNS: &[Column]", list(columns.collect())),
        (
            "SELECTABLE: &[Selectable]",
            list(settings["selectable"].texts().map(|path| format!("Selectable::At({path:?})")).collect()),
        ),
    ];
    let constants =
        constants.into_iter().filter_map(|(declared, value)| Some(format!("    const {declared} = {};\n", value?)));
    code + &format!("#[hooks]\nimpl Resource for {name} {{\n{}}}\n\n", constants.collect::<String>())
}

fn comment(description: &str, indent: &str) -> String {
    description
        .split(['\n', '\r'])
        .filter(|_| !description.is_empty())
        .map(|line| format!("{indent}/// {line}").trim_end().to_owned() + "\n")
        .collect()
}

fn verbatim(patch: &Value, indent: &str) -> String {
    if patch.entries().is_empty() {
        String::new()
    } else {
        format!("{indent}#[schemars(extend(\"x-verbatim\" = {}))]\n", literal(patch, scalar))
    }
}

fn declaration(own: &Struct, description: &str, patch: &Value, rest: &str) -> String {
    let mut code = format!(
        "{}#[derive(Serialize, Deserialize, JsonSchema)]\n{}struct {} {{\n",
        comment(description, ""),
        verbatim(patch, ""),
        own.name
    );
    let mut taken: HashSet<String> = KEYWORDS.split_whitespace().chain(["rest", "_"]).map(String::from).collect();
    for field in &own.fields {
        let mut name = snake_case(&field.name);
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        code += &(comment(&field.description, "    ") + &verbatim(&field.patch, "    "));
        if name != field.name {
            code += &format!("    #[serde(rename = {:?})]\n", field.name);
        }
        let kind = spell(&field.kind);
        code += &format!("    {name}: {},\n", if field.is_required { kind } else { format!("Option<{kind}>") });
    }
    code + rest + "}\n\n"
}

fn snake_case(text: &str) -> String {
    let mut name = String::from(if text.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "_" });
    for (before, c) in std::iter::once('_').chain(text.chars()).zip(text.chars()) {
        name.extend((c.is_ascii_uppercase() && before.is_ascii_lowercase()).then_some('_'));
        name.push(if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' });
    }
    name
}

fn spell(kind: &Type) -> String {
    match kind {
        Type::Scalar(name) => match name.as_str() {
            "integer" => "i64",
            "number" => "f64",
            "boolean" => "bool",
            _ => "String",
        }
        .into(),
        Type::Any => "Value".into(),
        Type::List(inner) => format!("Vec<{}>", spell(inner)),
        Type::Map(inner) => format!("std::collections::BTreeMap<String, {}>", spell(inner)),
        Type::Named(name) => name.clone(),
    }
}
