mod attributes;

use std::collections::{BTreeSet, HashSet};

use api::Json;
use api::schema::PRESERVE_UNKNOWN;
use serde_json::Value;

use self::attributes::{attributes, scalar};
use super::modules::{KEYWORDS, Modules};
use super::naming::{pascal_case, snake_case};
use super::types::{Field, Root, Shape, Type, Types};
use super::{Files, indented, literal, names, settings};

const RELABEL: &str = "/// What a CRD's conversion strategy `None` does: the same fields, in another version.
fn relabel<T: serde::de::DeserializeOwned>(object: impl Serialize) -> Result<T> {
    Ok(T::deserialize(json!(object))?)
}

";

pub fn files(types: &Types<'_>) -> Files {
    let declare = |named: &super::types::Named| declaration(types, &named.name, &named.shape, false);
    let declarations: Vec<String> = types.named.iter().map(declare).collect();
    let modules = Modules::of(types, &declarations);
    let mut files = Files::new();
    let mut listed = String::new();
    for (module, own) in modules.contents().into_iter().rev() {
        let own: String = own.iter().rev().map(|index| declarations[*index].as_str()).collect();
        let imports = imports(types, &modules, module);
        if module.is_empty() {
            let list = if listed.is_empty() { "" } else { "mod types;\n\n" };
            files.push((
                "src/lib.rs".into(),
                format!("#![recursion_limit = \"1024\"]\n\n{list}{imports}{}{own}", kinds(types)),
            ));
        } else {
            listed.insert_str(0, &format!("pub mod {module};\n"));
            files.push((format!("src/types/{module}.rs"), imports + &own));
        }
    }
    files.extend((!listed.is_empty()).then(|| ("src/types/mod.rs".into(), listed)));
    files.into_iter().map(|(path, code)| (path, code.trim_end().to_owned() + "\n")).collect()
}

fn imports(types: &Types<'_>, modules: &Modules, module: &str) -> String {
    let kinds = || modules.shapes(types, module).flat_map(|shape| &shape.fields).map(|field| &field.kind);
    let is_k8s = |kind: &&Type| [Type::Time, Type::Quantity, Type::IntOrString].contains(kind);
    let k8s: BTreeSet<String> =
        kinds().map(Type::innermost).filter(is_k8s).map(|kind| spell(types, kind, &Value::Null)).collect();
    let line = |path: &str, names: &str| {
        if names.contains(',') { format!("use {path}::{{{names}}};\n") } else { format!("use {path}::{names};\n") }
    };
    let has_map = kinds().any(|kind| spell(types, kind, &Value::Null).contains("BTreeMap<"));
    let mut code = String::from(if has_map { "use std::collections::BTreeMap;\n\n" } else { "" });
    if !k8s.is_empty() {
        code += &line("wasm_apiserver_sdk::k8s", &k8s.into_iter().collect::<Vec<_>>().join(", "));
    }
    let own: String = modules
        .imports(types, module)
        .iter()
        .map(|(home, names)| line(&format!("crate::types::{home}"), names))
        .collect();
    format!("{code}use wasm_apiserver_sdk::prelude::*;\n\n{own}{}", if own.is_empty() { "" } else { "\n" })
}

fn kinds(types: &Types<'_>) -> String {
    let (mut code, mut serving) = (String::new(), String::new());
    for versions in types.kinds() {
        let hub = &versions[0];
        serving += &format!("\n        .serve(Api::<{}>::new({:?})", hub.name, hub.definition.group);
        for root in versions {
            code += &(declaration(types, &root.name, &root.shape, true) + &resource(root));
        }
        for spoke in &versions[1..] {
            serving += &format!(".spoke::<{}>()", spoke.name);
            code += &(conversion(spoke, hub) + &conversion(hub, spoke));
        }
        serving += ")";
    }
    let relabel = if code.contains("relabel(object)") { RELABEL } else { "" };
    format!("export!(|_: NoConfig| {{\n    plugin!(){serving}\n}});\n\n{code}{relabel}")
}

fn is_open(root: &Shape) -> bool {
    root.patch[PRESERVE_UNKNOWN].is_true()
}

fn conversion(from: &Root<'_>, to: &Root<'_>) -> String {
    let is_alike = |(one, other): (&Field, &Field)| {
        (&one.name, &one.kind, one.is_required) == (&other.name, &other.kind, other.is_required)
    };
    let [ours, theirs] = [from, to].map(|root| &root.shape);
    let (from, to) = (&from.name, &to.name);
    // An integer's width depends on its keywords.
    let is_plain = |field: &Field| *field.kind.innermost() != Type::Integer;
    let is_same = ours.fields.len() == theirs.fields.len() && ours.fields.iter().zip(&theirs.fields).all(is_alike);
    if is_same && ours.fields.iter().all(is_plain) && !is_open(ours) && !is_open(theirs) {
        let moves: Vec<String> = field_names(ours).iter().map(|name| format!("{name}: object.{name}")).collect();
        let body = format!("Self {{ {} }}", moves.join(", "));
        return format!(
            "impl From<{from}> for {to} {{\n    fn from(object: {from}) -> Self {{\n        {body}\n    }}\n}}\n\n"
        );
    }
    let function = format!("fn try_from(object: {from}) -> Result<Self> {{\n        relabel(object)\n    }}");
    format!("impl TryFrom<{from}> for {to} {{\n    type Error = Error;\n\n    {function}\n}}\n\n")
}

