//! Orders the measurements, and decides whether any difference is more than noise.

use std::time::Duration;

use super::candidates::Candidate;
use crate::load::Counts;

/// With a dozen candidates, one often leads every round by luck, but seldom by this much.
const MARGIN: f64 = 1.05;
/// A candidate that fails more of its requests than this is not recommended for its speed.
const MAX_ERROR_SHARE: f64 = 0.01;
/// A generator this busy, rather than the service, probably set the pace.
const SATURATED: f64 = 0.9;

/// One candidate's one measurement.
pub(super) struct Round {
    /// Successes a second.
    pub(super) rate: f64,
    pub(super) counts: Counts,
    /// The service's CPU time.
    pub(super) cpu: Duration,
    /// How busy the load generator's threads were, from 0 to 1.
    pub(super) generator_share: f64,
}

pub(super) struct Trial<'a> {
    pub(super) candidate: &'a Candidate,
    pub(super) rounds: Vec<Round>,
}

/// A candidate's rounds, summed up.
pub(super) struct Standing<'a> {
    pub(super) candidate: &'a Candidate,
    pub(super) score: Score,
    pub(super) counts: Counts,
    pub(super) cpu: Duration,
    generator_share: f64,
}

impl Standing<'_> {
    pub(super) fn was_held_back(&self) -> bool {
        self.generator_share > SATURATED
    }

    /// Fewer threads look as good as more when the load cannot keep them all busy, so fewer
    /// threads win only if the load generator had time to spare.
    pub(super) fn improves_on(&self, default: &Self) -> bool {
        let threads = |standing: &Self| standing.candidate.plan.workers.threads();
        let is_doubtful =
            threads(self) < threads(default) && (self.was_held_back() || default.was_held_back());
        self.score.beats(default.score) && !is_doubtful
    }
}

/// Successes a second over the rounds, and the share of requests that failed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Score {
    pub(super) worst: f64,
    pub(super) median: f64,
    pub(super) best: f64,
    error_share: f64,
}

impl Score {
    fn new(mut rates: Vec<f64>, error_share: f64) -> Self {
        rates.sort_by(f64::total_cmp);
        let last = rates.len() - 1;
        let median = rates[last / 2].midpoint(rates[last.div_ceil(2)]);
        Self {
            worst: rates[0],
            median,
            best: rates[last],
            error_share,
        }
    }

    /// Whether even this score's worst round is clearly ahead of the other's best.
    pub(super) fn beats(self, other: Self) -> bool {
        self.worst > other.best * MARGIN
            && self.error_share <= other.error_share.max(MAX_ERROR_SHARE)
    }
}

/// The fastest first.
pub(super) fn rank(trials: Vec<Trial<'_>>) -> Vec<Standing<'_>> {
    let mut standings = Vec::from_iter(trials.into_iter().map(|Trial { candidate, rounds }| {
        let mut counts = Counts::default();
        rounds.iter().for_each(|round| counts.add(&round.counts));
        Standing {
            candidate,
            score: Score::new(
                rounds.iter().map(|round| round.rate).collect(),
                counts.error_share(),
            ),
            counts,
            cpu: rounds.iter().map(|round| round.cpu).sum(),
            generator_share: rounds
                .iter()
                .map(|round| round.generator_share)
                .sum::<f64>()
                / rounds.len() as f64,
        }
    }));
    standings.sort_by(|a, b| b.score.median.total_cmp(&a.score.median));
    standings
}

#[cfg(test)]
mod tests;
