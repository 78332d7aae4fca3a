//! What a service did in one window of time: the difference of two readings of its metrics.
//!
//! The scheduler's figures for single threads are not metrics, since thread ids have no bound. They
//! are read at the same two moments.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use bosun_engine::os::clock;
use bosun_engine::os::thread::{self, CpuDemand, Tid};
use bosun_telemetry::{Metrics, Point, Reading, Value};
use opentelemetry::KeyValue;

/// The service's running totals at one moment.
pub(super) struct Totals {
    pub(super) at: Instant,
    reading: Reading,
    /// How long the CPUs that the service may run on have been idle.
    idle: Option<Duration>,
    /// Each thread's name, and the CPU time that the thread has wanted.
    threads: HashMap<Tid, (String, CpuDemand)>,
}

impl Totals {
    /// Reads many files of `/proc`, so the main thread must not call this.
    pub(super) fn read(metrics: &Metrics, cpus: &[usize]) -> Self {
        let thread = |tid| Some((tid, (thread::name(tid)?, thread::cpu_demand(tid)?)));
        let threads = thread::all().unwrap_or_default().into_iter();
        Self {
            at: clock::instant(),
            reading: metrics.read_own(),
            idle: thread::idle_time(cpus),
            threads: threads.filter_map(thread).collect(),
        }
    }

    fn series(&self, name: &str) -> &[Point] {
        let metric = self.reading.metrics.iter().find(|one| one.name == name);
        metric.map_or(&[], |metric| &metric.points)
    }
}

pub(super) struct Window {
    pub(super) start: Totals,
    pub(super) end: Totals,
}

impl Window {
    /// The sum of a metric's series that have all of `labels`. There must be such a series.
    pub(super) fn sum(&self, metric: &str, labels: &[KeyValue]) -> Figure {
        let has_all = |own: &[KeyValue]| labels.iter().all(|label| own.contains(label));
        let mut sums = self.sum_by(&[metric], |own| has_all(own).then_some(()));
        debug_assert!(!sums.is_empty(), "there is no {metric} with {labels:?}");
        sums.remove(&()).unwrap_or_default()
    }

    /// The sums of these metrics' series, for each key that `key_of` gives to a series' labels.
    pub(super) fn sum_by<K: Ord>(
        &self,
        metrics: &[&str],
        key_of: impl Fn(&[KeyValue]) -> Option<K>,
    ) -> BTreeMap<K, Figure> {
        let mut sums = BTreeMap::<K, Figure>::new();
        for (moment, totals) in [&self.start, &self.end].into_iter().enumerate() {
            for (labels, value) in metrics.iter().flat_map(|metric| totals.series(metric)) {
                let Some(key) = key_of(labels) else { continue };
                let sum = sums.entry(key).or_default();
                let (value, count) = match value {
                    Value::Integer(value) => (*value as f64, 0),
                    Value::Float(value) => (*value, 0),
                    Value::Histogram { sum, counts, .. } => (*sum, counts.iter().sum()),
                };
                sum.values[moment] += value;
                sum.counts[moment] += count;
                sum.window = self.length();
            }
        }
        sums
    }

    /// Makes a row from the labels of each of a metric's series.
    pub(super) fn rows<R>(&self, metric: &str, row: impl Fn(&Self, &[KeyValue]) -> R) -> Vec<R> {
        let series = self.end.series(metric).iter();
        series.map(|(labels, _)| row(self, labels)).collect()
    }

    /// How many of the service's CPUs were idle, on average.
    pub(super) fn idle_cpus(&self) -> Option<f64> {
        let idle = self.end.idle?.saturating_sub(self.start.idle?);
        Some(idle.div_duration_f64(self.length()))
    }

    /// How many threads with such a name were running, and how many were waiting for a CPU, on
    /// average.
    pub(super) fn running_and_waiting(&self, has_name: impl Fn(&str) -> bool) -> [f64; 2] {
        let mut sum = CpuDemand::default();
        for (tid, (_, end)) in self.end.threads.iter().filter(|(_, one)| has_name(&one.0)) {
            let start = self.start.threads.get(tid).map(|one| one.1);
            let start = start.unwrap_or_default();
            sum.running += end.running.saturating_sub(start.running);
            sum.waiting += end.waiting.saturating_sub(start.waiting);
        }
        [sum.running, sum.waiting].map(|time| time.div_duration_f64(self.length()))
    }

    fn length(&self) -> Duration {
        self.end.at - self.start.at
    }
}

/// Some series, added up at the window's start and at its end.
#[derive(Clone, Copy, Default)]
pub(super) struct Figure {
    /// For histograms, the sum of the durations in seconds.
    values: [f64; 2],
    /// For histograms, the number of durations.
    counts: [u64; 2],
    window: Duration,
}

impl Figure {
    /// A gauge's level at the window's end, or a counter's total since the service started.
    pub(super) fn value(self) -> f64 {
        self.values[1]
    }

    pub(super) fn whole(self) -> u64 {
        self.value() as u64
    }

    /// What a counter gained for each second.
    pub(super) fn rate(self) -> f64 {
        self.per_second(self.values[1] - self.values[0])
    }

    /// How many durations a histogram gained for each second.
    pub(super) fn frequency(self) -> f64 {
        self.per_second(self.counts[1].saturating_sub(self.counts[0]) as f64)
    }

    /// The mean of the durations that a histogram gained.
    pub(super) fn mean_ms(self) -> Option<f64> {
        (self.frequency() > 0.0).then(|| self.rate() * 1e3 / self.frequency())
    }

    /// The number and the mean of all of a histogram's durations since the service started.
    pub(super) fn count_and_mean_ms(self) -> (u64, f64) {
        let count = self.counts[1];
        (count, self.value() * 1e3 / count.max(1) as f64)
    }

    fn per_second(self, gain: f64) -> f64 {
        match gain > 0.0 {
            true => gain / self.window.as_secs_f64(),
            false => 0.0,
        }
    }
}

pub(super) fn label(labels: &[KeyValue], key: &str) -> Option<String> {
    let label = labels.iter().find(|label| label.key.as_str() == key)?;
    Some(label.value.to_string())
}
