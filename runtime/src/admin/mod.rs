//! The admin and debug ports. They run on the main thread, which runs no user code, so they answer
//! when all else is stuck.

mod port;
mod probes;

pub(crate) use self::port::serve;
pub(crate) use self::probes::routes as probes;
