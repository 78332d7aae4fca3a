//! The entry point that wires the other modules together, and its command line.

mod api;
mod app_thread;
mod background;
mod cli;
mod commands;
mod endpoints;
#[cfg(feature = "grpc")]
mod grpc;
mod identity;
mod launch;
mod mistakes;
mod own_command;
mod parts;
mod pools;
mod readiness;
mod reload;
mod run;
mod service;
mod setup;
mod signals;
mod tasks;

pub(crate) use self::app_thread::erase;
pub(crate) use self::identity::Identity;
pub(crate) use self::launch::Launch;
pub use self::own_command::CommandContext;
pub(crate) use self::run::run;
pub use self::service::Service;
pub use self::setup::App;
pub use self::tasks::Tasks;
#[cfg(feature = "testing")]
pub(crate) use self::{commands::block_on, run::Started, signals::Controls};
