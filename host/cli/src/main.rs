//! The `wasm-apiserver` command.

mod author;
mod backup;
mod envtest;
mod files;
mod keys;
mod operator;
#[cfg(test)]
mod reference;
mod serve;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Run the API server
    Serve(Box<serve::Serve>),
    /// Write, install and operate plugins
    #[command(subcommand)]
    Plugin(Plugin),
    /// Save everything that a running server stores, plugins included
    Backup(backup::Backup),
    /// Load a backup into an empty data directory or etcd prefix
    Restore(backup::Restore),
    /// Print a kubeconfig with a new client certificate, for a user of a standalone server
    Kubeconfig(keys::Kubeconfig),
    /// Replace the server's CAs and its key for tokens, with no outage
    RotateKeys(keys::RotateKeys),
    /// Write programs that controller-runtime's envtest runs in place of kube-apiserver and etcd
    Envtest(envtest::Envtest),
    #[command(name = envtest::STAND_IN_COMMAND, hide = true, subcommand)]
    StandIn(envtest::StandIn),
    /// Print a shell's completion script
    Completion {
        /// The shell to print it for
        shell: clap_complete::Shell,
    },
    #[command(name = runtime::COMPILE_COMMAND, hide = true)]
    Compile {
        output: PathBuf,
        #[arg(long)]
        quick: bool,
    },
}

#[derive(Subcommand)]
enum Plugin {
    #[command(flatten)]
    Operator(Box<operator::Command>),
    #[command(flatten)]
    Author(author::Command),
}

fn block_on(task: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(fairness::STACK_BYTES).build()?;
    let outcome = runtime.block_on(task);
    runtime.shutdown_background();
    outcome
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(serve) => {
            fairness::take_short_turns();
            block_on(serve.run())
        }
        Command::Plugin(Plugin::Operator(command)) => block_on(command.run()),
        Command::Plugin(Plugin::Author(command)) => block_on(command.run()),
        Command::Backup(backup) => block_on(backup.run()),
        Command::Restore(restore) => block_on(restore.run()),
        Command::Kubeconfig(kubeconfig) => kubeconfig.run(),
        Command::RotateKeys(rotate) => block_on(rotate.run()),
        Command::Envtest(envtest) => block_on(envtest.run()),
        Command::StandIn(stand_in) => block_on(stand_in.run()),
        Command::Compile { output, quick } => {
            let compiler = if quick { runtime::Compiler::Quick } else { runtime::Compiler::Optimizing };
            runtime::compile_in_this_process(&output, compiler).map_err(anyhow::Error::msg)
        }
        Command::Completion { shell } => {
            clap_complete::generate(shell, &mut Command::command(), "wasm-apiserver", &mut std::io::stdout());
            Ok(())
        }
    };
    outcome.map_or_else(
        |error| {
            terminal::complain(format!("error: {error:#}"));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
