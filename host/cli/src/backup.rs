//! `backup` and `restore`.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use client::{Client, Retries};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use futures::TryStreamExt;
use store::archive::Reader as Archive;

use crate::operator::Connection;
use crate::terminal::{complain, during, say};

const NAME_PREFIX: &str = "wasm-apiserver-";

#[derive(Args)]
pub struct Backup {
    /// Where to write it, or - for standard output. It holds every Secret and the server's keys, and only you will be able to read it
    file: PathBuf,
    /// Take FILE for a directory. Name the archive there by the time, and keep only this many
    #[arg(long, value_name = "COUNT")]
    keep: Option<NonZeroUsize>,
    /// Reach the cluster that this pod runs in, as its service account
    #[arg(long, conflicts_with_all = ["kubeconfig", "context"])]
    in_cluster: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub struct Restore {
    /// An archive from `backup`, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    storage: config::StorageOptions,
}

fn open(path: &Path) -> Result<Archive<impl BufRead + use<>>> {
    Archive::open(BufReader::new(GzDecoder::new(File::open(path)?))).map_err(anyhow::Error::msg)
}

/// Reads an archive through. Returns its revision, and how many entries it has.
fn verify(mut archive: Archive<impl BufRead>) -> Result<(i64, usize)> {
    archive.try_for_each(|entry| entry.map(drop)).map_err(anyhow::Error::msg)?;
    Ok((archive.revision, archive.entries))
}

/// Writes the archive as it arrives, and returns its revision and how many entries it has. It fails unless it is whole.
async fn download(client: &Client, target: impl Write) -> Result<(i64, usize)> {
    let reply = match client.stream(http::BACKUP_PATH).await {
        // This may be kube-apiserver, with the server behind it.
        Err(status) if status.is_not_found() || (status.code == 403 && status.message.contains(http::BACKUP_PATH)) => {
            client.stream(&format!("{}?watch=true", http::BACKUP_RESOURCE_PATH)).await?
        }
        reply => reply?,
    };
    let (for_check, mut to_check) = std::io::pipe()?;
    let check =
        tokio::task::spawn_blocking(|| verify(Archive::open(BufReader::new(for_check)).map_err(anyhow::Error::msg)?));
    let mut reply = std::pin::pin!(reply);
    let mut encoder = GzEncoder::new(target, Compression::fast());
    while let Some(piece) = reply.try_next().await.context("the server broke off")? {
        encoder.write_all(&piece)?;
        // If this fails, the check has ended, and says why.
        if to_check.write_all(&piece).is_err() {
            break;
        }
    }
    drop(to_check);
    let summary = check.await?.context("the server's reply")?;
    encoder.finish()?.flush()?;
    Ok(summary)
}

impl Backup {
    pub async fn run(self) -> Result<()> {
        let client = match self.in_cluster {
            true => Client::in_cluster(Retries::WhenInvited)?,
            false => self.connection.connect().await?,
        };
        if let Some(keep) = self.keep {
            ensure!(self.file.is_dir(), "{} must be a directory that exists, for --keep", self.file.display());
            let name = format!("{NAME_PREFIX}{}.gz", api::time::micros(chrono::Utc::now()).replace(':', "-"));
            save(&client, &self.file.join(name)).await?;
            return prune(&self.file, keep.get()).with_context(|| self.file.display().to_string());
        }
        if self.file == Path::new("-") {
            ensure!(!std::io::stdout().is_terminal(), "an archive is not text: send it to a file or a pipe");
            let (revision, entries) = during("Backing up", download(&client, std::io::stdout())).await?;
            complain(format!("Wrote {entries} entries, at revision {revision}."));
            return Ok(());
        }
        ensure!(!self.file.is_dir(), "{} is a directory: name a file in it, or pass --keep", self.file.display());
        save(&client, &self.file).await
    }
}

fn prune(dir: &Path, keep: usize) -> std::io::Result<()> {
    let mut names = std::fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name())).collect::<std::io::Result<Vec<_>>>()?;
    names.retain(|name| name.to_str().is_some_and(|name| name.starts_with(NAME_PREFIX) && name.ends_with("Z.gz")));
    names.sort();
    names.iter().rev().skip(keep).try_for_each(|name| std::fs::remove_file(dir.join(name)))
}

/// An earlier archive of the same name is only replaced by a whole one.
async fn save(client: &Client, file: &Path) -> Result<()> {
    let shown = || file.display().to_string();
    let folder = std::path::absolute(file)?.parent().map(PathBuf::from).with_context(shown)?;
    let partial = tempfile::NamedTempFile::new_in(folder).with_context(shown)?;
    let (revision, entries) = during("Backing up", download(client, partial.as_file())).await?;
    partial.as_file().sync_all().with_context(shown)?;
    partial.persist(file).with_context(shown)?;
    say(format!("Wrote {} with {entries} entries, at revision {revision}.", shown()));
    Ok(())
}

impl Restore {
    pub async fn run(self) -> Result<()> {
        ensure!(!self.file.is_dir(), "{} is a directory: name an archive in it", self.file.display());
        // It is read twice, and a pipe can be read only once.
        let piped = (self.file == Path::new("-")).then(tempfile::NamedTempFile::new).transpose()?;
        piped.iter().try_for_each(|copy| std::io::copy(&mut std::io::stdin(), &mut copy.as_file()).map(drop))?;
        let path = piped.as_ref().map_or(&*self.file, |copy| copy.path());
        open(path).and_then(verify).with_context(|| self.file.display().to_string())?;
        let entries = during("Restoring", app::restore(&self.storage, open(path)?)).await?;
        say(format!("Restored {entries} entries. Start the server with the same storage flags."));
        say("To keep old kubeconfigs working, first copy the old server's *-ca.* files into the data directory.");
        Ok(())
    }
}
