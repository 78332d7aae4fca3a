//! Draws the headline figure, CPU a request for `GET /json` on one core, as an SVG bar chart.

use super::{
    results::{Metric, Results, figure},
    subject::{self, Program},
};

const WIDTH: usize = 760;
const ROW: usize = 26;
const TOP: usize = 64;
/// Where the bars start, and how long the longest is.
const AXIS: f64 = 230.0;
const LONGEST: f64 = 460.0;

pub(super) fn svg(results: &Results) -> String {
    let bar = |subject| {
        Some((
            subject,
            results.series("json", subject, Metric::Cpu).summary()?,
        ))
    };
    let mut bars: Vec<_> = subject::ALL.into_iter().filter_map(bar).collect();
    bars.sort_by(|a, b| a.1.median.total_cmp(&b.1.median));
    let scale = LONGEST / bars.iter().map(|bar| bar.1.most).fold(0.0, f64::max);

    let height = TOP + ROW * bars.len() + 12;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="26" font-size="16" font-weight="bold">CPU a request for GET /json, in µs: less is better</text>
<text x="16" y="46" fill="#59636e">One core, 64 connections. A bar is the median; its line runs from the best round to the worst.</text>
"##
    );
    for (row, (subject, cpu)) in bars.iter().enumerate() {
        let colour = match subject.program {
            Program::Lab(..) => "#2f81f7",
            _ => "#afb8c1",
        };
        let (top, label, value) = (TOP + ROW * row, subject.label, figure(cpu.median));
        let [least, median, most] = [cpu.least, cpu.median, cpu.most].map(|value| value * scale);
        svg += &format!(
            r##"<g transform="translate({AXIS} {top})">
  <text x="-8" y="14" text-anchor="end">{label}</text>
  <rect width="{median:.1}" height="18" fill="{colour}"/>
  <path d="M{least:.1} 9H{most:.1}" stroke="#1f2328"/>
  <text x="{most:.1}" dx="6" y="14">{value}</text>
</g>
"##
        );
    }
    svg + "</svg>\n"
}
