//! The bounds on what a client or a plugin may send. `docs/reference/limits.md` lists them for users.

use std::time::Duration;

pub const MIB: usize = 1 << 20;

/// A request's body, and a plugin's reply.
pub const BODY_BYTES: usize = 3 * MIB;
/// One stored object.
pub const OBJECT_BYTES: usize = 3 * MIB / 2;
/// Levels of nesting in JSON, YAML and protobuf.
pub const NESTING: usize = 256;
pub const JSON_PATCH_OPERATIONS: usize = 10_000;
/// What the `copy` operations of one JSON Patch may add.
pub const JSON_PATCH_COPY_BYTES: usize = 3 * MIB;
/// What the anchors and aliases of one YAML text may copy.
pub const YAML_COPIED_VALUES: usize = 200_000;
/// The path and the explanation of one field error. The rest is cut.
pub const FIELD_ERROR_TEXT_BYTES: usize = 16 << 10;
/// Of lists, maps and optionals in a value that an expression makes and gives a name to.
pub const CEL_VALUE_NESTING: usize = 250;
pub const POLICY_VARIABLES: usize = 1_000;
/// What one CEL expression may cost as it runs, in Kubernetes' units, and all those of one object.
pub const CEL_RULE_COST: u64 = 1_000_000;
pub const CEL_OBJECT_COST: u64 = 10_000_000;
/// All the match conditions of one webhook or policy.
pub const CEL_CONDITIONS_COST: u64 = 2_500_000;
/// The estimated worst case of one rule, and of all the rules of one schema.
pub const CEL_RULE_ESTIMATE: u64 = 10_000_000;
pub const CEL_SCHEMA_ESTIMATE: u64 = 100_000_000;
/// What a `messageExpression` gives.
pub const CEL_MESSAGE_BYTES: usize = 5 << 10;
/// All the values that one expression makes.
pub const CEL_MEMORY_BYTES: usize = 128 * MIB;
/// A backstop, for steps that cost far more than they are charged. It is the CPU time of the thread.
pub const CEL_CPU_TIME: Duration = Duration::from_secs(2);
/// The compiled size of one regular expression.
pub const PATTERN_BYTES: usize = 16 * MIB;
/// All the patterns of one definition or policy, with those in its expressions.
pub const ALL_PATTERNS_BYTES: usize = 128 * MIB;
pub const PATTERN_SOURCE_BYTES: usize = MIB / 4;
pub const PATTERN_UNICODE_CLASSES: usize = 1_000;
/// Field errors reported for one object.
pub const FIELD_ERRORS: usize = 1_000;
/// In the outcome of one reconcile.
pub const CHILDREN: usize = 1_000;
pub const OUTCOME_EVENTS: usize = 20;
/// What one reconcile, or one call of a backend, may call through `client` and `http` together.
pub const RECONCILE_CALLS: usize = 10_000;
/// The different gets and lists that are watched for one object.
pub const RECONCILE_READS: usize = 10_000;
/// The keys that a controller with `watches` may have in its queue, beyond one for each object.
pub const REQUESTED_KEYS: usize = 100_000;
/// One reconcile, with all its waiting.
pub const RECONCILE_TIME: Duration = Duration::from_secs(300);
/// A reply through `client` or `http`.
pub const CALL_REPLY_BYTES: usize = 8 * MIB;
/// One call of a computed resource's hook, with all its waiting. It leaves time to answer within a request's minute.
pub const BACKEND_TIME: Duration = Duration::from_secs(45);
/// One list from such a hook.
pub const COMPUTED_LIST_OBJECTS: usize = 50_000;
pub const COMPUTED_LIST_BYTES: usize = 32 * MIB;
/// What one instance may ask through `access`.
pub const ACCESS_CHECKS: usize = 100_000;
pub const COMPONENT_BYTES: usize = 128 * MIB;
pub const CHUNK_BYTES: usize = MIB;

/// What limits on time are measured in. Unlike wall time, it does not depend on how busy the machine is.
pub fn thread_cpu_time() -> std::time::Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
