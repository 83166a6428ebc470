//! The reasons of a Plugin's `Ready` condition. `docs/monitoring.md` says what to do about each.

pub const SERVING: &str = "Serving";
pub const PENDING: &str = "Pending";
pub const LOAD_FAILED: &str = "LoadFailed";
pub const NOT_TRUSTED: &str = "NotTrusted";
pub const CONFLICT: &str = "Conflict";
pub const GRANTS_MISSING: &str = "GrantsMissing";
pub const CANNOT_READ: &str = "CannotRead";
pub const STORED_DATA_AT_RISK: &str = "StoredDataAtRisk";
pub const NOT_RUNNING: &str = "NotRunning";
pub const PLUGINS_DISABLED: &str = "PluginsDisabled";
pub const HELD: &str = "Held";
pub const OBJECTS_NOT_RELEASED: &str = "ObjectsNotReleased";
