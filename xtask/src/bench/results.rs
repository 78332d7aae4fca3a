//! What was measured, round by round, and the statistics drawn from it.

use std::collections::BTreeMap;

use super::subject::Subject;

/// A column of a table, in the order shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Metric {
    Rate,
    Cpu,
    P50,
    P99,
    Jobs,
    Handshakes,
    PerConnection,
    Ready,
    Memory,
    Errors,
}

impl Metric {
    pub(super) fn heading(self) -> &'static str {
        match self {
            Self::Rate => "Requests a second",
            Self::Cpu => "CPU a request, µs",
            Self::P50 => "p50, µs",
            Self::P99 => "p99, µs",
            Self::Jobs => "Jobs a second",
            Self::Handshakes => "Handshakes a second",
            Self::PerConnection => "KiB a connection",
            Self::Ready => "Ready after, ms",
            Self::Memory => "Memory, MiB",
            Self::Errors => "Errors",
        }
    }
}

/// One run of one subject.
pub(super) type Sample = BTreeMap<Metric, f64>;

/// Each workload and subject's samples in the order of the rounds, or why there are none.
#[derive(Default)]
pub(super) struct Results(BTreeMap<(&'static str, &'static str), Result<Vec<Sample>, String>>);

impl Results {
    /// One failure voids a subject's figures for that workload.
    pub(super) fn record(
        &mut self,
        workload: &'static str,
        subject: Subject,
        run: anyhow::Result<Sample>,
    ) {
        let runs = self.0.entry((workload, subject.name));
        let runs = runs.or_insert(Ok(Vec::new()));
        match (runs.as_mut(), run) {
            (Ok(samples), Ok(sample)) => samples.push(sample),
            (Ok(_), Err(error)) => *runs = Err(format!("{error:#}")),
            (Err(_), _) => {}
        }
    }

    pub(super) fn samples(&self, workload: &'static str, subject: Subject) -> &[Sample] {
        match self.0.get(&(workload, subject.name)) {
            Some(Ok(samples)) => samples,
            _ => &[],
        }
    }

    pub(super) fn has_failed(&self, workload: &'static str, subject: Subject) -> bool {
        matches!(self.0.get(&(workload, subject.name)), Some(Err(_)))
    }

    pub(super) fn series(
        &self,
        workload: &'static str,
        subject: Subject,
        metric: Metric,
    ) -> Series {
        let samples = self.samples(workload, subject).iter();
        Series(samples.filter_map(|s| s.get(&metric).copied()).collect())
    }

    pub(super) fn is_clean(&self) -> bool {
        let clean = |sample: &Sample| sample.get(&Metric::Errors).is_none_or(|n| *n == 0.0);
        let mut runs = self.0.values();
        runs.all(|runs| runs.as_ref().is_ok_and(|all| all.iter().all(clean)))
    }
}

/// One figure for each round.
pub(super) struct Series(pub(super) Vec<f64>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Summary {
    pub(super) least: f64,
    pub(super) median: f64,
    pub(super) most: f64,
}

impl Series {
    /// Divides round by round, which cancels the machine's drift between rounds.
    pub(super) fn over(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a / b).collect())
    }

    pub(super) fn summary(&self) -> Option<Summary> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let (least, most) = (*sorted.first()?, *sorted.last()?);
        let median = f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2]);
        Some(Summary {
            least,
            median,
            most,
        })
    }
}

/// Three significant digits, which is as many as any of these figures has.
pub(super) fn figure(value: f64) -> String {
    match value {
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ => {
            let unit = 10_f64.powf(value.log10().floor() - 2.0).max(1.0);
            let mut text = format!("{:.0}", (value / unit).round() * unit);
            for at in (1..text.len().saturating_sub(2)).rev().step_by(3) {
                text.insert(at, ',');
            }
            text
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::subject::AXUM;

    #[test]
    fn figures_keep_three_digits() {
        for (value, text) in [
            (0.754, "0.75"),
            (9.999, "10.0"),
            (99.99, "100"),
            (999.6, "1,000"),
            (123_456.0, "123,000"),
            (1_234_567.0, "1,230,000"),
        ] {
            assert_eq!(figure(value), text);
        }
    }

    #[test]
    fn ratios_pair_the_rounds() {
        let ratios = Series(vec![1.0, 30.0, 8.0, 4.0]).over(&Series(vec![2.0, 10.0, 4.0, 4.0]));
        let summary = ratios.summary().unwrap();
        assert_eq!(
            [summary.least, summary.median, summary.most],
            [0.5, 1.5, 3.0]
        );
        assert_eq!(Series(vec![]).summary(), None);
    }

    #[test]
    fn a_failed_round_voids_the_others() {
        let mut results = Results::default();
        let sample = || Ok(Sample::from([(Metric::Rate, 1.0)]));
        results.record("json", AXUM, sample());
        assert!(results.is_clean());
        results.record("json", AXUM, Err(anyhow::anyhow!("a wrong reply")));
        results.record("json", AXUM, sample());
        assert!(results.samples("json", AXUM).is_empty() && !results.is_clean());
    }
}
