//! The pools, as a set-up or a command asks for them.

use bosun_context::Pool;
use bosun_context::error::{Error, Result};
use bosun_engine::Pools;
use bosun_engine::pool::JobPool;

#[derive(Clone)]
pub(super) struct PoolHandles(Vec<JobPool>);

impl PoolHandles {
    pub(super) fn new(pools: &Pools) -> Self {
        Self(pools.all().cloned().collect())
    }

    pub(super) fn business(&self) -> Pool {
        Pool::new(self.0[0].clone())
    }

    pub(super) fn named(&self, name: &str) -> Result<Pool> {
        let found = self.0.iter().find(|pool| pool.stats().name == name);
        found.cloned().map(Pool::new).ok_or_else(|| {
            let known = Vec::from_iter(self.0.iter().map(|pool| &pool.stats().name));
            Error::internal(format!(
                "there is no pool called {name:?}, only {known:?}; declare it with \
                 `bosun::service!().pool(PoolSpec::blocking({name:?}))`"
            ))
        })
    }
}
