//! Counts of successes, by latency, and of errors, in memory that does not grow with the load.

use std::collections::BTreeMap;
use std::time::Duration;

/// Each bucket's bound is this many times the one before.
const GROWTH: f64 = 1.02;
/// Errors with further causes are counted, but their causes are not kept.
const MAX_CAUSES: usize = 16;

/// How a load's requests ended.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    buckets: Vec<u64>,
    /// Bad responses, and connections that broke or could not be opened.
    pub errors: u64,
    /// How many errors had each cause, for the first few causes.
    pub causes: BTreeMap<String, u64>,
    /// Attempts to connect.
    pub connections: u64,
}

impl Counts {
    pub(super) fn succeed(&mut self, latency: Duration) {
        let bucket = (latency.as_micros().max(1) as f64).log(GROWTH).ceil() as usize;
        self.grow(bucket + 1);
        self.buckets[bucket] += 1;
    }

    pub(super) fn fail(&mut self, cause: String) {
        self.errors += 1;
        self.add_cause(cause, 1);
    }

    /// Adds another set of counts to this one.
    pub fn add(&mut self, other: &Self) {
        self.grow(other.buckets.len());
        self.buckets
            .iter_mut()
            .zip(&other.buckets)
            .for_each(|(sum, count)| *sum += count);
        self.errors += other.errors;
        self.connections += other.connections;
        for (cause, count) in &other.causes {
            self.add_cause(cause.clone(), *count);
        }
    }

    /// The responses that passed the workload's check.
    pub fn successes(&self) -> u64 {
        self.buckets.iter().sum()
    }

    pub(crate) fn error_share(&self) -> f64 {
        self.errors as f64 / (self.errors + self.successes()).max(1) as f64
    }

    /// The latency that `percent` of the successes stayed within, to 2%.
    pub(crate) fn percentile(&self, percent: u64) -> Option<Duration> {
        let mut left = (self.successes() * percent).div_ceil(100).max(1);
        let bucket = self.buckets.iter().position(|count| {
            left = left.saturating_sub(*count);
            left == 0
        })?;
        Some(Duration::from_secs_f64(GROWTH.powf(bucket as f64) / 1e6))
    }

    fn add_cause(&mut self, cause: String, count: u64) {
        if self.causes.len() < MAX_CAUSES || self.causes.contains_key(&cause) {
            *self.causes.entry(cause).or_default() += count;
        }
    }

    fn grow(&mut self, buckets: usize) {
        self.buckets.resize(self.buckets.len().max(buckets), 0);
    }
}

#[cfg(test)]
mod tests;
