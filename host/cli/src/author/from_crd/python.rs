use api::Json;
use serde_json::Value;

use super::modules::{KEYWORDS, Modules};
use super::types::{Field, Root, Shape, Type, Types};
use super::{Files, enclosed, indented, literal, names, settings};

const PACKAGE: &str = "api_types";
/// A field of one of these names would hide the type from the fields after it.
const BUILT_IN: &str = "False None True str int float bool list dict";
/// Each name that may have to be imported, and how its use looks.
const LIBRARY: [(&str, &[(&str, &str)]); 3] = [
    (
        "typing",
        &[
            ("Annotated", "Annotated["),
            ("Any", "Any"),
            ("Literal", "Literal["),
            ("NotRequired", "NotRequired["),
            ("TypedDict", "TypedDict"),
            ("cast", "cast("),
        ],
    ),
    ("wasm_apiserver", &[("Column", "Column("), ("Field", "Field("), ("Object", "(Object)"), ("Plugin", "= Plugin(")]),
    ("wasm_apiserver.k8s", &[("IntOrString", "IntOrString"), ("Quantity", "Quantity"), ("Time", "Time")]),
];

fn scalar(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(holds) => if *holds { "True" } else { "False" }.into(),
        other => other.to_string(),
    }
}

fn text(words: &str) -> String {
    scalar(&words.into())
}

pub fn files(types: &Types<'_>, plugin: &str) -> Files {
    let declarations: Vec<String> =
        types.named.iter().map(|named| declaration(types, &named.name, &named.shape, "TypedDict")).collect();
    let modules = Modules::of(types, &declarations);
    let mut files = Files::new();
    for (module, own) in modules.contents() {
        let mut code: String = own.iter().map(|index| declarations[*index].as_str()).collect();
        if module.is_empty() {
            code += &format!("plugin = Plugin({plugin:?}, \"0.1.0\")\n\n\n");
            code.extend(types.kinds().map(|versions| kind(types, versions)));
        }
        let own: String = modules
            .imports(types, module)
            .iter()
            .map(|(home, names)| format!("from {PACKAGE}.{home} import {names}\n"))
            .collect();
        let path = if module.is_empty() { "plugin.py".into() } else { format!("{PACKAGE}/{module}.py") };
        files.push((path, format!("{}{own}\n\n{}\n", library_imports(&code), code.trim_end())));
    }
    if files.len() > 1 {
        files.push((format!("{PACKAGE}/__init__.py"), String::new()));
    }
    files
}

fn library_imports(code: &str) -> String {
    let is_used = |sign: &str| {
        let is_word = |at: usize| {
            let is_letter = |c: char| c.is_alphanumeric() || c == '"';
            !code[..at].ends_with(is_letter) && !code[at + sign.len()..].starts_with(is_letter)
        };
        code.match_indices(sign).any(|(at, _)| is_word(at) || sign.contains(['(', '[']))
    };
    let line = |(module, names): (&str, &[(&str, &str)])| {
        let used: Vec<&str> = names.iter().filter(|(_, sign)| is_used(sign)).map(|(name, _)| *name).collect();
        (!used.is_empty()).then(|| {
            format!("from {module} import {}\n{}", used.join(", "), if module == "typing" { "\n" } else { "" })
        })
    };
    LIBRARY.into_iter().filter_map(line).collect()
}

fn kind(types: &Types<'_>, versions: &[Root<'_>]) -> String {
    let hub = &versions[0].name;
    let variable = format!("{}_api", versions[0].definition.names.plural.replace('-', "_"));
    let mut code = String::new();
    for root @ Root { name, version, .. } in versions {
        code += &declaration(types, name, &root.shape, "Object");
        let (call, first) = if name == hub {
            let names = arguments(&names(root.definition)).replace("shortNames=", "short_names=");
            (format!("{variable} = plugin.serve"), format!("{name},\nversion={:?},\n{names}", version.name))
        } else {
            let conversions =
                format!("to_hub=lambda same: cast({hub}, same),\nfrom_hub=lambda same: cast({name}, same),\n");
            (format!("{variable}.spoke"), format!("{:?},\n{name},\n{conversions}", version.name))
        };
        code += &format!("{call}(\n{})\n\n\n", indented(&(first + &options(root))));
    }
    code
}

