//! The work that goes on behind requests. All of it but housekeeping runs on one elected replica.

mod crds;
mod driver;

mod garbage;
mod housekeeping;
mod migration;
mod namespaces;
mod plugins;
mod roles;

use std::sync::Arc;

use tokio::task::JoinSet;

use crate::parent::{left_behind, registration};
use crate::replicas::{election, identity};
use crate::state::Server;

pub fn start(server: &Arc<Server>) {
    let feed = garbage::Feed::attach(&server.storage.cache);
    server.lifecycle.spawn(housekeeping::run(server.clone()));
    if server.options.storage.is_shared() {
        server.lifecycle.spawn(identity::keep_lease(server.clone()));
    }
    server.lifecycle.spawn(election::while_leading(server.clone(), move |server| lead(server, &feed)));
}

fn lead(server: &Arc<Server>, feed: &garbage::Feed) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    tasks.spawn(driver::run(server.clone(), server.registry.plugins.clone(), |server, plugin| {
        Box::pin(plugins::reconcile(server, plugin))
    }));
    tasks.spawn(housekeeping::collect_components(server.clone()));
    if let Some(parent) = &server.parent {
        tasks.spawn(registration::run(server.clone(), parent.clone()));
        tasks.spawn(left_behind::run(server.clone(), parent.clone()));
        return tasks;
    }
    tasks.spawn(driver::run(server.clone(), server.registry.crds.clone(), |server, crd| {
        Box::pin(crds::reconcile(server, crd))
    }));
    tasks.spawn(driver::run(server.clone(), server.namespaces.clone(), |server, namespace| {
        Box::pin(namespaces::reconcile(server, namespace))
    }));
    tasks.spawn(roles::run(server.clone()));
    if !server.options.keeps_garbage {
        tasks.spawn(garbage::run(server.clone(), feed.clone()));
    }
    tasks
}
