//! `plugin test`.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use app::test_server::{Findings, TestServer};
use clap::Args;
use serde_json::Value;

use super::cases::{self, Case};
use super::language::Language;
use super::{build, scratch};
use crate::terminal::say;

#[derive(Args)]
pub struct Test {
    /// The plugin's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Test this component, and build nothing
    #[arg(long, value_name = "FILE")]
    component: Option<PathBuf>,
    /// Install this component too, such as the one whose resources a policy is about
    #[arg(long, value_name = "FILE")]
    with: Vec<PathBuf>,
    /// Let it send HTTP requests to this host, such as a mock that you run
    #[arg(long, value_name = "HOST:PORT")]
    allow_host: Vec<String>,
    /// Run only the cases whose names contain this
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Run the plugin's unit tests, with cargo, go test, pytest or Node.js, in place of its cases
    #[arg(long, conflicts_with_all = ["component", "with", "only", "allow_host"])]
    unit: bool,
}

fn read_cases(dir: &Path) -> Result<Vec<Case>> {
    let is_yaml = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
    let mut paths: Vec<PathBuf> = std::fs::read_dir(dir.join("tests"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(is_yaml)
        .collect();
    paths.sort();
    let files = paths.iter().map(|path| cases::read(path).with_context(|| path.display().to_string()));
    Ok(files.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// Prints one result, and returns whether it is a pass.
fn report(name: &str, failure: Option<String>) -> bool {
    say(format!("{} {name}", if failure.is_some() { "FAIL" } else { "ok  " }));
    failure.iter().flat_map(|text| text.lines()).for_each(|line| say(format!("       {line}")));
    failure.is_none()
}

fn report_findings(Findings { subject, generated, valid, failure }: Findings) -> bool {
    let name = match valid {
        _ if failure.is_some() => format!("{subject}: generated objects"),
        0 => format!(
            "{subject}: defaults are stable. No object was valid, so conversion is unchecked: add a case with one"
        ),
        _ => {
            format!("{subject}: defaults are stable, and conversions round-trip ({valid} valid objects of {generated})")
        }
    };
    report(
        &name,
        failure.map(|(problem, object)| {
            format!("{problem}\n{}", api::encoding::yaml::encode(&object).unwrap_or_default())
        }),
    )
}

impl Test {
    pub async fn run(self) -> Result<()> {
        if self.unit {
            return Language::of(&self.dir)?.unit_test(&std::path::absolute(&self.dir)?);
        }
        let mut cases = read_cases(&self.dir)?;
        if let Some(part) = &self.only {
            cases.retain(|case| case.name.contains(part));
            anyhow::ensure!(!cases.is_empty(), "no case's name contains {part:?}");
        }
        let component = match &self.component {
            Some(path) => std::fs::read(path).with_context(|| path.display().to_string())?,
            None => build::component(&self.dir).await?.0,
        };
        static IS_MUTED: AtomicBool = AtomicBool::new(false);
        crate::serve::log_plugins_to_stderr(&IS_MUTED);
        let data_dir = tempfile::tempdir()?;
        let mut options = scratch::options(data_dir.path(), 0, &self.with)?;
        options.compile_quickly = scratch::compiler_for(&component) == runtime::Compiler::Quick;
        options.disable_garbage_collector = true;
        options.disable_plugin_controllers = true;
        let mut server = TestServer::start(options).await?;

        let mut passes = Vec::new();
        let mut installed = None;
        for case in &cases {
            let outcome = async {
                if installed.take() != Some(&case.config) {
                    server.install(&component, &case.config, &self.allow_host).await.context("config")?;
                }
                installed = Some(&case.config);
                case.run(&mut server).await
            };
            passes.push(report(&case.name, outcome.await.unwrap_or_else(|error| Some(format!("{error:#}")))));
            server.clear().await?;
        }
        if self.only.is_none() {
            // Hundreds of generated objects would bury the report, which has a crash's message anyway.
            IS_MUTED.store(true, Ordering::Relaxed);
            let name = server.install(&component, &Value::Null, &[]).await?;
            let samples: Vec<Value> = cases.iter().flat_map(Case::objects).cloned().collect();
            passes.extend(server.check_properties(&name, &samples).await?.into_iter().map(report_findings));
        }
        for resource in server.unserved().iter().filter(|_| self.only.is_none()) {
            say(format!("warning: a controller needs {resource}, which no case has: is that its plural name?"));
        }
        server.running.stop().await;
        match passes.iter().filter(|passed| !**passed).count() {
            _ if passes.is_empty() => {
                bail!("there is nothing to test: put cases in {}", self.dir.join("tests/cases.yaml").display())
            }
            0 => say(format!("All {} passed.", passes.len())),
            failed => bail!("{failed} of {} failed", passes.len()),
        }
        Ok(())
    }
}
