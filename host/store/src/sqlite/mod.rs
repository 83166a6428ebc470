//! The embedded store. One thread owns the database, and writes that arrive together share one commit.

mod database;

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::oneshot;

use self::database::Database;
use crate::{BLOB_PREFIX, Entry, Error, Follower, Result, Revision, Store, Write};

const LARGEST_BATCH: usize = 256;
/// A commit costs far more than a write in it. So when this many other writes are on their way, a commit waits a moment
/// for them, as PostgreSQL's `commit_delay` does.
const CROWD: usize = 8;
const CROWD_DELAY: Duration = Duration::from_millis(3);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);

enum Job {
    Commit(Write, oneshot::Sender<Result<Revision>>),
    Run(Box<dyn FnOnce(&mut Database) + Send>),
    Close(oneshot::Sender<Result<()>>),
}

pub struct Sqlite {
    jobs: mpsc::Sender<Job>,
}

impl Sqlite {
    /// The caller makes sure that no other process has the file open.
    /// `writers` counts the requests in progress that may come to write.
    pub fn open(path: &Path, writers: Arc<AtomicUsize>) -> Result<Self> {
        let database = Database::open(path)?;
        let (jobs, queue) = mpsc::channel();
        let thread = std::thread::Builder::new().name("sqlite".into()).spawn(move || serve(database, &queue, &writers));
        thread.map(|_| Self { jobs }).map_err(|error| Error::Unavailable(error.to_string()))
    }

    async fn run<T: Send + 'static>(&self, job: impl FnOnce(&mut Database) -> Result<T> + Send + 'static) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.jobs.send(Job::Run(Box::new(move |database| drop(reply.send(job(database)))))).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}

fn stopped() -> Error {
    Error::Unconfirmed("the database thread has stopped".into())
}

fn serve(mut database: Database, queue: &mpsc::Receiver<Job>, writers: &AtomicUsize) {
    let mut last_expiry = Instant::now();
    // While nothing can expire, the thread sleeps until the next job.
    let mut may_expire = true;
    // Writers that are stalled, as on a webhook, are not on their way, and must not delay a lone one.
    let mut was_crowded = false;
    loop {
        let first = match queue.recv_timeout(if may_expire { EXPIRY_INTERVAL } else { Duration::MAX }) {
            Err(mpsc::RecvTimeoutError::Disconnected) => return,
            job => job.ok(),
        };
        let mut jobs: Vec<Job> = first.into_iter().chain(queue.try_iter()).take(LARGEST_BATCH).collect();
        let expects_more = was_crowded && writers.load(Ordering::Relaxed) >= CROWD + 2 * jobs.len();
        if expects_more && !jobs.is_empty() && jobs.len() < LARGEST_BATCH {
            std::thread::sleep(CROWD_DELAY);
            jobs.extend(queue.try_iter().take(LARGEST_BATCH));
        }
        was_crowded = jobs.len() > 1;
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
        self.jobs.send(Job::Commit(write, reply)).map_err(|_| stopped())?;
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

    async fn blobs(&self) -> Result<Vec<(String, Revision)>> {
        self.run(|database| database.keys_from(BLOB_PREFIX)).await
    }

    async fn close(&self) -> Result<()> {
        let (reply, answer) = oneshot::channel();
        self.jobs.send(Job::Close(reply)).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}