fn arguments(values: &Value) -> String {
    values.entries().iter().map(|(key, value)| format!("{key}={},\n", literal(value, scalar))).collect()
}

fn options(Root { definition, version, shape, .. }: &Root<'_>) -> String {
    let mut settings = settings(definition, version);
    let hub_rules = settings.unset("hubRules");
    settings.set("hub_rules", hub_rules);
    let mut patch = shape.patch.clone();
    patch.set("description", Some(shape.description.as_str()).filter(|text| !text.is_empty()));
    settings.set("schema", Some(patch).filter(|patch| !patch.entries().is_empty()));
    let columns = version.additional_printer_columns.iter().map(|column| {
        let mut parts = vec![text(&column.name), text(&column.kind), text(&column.json_path)];
        parts.extend((column.priority > 0).then(|| "wide=True".into()));
        parts.extend((!column.description.is_empty()).then(|| format!("description={}", text(&column.description))));
        format!("Column({})", parts.join(", "))
    });
    match columns.collect::<Vec<_>>() {
        columns if columns.is_empty() => arguments(&settings),
        columns => format!("{}columns={},\n", arguments(&settings), enclosed(["[", "]"], columns)),
    }
}

/// A key that is no identifier needs `TypedDict`'s other syntax.
fn declaration(types: &Types<'_>, name: &str, shape: &Shape, base: &str) -> String {
    if !shape.choices.is_empty() {
        return format!(
            "{name} = {}\n\n\n",
            enclosed(["Literal[", "]"], shape.choices.iter().map(|choice| text(choice)).collect())
        );
    }
    let python_only =
        KEYWORDS.split_whitespace().filter(|word| !["type", "ref", "match", "use", "static", "final"].contains(word));
    let is_identifier = |field: &Field| {
        field.name.starts_with(|c: char| c.is_ascii_lowercase())
            && field.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !python_only.clone().chain(BUILT_IN.split_whitespace()).any(|keyword| keyword == field.name)
    };
    if shape.fields.iter().all(is_identifier) {
        let body: String =
            shape.fields.iter().map(|field| format!("{}: {}\n", field.name, annotation(types, field))).collect();
        return format!("class {name}({base}):\n{}\n\n", indented(if body.is_empty() { "pass" } else { &body }));
    }
    let body: String =
        shape.fields.iter().map(|field| format!("{}: {},\n", text(&field.name), annotation(types, field))).collect();
    format!("{name} = TypedDict({name:?}, {{\n{}}})\n\n\n", indented(&body))
}

fn annotated(kind: String, description: &str, patch: &Value) -> String {
    let (named, verbatim): (serde_json::Map<_, _>, _) =
        patch.entries().clone().into_iter().partition(|(key, value)| {
            !value.is_null()
                && (key.starts_with("min")
                    || key.starts_with("max")
                    || ["default", "format", "pattern"].contains(&key.as_str()))
        });
    let mut parts: Vec<String> = (!description.is_empty()).then(|| text(description)).into_iter().collect();
    parts.extend(named.iter().map(|(key, value)| format!("{key}={}", literal(value, scalar))));
    parts.extend((!verbatim.is_empty()).then(|| format!("verbatim={}", literal(&verbatim.into(), scalar))));
    if parts.is_empty() { kind } else { format!("Annotated[{kind}, {}]", enclosed(["Field(", ")"], parts)) }
}

fn annotation(types: &Types<'_>, field: &Field) -> String {
    let kind = annotated(spell(types, &field.kind), &field.description, &field.patch);
    if field.is_required { kind } else { format!("NotRequired[{kind}]") }
}

fn spell(types: &Types<'_>, kind: &Type) -> String {
    match kind {
        Type::String => "str".into(),
        Type::Integer => "int".into(),
        Type::Number => "float".into(),
        Type::Boolean => "bool".into(),
        Type::Time => "Time".into(),
        Type::Quantity => "Quantity".into(),
        Type::IntOrString => "IntOrString".into(),
        Type::Any => "Any".into(),
        Type::List(inner) => format!("list[{}]", spell(types, inner)),
        Type::Map(inner) => format!("dict[str, {}]", spell(types, inner)),
        Type::Named(index) => {
            let named = &types.named[*index];
            annotated(named.name.clone(), &named.shape.description, &named.shape.patch)
        }
    }
}
