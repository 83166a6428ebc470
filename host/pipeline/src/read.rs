//! Gets, and lists in pages that all show the same revision.

use std::sync::Arc;

use api::options::ListOptions;
use api::{Json, Operation, Result, Status, Subresource};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use store::Revision;

use model::{Attributes, Contents, RequestContext, Selector, Target, View};

use crate::scale;

/// Where the next page starts. A revision of 0 goes on in the latest state.
#[derive(Default, Serialize, Deserialize)]
struct Token {
    revision: Revision,
    after: String,
    /// Carried along so that no page has to count the rest again.
    remaining: Option<usize>,
}

impl Token {
    fn decode(text: &str) -> Result<Self> {
        let token = BASE64_URL_SAFE_NO_PAD.decode(text).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        token.ok_or_else(|| Status::bad_request("invalid continue token: continue key is not valid"))
    }

    fn encode(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(json!(self).to_string())
    }
}

pub enum Listed {
    Page {
        metadata: Value,
        items: Vec<Arc<View>>,
    },
    /// The list's revision is no longer kept. This is a `Status` with a token for going on in the latest state.
    Expired(Value),
}

/// An object or its subresource, as of `revision` or later.
pub async fn get(context: &RequestContext, target: &Target, revision: Option<Revision>) -> Result<Arc<View>> {
    let served = &target.served;
    if let Some(revision) = revision {
        served.resource.backend.wait_for(revision).await?;
    }
    let view = served.view(&target.current(context).await?.ok_or_else(|| target.subject().not_found())?).await?;
    match target.subresource {
        Subresource::None | Subresource::Status => Ok(view),
        Subresource::Scale => Ok(View::of(&scale::read(served, &view.parse()?)?)),
        Subresource::Custom(_) if !target.has_handler() => Ok(view),
        Subresource::Custom(_) => {
            let write = Attributes::new(context, target, Operation::Connect);
            let reply = served.strategy().subresource(&write, &view.parse()?, None).await?.reply;
            Ok(reply.map_or(view, |reply| View(reply.to_string().into()).into()))
        }
    }
}

pub async fn list(context: &RequestContext, target: &Target, options: ListOptions) -> Result<Listed> {
    let served = &target.served;
    let selector = Selector::new(served, &target.namespace, options.labels.clone(), options.fields.clone())?;
    let token = match options.continue_token.as_str() {
        "" => Token { revision: options.revision.filter(|_| options.exact).unwrap_or_default(), ..Token::default() },
        text => Token::decode(text)?,
    };
    served.resource.backend.wait_for(options.revision.unwrap_or_default().max(token.revision)).await?;
    let limit = options.limit.unwrap_or(usize::MAX);
    let Contents { collection, at, .. } =
        served.resource.backend.list(context, target, &options, token.revision).await?;
    let (revision, mut objects) = if token.revision > 0 {
        let Some(snapshot) = at.and_then(|at| collection.snapshot_at(&selector.scope.namespace, at).ok()) else {
            return expired(token);
        };
        (token.revision, served.select(&selector, &snapshot, &token.after, limit.saturating_add(1)).await?)
    } else {
        served.select_in(&collection, &selector, &token.after, limit.saturating_add(1)).await?
    };
    let mut metadata = json!({ "resourceVersion": revision.to_string() });
    if objects.len() > limit {
        objects.truncate(limit);
        let after = objects.last().map(|last| last.key.to_string()).unwrap_or_default();
        let count = || {
            collection
                .snapshot_at(&selector.scope.namespace, revision)
                .ok()
                .map(|snapshot| snapshot.range(&selector.scope.namespace, &after).count())
        };
        let remaining = selector
            .matches_all()
            .then(|| token.remaining.and_then(|remaining| remaining.checked_sub(limit)).or_else(count))
            .flatten();
        metadata.set("remainingItemCount", remaining);
        metadata.set("continue", Token { revision, after, remaining }.encode());
    }
    Ok(Listed::Page { metadata, items: served.views(&objects).await? })
}

fn expired(token: Token) -> Result<Listed> {
    if token.after.is_empty() {
        return Err(Status::new(410, "The resourceVersion for the provided list is too old."));
    }
    let message = "The continue token is too old for a consistent list. Start again without it, or use the token in this reply to go on in the latest state.";
    let mut status = Status::new(410, message).to_json();
    status.set_meta("continue", Token { after: token.after, ..Token::default() }.encode());
    Ok(Listed::Expired(status))
}
