//! A plugin's user needs no binding: what its `Plugin` object grants is what it holds.

use std::sync::Arc;

use api::manifest::Grant;
use api::plugin::Plugin;
use api::plugin::account::{USER_PREFIX, inherent_grants};
use api::rbac::Rule;
use api::request::User;
use store::cache::Collection;

/// The slot in which a `Plugin` remembers its rules.
const RULES: u32 = 0;

/// Each rule, with the grant that says where it holds.
pub type PluginRules = Vec<(Grant, Rule)>;

/// None unless the user is that of a plugin with an account.
pub fn rules_of(plugins: &Collection, user: &User) -> Option<Arc<PluginRules>> {
    let stored = plugins.get(user.name.strip_prefix(USER_PREFIX)?)?;
    stored.memo(RULES, 0).or_else(|| {
        let plugin = Plugin::read(&stored.value()).ok().filter(|plugin| plugin.status.account == user.name)?;
        let own = plugin.status.resources.iter().map(|own| {
            (own.group.as_str(), own.resource.as_str(), own.subresources.iter().map(String::as_str).collect())
        });
        let grants = inherent_grants(own).into_iter().chain(plugin.spec.grants);
        let rules = Arc::new(grants.map(|grant| (grant.clone(), grant.rule())).collect());
        stored.remember(RULES, 0, Arc::clone(&rules));
        Some(rules)
    })
}
