//! The resources that the host serves itself. Each is a definition and a few plain functions.

pub mod crd;
mod data;
mod events;
mod leases;
mod namespaces;
mod native;
mod plugins;
mod rbac;
mod reviews;
mod service_accounts;
mod webhooks;

use std::sync::Arc;

use store::cache::Cache;

pub use namespaces::{FINALIZER as NAMESPACE_FINALIZER, install as install_namespaces};

use crate::Options;
use crate::catalog::Resource;

pub fn resources(cache: &Cache, options: &Options) -> Result<Vec<Arc<Resource>>, String> {
    if options.parent.is_aggregated() {
        return build(plugins::kinds(), cache);
    }
    let singles = vec![namespaces::kind(), service_accounts::kind(), leases::kind(), crd::kind()];
    let kinds = [
        singles,
        data::kinds(),
        events::kinds(options.event_ttl),
        rbac::kinds(),
        reviews::kinds(),
        webhooks::kinds(),
        plugins::kinds(),
    ];
    build(kinds.into_iter().flatten().collect(), cache)
}

fn build(kinds: Vec<native::Kind>, cache: &Cache) -> Result<Vec<Arc<Resource>>, String> {
    kinds.into_iter().map(|kind| kind.into_resource(cache).map(Arc::new)).collect()
}
