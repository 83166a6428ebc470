//! A backup: lines of JSON that hold a whole store, and go back into either kind. `docs/reference/storage.md` has the format.

use std::io::BufRead;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::{Entry, FORMAT_VERSION, Revision, Store, Write, revision_after_restore};

/// Present from the start of a restore to its end. No server starts on a store that has it.
pub const RESTORING_KEY: &str = "internal.wasm-apiserver.io/restores/unfinished";
/// The largest value is 1.5 MiB, and escaping can double it.
const LINE_BYTES: u64 = 8 << 20;
const WRITES_AT_ONCE: usize = 64;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Line {
    Start { format: i64, revision: Revision },
    Text { key: String, value: String },
    Base64 { key: String, value: String },
    End { entries: usize },
}

impl Line {
    pub fn of(Entry { key, value, .. }: Entry) -> Self {
        match std::str::from_utf8(&value).ok().filter(|text| !text.contains(|c: char| c.is_control() && c != '\n')) {
            Some(text) => Self::Text { key, value: text.into() },
            None => Self::Base64 { key, value: BASE64_STANDARD.encode(value) },
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = serde_json::to_vec(self).expect("strings and numbers always encode");
        bytes.push(b'\n');
        bytes
    }
}

/// The entries of an archive. It ends with an error unless the archive was whole.
pub struct Reader<R> {
    source: R,
    pub revision: Revision,
    pub entries: usize,
    is_done: bool,
}

impl<R: BufRead> Reader<R> {
    pub fn open(source: R) -> Result<Self, String> {
        let mut reader = Self { source, revision: 0, entries: 0, is_done: false };
        match reader.line() {
            Ok(Line::Start { format, .. }) if format > FORMAT_VERSION => {
                Err(crate::Error::NewerFormat(format).to_string())
            }
            Ok(Line::Start { revision, .. }) => Ok(Self { revision, ..reader }),
            _ => Err("it is not an archive from `wasm-apiserver backup`".into()),
        }
    }

    fn line(&mut self) -> Result<Line, String> {
        let mut bytes = Vec::new();
        std::io::Read::take(&mut self.source, LINE_BYTES)
            .read_until(b'\n', &mut bytes)
            .map_err(|error| error.to_string())?;
        serde_json::from_slice(&bytes).map_err(|_| "a line is missing or malformed".into())
    }

    fn entry(&mut self) -> Result<Option<Write>, String> {
        let (key, value) = match self.line()? {
            Line::Text { key, value } => (key, value.into_bytes()),
            Line::Base64 { key, value } => (key, BASE64_STANDARD.decode(value).map_err(|error| error.to_string())?),
            // Reading on to the end is what has a decompressor check its sum.
            Line::End { entries }
                if entries == self.entries && self.source.fill_buf().map_err(|error| error.to_string())?.is_empty() =>
            {
                return Ok(None);
            }
            _ => return Err("its entries do not add up".into()),
        };
        self.entries += 1;
        Ok(Some(Write::put(key, value, 0)))
    }
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = Result<Write, String>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = (!self.is_done)
            .then(|| self.entry())?
            .map_err(|cause| format!("it is damaged or cut short after {} entries: {cause}", self.entries));
        self.is_done = !matches!(next, Ok(Some(_)));
        next.transpose()
    }
}

/// Fills an empty store, or one in which a restore was interrupted. `adapt` may change or drop each write.
pub async fn restore(
    store: &dyn Store,
    mut archive: Reader<impl BufRead>,
    adapt: impl Fn(Write) -> Option<Write>,
) -> Result<usize, String> {
    let failed = |error: crate::Error| error.to_string();
    let present = store.dump().await.map_err(failed)?.1.into_iter().map(|entry| (entry.key, entry.revision));
    let present: Vec<_> = present.chain(store.blobs().await.map_err(failed)?).collect();
    if !present.is_empty() && !present.iter().any(|(key, _)| key == RESTORING_KEY) {
        return Err("the store is not empty: restore into a new --data-dir or --etcd-prefix".into());
    }
    for (key, revision) in present.into_iter().filter(|(key, _)| key != RESTORING_KEY) {
        store.commit(Write::delete(key, revision)).await.map_err(failed)?;
    }
    store.skip_to(revision_after_restore(archive.revision)).await.map_err(failed)?;
    let mark = store.get(RESTORING_KEY).await.map_err(failed)?.map_or(0, |entry| entry.revision);
    let mark = store.commit(Write::put(RESTORING_KEY, "{}", mark)).await.map_err(failed)?;

    loop {
        let batch: Vec<Write> = archive.by_ref().take(WRITES_AT_ONCE).collect::<Result<_, _>>()?;
        if batch.is_empty() {
            return store.commit(Write::delete(RESTORING_KEY, mark)).await.map(|_| archive.entries).map_err(failed);
        }
        let commits = batch.into_iter().filter_map(&adapt).map(|write| store.commit(write));
        futures::future::try_join_all(commits).await.map_err(failed)?;
    }
}
