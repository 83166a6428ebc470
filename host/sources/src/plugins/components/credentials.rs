//! A registry's credentials, from a Docker `config.json`.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use api::Json;
use base64::prelude::{BASE64_STANDARD, Engine};
use oci_client::Reference;
use oci_client::secrets::RegistryAuth;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

/// A helper may be waiting for someone to unlock a keychain.
const HELPER_TIMEOUT: Duration = Duration::from_secs(60);
/// What Docker calls its own registry, in its config and to its helpers.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";
/// The user name under which Azure's registry takes an identity token as a password.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";

pub enum RegistryCredentials {
    /// A pull secret's `.dockerconfigjson`. As for the kubelet, it cannot name a program to run.
    Secret(Value),
    /// Those of the user that this process runs as, helpers included.
    Docker,
}

impl RegistryCredentials {
    pub(super) async fn for_image(&self, reference: &Reference) -> Result<RegistryAuth, String> {
        let config = match self {
            Self::Secret(config) => return Ok(auth_of(credentials_for(reference, config))),
            Self::Docker => docker_config()?,
        };
        let server = if reference.registry() == "docker.io" { DOCKER_HUB } else { reference.registry() };
        match config["credHelpers"][server].as_str().or(config["credsStore"].as_str()).filter(|name| !name.is_empty()) {
            Some(helper) => Ok(auth_of(ask_helper(helper, server).await?.as_ref())),
            None => Ok(auth_of(credentials_for(reference, &config))),
        }
    }
}

/// Null if there is none.
fn docker_config() -> Result<Value, String> {
    let given = std::env::var_os("DOCKER_CONFIG").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let dir = given.or_else(|| std::env::home_dir().map(|home| home.join(".docker")));
    let Some(path) = dir.map(|dir| dir.join("config.json")).filter(|path| path.exists()) else {
        return Ok(Value::Null);
    };
    let parsed = api::encoding::yaml::parse(&config::files::read(&path).map_err(|error| error.0)?);
    parsed.map(|parsed| parsed.value).map_err(|problem| format!("{}: {problem}", path.display()))
}

/// The helper's answer, as an entry of `auths`. None if it has nothing for this server.
async fn ask_helper(helper: &str, server: &str) -> Result<Option<Value>, String> {
    let program = format!("docker-credential-{helper}");
    let run = async {
        let mut command = tokio::process::Command::new(&program);
        command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn()?;
        if let Some(mut input) = child.stdin.take() {
            // One that ends without reading says why itself.
            let _ = input.write_all(server.as_bytes()).await;
        }
        child.wait_with_output().await
    };
    let failed = |cause: &dyn std::fmt::Display| format!("the credential helper {program} failed: {cause}");
    let output = tokio::time::timeout(HELPER_TIMEOUT, run)
        .await
        .map_err(|late| failed(&late))?
        .map_err(|error| failed(&error))?;
    if !output.status.success() {
        let message = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned();
        return if message.contains("credentials not found") { Ok(None) } else { Err(failed(&message)) };
    }
    let answer: Value = serde_json::from_slice(&output.stdout).map_err(|_| failed(&"its answer is not JSON"))?;
    Ok(Some(match answer["Username"].text() {
        "<token>" => json!({ "identitytoken": answer["Secret"] }),
        user => json!({ "username": user, "password": answer["Secret"] }),
    }))
}

fn auth_of(entry: Option<&Value>) -> RegistryAuth {
    let entry = entry.unwrap_or(&Value::Null);
    let pair = String::from_utf8(BASE64_STANDARD.decode(entry["auth"].text()).unwrap_or_default()).unwrap_or_default();
    let (user, password) = pair.split_once(':').unwrap_or((entry["username"].text(), entry["password"].text()));
    match (entry["registrytoken"].text(), entry["identitytoken"].text()) {
        ("", "") if user.is_empty() && password.is_empty() => RegistryAuth::Anonymous,
        ("", "") => RegistryAuth::Basic(user.into(), password.into()),
        ("", token) => RegistryAuth::Basic(TOKEN_USER.into(), token.into()),
        (token, _) => RegistryAuth::Bearer(token.into()),
    }
}

/// The entry of a Docker `config.json` whose path is the longest that leads to the image, as the kubelet picks it.
fn credentials_for<'a>(reference: &Reference, credentials: &'a Value) -> Option<&'a Value> {
    let path_length = |key: &str| {
        let address = key.split_once("://").map_or(key, |(_, address)| address);
        let mut steps = address.split('/').filter(|step| !step.is_empty()).peekable();
        steps.next().filter(|host| [reference.registry(), reference.resolve_registry()].contains(host))?;
        // Docker writes the API's version into some keys.
        steps.next_if(|step| ["v1", "v2"].contains(step));
        let path: Vec<&str> = steps.collect();
        reference.repository().split('/').collect::<Vec<_>>().starts_with(&path).then_some(path.len())
    };
    let entries = credentials["auths"].entries().iter().filter_map(|(key, entry)| Some((path_length(key)?, entry)));
    entries.max_by_key(|(length, _)| *length).map(|(_, entry)| entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_gets_the_credentials_with_the_longest_path_that_leads_to_it() {
        let credentials = json!({ "auths": {
            "r.example.com/team-a": "a", "https://r.example.com/team-b/": "b", "r.example.com/team-b/inner": "inner",
            "whole.example.com": "whole", "https://index.docker.io/v1/": "hub",
        } });
        for (image, expected) in [
            ("r.example.com/team-a/x:1", Some("a")),
            ("r.example.com/team-b/x:1", Some("b")),
            ("r.example.com/team-b/inner/x:1", Some("inner")),
            ("r.example.com/team-ab/x:1", None),
            ("r.example.com:5000/team-a/x:1", None),
            ("whole.example.com/any/x:1", Some("whole")),
            ("docker.io/someone/x:1", Some("hub")),
        ] {
            assert_eq!(
                credentials_for(&image.parse().unwrap(), &credentials).and_then(Value::as_str),
                expected,
                "{image}"
            );
        }
    }
}
