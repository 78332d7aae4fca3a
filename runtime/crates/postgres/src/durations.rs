//! The durations of a pool's queries, in a bounded number of series.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bosun_context::export::AttributeSink;
use bosun_engine::stats::Histogram;
use opentelemetry::KeyValue;
use parking_lot::Mutex;

use crate::sql::{Outline, shortened};

/// The first statements each have a series. Later ones share their summary's, and then [`OTHER`].
const MAX_TEXTS: usize = 200;
const MAX_SERIES: usize = 300;
/// For each statement, with success as one of them.
const MAX_OUTCOMES: usize = 5;
/// In bytes.
const MAX_LABEL: usize = 512;
const OTHER: &str = "_OTHER";

/// A query's `error.type`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Failure {
    /// The server's SQLSTATE.
    Server(Box<str>),
    Client(&'static str),
}

impl Failure {
    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::Server(code) => code,
            Self::Client(kind) => kind,
        }
    }

    /// Everything but `error.type`.
    pub(crate) fn label(&self, out: &mut impl AttributeSink) {
        if let Self::Server(code) = self {
            out.text("db.response.status_code", code);
        }
    }
}

#[derive(Default)]
pub(crate) struct Series(Mutex<Vec<(Option<Failure>, Histogram)>>);

impl Series {
    pub(crate) fn record(&self, failure: Option<&Failure>, duration: Duration) {
        let mut outcomes = self.0.lock();
        let is_new = |failure| !outcomes.iter().any(|(own, _)| own.as_ref() == failure);
        let other = Failure::Client(OTHER);
        let failure = match failure {
            Some(_) if outcomes.len() >= MAX_OUTCOMES && is_new(failure) => Some(&other),
            failure => failure,
        };
        let known = outcomes.iter().position(|(own, _)| own.as_ref() == failure);
        let (_, histogram) = match known {
            Some(known) => &mut outcomes[known],
            None => outcomes.push_mut((failure.cloned(), Histogram::default())),
        };
        histogram.record(duration);
    }
}

/// By summary and text.
#[derive(Default)]
pub(crate) struct Durations(Mutex<BTreeMap<[String; 2], Arc<Series>>>);

impl Durations {
    pub(crate) fn series(&self, outline: &Outline) -> Arc<Series> {
        let text = shortened(outline.text.clone(), MAX_LABEL);
        let mut key = [outline.summary.clone(), text];
        let mut all = self.0.lock();
        for (part, limit) in [(1, MAX_TEXTS), (0, MAX_SERIES)] {
            if all.len() >= limit && !all.contains_key(&key) {
                key[part] = OTHER.into();
            }
        }
        Arc::clone(all.entry(key).or_default())
    }

    /// Each series' own labels, and its durations.
    pub(crate) fn read(&self) -> Vec<(Vec<KeyValue>, Histogram)> {
        let mut points = Vec::new();
        for ([summary, text], series) in &*self.0.lock() {
            for (failure, histogram) in series.0.lock().clone() {
                let mut labels = Vec::new();
                labels.text("db.query.summary", summary);
                labels.text("db.query.text", text);
                if let Some(failure) = failure {
                    labels.text("error.type", failure.as_str());
                    failure.label(&mut labels);
                }
                points.push((labels, histogram));
            }
        }
        points
    }
}

#[cfg(test)]
mod tests;
