//! `backup` and `restore`.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use futures::TryStreamExt;
use store::archive::Reader as Archive;

use crate::operator::Connection;
use crate::terminal::{during, say};

#[derive(Args)]
pub struct Backup {
    /// Where to write it. It holds every Secret and the server's keys, and only you will be able to read it
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub struct Restore {
    /// An archive from `backup`
    file: PathBuf,
    #[command(flatten)]
    storage: config::StorageOptions,
}

fn open(path: &Path) -> Result<Archive<impl BufRead + use<>>> {
    Archive::open(BufReader::new(GzDecoder::new(File::open(path)?))).map_err(anyhow::Error::msg)
}

/// Reads an archive through. Returns its revision, and how many entries it has.
fn verify(path: &Path) -> Result<(i64, usize)> {
    let mut archive = open(path)?;
    archive.try_for_each(|entry| entry.map(drop)).map_err(anyhow::Error::msg)?;
    Ok((archive.revision, archive.entries))
}

impl Backup {
    /// An earlier archive of the same name is only replaced by a whole one.
    pub async fn run(self) -> Result<()> {
        let client = self.connection.connect().await?;
        let shown = || self.file.display().to_string();
        let folder = std::path::absolute(&self.file)?.parent().map(PathBuf::from).with_context(shown)?;
        let partial = tempfile::NamedTempFile::new_in(folder).with_context(shown)?;
        let download = async {
            let mut reply = std::pin::pin!(client.stream(http::BACKUP_PATH).await?);
            let mut encoder = GzEncoder::new(partial.as_file(), Compression::fast());
            while let Some(piece) = reply.try_next().await.context("the server broke off")? {
                encoder.write_all(&piece).with_context(shown)?;
            }
            encoder.finish().and_then(File::sync_all).with_context(shown)
        };
        during("Backing up", download).await?;
        let (revision, entries) = verify(partial.path()).context("the server's reply")?;
        partial.persist(&self.file).with_context(shown)?;
        say(format!("Wrote {} with {entries} entries, at revision {revision}.", shown()));
        Ok(())
    }
}

impl Restore {
    pub async fn run(self) -> Result<()> {
        verify(&self.file).with_context(|| self.file.display().to_string())?;
        let entries = during("Restoring", app::restore(&self.storage, open(&self.file)?)).await?;
        say(format!("Restored {entries} entries. Start the server with the same storage flags."));
        Ok(())
    }
}
