//! Reads `/metrics`.

use super::{http1::get, process::Lab};

impl Lab {
    pub(crate) async fn scrape(&self) -> Scrape {
        Scrape(get(self.admin, "/metrics").await.ok().to_owned())
    }

    /// The sum of a metric's series that have all of `labels`.
    pub(crate) async fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        self.scrape().await.sum(name, labels)
    }
}

/// The text of `/metrics`.
pub(crate) struct Scrape(pub(crate) String);

impl Scrape {
    /// The series of a metric that have all of `labels`, each written as `name="value"`.
    pub(crate) fn series(&self, name: &str, labels: &[&str]) -> Vec<(&str, f64)> {
        let samples = self.0.lines().filter_map(|line| line.rsplit_once(' '));
        let wanted = samples.filter(|(series, _)| {
            series.split('{').next() == Some(name) && labels.iter().all(|l| series.contains(l))
        });
        let parsed = wanted.map(|(series, value)| (series, value.parse().unwrap()));
        parsed.collect()
    }

    pub(crate) fn sum(&self, name: &str, labels: &[&str]) -> f64 {
        let series = self.series(name, labels);
        series.iter().map(|(_, value)| value).sum()
    }
}
