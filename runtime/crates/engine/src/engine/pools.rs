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
    /// By the number in each thread's name.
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

    /// The business pool first.
    pub fn all(&self) -> impl Iterator<Item = &JobPool> {
        self.pools.iter().map(|entry| &entry.pool)
    }

    /// Takes up new thread counts and queue lengths. A pool stays inline, or not, for life.
    pub fn resize(&mut self, plans: &[PoolPlan]) -> io::Result<()> {
        for (entry, plan) in self.pools.iter_mut().zip(plans) {
            if entry.plan.threads == 0 || plan.threads == 0 {
                continue;
            }
            for _ in 0..entry.pool.resize(plan.threads, plan.queue) {
                entry.add_thread(&self.threads, self.runtime.clone())?;
            }
        }
        Ok(())
    }
}

impl PoolThreads {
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
