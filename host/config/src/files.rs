//! Files that the operator gives us, and files that we keep.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;

use crate::SetupError;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// A value that follows the files that it was read from.
pub type Reloading<T> = Arc<ArcSwap<T>>;

/// A file's contents, less any byte order mark.
pub fn read(path: &Path) -> Result<Vec<u8>, SetupError> {
    let bytes = std::fs::read(path).map_err(|error| SetupError::about(path.display(), error))?;
    Ok(bytes.strip_prefix(b"\xEF\xBB\xBF").map(<[u8]>::to_vec).unwrap_or(bytes))
}

/// Parses the files now, and again whenever they change. If they go bad, the last good value stays.
pub fn reloading<T: Send + Sync + 'static, const N: usize>(
    paths: [&Path; N],
    parse: impl Fn([&[u8]; N]) -> Result<T, String> + Send + 'static,
) -> Result<Reloading<T>, SetupError> {
    let names = paths.map(|path| path.display().to_string()).join(" and ");
    let paths = paths.map(PathBuf::from);
    let shown = names.clone();
    let read_all = move || paths.iter().map(|path| read(path).map_err(|error| error.0)).collect::<Result<Vec<_>, _>>();
    let load = move |contents: &Result<Vec<Vec<u8>>, String>| {
        let contents = contents.as_ref().map_err(|error| SetupError(error.clone()))?;
        parse(std::array::from_fn(|index| contents[index].as_slice()))
            .map_err(|problem| SetupError::about(&names, problem))
    };
    let mut seen = read_all();
    let value = Arc::new(ArcSwap::from_pointee(load(&seen)?));
    let slot = Arc::downgrade(&value);
    tokio::spawn(async move {
        let mut previous = seen.clone();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let Some(slot) = slot.upgrade() else { return };
            // A file must read the same twice, so that one caught half written is not taken for the whole.
            let now = read_all();
            if std::mem::replace(&mut previous, now.clone()) == now && std::mem::replace(&mut seen, now) != seen {
                match load(&seen) {
                    Ok(fresh) => {
                        slot.store(Arc::new(fresh));
                        tracing::info!(file = shown, "reloaded");
                    }
                    Err(error) => tracing::warn!(cause = error.0, "cannot reload a file; keeping what it held before"),
                }
            }
        }
    });
    Ok(value)
}

/// Replaces a file atomically with one that only its owner can read.
pub fn write_private(path: &Path, contents: &str) -> Result<(), SetupError> {
    let write = || {
        let partial = path.with_extension("partial");
        let mut file =
            std::fs::OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&partial)?;
        file.write_all(contents.as_bytes())?;
        file.sync_all()?;
        std::fs::rename(partial, path)
    };
    write().map_err(|error| SetupError::about(path.display(), error))
}
