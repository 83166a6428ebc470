//! What replicas know of each other: who is alive, what each runs, and who leads.

pub mod election;
pub mod forward;
pub mod identity;
