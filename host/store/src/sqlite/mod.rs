//! The embedded store. One thread owns the database, and writes that arrive together share one commit.

mod batch;
mod database;
mod guards;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::oneshot;

use self::batch::Batcher;
use self::database::Database;
use crate::{BLOB_PREFIX, Entry, Error, Follower, Result, Revision, Store, Write};

const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);

enum Job {
    Commit(Write, oneshot::Sender<Result<Revision>>),
    Run(Box<dyn FnOnce(&mut Database) + Send>),
    Close(oneshot::Sender<Result<()>>),
}

pub struct Sqlite {
    jobs: Arc<Batcher>,
}

impl Drop for Sqlite {
    fn drop(&mut self) {
        self.jobs.close();
    }
}

/// However the database's thread ends, nobody is left waiting for it.
struct Serving(Arc<Batcher>);

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.close();
        while self.0.next(Duration::ZERO).is_some() {}
    }
}

impl Sqlite {
    /// The caller makes sure that no other process has the file open.
    /// `writers` counts the requests in progress that may come to write.
    pub fn open(path: &Path, writers: Arc<AtomicUsize>) -> Result<Self> {
        let database = Database::open(path)?;
        let jobs = Arc::new(Batcher::new(writers));
        let serving = Serving(jobs.clone());
        let thread = std::thread::Builder::new().name("sqlite".into()).spawn(move || serve(database, serving));
        thread.map(|_| Self { jobs }).map_err(|error| Error::Unavailable(error.to_string()))
    }

    async fn run<T: Send + 'static>(&self, job: impl FnOnce(&mut Database) -> Result<T> + Send + 'static) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.jobs.add(Job::Run(Box::new(move |database| drop(reply.send(job(database))))));
        answer.await.map_err(|_| stopped())?
    }
}

fn stopped() -> Error {
    Error::Unconfirmed("the database thread has stopped".into())
}

fn serve(mut database: Database, serving: Serving) {
    let mut last_expiry = Instant::now();
    // While nothing can expire, the thread sleeps until the next job.
    let mut may_expire = true;
    while let Some(jobs) = serving.0.next(if may_expire { EXPIRY_INTERVAL } else { Duration::MAX }) {
        let mut writes = Vec::new();
        let mut replies = Vec::new();
        let mut closing = None;
        for job in jobs {
            match job {
                Job::Run(run) => run(&mut database),
                Job::Close(reply) => closing = Some(reply),
                Job::Commit(write, reply) => {
                    may_expire |= write.ttl.is_some();
                    writes.push(write);
                    replies.push(reply);
                }
            }
        }
        if may_expire && last_expiry.elapsed() >= EXPIRY_INTERVAL {
            last_expiry = Instant::now();
            may_expire =
                writes.iter().any(|write| write.ttl.is_some()) || database.has_expiring_entries().unwrap_or(true);
            writes.extend(database.expired().unwrap_or_default());
        }
        for (reply, outcome) in replies.into_iter().zip(database.commit(writes)) {
            // A caller that has gone away needs no answer.
            let _ = reply.send(outcome);
        }
        if let Some(reply) = closing {
            return drop(reply.send(database.close()));
        }
        database.checkpoint_if_due();
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn follow(&self, follower: Arc<dyn Follower>) -> Result<()> {
        self.run(|database| database.follow(follower)).await
    }

    async fn reload(&self) -> Result<()> {
        self.run(Database::reload).await
    }

    async fn commit(&self, write: Write) -> Result<Revision> {
        let (reply, answer) = oneshot::channel();
        self.jobs.add(Job::Commit(write, reply));
        answer.await.map_err(|_| stopped())?
    }

    /// Followers take a write before it is acknowledged, so they are never behind.
    async fn barrier(&self) -> Result<Revision> {
        Ok(0)
    }

    async fn get(&self, key: &str) -> Result<Option<Entry>> {
        let key = key.to_owned();
        self.run(move |database| Ok(database.select("key = ?1", &key)?.pop())).await
    }

    async fn dump(&self) -> Result<(Revision, Vec<Entry>)> {
        self.run(|database| database.dump()).await
    }

    async fn skip_to(&self, revision: Revision) -> Result<()> {
        self.run(move |database| database.skip_to(revision)).await
    }

    async fn size_in_bytes(&self) -> Result<i64> {
        self.run(|database| database.size_in_bytes()).await
    }

    async fn blobs(&self) -> Result<Vec<(String, Revision)>> {
        self.run(|database| database.keys_from(BLOB_PREFIX)).await
    }

    async fn close(&self) -> Result<()> {
        let (reply, answer) = oneshot::channel();
        self.jobs.add(Job::Close(reply));
        answer.await.map_err(|_| stopped())?
    }
}
