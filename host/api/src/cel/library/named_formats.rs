//! `format.dns1123Label().validate(name)`.

use crate::cel::Val::{self, Format};
use crate::go::url::Url;
use crate::{formats, names};

#[derive(Debug)]
pub struct NamedFormat {
    pub name: &'static str,
    /// Kubernetes prices a check as a regular expression of this length.
    pub pattern_size: u64,
    check: names::Check,
}

const fn format(name: &'static str, pattern_size: u64, check: names::Check) -> NamedFormat {
    NamedFormat { name, pattern_size, check }
}

static FORMATS: [NamedFormat; 13] = [
    format("dns1123Label", 30, names::dns_label),
    format("dns1123Subdomain", 60, names::dns_subdomain),
    format("dns1035Label", 30, names::dns_1035_label),
    format("qualifiedName", 60, names::qualified_name),
    format("dns1123LabelPrefix", 30, |text| names::dns_label(&completed(text))),
    format("dns1123SubdomainPrefix", 60, |text| names::dns_subdomain(&completed(text))),
    format("dns1035LabelPrefix", 30, |text| names::dns_1035_label(&completed(text))),
    format("labelValue", 40, names::label_value),
    format("uri", 1103, |text| Url::parse_request(text).err().into_iter().collect()),
    format("uuid", 70, |text| unless(formats::is_uuid(text), "does not match the UUID format")),
    format("byte", 84, |text| unless(formats::is_base64(text), "invalid base64")),
    format("date", 71, |text| unless(formats::is_date(text), "invalid date")),
    format("datetime", 71, |text| unless(formats::is_date_time(text), "invalid datetime")),
];

definitions! { budget;
    "format.named" "(string) optional<format>" Unit { [Val::String(name)] => Val::optional(find(name)), }
    "format.dns1123Label" "() format" Unit { [] => known("dns1123Label"), }
    "format.dns1123Subdomain" "() format" Unit { [] => known("dns1123Subdomain"), }
    "format.dns1035Label" "() format" Unit { [] => known("dns1035Label"), }
    "format.qualifiedName" "() format" Unit { [] => known("qualifiedName"), }
    "format.dns1123LabelPrefix" "() format" Unit { [] => known("dns1123LabelPrefix"), }
    "format.dns1123SubdomainPrefix" "() format" Unit { [] => known("dns1123SubdomainPrefix"), }
    "format.dns1035LabelPrefix" "() format" Unit { [] => known("dns1035LabelPrefix"), }
    "format.labelValue" "() format" Unit { [] => known("labelValue"), }
    "format.uri" "() format" Unit { [] => known("uri"), }
    "format.uuid" "() format" Unit { [] => known("uuid"), }
    "format.byte" "() format" Unit { [] => known("byte"), }
    "format.date" "() format" Unit { [] => known("date"), }
    "format.datetime" "() format" Unit { [] => known("datetime"), }
    "validate" "format.(string) optional<list<string>>" Validate {
        [Format(format), Val::String(text)] => {
            let problems = Some((format.check)(text)).filter(|problems| !problems.is_empty());
            Val::optional(problems.map(|problems| Val::strings(problems, budget)).transpose()?)
        }
    }
}

fn find<'a>(name: &str) -> Option<Val<'a>> {
    FORMATS.iter().find(|format| format.name == name).map(Format)
}

fn known<'a>(name: &str) -> Val<'a> {
    find(name).unwrap_or(Val::Null)
}

fn unless(is_valid: bool, problem: &str) -> Vec<String> {
    if is_valid { Vec::new() } else { vec![problem.into()] }
}

/// A prefix may end in a hyphen. Kubernetes puts a letter in place of that and of the byte before it.
fn completed(prefix: &str) -> String {
    match prefix.strip_suffix('-').filter(|stem| !stem.is_empty()) {
        Some(stem) if stem.is_char_boundary(stem.len() - 1) => format!("{}a", &stem[..stem.len() - 1]),
        _ => prefix.into(),
    }
}
