mod rules;
mod simulation;

use std::sync::Arc;

use super::{Budget, Footprint};

const MIB: usize = 1 << 20;
const PLANNED: usize = 32 * MIB;

/// A budget that counts charges, and does not measure the process.
fn budget() -> Arc<Budget> {
    Budget::new(2 * PLANNED, PLANNED, MIB, 1, Footprint::default())
}
