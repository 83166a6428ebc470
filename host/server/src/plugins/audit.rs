//! Which stored objects an admission plugin would refuse, if they were created now or written back unchanged.

use api::manifest::Phase;
use api::request::Action;
use api::{Json, Result, Status};
use serde_json::{Value, json};

use crate::admission::plugins::consult;
use crate::call::{Call, Target};
use crate::strategy::{CREATE, UPDATE, Write};

const MOST_SHOWN: usize = 1000;

pub async fn answer(call: &Call, mut question: Value) -> Result<Value> {
    let plugin =
        call.server.plugins.loaded(question.name()).ok_or_else(|| {
            Status::new(404, format!("plugin {:?} is not installed, or not running", question.name()))
        })?;
    if plugin.hooks.manifest.admission.is_empty() {
        return Err(Status::bad_request(format!("plugin {:?} has no admission rules", question.name())));
    }
    let (mut checked, mut refusals) = (0, Vec::new());
    for resource in call.catalog.resources().cloned().collect::<Vec<_>>() {
        let served = resource.cheapest();
        let (group, plural) = (served.group(), served.plural());
        let is_judged = |operation: &&str| {
            plugin
                .hooks
                .manifest
                .admission
                .iter()
                .any(|rule| rule.matches(operation, group, (plural, ""), served.is_namespaced()))
        };
        let operations: Vec<&'static str> = [CREATE, UPDATE].into_iter().filter(is_judged).collect();
        // Refusals quote objects, so the caller must be able to read them.
        if operations.is_empty()
            || resource.is_alias()
            || group == api::manifest::HOST_GROUP
            || !call.may(&Action::on("list", group, plural, "", "")).await?
        {
            continue;
        }
        for stored in resource.collection.snapshot().all().cloned().collect::<Vec<_>>() {
            let target = Target::new(served.clone(), stored.namespace(), stored.name());
            checked += 1;
            if let Err(refusal) =
                judge(&plugin, &Call { notes: Default::default(), ..call.fork() }, &target, &stored, &operations).await
            {
                refusals.push(format!("{} {}: {refusal}", resource.definition.full_name(), stored.key));
            }
        }
    }
    question.set("status", json!({ "checked": checked, "refused": refusals.len(), "refusals": refusals[..refusals.len().min(MOST_SHOWN)] }));
    Ok(question)
}

async fn judge(
    plugin: &super::Loaded,
    call: &Call,
    target: &Target,
    stored: &std::sync::Arc<store::cache::Object>,
    operations: &[&'static str],
) -> Result<()> {
    let object = target.served.read(stored).await?;
    for operation in operations {
        let write = Write { call, target, operation, old: (*operation == UPDATE).then_some(&object), dry_run: true };
        let mutated = consult(plugin, Phase::Mutate, &write, &object).await?;
        consult(plugin, Phase::Validate, &write, mutated.as_ref().unwrap_or(&object)).await?;
    }
    Ok(())
}
