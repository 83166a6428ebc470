//! The audit log's file. `audit.log` is rotated to `audit-2026-01-31T12-00-00.000.log`, as on kube-apiserver.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::Duration;

use chrono::{NaiveDateTime, TimeDelta, Utc};
use config::AuditOptions;
use model::Outage;

const TIME_FORMAT: &str = "%Y-%m-%dT%H-%M-%S%.3f";
const DEFAULT_MEGABYTES: u32 = 100;
/// Files grow old on a quiet server too.
const TIDY_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
pub struct Rotation {
    max_bytes: u64,
    max_backups: Option<usize>,
    max_age: Option<TimeDelta>,
    compresses: bool,
}

impl Rotation {
    /// None if no flag asks for it: something else may be rotating the file.
    pub fn of(options: &AuditOptions) -> Option<Self> {
        let AuditOptions { audit_log_maxsize: size, audit_log_maxbackup: backups, audit_log_maxage: age, .. } =
            *options;
        let compresses = options.audit_log_compress == Some(true);
        (size.is_some() || backups.is_some() || age.is_some() || compresses).then(|| Self {
            max_bytes: u64::from(size.filter(|size| *size > 0).unwrap_or(DEFAULT_MEGABYTES)) << 20,
            max_backups: backups.filter(|count| *count > 0),
            max_age: age.filter(|days| *days > 0).map(|days| TimeDelta::days(days.into())),
            compresses,
        })
    }

    /// Deletes the rotated files that are too many or too old, and compresses the rest.
    fn tidy(self, path: &Path) -> io::Result<()> {
        let (prefix, suffix) = name_parts(path);
        let mut backups = Vec::new();
        for entry in fs::read_dir(path.parent().unwrap_or(path))? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let stamp = name.trim_end_matches(".gz").strip_prefix(&prefix).and_then(|rest| rest.strip_suffix(&suffix));
            backups.extend(stamp.and_then(|stamp| NaiveDateTime::parse_from_str(stamp, TIME_FORMAT).ok()));
        }
        backups.sort_by(|a, b| b.cmp(a));
        backups.dedup();
        for (newer, time) in backups.into_iter().enumerate() {
            let plain = backup_path(path, time);
            let compressed = plain.with_added_extension("gz");
            let is_old = self.max_age.is_some_and(|age| Utc::now().naive_utc() - time > age);
            if is_old || self.max_backups.is_some_and(|most| newer >= most) {
                [plain, compressed].iter().filter(|path| path.exists()).try_for_each(fs::remove_file)?;
            } else if self.compresses && plain.exists() {
                let target = File::options().write(true).create(true).truncate(true).mode(0o600).open(compressed)?;
                let mut encoder = flate2::write::GzEncoder::new(target, flate2::Compression::fast());
                io::copy(&mut File::open(&plain)?, &mut encoder)?;
                encoder.finish()?.sync_all()?;
                fs::remove_file(plain)?;
            }
        }
        Ok(())
    }

    /// Tidies on a thread of its own, now and whenever it is told to, until the sender is dropped.
    fn keep_tidying(self, path: PathBuf) -> io::Result<SyncSender<()>> {
        let (sender, receiver) = mpsc::sync_channel(1);
        std::thread::Builder::new().name("audit-rotation".into()).spawn(move || {
            let outage = Outage::of("the audit log's rotated files");
            loop {
                outage.note(&self.tidy(&path));
                if receiver.recv_timeout(TIDY_INTERVAL) == Err(RecvTimeoutError::Disconnected) {
                    return;
                }
            }
        })?;
        Ok(sender)
    }
}

/// What a rotated file's name has before and after its time.
fn name_parts(path: &Path) -> (String, String) {
    let extension = path.extension().map(|extension| format!(".{}", extension.display()));
    (format!("{}-", path.file_stem().unwrap_or_default().display()), extension.unwrap_or_default())
}

fn backup_path(path: &Path, time: NaiveDateTime) -> PathBuf {
    let (prefix, suffix) = name_parts(path);
    path.with_file_name(format!("{prefix}{}{suffix}", time.format(TIME_FORMAT)))
}

pub struct LogFile {
    path: PathBuf,
    file: File,
    size: u64,
    /// The size to rotate at, and who tidies up after that.
    rotation: Option<(u64, SyncSender<()>)>,
    last_rotated: NaiveDateTime,
    outage: Outage,
}

fn append_to(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

impl LogFile {
    pub fn open(path: &Path, rotation: Option<Rotation>) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let file = append_to(&path)?;
        let start = |rotation: Rotation| rotation.keep_tidying(path.clone()).map(|tidier| (rotation.max_bytes, tidier));
        Ok(Self {
            rotation: rotation.map(start).transpose()?,
            size: file.metadata()?.len(),
            last_rotated: NaiveDateTime::MIN,
            outage: Outage::of("the rotation of the audit log"),
            path,
            file,
        })
    }

    fn rotate(&mut self) -> io::Result<()> {
        // Two rotations in one millisecond must not share a name.
        self.last_rotated = Utc::now().naive_utc().max(self.last_rotated + TimeDelta::milliseconds(1));
        if self.path.exists() {
            fs::rename(&self.path, backup_path(&self.path, self.last_rotated))?;
        }
        self.file = append_to(&self.path)?;
        self.size = 0;
        // If the channel is full, a round is due anyway.
        let _ = self.rotation.as_ref().map(|(_, tidier)| tidier.try_send(()));
        Ok(())
    }
}

/// Each write is one event, which is never split between files. If a rotation fails, the file grows on.
impl Write for LogFile {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        if self.size > 0 && self.rotation.as_ref().is_some_and(|(most, _)| self.size + event.len() as u64 > *most) {
            let outcome = self.rotate();
            self.outage.note(&outcome);
        }
        self.size += event.len() as u64;
        self.file.write_all(event).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
