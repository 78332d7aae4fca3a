//! Boss threads, which accept and admit connections and hand them to workers.

use std::io;
use std::sync::Arc;

use super::balance::Balancer;
use super::workers::Workers;
use super::{Crew, single_threaded};
use crate::net::Listener;
use crate::{os, plan};

/// With TLS, bosses yield the CPU to reactors, so that a storm of handshakes does not slow the
/// connections that are already established.
const HANDSHAKE_NICE: i32 = 10;

pub(super) fn start(
    crew: &Arc<Crew>,
    listener: &Arc<Listener>,
    workers: Arc<Workers>,
    balancer: &Arc<Balancer>,
) -> io::Result<()> {
    // A connection's own thread would inherit the boss's priority, and could not raise it again.
    let starts_threads = matches!(crew.plan.workers, plan::Workers::PerConnection { .. });
    let is_nice = crew.settings.tls.is_some() && !starts_threads;
    for number in 0..crew.plan.bosses {
        let (net, workers, balancer) = (crew.net.clone(), workers.clone(), balancer.clone());
        let acceptor = crew.acceptor(Arc::clone(listener), move |connection, permit| {
            workers.serve(connection, net.connections.assign(balancer.pick(), permit));
        });
        let runtime = single_threaded().build()?;
        crew.threads
            .spawn(format!("boss-{number}"), move |threads| {
                if is_nice && let Err(error) = os::thread::be_nicer(HANDSHAKE_NICE) {
                    tracing::warn!(%error, "cannot lower a boss thread's priority");
                }
                threads.drive(runtime, |tasks| {
                    tasks.spawn(Arc::clone(&acceptor).run());
                });
            })?;
    }
    Ok(())
}
