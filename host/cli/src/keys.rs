//! `kubeconfig` and `rotate-keys`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use api::Json;
use clap::{Args, ValueEnum};
use serde_json::json;

use crate::operator::{Connection, post};
use crate::terminal::{complain, say};

/// A CA is renewed when it has this long left, so it outlives what it issues.
const LONGEST_LIFE: Duration = Duration::from_secs(2 * 365 * 86_400);

#[derive(Args)]
pub struct Kubeconfig {
    /// The server's data directory. The server may be running
    #[arg(long, default_value = "./data", value_name = "DIR")]
    data_dir: PathBuf,
    /// The name that RBAC knows the user by
    #[arg(long, value_name = "NAME")]
    user: String,
    /// A group that the user is in. Give it once for each
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,
    /// Where the user reaches the server, by a name that its --tls-san has. By default, as in admin.kubeconfig
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// How long the certificate lasts, up to two years
    #[arg(long, default_value = "8760h", value_parser = config::positive_duration)]
    duration: Duration,
}

impl Kubeconfig {
    pub fn run(self) -> Result<()> {
        let user = self.user.trim();
        let groups: Vec<&str> = self.group.iter().map(|group| group.trim()).collect();
        for name in groups.iter().chain([&user]) {
            ensure!(
                !name.is_empty() && !name.contains(char::is_control),
                "{name:?} is not the name of a user or a group"
            );
        }
        ensure!(self.duration <= LONGEST_LIFE, "--duration must be at most two years, or 17520h");
        let admin = crate::files::read_yaml(&self.data_dir.join(transport::ADMIN_KUBECONFIG));
        let mut cluster =
            admin.context("--data-dir must be that of a server that has run")?["clusters"][0]["cluster"].clone();
        if let Some(server) = self.server.as_deref().map(str::trim) {
            ensure!(server.starts_with("https://"), "--server must begin with https://");
            cluster.set("server", server);
        }
        if let Some(group) = groups.iter().find(|group| group.contains(',')) {
            complain(format!("warning: {group:?} is taken for one group. For several, give --group once for each"));
        }
        if groups.contains(&api::request::MASTERS) {
            complain(
                "warning: RBAC cannot restrict system:masters, and only `rotate-keys` can revoke this certificate",
            );
        }
        say(transport::kubeconfig(&self.data_dir, &cluster, user, &groups, self.duration)?.trim_end());
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Step {
    /// Make new keys. The old ones still work
    Start,
    /// Stop accepting what the old keys have signed
    Finish,
}

#[derive(Args)]
pub struct RotateKeys {
    /// Which half of the rotation to do
    step: Step,
    #[command(flatten)]
    connection: Connection,
}

impl RotateKeys {
    pub async fn run(self) -> Result<()> {
        post(&self.connection.connect().await?, "KeyRotation", "", json!({ "step": format!("{:?}", self.step) }))
            .await?;
        say(match self.step {
            Step::Start => {
                "The new keys are in use, and the old ones still work. admin.kubeconfig has been renewed.\n\
                 Give every user a new kubeconfig, and every program a new token. Then run `rotate-keys finish`."
            }
            Step::Finish => "Kubeconfigs and tokens from before `rotate-keys start` no longer work.",
        });
        Ok(())
    }
}
