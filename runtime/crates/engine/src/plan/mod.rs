//! Decides who accepts, who does I/O, where jobs run and on which CPUs, and says why.
//!
//! A thread model is data: [`plan`] is a pure function of the settings and the [`Host`], and the
//! engine carries out whatever it returns.

mod budget;
mod cgroup;
mod host;
mod layout;
mod memory;
mod pinning;
mod planner;
mod portable;
#[cfg(test)]
mod tests;
mod words;

pub(crate) use self::cgroup::MemoryGroup;
pub use self::cgroup::Throttling;
pub use self::host::Host;
pub(crate) use self::layout::PoolPlan;
pub use self::layout::{Backend, Plan, Workers};
pub use self::planner::plan;
