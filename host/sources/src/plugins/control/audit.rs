//! Which stored objects an admission plugin would refuse, if they were created now or written back unchanged.

use std::sync::Arc;

use api::manifest::{HOST_GROUP, Phase};
use api::plugin::AuditReport;
use api::request::Action;
use api::{Operation, Result, Subresource, Verb};
use model::{Attributes, Authorizer, HookResult, RequestContext, Served, Target};
use store::cache::Object;

use crate::plugins::serving::PluginAdmission;

const MAX_SHOWN: usize = 1000;

pub async fn audit(
    context: &RequestContext,
    authorizer: &(dyn Authorizer + 'static),
    plugin: &PluginAdmission,
) -> Result<AuditReport> {
    let mut report = AuditReport::default();
    for resource in context.catalog.resources().cloned().collect::<Vec<_>>() {
        let served = resource.storage_version();
        let operations = matching_operations(plugin, &served);
        // Refusals quote objects, so the caller must be able to read them.
        let list = Action::on(Verb::List, served.group(), served.plural(), "", "");
        if operations.is_empty()
            || resource.is_alias()
            || served.group() == HOST_GROUP
            || !authorizer.allows(&context.user, &list).await?
        {
            continue;
        }
        for stored in resource.collection.snapshot().all().cloned().collect::<Vec<_>>() {
            report.checked += 1;
            let Err(refusal) = try_writes(context, plugin, &served, &stored, &operations).await else { continue };
            report.refused += 1;
            if report.refusals.len() < MAX_SHOWN {
                report.refusals.push(format!("{} {}: {refusal}", resource.definition.full_name(), stored.key));
            }
        }
    }
    Ok(report)
}

fn matching_operations(plugin: &PluginAdmission, served: &Served) -> Vec<Operation> {
    let rules = &plugin.hooks.manifest.admission;
    let resource = (served.plural(), &Subresource::None);
    let is_matched = |operation: &Operation| {
        rules.iter().any(|rule| rule.matches(*operation, served.group(), resource, served.is_namespaced()))
    };
    [Operation::Create, Operation::Update].into_iter().filter(is_matched).collect()
}

async fn try_writes(
    context: &RequestContext,
    plugin: &PluginAdmission,
    served: &Served,
    stored: &Arc<Object>,
    operations: &[Operation],
) -> HookResult<()> {
    // With notes of its own, so that the plugin's warnings do not reach the audit's reply.
    let context =
        &RequestContext::new(context.catalog.clone(), context.user.clone(), context.verb.clone(), Arc::default());
    let target = &Target::new(served.clone(), stored.namespace(), stored.name());
    let object = served.read(stored).await?;
    for &operation in operations {
        let write = Attributes {
            context,
            target,
            operation,
            old: (operation == Operation::Update).then_some(&object),
            dry_run: true,
            guards: None,
        };
        let mutated = plugin.consult(Phase::Mutate, &write, &object).await?;
        plugin.consult(Phase::Validate, &write, mutated.as_ref().unwrap_or(&object)).await?;
    }
    Ok(())
}
