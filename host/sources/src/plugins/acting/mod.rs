//! What a plugin does to the world: its calls to the API, and to other servers.

mod actor;
mod calls;
mod credentials;
mod dry_run;
mod outbound;

pub use self::actor::{Actor, Mode, describe};
pub use self::calls::{Calls, Tally};
pub use self::credentials::Credentials;
