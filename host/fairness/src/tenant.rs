use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

/// A user, a namespace, or one user in one namespace. It is a hash under a key that no client knows.
pub(crate) type Account = u64;

/// Whom some work is charged to.
#[derive(Debug, Clone, Copy)]
pub struct Tenant {
    /// This user in this namespace.
    pub(crate) flow: Account,
    pub(crate) namespace: Account,
    pub(crate) user: Account,
}

impl Tenant {
    pub fn new(user: &str, namespace: &str) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let user = HASHER.hash_one((0_u8, user));
        let namespace = HASHER.hash_one((1_u8, namespace));
        Self { flow: user.rotate_left(1) ^ namespace, namespace, user }
    }
}
