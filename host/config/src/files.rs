//! Files that the operator gives us, and files that we keep.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::SetupError;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Whether what each followed file now holds is in use, by name.
static IN_USE: Mutex<BTreeMap<String, bool>> = Mutex::new(BTreeMap::new());

/// Notes whether what a file holds is in use, or with None, that it is no longer followed.
pub fn note_in_use(name: String, is_in_use: Option<bool>) {
    match is_in_use {
        Some(is_in_use) => IN_USE.lock().insert(name, is_in_use),
        None => IN_USE.lock().remove(&name),
    };
}

pub fn in_use() -> BTreeMap<String, bool> {
    IN_USE.lock().clone()
}

/// A value that follows the files that it was read from.
pub type Reloading<T> = Arc<ArcSwap<T>>;

/// A file's contents, less any byte order mark.
pub fn read(path: &Path) -> Result<Vec<u8>, SetupError> {
    let bytes = std::fs::read(path).map_err(|error| SetupError::about(path.display(), error))?;
    Ok(bytes.strip_prefix(b"\xEF\xBB\xBF").map(<[u8]>::to_vec).unwrap_or(bytes))
}

type Contents = Result<Vec<Vec<u8>>, String>;

/// Files that make one value.
struct Files<P, const N: usize> {
    paths: [PathBuf; N],
    parse: P,
    /// What they held when they were last parsed.
    seen: Contents,
}

impl<T, P: Fn([&[u8]; N]) -> Result<T, String>, const N: usize> Files<P, N> {
    fn open(paths: [&Path; N], parse: P) -> Self {
        let files = Self { paths: paths.map(PathBuf::from), parse, seen: Ok(Vec::new()) };
        Self { seen: files.read(), ..files }
    }

    fn names(&self) -> String {
        self.paths.each_ref().map(|path| path.display().to_string()).join(" and ")
    }

    fn read(&self) -> Contents {
        self.paths.iter().map(|path| read(path).map_err(|error| error.0)).collect()
    }

    fn value(&self) -> Result<T, SetupError> {
        let contents = self.seen.as_ref().map_err(|error| SetupError(error.clone()))?;
        (self.parse)(std::array::from_fn(|index| contents[index].as_slice()))
            .map_err(|problem| SetupError::about(self.names(), problem))
    }

    /// Hands each new value to `publish`, for as long as `is_wanted`.
    async fn follow(mut self, is_wanted: impl Fn() -> bool, publish: impl Fn(T)) {
        let mut previous = self.seen.clone();
        note_in_use(self.names(), Some(true));
        while is_wanted() {
            tokio::time::sleep(POLL_INTERVAL).await;
            // A file must read the same twice, so that one caught half written is not taken for the whole.
            let now = self.read();
            if std::mem::replace(&mut previous, now.clone()) != now || now == self.seen {
                continue;
            }
            self.seen = now;
            let value = self.value();
            note_in_use(self.names(), Some(value.is_ok()));
            match value {
                Ok(fresh) => {
                    publish(fresh);
                    tracing::info!(file = self.names(), "reloaded");
                }
                Err(error) => tracing::warn!(cause = error.0, "cannot reload a file; keeping what it held before"),
            }
        }
        note_in_use(self.names(), None);
    }
}

/// Parses the files now, and again whenever they change. If they go bad, the last good value stays.
pub fn reloading<T: Send + Sync + 'static, const N: usize>(
    paths: [&Path; N],
    parse: impl Fn([&[u8]; N]) -> Result<T, String> + Send + 'static,
) -> Result<Reloading<T>, SetupError> {
    let files = Files::open(paths, parse);
    let value = Arc::new(ArcSwap::from_pointee(files.value()?));
    let slot = value.clone();
    tokio::spawn(
        async move { files.follow(|| Arc::strong_count(&slot) > 1, |fresh| slot.store(Arc::new(fresh))).await },
    );
    Ok(value)
}

/// As [`reloading`], for a reader that has to act on each change.
pub fn watched<T: Send + Sync + 'static, const N: usize>(
    paths: [&Path; N],
    parse: impl Fn([&[u8]; N]) -> Result<T, String> + Send + 'static,
) -> Result<watch::Receiver<Arc<T>>, SetupError> {
    let files = Files::open(paths, parse);
    let (sender, receiver) = watch::channel(Arc::new(files.value()?));
    tokio::spawn(async move {
        files.follow(|| !sender.is_closed(), |fresh| drop(sender.send_replace(Arc::new(fresh)))).await
    });
    Ok(receiver)
}

/// Replaces a file atomically with one that only its owner can read.
pub fn write_private(path: &Path, contents: &str) -> Result<(), SetupError> {
    let partial = path.with_extension("partial");
    let write = || {
        let mut file =
            std::fs::OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&partial)?;
        file.write_all(contents.as_bytes())?;
        file.sync_all()?;
        std::fs::rename(&partial, path)
    };
    write()
        .inspect_err(|_| drop(std::fs::remove_file(&partial)))
        .map_err(|error| SetupError::about(path.display(), error))
}
