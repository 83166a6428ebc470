//! The work that goes on behind requests. All of it but housekeeping runs on one elected replica.

mod crds;
mod driver;
mod election;
mod garbage;
mod housekeeping;
mod migration;
mod namespaces;
mod plugins;
mod roles;

use std::sync::Arc;

pub use election::resign;

use crate::state::Server;

pub fn start(server: &Arc<Server>) {
    let feed = garbage::Feed::attach(&server.storage.cache);
    server.lifecycle.spawn(housekeeping::run(server.clone()));
    server.lifecycle.spawn(election::while_leading(server.clone(), move |server| {
        let mut tasks = tokio::task::JoinSet::new();
        tasks.spawn(driver::run(server.clone(), server.registry.plugins.clone(), |server, plugin| {
            Box::pin(plugins::reconcile(server, plugin))
        }));
        tasks.spawn(driver::run(server.clone(), server.registry.crds.clone(), |server, crd| {
            Box::pin(crds::reconcile(server, crd))
        }));
        tasks.spawn(driver::run(server.clone(), server.namespaces.clone(), |server, namespace| {
            Box::pin(namespaces::reconcile(server, namespace))
        }));
        if !server.options.keeps_garbage {
            tasks.spawn(garbage::run(server.clone(), feed.clone()));
        }
        tasks.spawn(roles::run(server.clone()));
        tasks.spawn(housekeeping::collect_components(server.clone()));
        tasks
    }));
}
