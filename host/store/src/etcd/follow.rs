//! Keeps a follower up to date through one watch, across broken connections and compactions.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use etcd_client::{Client, EventType, WatchOptions};

use super::Shared;
use crate::{BLOB_PREFIX, Change, Follower, Result, Revision};

const RETRY_DELAY: Duration = Duration::from_millis(100);

enum Ending {
    Broken,
    /// etcd no longer has the changes that the follower missed, or those that it has seen.
    Lost,
}

pub async fn load(shared: &Shared, follower: &dyn Follower) -> Result<Revision> {
    let (revision, entries) = shared.dump().await?;
    follower.reset(revision, entries);
    shared.followed.store(revision, Ordering::Release);
    Ok(revision)
}

pub async fn run(shared: Arc<Shared>, follower: Arc<dyn Follower>, mut revision: Revision) {
    loop {
        let (round, client) = shared.endpoints.current();
        let ending = tokio::select! {
            ending = watch(&shared, client, &*follower, &mut revision) => ending,
            () = shared.endpoints.abandoned(round) => Ending::Broken,
            () = shared.rewound.notified() => Ending::Lost,
        };
        match ending {
            Ending::Broken => {
                shared.endpoints.give_up_on(round);
                // If the files are caught half written, the old certificates serve until the next failure.
                let _ = shared.endpoints.renew().await;
            }
            Ending::Lost => revision = load(&shared, &*follower).await.unwrap_or(revision),
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

async fn watch(shared: &Shared, client: Client, follower: &dyn Follower, revision: &mut Revision) -> Ending {
    // Starting at the revision already seen, not the next, shows up a compaction at exactly the next one,
    // which would drop that revision's deletes without a word.
    let options = WatchOptions::new().with_range(shared.key(BLOB_PREFIX)).with_start_revision(shared.native(*revision));
    let Ok(mut stream) =
        client.watch_client().max_decoding_message_size(usize::MAX).watch(shared.key(""), Some(options)).await
    else {
        return Ending::Broken;
    };
    while let Ok(Some(response)) = stream.message().await {
        if response.compact_revision() > 0 {
            return Ending::Lost;
        }
        if response.canceled() {
            break;
        }
        let changes = response.events().iter().filter_map(|event| {
            let entry = shared.entry(event.kv()?);
            Some(Change {
                key: entry.key,
                value: (event.event_type() == EventType::Put).then_some(entry.value),
                revision: entry.revision,
            })
        });
        let mut changes: Vec<Change> = changes.filter(|change| change.revision > *revision).collect();
        if let Some(last) = changes.last() {
            *revision = last.revision;
            changes.retain(|change| !change.key.starts_with('.'));
            follower.apply(*revision, changes);
            shared.followed.store(*revision, Ordering::Release);
        }
    }
    Ending::Broken
}
