//! Decides which plugins are served, and looks after their stored objects.

mod activation;
pub mod audit;
mod check;
mod collector;
mod controller;
mod install;
mod migration;

pub use self::activation::Activator;
pub use self::check::Checker;
pub use self::collector::ComponentCollector;
pub use self::controller::PluginController;
pub use self::install::{Installer, read_plugin_flags};
