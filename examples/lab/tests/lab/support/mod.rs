//! What the tests share: processes, clients, certificates and ways to wait.

mod certs;
mod frames;
mod http1;
mod http2;
mod models;
mod process;
mod procfs;
mod reply;
mod wait;

pub(crate) use certs::{Authority, Identity, Tls};
pub(crate) use frames::{Frame, Frames};
pub(crate) use http1::{Http1, connect, connect_from, get};
pub(crate) use http2::{Http2, channel};
pub(crate) use models::{Model, in_every_model, in_models};
pub(crate) use process::{Lab, Vars, command};
pub(crate) use procfs::own_cpus;
pub(crate) use reply::Reply;
pub(crate) use rustix::process::Signal;
pub(crate) use wait::{Gate, Tally, eventually, ms, soon};
