use super::*;

#[test]
fn series_are_bounded_and_every_query_is_counted() {
    let durations = Durations::default();
    for n in 0..1000 {
        let series = durations.series(&Outline::of(&format!("SELECT c{n} FROM t{}", n / 2)));
        for code in 0..20 {
            let failure = Failure::Server(format!("P{code:04}").into());
            series.record(Some(&failure), Duration::ZERO);
        }
        series.record(None, Duration::ZERO);
    }
    let points = durations.read();
    assert_eq!(points.len(), (MAX_SERIES + 1) * (MAX_OUTCOMES + 2));
    let counts = points.iter().map(|(_, histogram)| histogram.count());
    assert_eq!(counts.sum::<u64>(), 21_000);
}
