//! The commands for plugin authors. They need no server.

mod build;
mod cases;
pub mod crds;
mod dev;
mod from_crd;
mod inspect;
mod language;
mod scaffold;
mod scratch;
mod sources;
mod test;

use std::path::PathBuf;

use clap::Subcommand;

pub use self::inspect::describe_with;
use self::language::{Language, Template};

#[derive(Subcommand)]
pub enum Command {
    /// Write a small working plugin, named and grouped after DIR
    New {
        /// The folder to write it in
        dir: PathBuf,
        #[arg(long, default_value = "rust")]
        lang: Language,
        /// What kind of plugin to write
        #[arg(long, default_value = "api", conflicts_with = "from_crd")]
        template: Template,
        /// Serve the same API as this CustomResourceDefinition, or as the several in this file
        #[arg(long, value_name = "FILE")]
        from_crd: Option<PathBuf>,
        /// Make the kubebuilder project in DIR a plugin, by adding plugin.go to it
        #[arg(long, conflicts_with_all = ["template", "from_crd"])]
        from_kubebuilder: bool,
    },
    /// Build a plugin into a component, and check its manifest
    Build {
        /// The plugin's folder
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// By default, DIR/NAME.wasm
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Build a plugin, run the cases in DIR/tests/*.yaml, and check its defaults and conversions on generated objects
    Test(test::Test),
    /// Show a local component's resources, hooks, controllers, grants and size
    Inspect {
        /// The component: a .wasm file
        file: PathBuf,
        /// Print its resources as CustomResourceDefinitions, for client generators and editors
        #[arg(long)]
        crds: bool,
    },
    /// Serve a plugin on a scratch server, and rebuild and swap it whenever a file is saved
    Dev(dev::Dev),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::New { dir, from_kubebuilder: true, .. } => scaffold::adapt_kubebuilder(&dir).await,
            Self::New { dir, lang, template, from_crd, .. } => scaffold::run(&dir, lang, template, from_crd.as_deref()),
            Self::Build { dir, output } => build::run(&dir, output).await,
            Self::Test(test) => test.run().await,
            Self::Inspect { file, crds } => inspect::run(&file, crds).await,
            Self::Dev(dev) => dev.run().await,
        }
    }
}