fn resource(Root { name, definition, version, .. }: &Root<'_>) -> String {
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
        ("HUB_RULES: bool", given(&settings["hubRules"], "", "")),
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
    format!("#[hooks]\nimpl Resource for {name} {{\n{}}}\n\n", constants.collect::<String>())
}

/// Makes names that are all different.
fn distinct(names: impl Iterator<Item = String>, reserved: &str) -> Vec<String> {
    let mut taken: HashSet<String> = reserved.split_whitespace().map(String::from).collect();
    let free = |mut name: String| {
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        name
    };
    names.map(free).collect()
}

fn field_names(shape: &Shape) -> Vec<String> {
    let rust_only =
        KEYWORDS.split_whitespace().filter(|word| !["from", "class", "import", "global", "with", "not"].contains(word));
    distinct(
        shape.fields.iter().map(|field| snake_case(&field.name)),
        &rust_only.chain(["rest", "_"]).collect::<Vec<_>>().join(" "),
    )
}

/// What serde's `camelCase` makes of a field's name.
fn camel_case(name: &str) -> String {
    let pascal = pascal_case(name);
    pascal.get(..1).map(|first| first.to_lowercase() + &pascal[1..]).unwrap_or_default()
}

fn declaration(types: &Types<'_>, name: &str, shape: &Shape, is_root: bool) -> String {
    if !shape.choices.is_empty() {
        return enumeration(name, &shape.choices);
    }
    let mut body = String::new();
    let own_names = field_names(shape);
    for (field, name) in shape.fields.iter().zip(&own_names) {
        body += &attributes(&field.description, Some(&field.kind), field.patch.clone());
        if camel_case(name) != field.name {
            body += &format!("#[serde(rename = {:?})]\n", field.name);
        }
        let kind = spell(types, &field.kind, &field.patch);
        body += &format!("pub {name}: {},\n", if field.is_required { kind } else { format!("Option<{kind}>") });
    }
    let mut patch = shape.patch.clone();
    if is_root && patch.unset(PRESERVE_UNKNOWN).is_true() {
        body += "#[serde(flatten)]\npub rest: std::collections::BTreeMap<String, Value>,\n";
    }
    let case = if own_names.iter().any(|name| camel_case(name) != *name) {
        "#[serde(rename_all = \"camelCase\")]\n"
    } else {
        ""
    };
    let mut head: Vec<String> =
        attributes(&shape.description, None, patch).split_inclusive('\n').map(String::from).collect();
    let after_docs = head.iter().take_while(|line| line.starts_with("///")).count();
    head.insert(after_docs, format!("#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]\n{case}"));
    format!("{}pub struct {name} {{\n{}}}\n\n", head.concat(), indented(&body))
}

fn enumeration(name: &str, choices: &[String]) -> String {
    let signs = [('=', "Equal"), ('!', "Not"), ('<', "Less"), ('>', "Greater"), ('~', "Like"), ('*', "Any")];
    let spelled = |choice: &str| {
        signs.iter().fold(choice.to_owned(), |text, (sign, word)| text.replace(*sign, &format!(" {word} ")))
    };
    let variant = |choice: &String| match pascal_case(&spelled(choice)) {
        _ if choice.is_empty() => "Empty".into(),
        name if name.starts_with(|c: char| c.is_ascii_alphabetic()) => name,
        name => format!("Value{name}"),
    };
    let mut body = String::new();
    for (choice, variant) in choices.iter().zip(distinct(choices.iter().map(variant), "Self")) {
        let rename = if *choice == variant { String::new() } else { format!("#[serde(rename = {choice:?})]\n") };
        body += &format!("{rename}{variant},\n");
    }
    let derive = "#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]";
    format!("{derive}\npub enum {name} {{\n{}}}\n\n", indented(&body))
}

fn spell(types: &Types<'_>, kind: &Type, patch: &Value) -> String {
    match kind {
        Type::String => "String".into(),
        Type::Integer => if attributes::is_i32(patch) { "i32" } else { "i64" }.into(),
        Type::Number => "f64".into(),
        Type::Boolean => "bool".into(),
        Type::Time => "Time".into(),
        Type::Quantity => "Quantity".into(),
        Type::IntOrString => "IntOrString".into(),
        Type::Any => "Value".into(),
        Type::List(inner) => format!("Vec<{}>", spell(types, inner, &patch["items"])),
        Type::Map(inner) => format!("BTreeMap<String, {}>", spell(types, inner, &patch["additionalProperties"])),
        Type::Named(index) => types.named[*index].name.clone(),
    }
}
