//! The SQL.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, ErrorCode, OptionalExtension, params};

use super::guards::GuardTable;
use crate::{BLOB_PREFIX, Change, Entry, Error, FORMAT_VERSION, Follower, Precondition, Result, Revision, Write};

/// `counter` remembers revisions that no entry holds any more, so that none is ever used twice.
const SCHEMA: &str = "
    CREATE TABLE entries (key TEXT NOT NULL UNIQUE, revision INTEGER NOT NULL, expires INTEGER, value BLOB NOT NULL) STRICT;
    CREATE INDEX entries_by_expiry ON entries (expires) WHERE expires IS NOT NULL;
    CREATE TABLE counter (revision INTEGER NOT NULL) STRICT;
    INSERT INTO counter VALUES (1);";

/// `fullfsync` makes macOS flush the drive's cache, as `fsync` does elsewhere.
/// `temp_store` keeps `VACUUM` from writing a copy of the data outside the data directory.
const SETTINGS: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY;";

const CHECKPOINT_WRITES: Revision = 128;

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        if error.sqlite_error_code() == Some(ErrorCode::DiskFull) {
            Self::Full
        } else {
            Self::Unavailable(error.to_string())
        }
    }
}

pub struct Database {
    connection: Connection,
    revision: Revision,
    /// The revision at the last checkpoint.
    checkpointed: Revision,
    followers: Vec<Arc<dyn Follower>>,
    guards: GuardTable,
}

