use super::*;

#[test]
fn a_bound_belongs_to_its_own_bucket() {
    for (nanos, bucket) in [(0, 0), (50_000, 0), (50_001, 1), (u64::MAX, 20)] {
        let mut histogram = Histogram::default();
        histogram.record(Duration::from_nanos(nanos));
        assert_eq!(histogram.buckets[bucket], 1, "{nanos} ns");
    }
}
