//! With `--plugin-trust`, no component is compiled or run unless a trusted signer has signed it.

use std::sync::Arc;

use api::plugin::Source;

use super::Loader;
use crate::plugins::components::signatures;

impl Loader {
    /// Who signed the component, by the signatures that came from this source. It is empty if anything may run.
    pub(crate) async fn signer(&self, digest: &str, source: &Source) -> Result<String, String> {
        let Some(trust) = &self.settings.trust else { return Ok(String::new()) };
        let signatures = signatures::read(&self.storage, digest, source).await?;
        let trust = trust.borrow().clone();
        fairness::blocking(|| trust.signer(digest, &signatures))
            .map_err(|why| format!("the component is not trusted: {why}"))
    }

    pub(crate) fn next_trust_change(&self) -> impl Future<Output = ()> + use<> {
        let mut changes = self.settings.trust.clone();
        changes.iter_mut().for_each(|changes| changes.mark_unchanged());
        async move {
            if futures::future::OptionFuture::from(changes.as_mut().map(|own| own.changed()))
                .await
                .is_none_or(|end| end.is_err())
            {
                std::future::pending().await
            }
        }
    }

    /// Has a plugin that failed to load tried again at once.
    pub(crate) fn retry_failed(&self) {
        for slot in self.slots.lock().values_mut() {
            slot.attempt.take_if(|attempt| attempt.failure.is_some());
        }
        self.generation.send_modify(|generation| *generation += 1);
    }

    /// Stops a plugin as soon as its signer is taken out of the file, as a restart would.
    pub async fn follow_trust(self: Arc<Self>) {
        let Some(mut changes) = self.settings.trust.clone() else { return };
        while changes.changed().await.is_ok() {
            for plugin in self.all_running() {
                // Only a verdict stops a plugin. A store that is away does not.
                let verdict = loop {
                    match self.storage.barrier().await {
                        Ok(()) => break self.signer(&plugin.digest, &plugin.spec.source).await,
                        Err(_) => tokio::time::sleep(std::time::Duration::from_secs(1)).await,
                    }
                };
                if let Some(slot) = self.slots.lock().get_mut(&plugin.hooks.name).filter(|_| verdict.is_err()) {
                    slot.loaded.take_if(|(_, loaded)| Arc::ptr_eq(loaded, &plugin));
                }
            }
            self.retry_failed();
        }
    }
}