fn seconds_from_now(delay: Duration) -> i64 {
    (SystemTime::now() + delay).duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs().cast_signed())
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.execute_batch(SETTINGS)?;
        match connection.query_row("PRAGMA user_version", [], |row| row.get(0))? {
            0 => {
                connection.execute_batch(&format!("BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"))?
            }
            FORMAT_VERSION => {}
            other => return Err(Error::NewerFormat(other)),
        }
        let highest = "SELECT max(revision) FROM (SELECT revision FROM counter UNION ALL SELECT revision FROM entries)";
        let revision = connection.query_row(highest, [], |row| row.get(0))?;
        Ok(Self { connection, revision, checkpointed: revision, followers: Vec::new(), guards: GuardTable::default() })
    }

    pub fn select(&self, condition: &'static str, key: &str) -> Result<Vec<Entry>> {
        let mut statement =
            self.connection.prepare_cached(&format!("SELECT key, value, revision FROM entries WHERE {condition}"))?;
        let rows = statement.query_map([key], |row| {
            Ok(Entry { key: row.get(0)?, value: row.get::<_, Vec<u8>>(1)?.into(), revision: row.get(2)? })
        })?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    pub fn keys_from(&self, first: &str) -> Result<Vec<(String, Revision)>> {
        let mut statement = self.connection.prepare_cached("SELECT key, revision FROM entries WHERE key >= ?1")?;
        Ok(statement.query_map([first], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<rusqlite::Result<_>>()?)
    }

    pub fn dump(&self) -> Result<(Revision, Vec<Entry>)> {
        Ok((self.revision, self.select("key < ?1", BLOB_PREFIX)?))
    }

    pub fn skip_to(&mut self, revision: Revision) -> Result<()> {
        self.connection.execute("UPDATE counter SET revision = max(revision, ?1)", [revision])?;
        self.revision = self.revision.max(revision);
        Ok(())
    }

    pub fn size_in_bytes(&self) -> Result<i64> {
        let query = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()";
        Ok(self.connection.query_row(query, [], |row| row.get(0))?)
    }

    pub fn follow(&mut self, follower: Arc<dyn Follower>) -> Result<()> {
        follower.reset(self.revision, self.dump()?.1);
        self.followers.push(follower);
        Ok(())
    }

    pub fn reload(&mut self) -> Result<()> {
        let entries = self.dump()?.1;
        self.followers.iter().for_each(|follower| follower.reset(self.revision, entries.clone()));
        Ok(())
    }

    /// Moves everything into the main file, and rewrites that, since its free pages still hold old values.
    pub fn close(self) -> Result<()> {
        let tidied = self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE); VACUUM;");
        self.connection.close().map_err(|(_, error)| error)?;
        Ok(tidied?)
    }

    /// Moves the log into the main file. Every write waits meanwhile, so it is done often, and after the replies.
    /// SQLite would wait until it takes over ten milliseconds, inside a commit, and still does if this fails.
    pub fn checkpoint_if_due(&mut self) {
        if self.revision - self.checkpointed >= CHECKPOINT_WRITES {
            self.checkpointed = self.revision;
            let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
        }
    }

    /// Whether any entry has a time to live.
    pub fn has_expiring_entries(&self) -> Result<bool> {
        Ok(self.connection.prepare_cached("SELECT 1 FROM entries WHERE expires IS NOT NULL")?.exists([])?)
    }

    /// Deletes for the entries whose time is up.
    pub fn expired(&self) -> Result<Vec<Write>> {
        let mut statement =
            self.connection.prepare_cached("SELECT key, revision FROM entries WHERE expires < ?1 LIMIT 10000")?;
        let rows = statement.query_map([seconds_from_now(Duration::ZERO)], |row| {
            Ok(Write::delete(row.get::<_, String>(0)?, row.get(1)?))
        })?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    /// Commits all the writes in one transaction, tells the followers, and returns each write's outcome.
    pub fn commit(&mut self, writes: Vec<Write>) -> Vec<Result<Revision>> {
        if writes.is_empty() {
            return Vec::new();
        }
        let revisions = match self.transact(&writes) {
            Ok(revisions) => revisions,
            Err(error) => {
                // SQLite may already have rolled back by itself.
                let _ = self.connection.execute_batch("ROLLBACK");
                self.guards.roll_back_to(self.revision);
                return vec![Err(error); writes.len()];
            }
        };
        self.revision = revisions.iter().flatten().copied().fold(self.revision, Revision::max);
        let changes = writes.into_iter().zip(&revisions).filter(|(write, _)| !write.key.starts_with(BLOB_PREFIX));
        let changes: Vec<Change> = changes
            .filter_map(|(write, revision)| Some(Change { key: write.key, value: write.value, revision: (*revision)? }))
            .collect();
        self.followers.iter().for_each(|follower| follower.apply(self.revision, changes.clone()));
        revisions.into_iter().map(|revision| revision.ok_or(Error::Conflict)).collect()
    }

    fn all_hold(&self, preconditions: &[Precondition]) -> Result<bool> {
        for Precondition { key, revision } in preconditions {
            let mut statement = self.connection.prepare_cached("SELECT revision FROM entries WHERE key = ?1")?;
            if statement.query_row([key], |row| row.get::<_, Revision>(0)).optional()?.unwrap_or_default() != *revision
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn transact(&mut self, writes: &[Write]) -> Result<Vec<Option<Revision>>> {
        let execute = |sql: &str, values: &[&dyn rusqlite::ToSql]| self.connection.prepare_cached(sql)?.execute(values);
        execute("BEGIN IMMEDIATE", &[])?;
        let mut revisions = Vec::with_capacity(writes.len());
        let mut next = self.revision + 1;
        for Write { key, value, expected, ttl, preconditions, guards } in writes {
            let expires = ttl.map(seconds_from_now);
            let changed = match (value.as_deref(), expected) {
                _ if !self.guards.admits(guards) || !self.all_hold(preconditions)? => 0,
                (None, _) => execute("DELETE FROM entries WHERE key = ?1 AND revision = ?2", params![key, expected])?,
                (Some(value), 0) => execute(
                    "INSERT OR IGNORE INTO entries VALUES (?1, ?2, ?3, ?4)",
                    params![key, next, expires, value],
                )?,
                (Some(value), _) => execute(
                    "UPDATE entries SET revision = ?2, expires = ?3, value = ?4 WHERE key = ?1 AND revision = ?5",
                    params![key, next, expires, value, expected],
                )?,
            };
            if changed == 1 {
                self.guards.record(guards, next);
            }
            revisions.push((changed == 1).then_some(next));
            next += i64::from(changed == 1);
        }
        if writes.iter().any(|write| write.value.is_none()) {
            execute("UPDATE counter SET revision = ?1", params![next - 1])?;
        }
        execute("COMMIT", &[]).map_err(|error| match Error::from(error) {
            Error::Unavailable(cause) => Error::Unconfirmed(cause),
            other => other,
        })?;
        Ok(revisions)
    }
}
