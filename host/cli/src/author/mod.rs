//! The commands for plugin authors. They need no server.

mod build;
mod inspect;
mod scaffold;

use std::path::PathBuf;

use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Write a small working Rust plugin, named and grouped after DIR
    New { dir: PathBuf },
    /// Build a Rust plugin into a component, and check its manifest
    Build {
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// By default, DIR/NAME.wasm
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Show a local component's resources, hooks, grants and size
    Inspect { file: PathBuf },
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::New { dir } => scaffold::run(&dir),
            Self::Build { dir, output } => build::run(&dir, output).await,
            Self::Inspect { file } => inspect::run(&file).await,
        }
    }
}
