//! A histogram of durations.

use std::time::Duration;

use crate::os::clock::nanos;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram {
    /// Not cumulative. The last bucket counts the values that are above every bound.
    pub buckets: [u64; Self::BOUNDS.len() + 1],
    pub sum: Duration,
}

impl Histogram {
    /// Inclusive upper bounds in nanoseconds: from 5 ms on, those that OpenTelemetry's semantic
    /// conventions advise for request durations.
    pub const BOUNDS: [u64; 20] = {
        const MS: u64 = 1_000_000;
        [
            50_000,
            100_000,
            250_000,
            500_000,
            MS,
            2_500_000,
            5 * MS,
            10 * MS,
            25 * MS,
            50 * MS,
            75 * MS,
            100 * MS,
            250 * MS,
            500 * MS,
            750 * MS,
            1000 * MS,
            2500 * MS,
            5000 * MS,
            7500 * MS,
            10_000 * MS,
        ]
    };

    /// The index of the lowest bound that is exported for requests and calls.
    pub const FIRST_FOR_REQUESTS: usize = 3;

    pub fn record(&mut self, value: Duration) {
        let nanos = nanos(value);
        let above = Self::BOUNDS.iter().take_while(|&&bound| nanos > bound);
        self.buckets[above.count()] += 1;
        self.sum += value;
    }

    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    pub fn merge(&mut self, other: &Self) {
        for (own, other) in self.buckets.iter_mut().zip(other.buckets) {
            *own += other;
        }
        self.sum += other.sum;
    }
}

#[cfg(test)]
mod tests;
