//! Reads kubeconfig files.

use std::path::{Path, PathBuf};

use api::Json;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Client, Token};
use crate::tls::ClientTls;
use crate::{SetupError, files};

/// One cluster or user, and the directory that its paths are relative to.
#[derive(Default)]
struct Section(Value, PathBuf);

impl Section {
    /// The contents of `KEY-data`, or of the file at `KEY`.
    fn data(&self, key: &str) -> Result<Option<Vec<u8>>, SetupError> {
        match self.0[format!("{key}-data")].as_str() {
            Some(text) => BASE64_STANDARD
                .decode(text.split_whitespace().collect::<String>())
                .map(Some)
                .map_err(|_| SetupError(format!("kubeconfig: {key}-data is not base64"))),
            None => self.0[key].as_str().map(|path| files::read(&self.1.join(path))).transpose(),
        }
    }

    /// What the user's credential program says, or null if there is none.
    fn run_exec(&self) -> Result<Value, SetupError> {
        let exec = &self.0["exec"];
        let Some(program) = exec["command"].as_str() else { return Ok(Value::Null) };
        let info =
            json!({ "apiVersion": exec["apiVersion"], "kind": "ExecCredential", "spec": { "interactive": false } });
        let output =
            std::process::Command::new(if program.contains('/') { self.1.join(program) } else { program.into() })
                .args(exec["args"].texts())
                .envs(exec["env"].items().iter().map(|variable| (variable["name"].text(), variable["value"].text())))
                .env("KUBERNETES_EXEC_INFO", info.to_string())
                .stderr(std::process::Stdio::inherit())
                .output();
        let output = output.map_err(|error| SetupError::about(program, error))?;
        api::encoding::json::parse(&output.stdout)
            .map(|mut parsed| parsed.value.unset("status"))
            .map_err(|_| SetupError::about(program, "it gave no credential"))
    }
}

fn paths(given: Option<&Path>) -> Vec<PathBuf> {
    let listed = std::env::var_os("KUBECONFIG")
        .filter(|list| !list.is_empty())
        .map(|list| std::env::split_paths(&list).filter(|path| path.exists()).collect());
    let home = || {
        std::env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists()).into_iter().collect()
    };
    given.map(|path| vec![path.into()]).or(listed).unwrap_or_else(home)
}

pub fn connect(given: Option<&Path>, context: Option<&str>) -> Result<Client, SetupError> {
    let read = |path: PathBuf| match api::encoding::yaml::parse(&files::read(&path)?) {
        Ok(parsed) => Ok(Section(parsed.value, path.parent().unwrap_or(&path).into())),
        Err(problem) => Err(SetupError::about(path.display(), problem)),
    };
    let configs = paths(given).into_iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let current = context
        .or_else(|| configs.iter().map(|config| config.0["current-context"].text()).find(|name| !name.is_empty()));
    let current = current.ok_or(SetupError(
        "no server is configured: pass --kubeconfig DIR/admin.kubeconfig, or set KUBECONFIG".into(),
    ))?;
    // Where several files have the same name, the first wins.
    let find = |kind: &str, name: &str| {
        let named = |config: &Section| {
            config.0[format!("{kind}s")]
                .items()
                .iter()
                .find(|entry| entry["name"] == name)
                .map(|entry| Section(entry[kind].clone(), config.1.clone()))
        };
        configs
            .iter()
            .find_map(named)
            .ok_or_else(|| SetupError(format!("kubeconfig: there is no {kind} named {name:?}")))
    };
    let context = find("context", current)?.0;
    let (cluster, user) =
        (find("cluster", context["cluster"].text())?, find("user", context["user"].text()).unwrap_or_default());
    let executed = user.run_exec()?;
    let issued =
        executed["clientCertificateData"].as_str().map(|chain| (chain.into(), executed["clientKeyData"].text().into()));
    let tls = ClientTls {
        ca: cluster.data("certificate-authority")?,
        identity: issued.or(user.data("client-certificate")?.zip(user.data("client-key")?)),
        server_name: cluster.0["tls-server-name"].as_str().map(String::from),
        trusts_anyone: cluster.0["insecure-skip-tls-verify"].is_true(),
    };
    let fixed = executed["token"].as_str().or(user.0["token"].as_str()).map(|token| Token::Fixed(token.into()));
    let file = user.0["tokenFile"].as_str().map(|path| user.1.join(path));
    file.as_deref().map(files::read).transpose()?;
    Ok(Client {
        http: tls.build().map_err(|problem| SetupError::about("kubeconfig", problem))?,
        server: cluster.0["server"].text().trim_end_matches('/').into(),
        namespace: context["namespace"].as_str().unwrap_or("default").into(),
        token: fixed.or(file.map(Token::File)).unwrap_or(Token::None),
        timeout: None,
    })
}
