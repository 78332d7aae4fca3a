//! Boss threads, which accept and admit connections and hand them to workers.

use std::io;
use std::sync::Arc;

use super::balance::WorkerBalancer;
use super::watched::EventLoop;
use super::workers::WorkerGroup;
use super::{EngineContext, single_threaded};
use crate::net::Listener;
use crate::{os, plan};

/// With TLS, bosses yield the CPU to reactors, so that a storm of handshakes does not slow the
/// connections that are already established.
const HANDSHAKE_NICE: i32 = 10;

/// `listeners` has one socket for each endpoint.
pub(super) fn start(
    context: &Arc<EngineContext>,
    listeners: &[Arc<Listener>],
    workers: Arc<WorkerGroup>,
    balancer: &Arc<WorkerBalancer>,
) -> io::Result<()> {
    // A connection's own thread would inherit the boss's priority, and could not raise it again.
    let starts_threads = matches!(context.plan.workers, plan::Workers::PerConnection { .. });
    let is_nice = context.settings.tls().is_some() && !starts_threads;
    for number in 0..context.plan.bosses {
        let acceptor = |(endpoint, listener): (usize, &Arc<Listener>)| {
            let (net, workers, balancer) = (context.net.clone(), workers.clone(), balancer.clone());
            context.acceptor(endpoint, Arc::clone(listener), move |connection, permit| {
                let slot = net.connections.assign(balancer.pick(), permit);
                workers.serve(endpoint, connection, slot);
            })
        };
        let acceptors = Vec::from_iter(listeners.iter().enumerate().map(acceptor));
        let event_loop = EventLoop::new(single_threaded())?;
        context.threads.spawn_loop(
            format!("boss-{number}"),
            event_loop,
            move |threads, runtime| {
                if is_nice && let Err(error) = os::thread::be_nicer(HANDSHAKE_NICE) {
                    tracing::warn!(%error, "cannot lower a boss thread's priority");
                }
                if !starts_threads {
                    // On a CPU that it shares with a busy reactor, the boss then accepts in
                    // batches.
                    os::thread::defer_wakeups();
                }
                threads.drive(runtime, |tasks| {
                    for acceptor in &acceptors {
                        tasks.spawn(Arc::clone(acceptor).run());
                    }
                });
            },
        )?;
    }
    Ok(())
}
