//! Reads signatures such as `string.(int) list<string>; (map<A,B> A) B`.
//!
//! What stands before `.(` is a method's receiver. `A` and `B` are type variables. `T=int|uint: (T T) T` stands for one
//! signature with each of the types.

use super::{Definition, Overload, authorizer};
use crate::cel::{Type, types};

const ORDERED: &str = "int|uint|double|bool|duration|timestamp|string|bytes";

pub fn read(definition: &'static Definition) -> Vec<Overload> {
    let expand =
        |signature: &'static str| match signature.trim().strip_prefix("T=").and_then(|rest| rest.split_once(": ")) {
            Some((each, general)) => {
                each.replace("ordered", ORDERED).split('|').map(|name| general.replace('T', name)).collect()
            }
            None => vec![signature.trim().to_owned()],
        };
    let overload = |signature: String| {
        let (receiver, rest) = signature.split_once('(').unwrap_or_default();
        let (parameters, result) = rest.split_once(") ").unwrap_or_default();
        Overload {
            is_method: !receiver.is_empty(),
            parameters: receiver
                .strip_suffix('.')
                .into_iter()
                .chain(parameters.split_whitespace())
                .map(parse)
                .collect(),
            result: parse(result),
            price: definition.price,
            needs: definition.needs,
            run: definition.run,
        }
    };
    definition.signatures.split(';').flat_map(expand).map(overload).collect()
}

fn parse(text: &str) -> Type<'static> {
    match text.strip_suffix('>').and_then(|rest| rest.split_once('<')) {
        Some(("list", item)) => Type::list(parse(item)),
        Some(("optional", content)) => Type::optional(parse(content)),
        Some(("type", inner)) => Type::Generic("type", [parse(inner)].into()),
        Some(("wrapper", inner)) => Type::Generic("wrapper", [parse(inner)].into()),
        Some((_, entry)) => {
            entry.split_once(',').map_or(Type::Error, |(key, value)| Type::map(parse(key), parse(value)))
        }
        None => Type::Plain(match text {
            "A" | "B" => return Type::Variable(usize::from(text == "B")),
            "dyn" => return Type::Dyn,
            "null" => "null",
            "duration" => "duration",
            "timestamp" => "timestamp",
            "ip" => "net.IP",
            "cidr" => "net.CIDR",
            "url" => "kubernetes.URL",
            "quantity" => "kubernetes.Quantity",
            "semver" => "kubernetes.Semver",
            "format" => "kubernetes.NamedFormat",
            "authorizer" => authorizer::AUTHORIZER,
            "pathCheck" => authorizer::PATH_CHECK,
            "groupCheck" => authorizer::GROUP_CHECK,
            "resourceCheck" => authorizer::RESOURCE_CHECK,
            "decision" => authorizer::DECISION,
            _ => return types::named(text).unwrap_or(Type::Error),
        }),
    }
}
