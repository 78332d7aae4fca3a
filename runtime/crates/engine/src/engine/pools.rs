//! The threads of the business pool and the named pools.

use std::io;
use std::thread::JoinHandle;

use tokio::runtime::Handle;

use super::Threads;
use crate::os;
use crate::plan::PoolPlan;
use crate::pool::JobPool;
use crate::stats::Stats;

pub struct Pools {
    pools: Vec<PoolThreads>,
    threads: Threads,
    /// Jobs can reach a runtime with `Handle::current`, as those of `spawn_blocking` can.
    runtime: Handle,
}

struct PoolThreads {
    pool: JobPool,
    plan: PoolPlan,
    /// Indexed by the number in each thread's name.
    threads: Vec<JoinHandle<()>>,
}

impl Pools {
    pub fn start(
        plans: &[PoolPlan],
        stats: &Stats,
        threads: Threads,
        runtime: Handle,
    ) -> io::Result<Self> {
        let entry = |(plan, stats): (&PoolPlan, &_)| PoolThreads {
            pool: JobPool::new(Clone::clone(stats), plan.threads == 0),
            plan: plan.clone(),
            threads: Vec::new(),
        };
        let mut pools = Self {
            pools: plans.iter().zip(&stats.pools).map(entry).collect(),
            threads,
            runtime,
        };
        pools.resize(plans)?;
        Ok(pools)
    }

    /// Every pool, starting with the business pool.
    pub fn all(&self) -> impl Iterator<Item = &JobPool> {
        self.pools.iter().map(|entry| &entry.pool)
    }

    /// Applies new thread counts and queue lengths. Whether a pool is inline never changes.
    ///
    /// If a thread cannot be started, its pool goes on with the threads that it has, and the other
    /// pools are still resized. The first such error is returned.
    pub fn resize(&mut self, plans: &[PoolPlan]) -> io::Result<()> {
        let mut outcome = Ok(());
        for (entry, plan) in self.pools.iter_mut().zip(plans) {
            if entry.plan.threads > 0 && plan.threads > 0 {
                outcome = outcome.and(entry.resize(plan, &self.threads, &self.runtime));
            }
        }
        outcome
    }
}

impl PoolThreads {
    fn resize(&mut self, plan: &PoolPlan, threads: &Threads, runtime: &Handle) -> io::Result<()> {
        let missing = self.pool.resize(plan.threads, plan.queue);
        (0..missing).try_for_each(|started| {
            let outcome = self.add_thread(threads, runtime.clone());
            outcome.inspect_err(|_| self.pool.give_up_threads(missing - started))
        })
    }

    fn add_thread(&mut self, threads: &Threads, runtime: Handle) -> io::Result<()> {
        let vacant = self.threads.iter().position(JoinHandle::is_finished);
        let number = vacant.unwrap_or(self.threads.len());
        let (pool, nice) = (self.pool.clone(), self.plan.nice);
        let thread = threads.spawn(format!("{}-{number}", self.plan.name), move |threads| {
            if let Err(error) = os::thread::be_nicer(nice) {
                tracing::warn!(%error, "cannot lower a pool thread's priority");
            }
            let _runtime = runtime.enter();
            threads.supervise(|| pool.work());
        })?;
        match vacant {
            Some(number) => self.threads[number] = thread,
            None => self.threads.push(thread),
        }
        Ok(())
    }
}

impl Drop for Pools {
    fn drop(&mut self) {
        self.all().for_each(JobPool::stop);
    }
}
