use api::Json;
use api::schema::PRESERVE_UNKNOWN;
use serde_json::{Value, json};

use super::modules::Modules;
use super::types::{Root, Shape, Type, Types};
use super::{Files, enclosed, indented, literal, names, settings};

pub fn files(types: &Types<'_>, plugin: &str) -> Files {
    let declarations: Vec<String> =
        types.named.iter().map(|named| declaration(types, &named.name, &named.shape)).collect();
    let modules = Modules::of(types, &declarations);
    let file = |(module, own): (&str, Vec<usize>)| {
        let mut code: String = own.iter().map(|index| declarations[*index].as_str()).collect();
        let (path, folder) =
            if module.is_empty() { ("plugin.ts".into(), "./types") } else { (format!("types/{module}.ts"), ".") };
        if module.is_empty() {
            code += &format!("const plugin = new Plugin({plugin:?}, \"0.1.0\");\nexport default plugin;\n\n");
            code.extend(types.kinds().map(|versions| kind(types, versions)));
        }
        let library = [("k8s", code.contains("k8s.")), ("Plugin", module.is_empty()), ("s", true)];
        let library: Vec<&str> = library.into_iter().filter_map(|(name, is_used)| is_used.then_some(name)).collect();
        let own = modules
            .imports(types, module)
            .into_iter()
            .map(|(home, names)| format!("import {{ {names} }} from \"{folder}/{home}.ts\";\n"));
        let imports =
            format!("import {{ {} }} from \"wasm-apiserver\";\n{}", library.join(", "), own.collect::<String>());
        // The other languages indent by four.
        let halved = |line: &str| format!("{}\n", &line[(line.len() - line.trim_start().len()) / 2..]);
        (path, format!("{imports}\n{}", code.trim_end()).lines().map(halved).collect())
    };
    modules.contents().into_iter().map(file).collect()
}

fn kind(types: &Types<'_>, versions: &[Root<'_>]) -> String {
    let (mut code, mut calls) = (String::new(), String::new());
    for Root { name, shape, definition, version } in versions {
        code += &declaration(types, name, shape);
        let mut options = settings(definition, version);
        let column = |column: &api::table::Column| {
            let mut own = json!({ "name": column.name, "type": column.kind, "cell": column.json_path });
            own.set("wide", (column.priority > 0).then_some(true));
            own.set("description", Some(column.description.as_str()).filter(|text| !text.is_empty()));
            own
        };
        options.set_list("columns", version.additional_printer_columns.iter().map(column).collect());
        options.set("version", version.name.as_str());
        let (call, more) = if calls.is_empty() {
            ("plugin.serve", members(&names(definition)))
        } else {
            (".spoke", "toHub: (same) => same as never,\nfromHub: (same) => same as never,\n".into())
        };
        calls += &format!("{call}({{\n{}}})", indented(&format!("{more}{}schema: {name},\n", members(&options))));
    }
    format!("{code}{calls};\n\n")
}

fn members(values: &Value) -> String {
    values.entries().iter().map(|(key, value)| format!("{key}: {},\n", literal(value, Value::to_string))).collect()
}

fn key(name: &str) -> String {
    let is_identifier =
        name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(|c| c.is_ascii_alphanumeric());
    if is_identifier { name.into() } else { json!(name).to_string() }
}

fn call(function: &str, first: Option<String>, keywords: &Value) -> String {
    let members: Vec<String> = keywords
        .entries()
        .iter()
        .map(|(name, value)| format!("{}: {}", key(name), literal(value, Value::to_string)))
        .collect();
    let keywords = (!members.is_empty()).then(|| enclosed(["{", "}"], members));
    format!("{function}({})", first.into_iter().chain(keywords).collect::<Vec<_>>().join(", "))
}

fn declaration(types: &Types<'_>, name: &str, shape: &Shape) -> String {
    if !shape.choices.is_empty() {
        return format!("export const {name} = s.oneOf({});\n\n", literal(&json!(shape.choices), Value::to_string));
    }
    let mut keywords = shape.patch.clone();
    keywords.set("description", Some(shape.description.as_str()).filter(|text| !text.is_empty()));
    let mut body = String::new();
    // A root may describe the fields that every object has.
    for (name, declared) in keywords.unset("properties").entries() {
        let mut declared = declared.clone();
        declared.at(PRESERVE_UNKNOWN);
        body += &format!("{name}: s.optional({}),\n", call("s.unknown", None, &declared));
    }
    for field in &shape.fields {
        let mut patch = field.patch.clone();
        patch.set("description", Some(field.description.as_str()).filter(|text| !text.is_empty()));
        let is_present = field.is_required || patch.get("default").is_some();
        let built = builder(types, &field.kind, patch);
        body +=
            &format!("{}: {},\n", key(&field.name), if is_present { built } else { format!("s.optional({built})") });
    }
    format!("export const {name} = {};\n\n", call("s.object", Some(format!("{{\n{}}}", indented(&body))), &keywords))
}

fn builder(types: &Types<'_>, kind: &Type, mut patch: Value) -> String {
    let (function, first) = match kind {
        Type::String => ("s.string", None),
        Type::Integer => ("s.integer", None),
        Type::Number => ("s.number", None),
        Type::Boolean => ("s.boolean", None),
        Type::Time => ("k8s.time", None),
        Type::Quantity => ("k8s.quantity", None),
        Type::IntOrString => ("k8s.intOrString", None),
        Type::Any => ("s.unknown", None),
        Type::List(inner) => ("s.array", Some(builder(types, inner, patch.unset("items")))),
        Type::Map(inner) => ("s.record", Some(builder(types, inner, patch.unset("additionalProperties")))),
        Type::Named(index) if patch.entries().is_empty() => return types.named[*index].name.clone(),
        Type::Named(index) => ("s.refine", Some(types.named[*index].name.clone())),
    };
    call(function, first, &patch)
}
