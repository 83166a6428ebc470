//! `plugin dev`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use app::test_server::TestServer;
use clap::Args;
use serde_json::Value;

use super::language::Language;
use super::{build, scratch, sources};
use crate::serve;
use crate::terminal::{complain, say};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const DATA_DIR: &str = ".dev";
/// Other files are left out, so that a log in the folder does not set off builds without end.
const SOURCES: [&str; 11] = ["rs", "toml", "go", "mod", "py", "txt", "ts", "js", "mjs", "json", "wit"];

#[derive(Args)]
pub struct Dev {
    /// The plugin's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The HTTPS port. By default, a free one
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    secure_port: u16,
    /// The plugin's config, in YAML or JSON. It is watched too
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Install this component too
    #[arg(long, value_name = "FILE")]
    with: Vec<PathBuf>,
    /// Let its controllers send HTTP requests to this host
    #[arg(long, value_name = "HOST:PORT")]
    allow_host: Vec<String>,
}

impl Dev {
    pub async fn run(self) -> Result<()> {
        let language = Language::of(&self.dir)?;
        serve::log_to_stderr(0, false);
        let mut options = scratch::options(&self.dir.join(DATA_DIR), self.secure_port, &self.with)?;
        options.compile_quickly = language != Language::Rust;
        let server = TestServer::start(options).await?;
        // The server keeps its keys there, and a kubebuilder project's .gitignore knows nothing of it.
        crate::files::write(&self.dir.join(DATA_DIR).join(".gitignore"), b"*\n")?;
        serve::announce(&server.running)?;
        let mut signals = serve::Signals::new()?;
        tokio::select! {
            () = self.follow(&server) => {}
            () = signals.next() => {}
        }
        server.running.stop().await;
        Ok(())
    }

    fn stamps(&self) -> sources::Stamps {
        let mut stamps = sources::stamps(&self.dir);
        stamps.retain(|(path, _)| path.extension().is_some_and(|own| SOURCES.iter().any(|source| own == *source)));
        stamps
    }

    async fn follow(&self, server: &TestServer) {
        let watched = || (self.stamps(), self.config.clone().map(sources::stamp));
        let mut built = None;
        loop {
            let seen = watched();
            match self.swap(server, &mut built).await {
                Ok(name) => say(format!("{name} is being served. Waiting for changes.")),
                Err(error) => complain(format!("error: {error:#}\nNothing was swapped. Waiting for changes.")),
            }
            while watched() == seen {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            // An editor may save in several steps.
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// `built` is the last component with its sources' stamps, so that a change of config alone builds nothing.
    async fn swap(&self, server: &TestServer, built: &mut Option<(sources::Stamps, Vec<u8>)>) -> Result<String> {
        let config = self.config.as_deref().map_or(Ok(Value::Null), crate::files::read_yaml)?;
        let stamps = self.stamps();
        let component = match built.take().filter(|(own, _)| *own == stamps) {
            Some((_, component)) => component,
            None => {
                say("Building…");
                build::component(&self.dir).await?.0
            }
        };
        Ok(server.install(&built.insert((stamps, component)).1, &config, &self.allow_host).await?)
    }
}
