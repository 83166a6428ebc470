//! Decides which plugins are served, and looks after their stored objects.

mod activation;
pub mod audit;
mod check;
mod collector;
mod conflicts;
mod controller;
mod directory;
mod health;
mod hidden_crds;
mod install;
mod migration;
pub mod transfer;

pub use self::activation::Activator;
pub use self::check::Checker;
pub use self::collector::ComponentCollector;
pub use self::controller::PluginController;
pub use self::directory::PluginDirectory;
pub use self::install::{ComponentFile, Installer};
