//! ConfigMaps and Secrets.

use super::kind::{AGE, Kind};
use api::{FieldErrors, Json, Result, limits, names};
use base64::prelude::{BASE64_STANDARD, Engine};
use model::Attributes;
use serde_json::{Value, json};

pub fn kinds() -> Vec<Kind> {
    let cells =
        |object: &Value| json!({ "Data": object["data"].entries().len() + object["binaryData"].entries().len() });
    let config_map = Kind {
        short_names: &["cm"],
        columns: &[("Data", "count", ""), AGE],
        cells,
        validate: validate_config_map,
        ..Kind::namespaced("v1", "ConfigMap")
    };
    let secret = Kind {
        columns: &[("Type", "string", ".type"), ("Data", "count", ""), AGE],
        selectable: &[("type", ".type")],
        cells,
        default: |secret| {
            secret.set_default("type", "Opaque");
            secret
                .unset("stringData")
                .entries()
                .iter()
                .for_each(|(key, text)| secret.at("data").set(key, BASE64_STANDARD.encode(text.text())));
        },
        validate: validate_secret,
        ..Kind::namespaced("v1", "Secret")
    };
    vec![config_map, secret]
}

fn decoded(value: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(value.text()).unwrap_or_default()
}

fn validate_keys_and_immutability(write: &Attributes<'_>, object: &Value, errors: &mut FieldErrors) {
    for field in ["data", "binaryData"] {
        object[field].entries().keys().for_each(|key| errors.check(format!("{field}[{key}]"), key, names::data_key));
    }
    for old in write.old.iter().filter(|old| old["immutable"].is_true()) {
        for field in ["immutable", "data", "binaryData"].into_iter().filter(|field| object[field] != old[field]) {
            errors.forbidden(field, "field is immutable when `immutable` is set");
        }
    }
}

fn validate_config_map(write: &Attributes<'_>, map: &Value, errors: &mut FieldErrors) -> Result<()> {
    validate_keys_and_immutability(write, map, errors);
    for key in map["data"].entries().keys().filter(|key| map["binaryData"].get(key).is_some()) {
        errors.invalid(format!("data[{key}]"), key.as_str(), "duplicate of key present in binaryData");
    }
    let text = map["data"].entries().values().map(|value| value.text().len());
    if text.chain(map["binaryData"].entries().values().map(|value| decoded(value).len())).sum::<usize>() > limits::MIB {
        errors.too_long("[]", limits::MIB);
    }
    Ok(())
}

/// The usual mistakes are worded as Go words them.
fn tls_problem(chain: &[u8], key: &[u8]) -> Option<String> {
    let is_pem = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains("-----BEGIN ");
    match [("certificate", chain), ("key", key)].into_iter().find(|(_, bytes)| !is_pem(bytes)) {
        Some((part, _)) => Some(format!("failed to find any PEM data in {part} input")),
        None => transport::parse_identity([chain, key]).err(),
    }
}

fn validate_secret(write: &Attributes<'_>, secret: &Value, errors: &mut FieldErrors) -> Result<()> {
    write.old.inspect(|old| errors.immutable("type", &secret["type"], &old["type"]));
    validate_keys_and_immutability(write, secret, errors);
    let data = &secret["data"];
    if data.entries().values().map(|value| decoded(value).len()).sum::<usize>() > limits::MIB {
        errors.too_long("data", limits::MIB);
    }
    let required: &[&str] = match secret["type"].text().strip_prefix("kubernetes.io/").unwrap_or_default() {
        "dockercfg" => &[".dockercfg"],
        "dockerconfigjson" => &[".dockerconfigjson"],
        "basic-auth" if data.entries().keys().all(|key| key != "username" && key != "password") => {
            &["username", "password"]
        }
        "ssh-auth" => &["ssh-privatekey"],
        "tls" => &["tls.crt", "tls.key"],
        "service-account-token"
            if secret.meta("annotations")["kubernetes.io/service-account.name"].text().is_empty() =>
        {
            errors.required("metadata.annotations[kubernetes.io/service-account.name]", "");
            &[]
        }
        _ => &[],
    };
    if secret["type"] == "kubernetes.io/tls"
        && errors.is_empty()
        && let [Some(chain), Some(key)] = ["tls.crt", "tls.key"].map(|key| data.get(key).map(decoded))
    {
        fairness::blocking(|| tls_problem(&chain, &key))
            .inspect(|problem| write.context.warn(&format!("tls: {problem}")));
    }
    for key in required {
        match data.get(key) {
            None => errors.required(format!("data[{key}]"), ""),
            Some(value)
                if key.starts_with(".docker")
                    && !api::encoding::json::parse(&decoded(value)).is_ok_and(|parsed| parsed.value.is_object()) =>
            {
                errors.invalid(format!("data[{key}]"), "<secret contents redacted>", "must be a JSON object");
            }
            Some(_) => {}
        }
    }
    Ok(())
}
