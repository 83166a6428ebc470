//! Puts the server together, starts it and stops it. `mode/` is the only place that knows standalone from aggregated.

#[cfg(feature = "etcd")]
mod etcd_tls;
mod metrics;
mod mode;
mod start;
mod storage;
pub mod test_server;
mod wiring;

pub use start::{Running, start};
pub use storage::restore;
