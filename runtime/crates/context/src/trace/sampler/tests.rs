use super::*;

#[test]
fn the_ratio_holds_and_a_caller_overrides_it_only_if_parent_based() {
    for (parent_based, ratio, caller, want) in [
        (true, 0.0, None, 0..=0),
        (true, 0.25, None, 2350..=2650),
        (true, 1.0, None, 10_000..=10_000),
        (true, 0.0, Some(true), 10_000..=10_000),
        (true, 1.0, Some(false), 0..=0),
        (false, 0.0, Some(true), 0..=0),
        (false, 1.0, Some(false), 10_000..=10_000),
    ] {
        let sampler = Sampler {
            parent_based,
            ratio,
        };
        let mut random = fastrand::Rng::with_seed(5);
        let ids = (0..9_998).map(|_| random.u128(..));
        let ids = ids.chain([1 << 64, u128::MAX]).map(TraceId::from);
        let count = ids.filter(|&id| sampler.samples(id, caller)).count();
        assert!(want.contains(&count), "{sampler:?} {caller:?}: {count}");
    }
}
